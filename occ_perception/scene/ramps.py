"""Ramps and hills: ground that leaves the main plane, but that wheels could reach from it."""

import numpy as np

from occ_perception.geometry.columns import X, Y, Z
from occ_perception.support.arrays import Array
from occ_perception.support.jit import compiled

CELL = 1.5
WEIGHT, SPAN = 3, 4
"""A cell's floor is the mean X, Y and Z of its lowest returns, a weight, and the span of all their
heights."""
_STEEPEST = 0.2
_SLOPING_CELL = 0.45
"""The span of heights in a cell of bare ramp."""
_ON, _OFF = 0.15, 0.2
_ROUGHNESS = 0.06
_LEAST_SHARE = 0.05
"""Fewer stray floors than this are verges and hedges."""
_STEP, _REACH = 2, 3


@compiled
def follow_ramps(
    height: Array, x: float, y: float, floors: Array, cells: Array, fitted: Array, underfoot: Array
) -> None:
    """Correct the grid of heights, whose corner is at `x`, `y`, where smooth ground departs from
    it.

    `fitted` is the grid's height at each floor, and `underfoot` marks the floors that the rig
    stands level with.
    """
    rows = _reachable(height, floors, cells, fitted, underfoot)
    strays = []
    for k in range(len(floors)):
        if rows[cells[k, 0], cells[k, 1]] == k and abs(floors[k, Z] - fitted[k]) > _ON:
            level, roughness = _local_plane(
                floors, rows, cells[k, 0], cells[k, 1], floors[k, X], floors[k, Y]
            )
            if roughness < _ROUGHNESS and abs(level - fitted[k]) > _OFF:
                strays.append(k)
    if len(strays) > _LEAST_SHARE * np.count_nonzero(rows >= 0):
        for k in strays:
            for i in range(cells[k, 0] - 1, cells[k, 0] + 2):
                for j in range(cells[k, 1] - 1, cells[k, 1] + 2):
                    middle_x = x + (i + 0.5) * CELL
                    middle_y = y + (j + 0.5) * CELL
                    height[i, j] = _local_plane(floors, rows, i, j, middle_x, middle_y)[0]


@compiled
def _reachable(
    height: Array, floors: Array, cells: Array, fitted: Array, underfoot: Array
) -> Array:
    """Each cell's floor, if gentle steps lead to it from known ground, or else -1."""
    bare = np.full(height.shape, -1)
    rows = np.full(height.shape, -1)
    queue = []
    for k in range(len(floors)):
        if floors[k, SPAN] < _SLOPING_CELL:
            bare[cells[k, 0], cells[k, 1]] = k
        is_on_surface = floors[k, SPAN] < _SLOPING_CELL and abs(floors[k, Z] - fitted[k]) < _ON
        if underfoot[k] or is_on_surface:
            rows[cells[k, 0], cells[k, 1]] = k
            queue.append(k)
    while queue:
        k = queue.pop()
        for i in range(max(cells[k, 0] - _STEP, 0), min(cells[k, 0] + _STEP + 1, height.shape[0])):
            for j in range(
                max(cells[k, 1] - _STEP, 0), min(cells[k, 1] + _STEP + 1, height.shape[1])
            ):
                n = bare[i, j]
                if n >= 0 and rows[i, j] < 0:
                    run = np.hypot(floors[n, X] - floors[k, X], floors[n, Y] - floors[k, Y])
                    if abs(floors[n, Z] - floors[k, Z]) < _STEEPEST * run:
                        rows[i, j] = n
                        queue.append(n)
    return rows


@compiled
def _local_plane(
    floors: Array, rows: Array, i: int, j: int, x: float, y: float
) -> tuple[float, float]:
    """The height at `x`, `y` of the plane through the floors around a cell, and their scatter about
    it."""
    sums = np.zeros((4, 4))
    terms = np.ones(4)
    for a in range(max(i - _REACH, 0), min(i + _REACH + 1, rows.shape[0])):
        for b in range(max(j - _REACH, 0), min(j + _REACH + 1, rows.shape[1])):
            k = rows[a, b]
            if k >= 0:
                terms[0] = floors[k, X] - x
                terms[1] = floors[k, Y] - y
                terms[3] = floors[k, Z]
                weight = 1 / (1 + (terms[0] ** 2 + terms[1] ** 2) / CELL**2) ** 2
                for m in range(4):
                    for n in range(4):
                        sums[m, n] += weight * terms[m] * terms[n]
    total = sums[2, 2]
    # Gaussian elimination of the normal equations. A little damping keeps a row of floors solvable.
    for m in range(3):
        sums[m, m] += 0.02 * total * (m < 2)
        for row in range(m + 1, 4):
            for n in range(m + 1, 4):
                sums[row, n] -= sums[row, m] * sums[m, n] / sums[m, m]
    return sums[2, 3] / sums[2, 2], np.sqrt(max(sums[3, 3], 0.0) / total)
