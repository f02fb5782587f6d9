"""One-to-one pairs."""

import numpy as np
from scipy.optimize import linear_sum_assignment

from occ_perception.geometry.boxes import iou_2d
from occ_perception.support.arrays import Array


def best_pairs(costs: Array, limit: float) -> dict[int, int]:
    """The cheapest pairs that cost less than `limit` each, as row: column."""
    rows, columns = linear_sum_assignment(np.minimum(costs, limit))
    pairs = zip(rows.tolist(), columns.tolist(), strict=True)
    return {row: column for row, column in pairs if costs[row, column] < limit}


def overlapping_pairs(boxes: Array, others: Array, least_iou: float) -> dict[int, int]:
    """For each image box, the other one that it lies on, if any. A box of NaN lies on none."""
    return best_pairs(1 - np.nan_to_num(iou_2d(boxes, others)), 1 - least_iou)
