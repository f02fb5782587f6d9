"""A sweep as one camera sees it, sorted so that the returns in an image box are quick to find."""

from typing import NamedTuple

import numpy as np

from occ_perception.data.frames import View
from occ_perception.geometry.columns import BOTTOM, LEFT, RIGHT, TOP, X, Y, Z
from occ_perception.geometry.transforms import inverse
from occ_perception.scene.sweep import SWEEP_COLUMNS, Sweep, transformed
from occ_perception.support.arrays import Array
from occ_perception.support.jit import compiled, kernel

U, V, DEPTH = range(SWEEP_COLUMNS, SWEEP_COLUMNS + 3)
"""After the sweep's own, the columns of a return: its pixel, and its depth along the axis."""
_COLUMNS = DEPTH + 1
_MARGIN = 0.25
"""The share of the image's width that is kept at each side, where cut-off objects continue."""
_STRIPS = 256
_MIN_DEPTH = 0.1
_FOOT = 0.08
"""The lowest share of an image box, which shows the ground that the object stands on."""


class CameraReturns(NamedTuple):
    """One camera, and the returns in and beside its image."""

    returns: Array
    strips: Array
    """The first row of each upright strip of the image, and the end."""
    origins: Array
    """Where each range sensor stands."""
    projection: Array
    """3x4, from the output frame to pixels times depth."""
    back_projection: Array
    """3x3, from (u, v, 1) to the direction in the output frame that gains one metre of depth."""
    centre: Array
    """Where the camera stands."""
    focal: float
    width: float
    height: float


def project_returns(view: View, sweep: Sweep) -> tuple[CameraReturns, Array]:
    """What the view's camera sees of the sweep, and the sweep's row of each of those returns."""
    camera = view.camera
    pose = np.asarray(view.output_from_camera, float)
    projection = camera.matrix @ inverse(pose)[:3]
    returns, strips, sweep_rows = _project(sweep.returns, projection, float(camera.width))
    seen = CameraReturns(
        returns=returns,
        strips=strips,
        origins=sweep.origins,
        projection=projection,
        back_projection=pose[:3, :3] @ np.linalg.inv(camera.matrix),
        centre=pose[:3, 3].copy(),
        focal=float(camera.fy),
        width=float(camera.width),
        height=float(camera.height),
    )
    return seen, sweep_rows


@compiled
def rows_within(seen: CameraReturns, left: float, top: float, right: float, bottom: float) -> Array:
    """The rows of the returns inside an image box."""
    returns = seen.returns
    first = seen.strips[_strip(left, seen.width)]
    stop = seen.strips[_strip(right, seen.width) + 1]
    rows = np.empty(max(stop - first, 0) + 1, np.int64)
    count = 0
    for k in range(first, stop):
        # Writing every row and counting only some is faster than a branch.
        rows[count] = k
        u, v = returns[k, U], returns[k, V]
        count += (u >= left) & (u <= right) & (v >= top) & (v <= bottom)
    return rows[:count]


@compiled
def count_within(seen: CameraReturns, box: Array) -> int:
    """The number of returns in an image box. A box of NaN has none."""
    if np.isnan(box[LEFT]):
        return 0
    return len(rows_within(seen, box[LEFT], box[TOP], box[RIGHT], box[BOTTOM]))


@compiled
def in_boxes(seen: CameraReturns, boxes: Array) -> Array:
    """Which returns lie in any of the image boxes, above its foot."""
    inside = np.zeros(len(seen.returns), np.bool_)
    for box in boxes:
        ankle = box[BOTTOM] - _FOOT * (box[BOTTOM] - box[TOP])
        for k in rows_within(seen, box[LEFT], box[TOP], box[RIGHT], ankle):
            inside[k] = True
    return inside


@kernel
def direction(seen: CameraReturns, u: float, v: float) -> tuple[float, float, float]:
    """The step in the output frame, along a pixel's ray, that gains one metre of depth."""
    matrix = seen.back_projection
    x = matrix[X, 0] * u + matrix[X, 1] * v + matrix[X, 2]
    y = matrix[Y, 0] * u + matrix[Y, 1] * v + matrix[Y, 2]
    z = matrix[Z, 0] * u + matrix[Z, 1] * v + matrix[Z, 2]
    return x, y, z


@kernel
def _strip(u: float | np.float32, width: float) -> int:
    place = (u / width + _MARGIN) * (_STRIPS / (1 + 2 * _MARGIN))
    return int(min(max(place, 0.0), _STRIPS - 1.0))


@compiled
def _project(sweep: Array, projection: Array, width: float) -> tuple[Array, Array, Array]:
    """A counting sort by strip: the first pass counts, and the second writes."""
    strip_of = np.empty(len(sweep), np.int32)
    starts = np.zeros(_STRIPS + 1, np.int64)
    for k in range(len(sweep)):
        x, y, z = sweep[k, X], sweep[k, Y], sweep[k, Z]
        depth = transformed(projection, 2, x, y, z)
        u_times_depth = transformed(projection, 0, x, y, z)
        reach = width * depth
        strip_of[k] = -1
        if depth > _MIN_DEPTH and -_MARGIN * reach < u_times_depth < (1 + _MARGIN) * reach:
            strip_of[k] = _strip(np.float32(u_times_depth / depth), width)
            starts[strip_of[k] + 1] += 1
    starts = np.cumsum(starts)

    returns = np.empty((starts[-1], _COLUMNS), np.float32)
    sweep_rows = np.empty(starts[-1], np.int64)
    next_row = starts.copy()
    for k in range(len(sweep)):
        if strip_of[k] < 0:
            continue
        row = next_row[strip_of[k]]
        next_row[strip_of[k]] += 1
        sweep_rows[row] = k
        for column in range(SWEEP_COLUMNS):
            returns[row, column] = sweep[k, column]
        x, y, z = sweep[k, X], sweep[k, Y], sweep[k, Z]
        depth = transformed(projection, 2, x, y, z)
        returns[row, U] = transformed(projection, 0, x, y, z) / depth
        returns[row, V] = transformed(projection, 1, x, y, z) / depth
        returns[row, DEPTH] = depth
    return returns, starts, sweep_rows
