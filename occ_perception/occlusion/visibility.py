"""Render each shape on a coarse grid, and test every cell against masks, nearer shapes and
returns."""

from typing import NamedTuple

import numpy as np

from occ_perception.geometry.columns import BOTTOM, LEFT, RIGHT, TOP, YAW, X, Y, Z
from occ_perception.geometry.solids import MISS, SOLID_SHAPE, in_footprint
from occ_perception.scene.camera_returns import CameraReturns, U, V
from occ_perception.scene.rays import BESIDE, SHORT, cast, depth_at, seen_from
from occ_perception.scene.sweep import transformed
from occ_perception.support.arrays import Array
from occ_perception.support.jit import compiled, kernel

SCENE = -1
"""In place of an object's row: something that was not detected, or nothing."""
GRID = 16
_NO_RAY = -1.0
_IN_FRONT = 0.3
_OWN_MARGIN = 0.2
_LEVEL = 0.1
"""Two boxes whose feet are within this share of their height may stand in either order."""
_SKIN = 0.01
_IMAGES_AROUND = 3
"""Past the camera's side a silhouette has no end, so it is counted over so many images."""

_Window = tuple[float, float, float, float]
"""The part of the image that an object's grid covers."""


class Shapes(NamedTuple):
    """The objects that one camera looks at, a row for each."""

    boxes: Array
    planes: Array
    outlines: Array
    bounds: Array
    """Unclipped image boxes of the whole shapes."""
    detected: Array
    """Image boxes, with NaN for an object that the detector did not see."""
    masks: Array
    """A model's masks, as each object's row + 1, or an empty image."""
    ignored: Array
    """Where the robot's own body is, or an empty image. What is behind it is outside the image."""


class Visibility(NamedTuple):
    """A row for each object. The shares are of its silhouette inside the image."""

    silhouette: Array
    """Its pixels in the image."""
    truncation: Array
    """Its share outside the image."""
    hidden: Array
    covered: Array
    """The share behind other shapes."""
    boxed: Array
    """The share in the boxes of objects that stand lower in the image."""
    outside: Array
    """The share outside its own detected box."""
    occluder: Array
    """The object that hides most of it, or SCENE."""
    cells: Array
    """GRID x GRID: the hidden share of each cell."""


def unknown_visibility(count: int) -> Visibility:
    """For `render` to fill in."""
    shares = (np.zeros(count) for _ in range(6))
    return Visibility(*shares, np.zeros(count, np.int64), np.ones((count, GRID, GRID)))  # type: ignore[call-arg]


@compiled
def render(
    seen: CameraReturns, shapes: Shapes, rows: Array, tolerances: Array, out: Visibility
) -> None:
    """Fill in the objects in `rows`. Returns within its tolerance of an object are its own."""
    solids = _solids(seen, shapes)
    for i in rows:
        window = _window(seen, shapes.bounds[i])
        depths, in_image = _depths(seen, solids[i], window)
        cells = in_image - _leave_out(shapes.ignored, window, depths)
        if cells == 0:
            out.truncation[i] = 1.0
            continue
        cell_area = (window[RIGHT] - window[LEFT]) * (window[BOTTOM] - window[TOP]) / GRID**2
        cut = _truncation(seen, solids[i], shapes.bounds[i], in_image * cell_area)
        out.silhouette[i] = cells * cell_area
        out.truncation[i] = cut + (1 - cut) * (in_image - cells) / in_image

        others = _overlapping(i, window, shapes)
        ray_rows, outcomes = cast(
            seen, shapes.planes[i], shapes.outlines[i], shapes.boxes[i], tolerances[i]
        )
        stopped, rays = _stopped_shares(seen, ray_rows, outcomes, window)
        blame = _blame(seen, ray_rows, outcomes, shapes.boxes, others) * (cells / max(rays, 1))
        hidden = covered = boxed = outside = 0.0
        for a in range(GRID):
            for b in range(GRID):
                u, v = _centre(window, a, b)
                cover = _nearest_cover(seen, solids, shapes, others, u, v, depths[a, b])
                is_detected = not np.isnan(shapes.detected[i, LEFT])
                is_outside = is_detected and not _holds(shapes.detected[i], u, v)
                if cover != SCENE:
                    share = 1.0
                elif stopped[a, b] != _NO_RAY:
                    share = stopped[a, b]
                else:
                    share = 1.0 if is_outside else 0.0
                owner = _mask_owner(seen, shapes.masks, u, v)  # a model's mask has the last word
                if owner == i:
                    cover = SCENE
                    share = 0.0
                elif owner != SCENE and _depth_of(seen, shapes.boxes[owner]) < _depth_of(
                    seen, shapes.boxes[i]
                ):
                    cover = owner
                    share = 1.0
                out.cells[i, a, b] = 1.0 if _is_ignored(shapes.ignored, u, v) else share
                if depths[a, b] < MISS:
                    blame[cover] += cover != SCENE
                    hidden += share
                    covered += cover != SCENE
                    boxed += _in_lower_box(shapes.detected, others, i, u, v)
                    outside += is_outside
        out.hidden[i] = hidden / cells
        out.covered[i] = covered / cells
        out.boxed[i] = boxed / cells
        out.outside[i] = outside / cells
        most_blamed = np.argmax(blame)
        out.occluder[i] = most_blamed if blame[most_blamed] > blame[SCENE] else SCENE


@compiled
def paint_masks(seen: CameraReturns, shapes: Shapes, cells: Array) -> Array:
    """Each pixel's object as its row + 1: the nearest shape there that is not hidden."""
    masks = np.zeros((int(seen.height), int(seen.width)), np.uint16)
    nearest = np.full(masks.shape, MISS)
    solids = _solids(seen, shapes)
    for i in range(len(solids)):
        window = _window(seen, shapes.bounds[i])
        if _is_empty(window):
            continue
        for v in range(int(np.ceil(window[TOP])), int(window[BOTTOM]) + 1):
            for u in range(int(np.ceil(window[LEFT])), int(window[RIGHT]) + 1):
                a, b = _cell_of(window, u, v)
                depth = depth_at(seen, solids[i], u, v)
                if depth < nearest[v, u] and cells[i, a, b] < 0.5:
                    masks[v, u] = i + 1
                    nearest[v, u] = depth
    return masks


@compiled
def _solids(seen: CameraReturns, shapes: Shapes) -> Array:
    solids = np.empty((len(shapes.boxes), *SOLID_SHAPE), np.float32)
    for i in range(len(solids)):
        seen_from(shapes.planes[i], shapes.boxes[i], seen.centre, _SKIN, solids[i])
    return solids


@compiled
def _window(seen: CameraReturns, bounds: Array) -> _Window:
    if np.isnan(bounds[LEFT]):
        return 0.0, 0.0, 0.0, 0.0
    right = min(bounds[RIGHT], seen.width - 1)
    bottom = min(bounds[BOTTOM], seen.height - 1)
    return max(bounds[LEFT], 0.0), max(bounds[TOP], 0.0), right, bottom


@kernel
def _is_empty(window: _Window) -> bool:
    return window[RIGHT] <= window[LEFT] or window[BOTTOM] <= window[TOP]


@kernel
def _centre(window: _Window, a: int, b: int) -> tuple[float, float]:
    left, top, right, bottom = window
    return left + (a + 0.5) / GRID * (right - left), top + (b + 0.5) / GRID * (bottom - top)


@kernel
def _cell_of(window: _Window, u: float, v: float) -> tuple[int, int]:
    left, top, right, bottom = window
    a = int((u - left) / (right - left) * GRID)
    b = int((v - top) / (bottom - top) * GRID)
    return min(max(a, 0), GRID - 1), min(max(b, 0), GRID - 1)


@kernel
def _holds(box2d: Array, u: float, v: float) -> bool:
    return box2d[LEFT] <= u <= box2d[RIGHT] and box2d[TOP] <= v <= box2d[BOTTOM]


@kernel
def _depth_of(seen: CameraReturns, box: Array) -> float:
    return transformed(seen.projection, 2, box[X], box[Y], box[Z])


@kernel
def _mask_owner(seen: CameraReturns, masks: Array, u: float, v: float) -> int:
    height, width = masks.shape
    if height == 0:
        return SCENE
    row = int((v + 0.5) / seen.height * height)
    column = int((u + 0.5) / seen.width * width)
    return int(masks[row, column]) - 1


@kernel
def _is_ignored(ignored: Array, u: float, v: float) -> bool:
    return len(ignored) > 0 and ignored[int(v + 0.5), int(u + 0.5)]


@compiled
def _leave_out(ignored: Array, window: _Window, depths: Array) -> int:
    """Take the ignored cells out of a shape, and count them."""
    count = 0
    if len(ignored) and not _is_empty(window):
        for a in range(GRID):
            for b in range(GRID):
                u, v = _centre(window, a, b)
                if depths[a, b] < MISS and _is_ignored(ignored, u, v):
                    depths[a, b] = MISS
                    count += 1
    return count


@compiled
def _depths(seen: CameraReturns, solid: Array, window: _Window) -> tuple[Array, int]:
    """The shape's depth in each cell, and the number of cells that it fills."""
    depths = np.empty((GRID, GRID))
    cells = 0
    if not _is_empty(window):
        for a in range(GRID):
            for b in range(GRID):
                u, v = _centre(window, a, b)
                depths[a, b] = depth_at(seen, solid, u, v)
                cells += depths[a, b] < MISS
    return depths, cells


@compiled
def _overlapping(i: int, window: _Window, shapes: Shapes) -> Array:
    """The other objects whose detected boxes reach into the window."""
    others = np.empty(len(shapes.boxes), np.int64)
    count = 0
    for j, box2d in enumerate(shapes.detected):
        is_across = box2d[LEFT] < window[RIGHT] and box2d[RIGHT] > window[LEFT]
        is_level = box2d[TOP] < window[BOTTOM] and box2d[BOTTOM] > window[TOP]
        if j != i and is_across and is_level:
            others[count] = j
            count += 1
    return others[:count]


@kernel
def _nearest_cover(
    seen: CameraReturns,
    solids: Array,
    shapes: Shapes,
    others: Array,
    u: float,
    v: float,
    depth: float,
) -> int:
    """The nearest other shape in front of `depth` at a pixel, or SCENE."""
    nearest = SCENE
    limit: float = min(depth - _IN_FRONT, float(MISS))
    for j in others:
        if _holds(shapes.detected[j], u, v):
            its_depth = depth_at(seen, solids[j], u, v)
            if its_depth < limit:
                nearest = j
                limit = its_depth
    return nearest


@compiled
def _in_lower_box(detected: Array, others: Array, i: int, u: float, v: float) -> float:
    """How surely a pixel is in the box of an object that stands lower in the image, so nearer."""
    chance = 0.0
    if not np.isnan(detected[i, LEFT]):
        for j in others:
            if _holds(detected[j], u, v):
                height = detected[i, BOTTOM] - detected[i, TOP] + 1
                drop = (detected[j, BOTTOM] - detected[i, BOTTOM]) / height
                chance = max(chance, min(0.5 + drop / _LEVEL, 1.0))
    return chance


@compiled
def _stopped_shares(
    seen: CameraReturns, rows: Array, outcomes: Array, window: _Window
) -> tuple[Array, int]:
    """The share of each cell's rays that stop short, and the number of rays.

    A cell between beams takes the share of the nearest cell with rays, along its column first.
    """
    crossing = np.zeros((GRID, GRID))
    short = np.zeros((GRID, GRID))
    rays = 0
    for i, k in enumerate(rows):
        if outcomes[i] != BESIDE:
            a, b = _cell_of(window, seen.returns[k, U], seen.returns[k, V])
            crossing[a, b] += 1
            short[a, b] += outcomes[i] == SHORT
            rays += 1
    for a in range(GRID):
        for b in range(GRID):
            short[a, b] = short[a, b] / crossing[a, b] if crossing[a, b] else _NO_RAY
    return _filled(_filled(short, GRID // 2), 2), rays


@compiled
def _blame(seen: CameraReturns, rows: Array, outcomes: Array, boxes: Array, others: Array) -> Array:
    """How many rays each object stops short. The last entry is for SCENE."""
    cos, sin = np.empty(len(others)), np.empty(len(others))
    for n, j in enumerate(others):
        cos[n], sin[n] = np.cos(boxes[j, YAW]), np.sin(boxes[j, YAW])
    blame = np.zeros(len(boxes) + 1)
    for i, k in enumerate(rows):
        if outcomes[i] == SHORT:
            x, y = seen.returns[k, X], seen.returns[k, Y]
            culprit = SCENE
            for n, j in enumerate(others):
                if in_footprint(boxes[j], cos[n], sin[n], x, y, _OWN_MARGIN):
                    culprit = j
            blame[culprit] += 1
    return blame


@compiled
def _filled(shares: Array, reach: int) -> Array:
    """Gaps filled along the second axis, and transposed."""
    filled = np.empty((GRID, GRID))
    for a in range(GRID):
        for b in range(GRID):
            share = shares[a, b]
            step = 1
            while share == _NO_RAY and step <= reach:
                before = shares[a, max(b - step, 0)]
                after = shares[a, min(b + step, GRID - 1)]
                is_one_sided = min(before, after) == _NO_RAY
                share = max(before, after) if is_one_sided else (before + after) / 2
                step += 1
            filled[b, a] = share
    return filled


@compiled
def _truncation(seen: CameraReturns, solid: Array, bounds: Array, inside: float) -> float:
    """The silhouette's share outside the image, given its pixels `inside`."""
    right, bottom = seen.width - 1, seen.height - 1
    whole = (
        max(bounds[LEFT], -_IMAGES_AROUND * right),
        max(bounds[TOP], -_IMAGES_AROUND * bottom),
        min(bounds[RIGHT], (_IMAGES_AROUND + 1) * right),
        min(bounds[BOTTOM], (_IMAGES_AROUND + 1) * bottom),
    )
    if whole == _window(seen, bounds):
        return 0.0
    depths, _ = _depths(seen, solid, whole)
    cells = 0
    for a in range(GRID):
        for b in range(GRID):
            u, v = _centre(whole, a, b)
            cells += depths[a, b] < MISS and not (0 <= u <= right and 0 <= v <= bottom)
    outside = cells / GRID**2 * (whole[RIGHT] - whole[LEFT]) * (whole[BOTTOM] - whole[TOP])
    return outside / (outside + inside)
