"""The box networks' losses, and the weights that make hidden objects count more."""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from occ_perception.models.boxes import spec as box_spec
from occ_perception.support.arrays import Array
from occ_perception.training.boxes.examples import Examples

_LEAST_MEASURE = 0.2
"""Without this floor a few objects that hardly show would outweigh the rest."""
_SIZE, _OVERHANG, _DISTANCE = 1.0, 1.0, 3.0
"""What each term counts, against the orientation's."""
_SIZE_SPREAD = 0.2
"""A crop says little of size.

Pressing for errors much under this would only teach each object's size by heart.
"""
_BIN_OVERLAP, _BIN_SHARPNESS = 1.5, 5.0


def example_weights(examples: Examples, weighting: str) -> Array:
    """The inverse of a measure, scaled to a mean of 1 so that no weighting also changes the
    learning rate."""
    if weighting == "none":
        return np.ones(len(examples))
    weights = 1 / np.maximum(getattr(examples, weighting), _LEAST_MEASURE)
    return weights / weights.mean()


def box_loss(model: str, outputs: Tensor, batch: Examples, weights: Array) -> Tensor:
    """The weights are on YOLO3D's orientation term, and on all of the plain regressor's loss."""

    def tensor(values: Array) -> Tensor:
        return torch.tensor(values, dtype=torch.float32, device=outputs.device)

    def error(columns: slice, target: Array, squared_within: float = 0.02) -> Tensor:
        return functional.smooth_l1_loss(
            outputs[:, columns], tensor(target), reduction="none", beta=squared_within
        )

    size = _SIZE * error(box_spec.SIZE, batch.size, _SIZE_SPREAD).sum(1)
    if model == "yolo3d":
        true_overhangs = batch.overhangs.clip(*box_spec.OVERHANG_LIMITS)
        overhangs = _OVERHANG * error(box_spec.OVERHANGS, true_overhangs).sum(1)
        orientation = _multibin(outputs, tensor(batch.heading[:, None] - box_spec.BIN_ANGLES))
        return (size + overhangs + tensor(weights) * orientation).mean()
    place = error(box_spec.PLACE, batch.place.clip(-2, 2)) @ tensor(np.array([_DISTANCE, 1, 1]))
    true_heading = np.column_stack([np.cos(batch.heading), np.sin(batch.heading)])
    heading = error(box_spec.HEADING, true_heading).sum(1)
    return (tensor(weights) * (size + place + heading)).mean()


def _multibin(outputs: Tensor, turns: Tensor) -> Tensor:
    """Which bin the heading lies in, and the turn from the middle of each bin that covers it.

    The opposite bins learn the opposite heading, so that taking the front for the back still gives
    the right axis.
    """
    choice = functional.cross_entropy(
        outputs[:, box_spec.CONFIDENCES],
        (_BIN_SHARPNESS * turns.cos()).softmax(1),
        reduction="none",
    )
    covering = turns.cos().abs() > math.cos(_BIN_OVERLAP * math.pi / box_spec.BINS)
    target = torch.stack([turns.cos(), turns.sin()], 2) * turns.cos().sign()[..., None]
    found = outputs[:, box_spec.TURNS].unflatten(1, (box_spec.BINS, 2))
    misses = functional.smooth_l1_loss(found, target, reduction="none", beta=0.05).sum(2)
    return choice + 2 * (misses * covering).sum(1) / covering.sum(1)
