"""Render each shape into the camera on a coarse grid, and test every cell against nearer shapes and returns."""

import numpy as np

from occ_perception.arrays import Array, compiled
from occ_perception.geometry.solids import MISS, SOLID_SHAPE, contains
from occ_perception.scene.rays import BESIDE, SHORT, cast, depth_at, seen_from
from occ_perception.scene.sight import Sight, U, V, X, Y

CUES = ("silhouette", "truncation", "hidden", "rays", "stopped", "covered", "outside", "occluder")
"""The columns of `render`: the silhouette's pixels in the image and its share outside; its hidden share; the rays that
cross it and the share stopped short; its share behind other shapes, and outside its detected box; who hides most."""
SCENE = -1
_GRID = 16
_IN_FRONT = 0.3


@compiled
def render(
    sight: Sight, boxes: Array, planes: Array, outlines: Array, bounds: Array, detected: Array, tolerances: Array
) -> Array:
    """CUES for each box. `detected` holds image boxes, with NaN for an object that the detector did not see."""
    cues, solids = np.zeros((len(boxes), len(CUES))), np.empty((len(boxes), *SOLID_SHAPE), np.float32)
    for i in range(len(boxes)):
        solids[i] = seen_from(planes[i], boxes[i], sight.centre, 0.01)
    limit = np.array([sight.width - 1, sight.height - 1, sight.width - 1, sight.height - 1])
    for i in range(len(boxes)):
        window = np.minimum(np.maximum(bounds[i], 0.0), limit)
        depths = _depths(sight, solids[i], window)
        cells = (depths < MISS).sum() if window[2] > window[0] and window[3] > window[1] else 0
        if cells == 0:
            cues[i, 1] = 1.0
            continue
        silhouette = cells / _GRID**2 * (window[2] - window[0]) * (window[3] - window[1])
        others = _overlapping(i, window, bounds, detected)
        blame = np.zeros(len(boxes) + 1)
        rows, fates = cast(sight, planes[i], outlines[i], boxes[i], tolerances[i])
        stopped = _stopped_shares(sight, rows, fates, window, boxes, others, blame)
        blame *= cells / max((fates != BESIDE).sum(), 1)
        hidden = covered = outside = 0.0
        for a in range(_GRID):
            for b in range(_GRID):
                if depths[a, b] < MISS:
                    u, v = _centre(window, a, b)
                    cover = _nearer(sight, solids, others, detected, u, v, depths[a, b])
                    unseen = not np.isnan(detected[i, 0]) and not _holds(detected[i], u, v)
                    blame[cover] += cover != SCENE
                    covered += cover != SCENE
                    outside += unseen
                    hidden += 1.0 if cover != SCENE else stopped[a, b] if stopped[a, b] >= 0 else 1.0 * unseen
        rays, occluder = (fates != BESIDE).sum(), np.argmax(blame)
        truncation = _truncation(sight, solids[i], bounds[i], limit, silhouette)
        cues[i, :5] = silhouette, truncation, hidden / cells, float(rays), (fates == SHORT).sum() / (rays + 1)
        cues[i, 5:] = covered / cells, outside / cells, float(occluder if blame[occluder] > blame[SCENE] else SCENE)
    return cues


@compiled
def _centre(window: Array, a: int, b: int) -> tuple[float, float]:
    return window[0] + (a + 0.5) / _GRID * (window[2] - window[0]), window[1] + (b + 0.5) / _GRID * (window[3] - window[1])


@compiled
def _holds(box2d: Array, u: float, v: float) -> bool:
    return box2d[0] <= u <= box2d[2] and box2d[1] <= v <= box2d[3]


@compiled
def _depths(sight: Sight, solid: Array, window: Array) -> Array:
    depths = np.empty((_GRID, _GRID))
    for a in range(_GRID):
        for b in range(_GRID):
            u, v = _centre(window, a, b)
            depths[a, b] = depth_at(sight, solid, u, v)
    return depths


@compiled
def _overlapping(i: int, window: Array, bounds: Array, detected: Array) -> Array:
    """The other objects that were detected in this view and reach into the window."""
    inside = (
        (bounds[:, 0] < window[2]) & (bounds[:, 2] > window[0]) & (bounds[:, 1] < window[3]) & (bounds[:, 3] > window[1])
    )
    inside[i] = False
    return np.flatnonzero(inside & ~np.isnan(detected[:, 0]))


@compiled
def _nearer(sight: Sight, solids: Array, others: Array, detected: Array, u: float, v: float, depth: float) -> int:
    """The nearest other object in front of `depth` at a pixel, or SCENE."""
    nearest, limit = SCENE, depth - _IN_FRONT
    for j in others:
        if _holds(detected[j], u, v):
            other = depth_at(sight, solids[j], u, v)
            if other < limit:
                nearest, limit = j, other
    return nearest


@compiled
def _stopped_shares(
    sight: Sight, rows: Array, fates: Array, window: Array, boxes: Array, others: Array, blame: Array
) -> Array:
    """The share of each cell's rays that stop short, adding each such ray to its object's `blame`.

    A cell between beams takes the share of the nearest cell with rays, along its column first. With none it is -1.
    """
    returns, crossing, short = sight.returns, np.zeros((_GRID, _GRID)), np.zeros((_GRID, _GRID))
    headings = np.cos(boxes[others, 6]), np.sin(boxes[others, 6])
    for i, k in enumerate(rows):
        if fates[i] != BESIDE:
            a = min(max(int((returns[k, U] - window[0]) / (window[2] - window[0]) * _GRID), 0), _GRID - 1)
            b = min(max(int((returns[k, V] - window[1]) / (window[3] - window[1]) * _GRID), 0), _GRID - 1)
            crossing[a, b] += 1
            if fates[i] == SHORT:
                short[a, b] += 1
                culprit = SCENE
                for n, j in enumerate(others):
                    if contains(boxes[j], headings[0][n], headings[1][n], returns[k, X], returns[k, Y], 0.2):
                        culprit = j
                blame[culprit] += 1
    shares = np.where(crossing > 0, short / np.maximum(crossing, 1), -1.0)
    return _fill(_fill(shares, _GRID // 2).T.copy(), 2).T


@compiled
def _fill(shares: Array, reach: int) -> Array:
    filled = shares.copy()
    for a in range(_GRID):
        for b in range(_GRID):
            for step in range(1, reach + 1):
                if filled[a, b] >= 0:
                    break
                before, after = shares[a, max(b - step, 0)], shares[a, min(b + step, _GRID - 1)]
                filled[a, b] = (before + after) / 2 if min(before, after) >= 0 else max(before, after)
    return filled


@compiled
def _truncation(sight: Sight, solid: Array, bounds: Array, limit: Array, inside: float) -> float:
    """The silhouette's share outside the image. Past the camera's side it has no end, so it is counted out to three images."""
    if (bounds >= 0).all() and (bounds <= limit).all():
        return 0.0
    whole = np.minimum(np.maximum(bounds, -3 * limit), 4 * limit)
    depths, cells = _depths(sight, solid, whole), 0
    for a in range(_GRID):
        for b in range(_GRID):
            u, v = _centre(whole, a, b)
            cells += depths[a, b] < MISS and not (0 <= u <= limit[0] and 0 <= v <= limit[1])
    outside = cells / _GRID**2 * (whole[2] - whole[0]) * (whole[3] - whole[1])
    return outside / (outside + inside)
