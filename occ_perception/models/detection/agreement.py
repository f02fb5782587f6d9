"""Whether two runs of a detector agree.

Their rows may come in any order, and only the confident ones count.
"""

import numpy as np

from occ_perception.geometry.boxes import iou_2d
from occ_perception.models.detection.candidates import Candidates
from occ_perception.support.arrays import Array

_ROWS = 30
_LEAST_SCORE = 0.1
"""With no better score than this, the boxes are noise."""


def disagreement(found: Candidates, expected: Candidates) -> float:
    """From 0 to 1: how badly either's best rows are matched in the other, in box and in scores."""
    return max(_unmatched(found, expected), _unmatched(expected, found))


def _unmatched(ours: Candidates, theirs: Candidates) -> float:
    scores = ours.probabilities.max(axis=1)
    rows = np.argsort(-scores)[:_ROWS]
    overlap = np.nan_to_num(iou_2d(ours.boxes[rows], theirs.boxes))
    overlap[abs(ours.boxes[rows, None] - theirs.boxes).max(axis=2) < 1] = (
        1  # boxes with no area too
    )
    score_gap = abs(ours.probabilities[rows, None] - theirs.probabilities).max(axis=2)
    errors = np.minimum(1 - overlap + score_gap, 1)
    partners = errors.argmin(axis=1)
    errors = errors.min(axis=1)
    if ours.mask_of is not None and theirs.mask_of is not None:
        pairs = zip(rows, partners, strict=True)
        masks = [
            _mask_error(ours.mask_of(row)[0], theirs.mask_of(partner)[0]) for row, partner in pairs
        ]
        errors = np.maximum(errors, masks)
    weights = scores[rows] ** 2
    return float(weights @ errors / max(weights.sum(), _LEAST_SCORE))


def _mask_error(logits: Array, other_logits: Array) -> float:
    return float(np.mean((logits > 0) != (other_logits > 0)))
