"""Image boxes (x1, y1, x2, y2) and upright 3D boxes (centre x, y, z, length, width, height, yaw)."""

import cv2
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


def transform_box(target_from_source: Array, box: Array) -> Array:
    """The box in another z-up frame."""
    heading = target_from_source[:2, :2] @ (np.cos(box[6]), np.sin(box[6]))
    centre = target_from_source[:3, :3] @ box[:3] + target_from_source[:3, 3]
    return np.array([*centre, *box[3:6], np.arctan2(heading[1], heading[0])])


def footprint_overlap(a: Array, b: Array) -> float:
    """The share of the smaller footprint that lies in the other."""
    if np.hypot(a[0] - b[0], a[1] - b[1]) > (np.hypot(a[3], a[4]) + np.hypot(b[3], b[4])) / 2:
        return 0.0
    first, second = ((corners(box)[:4, :2] - a[:2]).astype(np.float32) for box in (a, b))
    return float(cv2.intersectConvexConvex(first, second)[0] / min(a[3] * a[4], b[3] * b[4]))
