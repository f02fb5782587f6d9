"""Which fit belongs to which track."""

from collections.abc import Sequence

import numpy as np

from occ_perception.amodal.fit import Fit
from occ_perception.data.classes import related
from occ_perception.geometry.columns import CENTRE, LENGTH, X, Y
from occ_perception.geometry.pairing import best_pairs
from occ_perception.support.arrays import Array
from occ_perception.tracking.track import Track

_GROUND = slice(X, Y + 1)
_GATE = 13.0
"""Squared standard deviations."""
_SLACK, _SLACK_PER_METRE = 0.1, 0.12
"""A fit that went wrong still lies on its object, so the gate is never much smaller than that."""
_REACH, _REACH_PER_METRE = 5.0, 0.4
"""A fit with no points is unsure all along its line of sight, which runs on behind the camera."""
_NO_MATCH = 1e6
_WEAK_FIT_COST = 4.0
_UNCONFIRMED_COST = 2.0
_OTHER_CLASS_COST = 2.0


def associate(
    fits: Sequence[Fit], tracks: Sequence[Track], output_from_world: Array
) -> dict[int, int]:
    """The track of each fit that has one, by distance over the ground in standard deviations."""
    if not fits or not tracks:
        return {}
    turn = output_from_world[_GROUND, CENTRE]
    states = np.array([track.filter.state for track in tracks])
    predicted = states[:, CENTRE] @ turn.T + output_from_world[_GROUND, 3]
    track_spread = (
        turn @ np.array([track.filter.covariance[CENTRE, CENTRE] for track in tracks]) @ turn.T
    )
    boxes = np.array([fit.box for fit in fits])
    fit_spread = np.array([fit.covariance[_GROUND, _GROUND] for fit in fits])

    # From here, arrays have a row for each fit and a column for each track.
    slack = _SLACK + _SLACK_PER_METRE * np.maximum(boxes[:, None, LENGTH], states[:, LENGTH])
    spread = fit_spread[:, None] + track_spread + slack[..., None, None] ** 2 * np.eye(2)
    dx = boxes[:, None, X] - predicted[:, X]
    dy = boxes[:, None, Y] - predicted[:, Y]
    xx = spread[..., X, X]
    xy = spread[..., X, Y]
    yy = spread[..., Y, Y]
    determinant = xx * yy - xy * xy
    squared = (yy * dx * dx - 2 * xy * dx * dy + xx * dy * dy) / determinant
    nearer = np.minimum(np.hypot(boxes[:, None, X], boxes[:, None, Y]), np.hypot(*predicted.T))
    in_gate = (squared < _GATE) & (np.hypot(dx, dy) <= _REACH + _REACH_PER_METRE * nearer)

    costs = squared + 0.5 * np.log(determinant / slack**4)
    costs += _WEAK_FIT_COST * (1 - np.array([fit.existence for fit in fits]))[:, None]
    costs += [0.0 if track.confirmed else _UNCONFIRMED_COST for track in tracks]
    for row, column in np.argwhere(in_gate):
        detected = fits[row].kind
        tracked = tracks[column].kind
        if detected.label != tracked.label:
            costs[row, column] += _OTHER_CLASS_COST if related(detected, tracked) else _NO_MATCH
    return best_pairs(np.where(in_gate, costs, _NO_MATCH), 2 * _GATE)
