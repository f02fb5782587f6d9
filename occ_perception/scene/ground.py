"""The ground: a plane through the lowest returns, bent to follow them, and laid anew on ramps."""

from typing import NamedTuple

import numpy as np

from occ_perception.geometry.columns import X, Y, Z
from occ_perception.scene.ramps import CELL, SPAN, WEIGHT, follow_ramps
from occ_perception.support.arrays import Array
from occ_perception.support.jit import compiled, kernel

_FLAT_CELL = 0.25
"""A cell whose returns span less height than this holds no object."""
_CLUTTERED_WEIGHT = 0.4
_LAYER = 0.1
"""Returns within this of a cell's lowest are its floor."""

_PLANE_TRIALS = 120
_MAX_SLOPE = 0.25
_PLANE_TOLERANCE = 0.17
_HALF_WEIGHT_RANGE = 20.0
_UNDER_PLANE, _UNDER_PLANE_COST = 1.5, 0.3
"""A floor so many tolerances under a plane counts so much against it."""
_SLOPE_X, _SLOPE_Y, _LEVEL = range(3)
"""A plane is z = slope_x x + slope_y y + level."""

_BEND_TOLERANCES = (0.4, 0.2, 0.12)
_BEND_REACH = 5
_PLANE_SUPPORT = 0.004
"""What the plane itself counts for, against one floor."""
_ABOVE_SURFACE, _BELOW_SURFACE = 0.7, 2.5
"""In tolerances: a floor above the surface is doubted sooner than one below."""
_UNDERSIDE, _UNDERSIDE_PER_METRE = 0.35, 0.012
_SIGMA_OF_ONE_FLOOR = 0.04
_PLANE_SIGMA, _PLANE_SIGMA_PER_METRE = 0.08, 0.004

_UNKNOWN_SIGMA = 10.0
_NEAR = 6.0
"""Metres within which the ground is the one that the rig stands on."""
_KNOWN_CELLS = 50
_KNOWN_SIGMA, _KNOWN_TILT = 0.03, 0.015


class Ground(NamedTuple):
    """Height and its standard deviation on a grid of CELL metres, from the corner `x`, `y`."""

    height: Array
    sigma: Array
    x: float
    y: float


def level_ground(height: float = 0.0) -> Ground:
    """Ground that no return has measured."""
    return Ground(np.full((2, 2), height), np.full((2, 2), _UNKNOWN_SIGMA), 0.0, 0.0)


def known_ground(floor: float) -> Ground:
    """Level ground at the height that TF gives, less sure with range: rigs pitch, roads slope."""
    centres = (np.arange(-_KNOWN_CELLS, _KNOWN_CELLS) + 0.5) * CELL
    sigma = _KNOWN_SIGMA + _KNOWN_TILT * np.hypot(centres, centres[:, None])
    corner = -_KNOWN_CELLS * CELL
    return Ground(np.full(sigma.shape, float(floor)), sigma, corner, corner)


def estimate_ground(
    points: Array, floor: float | None = None, wanted: Array | None = None
) -> Ground | None:
    """The ground under finite points (x, y, z, ...) in a z-up frame, or None if they show none.

    `floor` is the ground's z under the rig, if that is known. Only the `wanted` points count.
    """
    rows = np.arange(len(points)) if wanted is None else np.flatnonzero(wanted)
    if len(rows) < 3:
        return None
    floors, cells, grid = _cell_floors(np.ascontiguousarray(points), rows)
    plane = _best_plane(floors)
    if np.isnan(plane[_LEVEL]) or (floor is not None and not _is_seen(floors, plane)):
        return None
    _bend(grid, floors, cells, plane)

    near = np.hypot(floors[:, X], floors[:, Y]) < _NEAR
    near_plane = _best_plane(floors[near]) if floor is None else np.array([0, 0, floor])
    underfoot = near & _on_plane(floors, near_plane)
    follow_ramps(grid.height, grid.x, grid.y, floors, cells, _heights(grid, floors), underfoot)
    return grid


@kernel
def ground_at(ground: Ground, x: float, y: float) -> tuple[float, float]:
    """Height, interpolated between the cells' centres, and standard deviation."""
    grid = ground.height
    along_x = min(max((x - ground.x) / CELL - 0.5, 0.0), grid.shape[0] - 1.001)
    along_y = min(max((y - ground.y) / CELL - 0.5, 0.0), grid.shape[1] - 1.001)
    i, j = int(along_x), int(along_y)
    a, b = along_x - i, along_y - j
    before = grid[i, j] * (1 - a) + grid[i + 1, j] * a
    after = grid[i, j + 1] * (1 - a) + grid[i + 1, j + 1] * a
    return before * (1 - b) + after * b, ground.sigma[i, j]


def _on_plane(floors: Array, plane: Array) -> Array:
    return abs(floors[:, Z] - floors[:, :Z] @ plane[:_LEVEL] - plane[_LEVEL]) < _LAYER


def _is_seen(floors: Array, plane: Array) -> bool:
    """Whether open ground lies in the plane, and not just the lowest beam's trace along walls."""
    return int(np.sum(_on_plane(floors, plane) & (floors[:, SPAN] < _FLAT_CELL))) >= 3


@compiled
def _heights(ground: Ground, floors: Array) -> Array:
    heights = np.empty(len(floors))
    for k in range(len(floors)):
        heights[k], _ = ground_at(ground, floors[k, X], floors[k, Y])
    return heights


@compiled
def _empty_grid(points: Array, rows: Array) -> Ground:
    """One that holds the points, with two cells to spare on each side."""
    least_x = most_x = float(points[rows[0], X])
    least_y = most_y = float(points[rows[0], Y])
    for k in rows:
        least_x = min(least_x, points[k, X])
        most_x = max(most_x, points[k, X])
        least_y = min(least_y, points[k, Y])
        most_y = max(most_y, points[k, Y])
    x = (np.floor(least_x / CELL) - 2) * CELL
    y = (np.floor(least_y / CELL) - 2) * CELL
    shape = (int((most_x - x) / CELL) + 3, int((most_y - y) / CELL) + 3)
    return Ground(np.empty(shape), np.empty(shape), x, y)


@kernel
def _cell_of(grid: Ground, points: Array, k: int) -> tuple[int, int]:
    return int((points[k, X] - grid.x) / CELL), int((points[k, Y] - grid.y) / CELL)


@compiled
def _cell_floors(points: Array, rows: Array) -> tuple[Array, Array, Ground]:
    """For each cell with returns, its floor and its place in a grid that is still to be filled."""
    grid = _empty_grid(points, rows)
    shape = grid.height.shape
    lowest = np.full(shape, 1e9)
    highest = np.full(shape, -1e9)
    for k in rows:
        i, j = _cell_of(grid, points, k)
        lowest[i, j] = min(lowest[i, j], points[k, Z])
        highest[i, j] = max(highest[i, j], points[k, Z])

    sums = np.zeros((*shape, 3))
    counts = np.zeros(shape)
    for k in rows:
        i, j = _cell_of(grid, points, k)
        if points[k, Z] < lowest[i, j] + _LAYER:
            for axis in range(3):
                sums[i, j, axis] += points[k, axis]
            counts[i, j] += 1

    cells = np.argwhere(counts > 0)
    floors = np.empty((len(cells), SPAN + 1))
    for k in range(len(cells)):
        i, j = cells[k, 0], cells[k, 1]
        for axis in range(3):
            floors[k, axis] = sums[i, j, axis] / counts[i, j]
        floors[k, SPAN] = highest[i, j] - lowest[i, j]
        floors[k, WEIGHT] = 1.0 if floors[k, SPAN] < _FLAT_CELL else _CLUTTERED_WEIGHT
    return floors, cells, grid


@compiled
def _best_plane(floors: Array) -> Array:
    """The plane that most near floors lie on and fewest lie under, by RANSAC. NaN with none."""
    plane = np.full(3, np.nan)
    count = len(floors)
    if count == 0:
        return plane
    x = floors[:, X].copy()
    y = floors[:, Y].copy()
    z = floors[:, Z].copy()
    nearness = 1 / (1 + np.hypot(x, y) / _HALF_WEIGHT_RANGE)
    weight = floors[:, WEIGHT] * nearness
    best_support = 0.0
    for trial in range(_PLANE_TRIALS):
        # Multiples of three irrational numbers spread the triples evenly, and repeat exactly.
        i = int(trial * 0.81917 % 1 * count)
        j = int(trial * 0.67104 % 1 * count)
        k = int(trial * 0.5497 % 1 * count)
        area = (x[j] - x[i]) * (y[k] - y[i]) - (x[k] - x[i]) * (y[j] - y[i])
        if abs(area) < CELL * CELL:
            continue
        slope_x = ((z[j] - z[i]) * (y[k] - y[i]) - (z[k] - z[i]) * (y[j] - y[i])) / area
        slope_y = ((x[j] - x[i]) * (z[k] - z[i]) - (x[k] - x[i]) * (z[j] - z[i])) / area
        level = z[i] - slope_x * x[i] - slope_y * y[i]
        support = 0.0
        for n in range(count):
            above = (z[n] - slope_x * x[n] - slope_y * y[n] - level) / _PLANE_TOLERANCE
            against = _UNDER_PLANE_COST * nearness[n] if above < -_UNDER_PLANE else 0.0
            support += weight[n] * max(1 - above * above, 0.0) - against
        if support > best_support and np.hypot(slope_x, slope_y) < _MAX_SLOPE:
            best_support = support
            plane[_SLOPE_X] = slope_x
            plane[_SLOPE_Y] = slope_y
            plane[_LEVEL] = level
    return plane


@kernel
def _plane_at(plane: Array, x: float, y: float) -> float:
    return plane[_SLOPE_X] * x + plane[_SLOPE_Y] * y + plane[_LEVEL]


@compiled
def _bend(grid: Ground, floors: Array, cells: Array, plane: Array) -> None:
    """Fill the grid with the plane, plus the floors' smoothed distance from it.

    Each round trusts less those floors that stand above the last round's surface.
    """
    reach = _BEND_REACH
    offsets = np.arange(-reach, reach + 1.0) ** 2
    spread = 1 / (1 + (offsets.reshape(-1, 1) + offsets) / 2) ** 2
    shape = grid.height.shape
    padded = (shape[0] + 2 * reach, shape[1] + 2 * reach)
    total = np.zeros(padded)
    support = np.ones(padded)
    for tolerance in _BEND_TOLERANCES:
        bend = total / support
        total = np.zeros(padded)
        support = np.full(padded, _PLANE_SUPPORT)
        for k in range(len(floors)):
            i, j = cells[k, 0], cells[k, 1]
            x, y = floors[k, X], floors[k, Y]
            above = floors[k, Z] - _plane_at(plane, x, y)
            if floors[k, WEIGHT] < 1 and above > _UNDERSIDE + _UNDERSIDE_PER_METRE * np.hypot(x, y):
                continue  # an object's underside, with no ground seen beside it
            error = (above - bend[i + reach, j + reach]) / tolerance
            error /= _ABOVE_SURFACE if error > 0 else _BELOW_SURFACE
            weight = floors[k, WEIGHT] / (1 + error**2) ** 2
            for a in range(2 * reach + 1):
                for b in range(2 * reach + 1):
                    total[i + a, j + b] += weight * spread[a, b] * above
                    support[i + a, j + b] += weight * spread[a, b]

    for i in range(shape[0]):
        for j in range(shape[1]):
            x = grid.x + (i + 0.5) * CELL
            y = grid.y + (j + 0.5) * CELL
            seen = support[i + reach, j + reach]
            grid.height[i, j] = _plane_at(plane, x, y) + total[i + reach, j + reach] / seen
            of_plane = _PLANE_SIGMA + _PLANE_SIGMA_PER_METRE * np.sqrt(x * x + y * y)
            grid.sigma[i, j] = min(_SIGMA_OF_ONE_FLOOR / np.sqrt(seen), of_plane)
