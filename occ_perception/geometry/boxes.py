"""Image boxes (x1, y1, x2, y2) and upright 3D boxes (centre x, y, z, length, width, height, yaw)."""

import math

import numpy as np

from occ_perception.arrays import Array

_UNIT_CORNERS = 0.5 * np.array([[x, y, z] for z in (-1, 1) for x, y in ((1, 1), (1, -1), (-1, -1), (-1, 1))])
EDGES = [(i, (i + 1) % 4) for i in range(4)] + [(4 + i, 4 + (i + 1) % 4) for i in range(4)] + [(i, i + 4) for i in range(4)]
"""Pairs of indices into `corners`."""


def area_2d(boxes: Array) -> Array:
    """The area of each image box."""
    return np.maximum(boxes[..., 2] - boxes[..., 0], 0) * np.maximum(boxes[..., 3] - boxes[..., 1], 0)


def intersection_2d(a: Array, b: Array) -> Array:
    """The shared area of every pair, as len(a) x len(b)."""
    sides = np.minimum(a[:, None, 2:], b[None, :, 2:]) - np.maximum(a[:, None, :2], b[None, :, :2])
    return np.maximum(sides, 0).prod(axis=-1)


def iou_2d(a: Array, b: Array) -> Array:
    """Intersection over union of every pair, as len(a) x len(b)."""
    shared = intersection_2d(a, b)
    return shared / np.maximum(area_2d(a)[:, None] + area_2d(b)[None] - shared, 1e-9)


def wrap_angle(angle: float, period: float = 2 * np.pi) -> float:
    """The same angle within half a period of zero."""
    return float((angle + period / 2) % period - period / 2)


def place(unit_points: Array, box: Array) -> Array:
    """Points of the unit cube about the origin, stretched and moved onto a box."""
    cos, sin = np.cos(box[6]), np.sin(box[6])
    return (unit_points * box[3:6]) @ np.array([[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]]) + box[:3]


def corners(box: Array) -> Array:
    """The four bottom corners, front left first and clockwise from above, then the four top ones."""
    return place(_UNIT_CORNERS, box)


def edges_ahead(optical_corners: Array, near: float) -> Array:
    """N x 2 x 3: the parts of a box's edges that lie more than `near` in front of the camera."""
    edges = optical_corners[np.array(EDGES)]
    edges = edges[edges[..., 2].max(axis=1) > near]
    run = edges[:, ::-1] - edges
    return edges + run * (np.maximum(near - edges[..., 2:], 0) / np.maximum(run[..., 2:], 1e-9))


def transform_box(target_from_source: Array, box: Array) -> Array:
    """The box in another z-up frame."""
    heading = target_from_source[:2, :2] @ (np.cos(box[6]), np.sin(box[6]))
    centre = target_from_source[:3, :3] @ box[:3] + target_from_source[:3, 3]
    return np.array([*centre, *box[3:6], np.arctan2(heading[1], heading[0])])


def footprint_overlap(a: Array, b: Array) -> float:
    """The share of the smaller footprint that lies in the other."""
    cos, sin, dx, dy = math.cos(b[6]), math.sin(b[6]), a[0] - b[0], a[1] - b[1]
    if math.hypot(dx, dy) > (math.hypot(a[3], a[4]) + math.hypot(b[3], b[4])) / 2:
        return 0.0
    seen_from_b = np.array([cos * dx + sin * dy, cos * dy - sin * dx, 0, *a[3:6], a[6] - b[6]])
    polygon = [complex(x, y) for x, y, _ in corners(seen_from_b)[:4].tolist()]
    for limit in (
        float(b[3]) / 2,
        float(b[4]) / 2,
    ) * 2:  # cut off what lies past each of b's sides, a quarter turn at a time
        edges, polygon = zip(polygon, polygon[1:] + polygon[:1], strict=True), []
        for p, q in edges:
            polygon += [1j * p] * (p.real <= limit)
            if (p.real <= limit) != (q.real <= limit):
                polygon.append(1j * (p + (q - p) * (limit - p.real) / (q.real - p.real)))
    area = abs(sum((p.conjugate() * q).imag for p, q in zip(polygon, polygon[1:] + polygon[:1], strict=True))) / 2
    return float(area / min(a[3] * a[4], b[3] * b[4]))
