"""Which fit belongs to which track."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import linear_sum_assignment

from occ_perception.amodal.fitter import Fit
from occ_perception.arrays import Array
from occ_perception.classes import ObjectClass
from occ_perception.frames import View
from occ_perception.geometry.boxes import iou_2d
from occ_perception.tracking.track import Track

_GATE = 13.0
"""Squared standard deviations."""
_REACH, _REACH_PER_METRE = 5.0, 0.4
_NO_MATCH = 1e6
_WEAK_FIT_COST = 4.0
_RELATIVES = ({"car", "truck", "bus"}, {"pedestrian", "cyclist"}, {"cyclist", "bicycle", "motorcycle"})
"""Classes that a detector mistakes for each other."""


def related(a: ObjectClass, b: ObjectClass) -> bool:
    """Whether one object could be detected as either."""
    return a.label == b.label or any(a.label in group and b.label in group for group in _RELATIVES)


def best_pairs(costs: Array, limit: float) -> dict[int, int]:
    """The cheapest one-to-one pairs that cost less than `limit` each, as row: column."""
    rows, columns = linear_sum_assignment(np.minimum(costs, limit))
    return {int(row): int(column) for row, column in zip(rows, columns, strict=True) if costs[row, column] < limit}


def link_projections(view: View, bounds: Array, least_iou: float) -> dict[int, int]:
    """The detection that each of these image boxes lies on, if any. A box of NaN lies on none."""
    assert view.detections is not None
    return best_pairs(1 - np.nan_to_num(iou_2d(view.camera.clip(bounds), view.detections.boxes)), 1 - least_iou)


def associate(fits: Sequence[Fit], tracks: Sequence[Track], output_from_world: Array) -> dict[int, int]:
    """The track of each fit that has one, by distance over the ground in standard deviations."""
    if not fits or not tracks:
        return {}
    turn = output_from_world[:2, :3]
    states = np.array([track.motion.state for track in tracks])
    predicted = states[:, :3] @ turn.T + output_from_world[:2, 3]
    spread = turn @ np.array([track.motion.covariance[:3, :3] for track in tracks]) @ turn.T
    boxes, noise = np.array([fit.box for fit in fits]), np.array([fit.covariance[:2, :2] for fit in fits])
    # A fit that went wrong still lies on its object, so the gate is never much smaller than the object.
    slack = 0.1 + 0.12 * np.maximum(boxes[:, None, 3], states[None, :, 3])
    total = noise[:, None] + spread[None] + slack[..., None, None] ** 2 * np.eye(2)
    xx, xy, yy = total[..., 0, 0], total[..., 0, 1], total[..., 1, 1]
    (dx, dy), determinant = np.moveaxis(boxes[:, None, :2] - predicted[None], -1, 0), xx * yy - xy * xy
    squared = (yy * dx * dx - 2 * xy * dx * dy + xx * dy * dy) / determinant
    # A fit with no points is unsure all along its line of sight, which runs on through tracks behind the camera.
    nearer = np.minimum(np.hypot(*boxes[:, :2].T)[:, None], np.hypot(*predicted.T))
    squared[np.hypot(dx, dy) > _REACH + _REACH_PER_METRE * nearer] = _NO_MATCH
    costs = squared + 0.5 * np.log(determinant / slack**4)
    costs += _WEAK_FIT_COST * (1 - np.array([fit.existence for fit in fits]))[:, None]
    costs += [0.0 if track.confirmed else 2.0 for track in tracks]
    for row, column in np.argwhere(squared < _GATE):
        a, b = fits[row].kind, tracks[column].kind
        costs[row, column] += 0 if a.label == b.label else 2 if related(a, b) else _NO_MATCH
    return best_pairs(np.where(squared < _GATE, costs, _NO_MATCH), 2 * _GATE)
