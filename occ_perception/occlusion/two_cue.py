"""The two-cue score: the distance of the nearest things in an object's box, over the distance that its height implies."""

import numpy as np

from occ_perception.arrays import Array, compiled
from occ_perception.scene.sight import DEPTH, Sight, rows_within


@compiled
def near_depths(sight: Sight, boxes: Array, percentile: float) -> Array:
    """That percentile of the depths of the returns in each image box; NaN where there is none."""
    depths = np.full(len(boxes), np.nan)
    for i, box in enumerate(boxes):
        if not np.isnan(box[0]):
            values = sight.returns[rows_within(sight, box[0], box[1], box[2], box[3]), DEPTH]
            depths[i] = _percentile(values, percentile)
    return depths


def two_cue(near_depth: Array, amodal_height_px: Array, focal: float, class_height: Array) -> Array:
    """Near 1 for a visible object, and lower when something stands in front of it."""
    return near_depth * amodal_height_px / (focal * class_height)


@compiled
def _percentile(values: Array, percentile: float) -> float:
    """As `numpy.percentile`, for positive float32 values.

    Their leading bits sort as they do, so one counting pass finds the few values around the rank, and only those are sorted.
    """
    if len(values) == 0:
        return np.nan
    rank = (len(values) - 1) * percentile / 100
    low, high = int(rank), min(int(rank) + 1, len(values) - 1)
    keys = values.view(np.int32)
    least = keys.min()
    shift = max(int(np.log2(keys.max() - least + 1.0)) - 8, 0)
    counts = np.zeros(513, np.int32)
    for key in keys:
        counts[(key - least) >> shift] += 1
    totals = np.cumsum(counts)
    first, last = np.searchsorted(totals, low, "right"), np.searchsorted(totals, high, "right")
    below = totals[first] - counts[first]
    around, count = np.empty(totals[last] - below + 1, np.float32), 0
    for i, key in enumerate(keys):
        around[count] = values[i]
        count += first <= (key - least) >> shift <= last
    around = np.sort(around[:count])
    return around[low - below] + (rank - low) * (np.float64(around[high - below]) - around[low - below])
