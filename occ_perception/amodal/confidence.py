"""How far to trust a fit: whether the object exists, and whether its box is tight."""

import math
from typing import NamedTuple

from occ_perception.amodal.search import Checks
from occ_perception.fitted import FITTED, log_odds_of, logistic
from occ_perception.geometry.columns import X, Y
from occ_perception.scene.range_sources import RangeSource
from occ_perception.support.arrays import Array

_LEAST_SCORE, _GREATEST_SCORE = 0.15, 0.935
"""Beyond these, a detector's score says no more."""
_LEAST_GAIN, _GREATEST_GAIN, _GAIN_UNIT = -10, 40, 10


class FitFeatures(NamedTuple):
    """What the two logistic models read."""

    detector_log_odds: float
    fit_gain: float
    share_of_returns: float
    is_open_body: bool
    """A person or a cycle, and not a vehicle."""
    log_spread: float
    """Of its place on the ground."""
    log_free_space_cost: float

    @classmethod
    def of(cls, score: float, checks: Checks, covariance: Array, is_vehicle: bool) -> "FitFeatures":
        """From a proposal's score, and what the search found."""
        return cls(
            detector_log_odds=log_odds_of(min(max(score, _LEAST_SCORE), _GREATEST_SCORE)),
            fit_gain=min(max(checks.gain, _LEAST_GAIN), _GREATEST_GAIN) / _GAIN_UNIT,
            share_of_returns=checks.share,
            is_open_body=not is_vehicle,
            log_spread=math.log(covariance[X, X] + covariance[Y, Y]) / 2,
            log_free_space_cost=math.log1p(checks.free_space_cost),
        )


def existence_of(features: FitFeatures, checks: Checks, source: RangeSource) -> float:
    """The probability that the object is real. With few sharp returns, the detector decides."""
    constants = FITTED.fit
    by_geometry = FITTED.existence.probability(features)
    by_detector = logistic(constants["detector_sharpness"] * features.detector_log_odds) ** 3
    # A fit that costs very much, such as a car in the sky, is doubted even where no LiDAR looks.
    by_detector *= logistic((checks.gain + constants["absurd_cost"]) / constants["absurd_spread"])
    returns = checks.returns if source.shows_shape else 0
    trust = returns**2 / (returns**2 + constants["half_trust_returns"] ** 2)
    return float(trust * by_geometry + (1 - trust) * by_detector)


def tightness_of(features: FitFeatures) -> float:
    """The probability that the box of a real object has a 3D IoU of about 0.7 or more."""
    return float(FITTED.tightness.probability(features))
