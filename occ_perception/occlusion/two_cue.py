"""The two-cue score: the distance of the nearest things in an object's box, over the distance that its height implies."""

import numpy as np

from occ_perception.arrays import Array, compiled
from occ_perception.scene.sight import DEPTH, Sight, rows_within

_BINS = 512


def two_cue(near_depth: Array, amodal_height_px: Array, focal: float, class_height: Array) -> Array:
    """Near 1 for a visible object, and lower when something stands in front of it."""
    return near_depth * amodal_height_px / (focal * class_height)


@compiled
def near_returns(sight: Sight, boxes: Array, percentile: float) -> Array:
    """That percentile of the depths of the returns in each image box; NaN where there is none."""
    depths = np.full(len(boxes), np.nan)
    for i, box in enumerate(boxes):
        if not np.isnan(box[0]):
            rows = rows_within(sight, box[0], box[1], box[2], box[3])
            values = np.empty(len(rows), np.float32)
            for j, k in enumerate(rows):
                values[j] = sight.returns[k, DEPTH]
            depths[i] = percentile_of(values, percentile)
    return depths


@compiled
def near_pixels(depth: Array, boxes: Array, percentile: float) -> Array:
    """The same over a float32 depth image's pixels whose centres lie in each box. Zero, NaN and infinity are ignored."""
    depths = np.full(len(boxes), np.nan)
    for i, box in enumerate(boxes):
        if not np.isnan(box[0]):
            left, top = max(int(np.ceil(box[0])), 0), max(int(np.ceil(box[1])), 0)
            window = depth[top : max(int(np.floor(box[3])) + 1, 0), left : max(int(np.floor(box[2])) + 1, 0)]
            values, count = np.empty(window.size + 1, np.float32), 0
            for row in window:
                for value in row:
                    values[count] = value
                    count += (value > 0) & (value < np.inf)
            depths[i] = percentile_of(values[:count], percentile)
    return depths


@compiled
def percentile_of(values: Array, percentile: float) -> float:
    """As `numpy.percentile`, for positive float32 values, which it overwrites."""
    if len(values) == 0:
        return np.nan
    rank = (len(values) - 1) * percentile / 100
    keys, found = values.view(np.int32), np.empty(2, np.int32)
    found[0], found[1] = _select(keys, int(rank))
    low, high = found.view(np.float32)
    return low + (rank - int(rank)) * (np.float64(high) - low)


@compiled
def _select(keys: Array, rank: int) -> tuple[int, int]:
    """The key of this rank, and the next. Positive floats sort as their bits do, so each counting pass keeps one bin."""
    count, above = len(keys), np.iinfo(np.int32).max
    while True:
        least, most = keys[0], keys[0]
        for i in range(count):
            least, most = min(least, keys[i]), max(most, keys[i])
        if least == most:
            return least, least if rank + 1 < count or above == np.iinfo(np.int32).max else above
        shift, counts = max(int(np.log2(most - least + 1.0)) - 8, 0), np.zeros(_BINS + 1, np.int32)
        for i in range(count):
            counts[np.uint32(keys[i] - least) >> shift] += 1
        chosen = 0
        while rank >= counts[chosen]:
            rank, chosen = rank - counts[chosen], chosen + 1
        start, kept = least + (chosen << shift), 0
        for i in range(count if rank + 1 == counts[chosen] else 0):
            above = min(above, keys[i] if keys[i] >= start + (1 << shift) else above)
        for i in range(count):
            key = keys[i]
            keys[kept] = key
            kept += (key >= start) & (key < start + (1 << shift))
        count = kept
