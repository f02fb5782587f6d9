"""The two-cue score: the distance of the nearest things in a box, over that which its height
implies."""

import numpy as np

from occ_perception.geometry.columns import BOTTOM_RIGHT, LEFT, TOP_LEFT
from occ_perception.scene.camera_returns import DEPTH, CameraReturns, rows_within
from occ_perception.support.arrays import Array


def two_cue(near_depth: Array, amodal_height_px: Array, focal: float, class_height: Array) -> Array:
    """Near 1 for a visible object, and lower when something stands in front of it."""
    return near_depth * amodal_height_px / (focal * class_height)


def near_returns(seen: CameraReturns, boxes: Array, percentile: float) -> Array:
    """That percentile of the depths of the returns in each image box; NaN where there is none."""
    depths = np.full(len(boxes), np.nan)
    for i, box in enumerate(boxes.tolist()):
        if not np.isnan(box[LEFT]):
            depths[i] = percentile_of(seen.returns[rows_within(seen, *box), DEPTH], percentile)
    return depths


def near_pixels(depth: Array, boxes: Array, percentile: float) -> Array:
    """The same over the pixels whose centres lie in each box.

    Zero, NaN and infinity are ignored.
    """
    depths = np.full(len(boxes), np.nan)
    for i, box in enumerate(boxes):
        if not np.isnan(box[LEFT]):
            left, top = np.maximum(np.ceil(box[TOP_LEFT]), 0).astype(int)
            right, bottom = np.maximum(np.floor(box[BOTTOM_RIGHT]) + 1, 0).astype(int)
            values = depth[top:bottom, left:right].ravel()
            if values.size and not (values.min() > 0 and values.max() < np.inf):
                values = values[(values > 0) & (values < np.inf)]
            depths[i] = percentile_of(values, percentile)
    return depths


def percentile_of(values: Array, percentile: float) -> float:
    """As `numpy.percentile`, but NaN for no values, with one partition, and fit for Numba."""
    if len(values) == 0:
        return np.nan
    rank = (len(values) - 1) * percentile / 100
    above = min(int(rank) + 1, len(values) - 1)
    lowest = np.partition(values, above)
    high = np.float64(lowest[above])
    low = np.float64(lowest[: int(rank) + 1].max())
    return float(low + (rank - int(rank)) * (high - low))
