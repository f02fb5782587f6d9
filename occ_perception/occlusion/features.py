"""The probability that a person would call an object occluded: a logistic model for each source."""

from typing import NamedTuple

import numpy as np

from occ_perception.fitted import log_odds_of, logistic
from occ_perception.support.arrays import Array

SLIGHT = 0.01
NEAR, FAR = 10.0, 40.0
"""Between these ranges, ever more of what hides an object is too thin for a camera to notice."""


class OcclusionFeatures(NamedTuple):
    """What the models read, with a row for each object. Each model uses some of them."""

    log_hidden: Array
    """The hidden share of its silhouette, on a scale that notices a SLIGHT one."""
    root_hidden: Array
    root_boxed: Array
    """The silhouette's share in the boxes of objects that stand lower in the image."""
    root_nearer: Array
    """The amodal box's share that nearer returns take up."""
    scored_nearer: Array
    """The same, times the object's score."""
    depth_step: Array
    """How much nearer the box's lower middle is than its upper."""
    outside_detection: Array
    """The silhouette's share outside a box that covers only what is visible."""
    log_range: Array
    own_returns: Array
    """The object's share of the returns above the ground in its box."""


def recalibrated(probability: Array, gain: float, bias: float) -> Array:
    """logistic(gain * log odds + bias), which keeps the order of objects."""
    if (gain, bias) == (1, 0):
        return probability
    with np.errstate(divide="ignore"):
        return logistic(gain * log_odds_of(probability) + bias)
