"""Which edges of a detector's box may be where something nearer hides the object, and not its
end."""

import numpy as np

from occ_perception.geometry.columns import BORDER, BOTTOM, LEFT, RIGHT, TOP
from occ_perception.scene.camera_returns import DEPTH, CameraReturns, U, V
from occ_perception.scene.sweep import OFF_GROUND, OVER_GROUND
from occ_perception.support.arrays import Array
from occ_perception.support.jit import compiled, kernel

_NO_EDGE = -1
_BAND, _LEAST_BAND = 0.15, 4.0
"""How far outside an edge to look: a share of the box's height, and at least so many pixels."""
_HEAD = 0.3
"""This share of the box's top is above most things that could hide it."""
_SAMPLES = 500
_IN_FRONT = 0.7
_FULLY_BLOCKED = 0.6
_CUT_OFF = 0.5
_COST_SCALE, _LEAST_CHANCE = 1.5, 0.01


@compiled
def price_edges(
    seen: CameraReturns, rows: Array, box2d: Array, depth: float, nearer: Array, costs: Array
) -> None:
    """Fill in what it costs an object at `depth` to run on past each edge of its image box.

    That is little where returns, or `nearer` image boxes, show something in front just outside it.
    """
    returns = seen.returns
    width = box2d[RIGHT] - box2d[LEFT]
    height = box2d[BOTTOM] - box2d[TOP]
    band = max(_BAND * height, _LEAST_BAND)
    looked = np.ones(4)
    blocked = np.zeros(4)
    for k in rows[:: 1 + len(rows) // _SAMPLES]:
        edge = _edge_beside(box2d, band, returns[k, U], returns[k, V])
        if edge != _NO_EDGE:
            looked[edge] += 1
            blocked[edge] += (
                returns[k, DEPTH] < depth - _IN_FRONT and returns[k, OVER_GROUND] > OFF_GROUND
            )

    chance = np.empty(4)
    for edge in range(4):
        chance[edge] = blocked[edge] / looked[edge] / _FULLY_BLOCKED
    for other in nearer:
        shared_height = min(other[BOTTOM], box2d[BOTTOM]) - max(other[TOP], box2d[TOP])
        shared_width = min(other[RIGHT], box2d[RIGHT]) - max(other[LEFT], box2d[LEFT])
        if other[LEFT] < box2d[LEFT] - band and other[RIGHT] > box2d[LEFT] - 2:
            chance[LEFT] = max(chance[LEFT], shared_height / height)
        if other[RIGHT] > box2d[RIGHT] + band and other[LEFT] < box2d[RIGHT] + 2:
            chance[RIGHT] = max(chance[RIGHT], shared_height / height)
        if other[TOP] < box2d[BOTTOM] < other[BOTTOM] - band:
            chance[BOTTOM] = max(chance[BOTTOM], shared_width / width)
    if box2d[LEFT] < BORDER or box2d[RIGHT] > seen.width - 1 - BORDER:
        # The tallest part may lie outside the image.
        chance[TOP] = chance[BOTTOM] = max(chance[BOTTOM], _CUT_OFF)
    for edge in range(4):
        costs[edge] = -_COST_SCALE * np.log(min(chance[edge], 1.0) + _LEAST_CHANCE)


@kernel
def _edge_beside(box2d: Array, band: float, u: float, v: float) -> int:
    left = box2d[LEFT]
    top = box2d[TOP]
    right = box2d[RIGHT]
    bottom = box2d[BOTTOM]
    if top + _HEAD * (bottom - top) < v < bottom and not left <= u <= right:
        if left - band < u < left:
            return LEFT
        return RIGHT if right < u < right + band else _NO_EDGE
    if left < u < right and bottom - band / 2 < v < bottom + band:
        return BOTTOM
    return _NO_EDGE
