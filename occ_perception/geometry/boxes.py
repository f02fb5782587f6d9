"""Image boxes (x1, y1, x2, y2) and upright 3D boxes (centre x, y, z, length, width, height,
yaw)."""

import math

import numpy as np

from occ_perception.geometry.columns import (
    BOTTOM,
    BOTTOM_RIGHT,
    CENTRE,
    FOOTPRINT,
    HEIGHT,
    LEFT,
    LENGTH,
    RIGHT,
    SIZE,
    TOP,
    TOP_LEFT,
    WIDTH,
    YAW,
    Z,
)
from occ_perception.support.arrays import Array

_UNIT_CORNERS = 0.5 * np.array(
    [[x, y, z] for z in (-1, 1) for x, y in ((1, 1), (1, -1), (-1, -1), (-1, 1))]
)
_FOOT_EDGES = [(0, 1), (1, 2), (2, 3), (3, 0)]
_TOP_EDGES = [(4, 5), (5, 6), (6, 7), (7, 4)]
_UPRIGHT_EDGES = [(0, 4), (1, 5), (2, 6), (3, 7)]
EDGES = _FOOT_EDGES + _TOP_EDGES + _UPRIGHT_EDGES
"""Pairs of indices into `corners`."""
_NOTHING = 1e-11
"""Lengths and areas under this are rounding error."""


def area_2d(boxes: Array) -> Array:
    """The area of each image box."""
    width = np.maximum(boxes[..., RIGHT] - boxes[..., LEFT], 0)
    height = np.maximum(boxes[..., BOTTOM] - boxes[..., TOP], 0)
    return width * height


def shared_area_2d(a: Array, b: Array) -> Array:
    """The area that each image box shares with its partner."""
    top_left = np.maximum(a[..., TOP_LEFT], b[..., TOP_LEFT])
    bottom_right = np.minimum(a[..., BOTTOM_RIGHT], b[..., BOTTOM_RIGHT])
    return np.maximum(bottom_right - top_left, 0).prod(axis=-1)


def paired_iou_2d(a: Array, b: Array) -> Array:
    """Intersection over union of each image box with its partner."""
    return _over_union(shared_area_2d(a, b), area_2d(a), area_2d(b))


def intersection_2d(a: Array, b: Array) -> Array:
    """The shared area of every pair, as len(a) x len(b)."""
    return shared_area_2d(a[:, None], b[None])


def iou_2d(a: Array, b: Array) -> Array:
    """Intersection over union of every pair, as len(a) x len(b)."""
    return paired_iou_2d(a[:, None], b[None])


def wrap_angle(angle: float, period: float = 2 * np.pi) -> float:
    """The same angle within half a period of zero."""
    return float((angle + period / 2) % period - period / 2)


def place(unit_points: Array, box: Array) -> Array:
    """Points of the unit cube about the origin, stretched and moved onto a box, or onto each of
    many."""
    turn = np.zeros((*box.shape[:-1], 3, 3))
    turn[..., 0, 0] = turn[..., 1, 1] = np.cos(box[..., YAW])
    turn[..., 0, 1] = np.sin(box[..., YAW])
    turn[..., 1, 0] = -np.sin(box[..., YAW])
    turn[..., 2, 2] = 1
    box = box if box.ndim == 1 else box[..., None, :]
    return (unit_points * box[..., SIZE]) @ turn + box[..., CENTRE]


def corners(box: Array) -> Array:
    """The four bottom corners, front left first and clockwise from above, then the four top
    ones."""
    return place(_UNIT_CORNERS, box)


def edges_ahead(optical_corners: Array, near: float) -> Array:
    """N x 2 x 3: the parts of a box's edges that lie more than `near` in front of the camera."""
    edges = optical_corners[np.array(EDGES)]
    edges = edges[edges[..., 2].max(axis=1) > near]
    run = edges[:, ::-1] - edges
    return edges + run * (np.maximum(near - edges[..., 2:], 0) / np.maximum(run[..., 2:], 1e-9))


def transform_box(target_from_source: Array, box: Array) -> Array:
    """The box in another z-up frame. Many boxes may share one transform, or have one each."""
    moved = np.array(box, float)
    rotation = target_from_source[..., :3, :3]
    heading = rotation[..., 0] * np.cos(moved[..., 6:]) + rotation[..., 1] * np.sin(moved[..., 6:])
    moved[..., :3] = (rotation @ moved[..., :3, None])[..., 0] + target_from_source[..., :3, 3]
    moved[..., 6] = np.arctan2(heading[..., 1], heading[..., 0])
    return moved


def contains(box: Array, points: Array, margin: float = 0.0) -> Array:
    """Which points lie in the box, once its footprint has grown by the margin on each side."""
    offset = points[..., :3] - box[..., CENTRE]
    flat = (offset[..., 0] + 1j * offset[..., 1]) * np.exp(-1j * box[..., YAW])
    within_length = abs(flat.real) <= box[..., LENGTH] / 2 + margin
    within_width = abs(flat.imag) <= box[..., WIDTH] / 2 + margin
    within = within_length & within_width
    return within & (abs(offset[..., 2]) <= box[..., HEIGHT] / 2)


def shared_footprint(a: Array, b: Array) -> Array:
    """The ground area that each 3D box shares with its partner.

    Pressing a's outline into b's rectangle leaves an outline around just the shared part. It bends
    only where an edge crosses the line of one of b's sides, and no case is special: not touching
    edges, nor boxes with no width.
    """
    centre = (a[..., :1] - b[..., :1] + 1j * (a[..., 1:2] - b[..., 1:2])) * np.exp(-1j * b[..., 6:])
    sides = _UNIT_CORNERS[:4, 0] * a[..., 3:4] + 1j * _UNIT_CORNERS[:4, 1] * a[..., 4:5]
    outline = centre + sides * np.exp(1j * (a[..., 6:] - b[..., 6:]))
    starts = np.stack([outline.real, outline.imag], axis=-1)
    half = b[..., None, 3:5] / 2
    runs = np.roll(starts, -1, axis=-2) - starts
    slopes = np.where(abs(runs) > _NOTHING, runs, np.inf)
    crossings = (half - starts) / slopes, (-half - starts) / slopes
    bends = np.concatenate([np.zeros_like(starts[..., :1]), *crossings], axis=-1)
    points = starts[..., None, :] + np.sort(bends.clip(0, 1))[..., None] * runs[..., None, :]
    x, y = np.moveaxis(
        points.clip(-half[..., None, :], half[..., None, :]).reshape(*starts.shape[:-2], 20, 2),
        -1,
        0,
    )
    area = abs((x * np.roll(y, -1, axis=-1) - y * np.roll(x, -1, axis=-1)).sum(axis=-1)) / 2
    return area * (area > _NOTHING)


def paired_iou_3d(a: Array, b: Array) -> tuple[Array, Array]:
    """Intersection over union of each 3D box with its partner: as solids, and from above."""
    area = shared_footprint(a, b)
    interlocking = (a[..., HEIGHT] + b[..., HEIGHT]) / 2 - abs(a[..., Z] - b[..., Z])
    rise = np.minimum(interlocking, np.minimum(a[..., HEIGHT], b[..., HEIGHT]))
    volumes = a[..., SIZE].prod(axis=-1), b[..., SIZE].prod(axis=-1)
    areas = a[..., FOOTPRINT].prod(axis=-1), b[..., FOOTPRINT].prod(axis=-1)
    return _over_union(area * np.maximum(rise, 0), *volumes), _over_union(area, *areas)


def footprint_overlap(a: Array, b: Array) -> float:
    """The share of the smaller footprint that lies in the other."""
    if math.hypot(a[0] - b[0], a[1] - b[1]) > (math.hypot(a[3], a[4]) + math.hypot(b[3], b[4])) / 2:
        return 0.0
    return float(shared_footprint(a[:7], b[:7]) / min(a[3] * a[4], b[3] * b[4]))


def _over_union(shared: Array, a: Array, b: Array) -> Array:
    return shared / np.maximum(a + b - shared, 1e-9)
