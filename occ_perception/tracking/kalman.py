"""A Kalman filter on the whole box, that weighs standing against moving (interacting multiple
models).

A fit's covariance says that an unseen end moves length and centre together. So filtering both at
once anchors a track on its seen corner, and a change of view does not read as velocity.
"""

import math
from typing import NamedTuple

import numpy as np

from occ_perception.fitted import FITTED
from occ_perception.geometry.boxes import wrap_angle
from occ_perception.geometry.columns import BOX_COLUMNS, LENGTH, YAW, X, Y
from occ_perception.support.arrays import Array
from occ_perception.support.jit import compiled

VX, VY = BOX_COLUMNS, BOX_COLUMNS + 1
"""The state is a box and these."""
_STATE = VY + 1
_STANDING, _MOVING = range(2)
_MOVING_AT_FIRST = 0.3
_SWITCHES_PER_SECOND = 0.15
_CONVINCED = 0.9
_WALKING = 0.4
_CAR_LENGTH, _LEAST_DRIFT = 4.0, 0.4
_OUTLIER = 16.0
"""A fit farther off than this, in squared standard deviations, is trusted less."""
_FAR_OFF = 3 * _OUTLIER
_DEGREES_OF_FREEDOM = 4
_SIDEWAYS_SPEED = 0.4
_NEVER = 1e-9


class Agility(NamedTuple):
    """How hard an object may accelerate and turn, as standard deviations over a second."""

    acceleration: float
    turning: float


class _Models(NamedTuple):
    """A row for standing, and one for moving."""

    means: Array
    covariances: Array
    weights: Array


class BoxFilter:
    """`state` and `covariance` are those of both models together."""

    def __init__(self, box: Array, covariance: Array, top_speed: float) -> None:
        means = np.zeros((2, _STATE))
        means[:, :BOX_COLUMNS] = box
        covariances = np.zeros((2, _STATE, _STATE))
        covariances[:, :BOX_COLUMNS, :BOX_COLUMNS] = covariance
        covariances[_MOVING, VX, VX] = covariances[_MOVING, VY, VY] = (top_speed / 3) ** 2
        self._models = _Models(
            means, covariances, np.array([1 - _MOVING_AT_FIRST, _MOVING_AT_FIRST])
        )
        self._drift = _drift()
        self.state, self.covariance = _blend(self._models, self._models.weights)

    @property
    def moving(self) -> bool:
        """Whether the object moves in the tracking frame."""
        return math.hypot(*self.velocity) > _WALKING

    @property
    def standing(self) -> float:
        """The probability that it stands."""
        return float(self._models.weights[_STANDING])

    @property
    def velocity(self) -> Array:
        """Zero until the object is likely to be moving."""
        model = _MOVING if self._models.weights[_MOVING] > _CONVINCED else _STANDING
        return np.append(self._models.means[model, VX:], 0.0)

    def predict(self, seconds: float, agility: Agility, may_stand: bool) -> None:
        """Advance. Without an ego pose, nothing stands still."""
        smallness = min(max(self.state[LENGTH] / _CAR_LENGTH, _LEAST_DRIFT), 1)
        _predict(self._models, self._drift * smallness**2, seconds, agility)
        if not may_stand:
            self._models.weights[:] = _NEVER, 1.0
        self.state, self.covariance = _blend(self._models, self._models.weights)

    def update(self, box: Array, covariance: Array, age: float, follows_heading: bool) -> bool:
        """Take in a box that is `age` seconds old and may face backwards.

        Says if it was far off.
        """
        box = box.copy()
        box[YAW] = self.state[YAW] + wrap_angle(box[YAW] - self.state[YAW], np.pi)
        surprise = _update(self._models, box, covariance, age, follows_heading)
        self.state, self.covariance = _blend(self._models, self._models.weights)
        return surprise > _FAR_OFF


def _drift() -> Array:
    """The variance that a car's state gains in a second, standing and moving.

    Successive fits repeat each other's errors, so the filter must forget them for a better view
    to count.
    """
    names = ("place", "place", "level", "length", "width", "height", "yaw")
    rows = [
        [FITTED.tracking[model][name] for name in names] + [0, 0]
        for model in ("standing", "moving")
    ]
    return np.array(rows) ** 2


@compiled
def _blend(models: _Models, weights: Array) -> tuple[Array, Array]:
    means, covariances = models.means, models.covariances
    standing, moving = weights[_STANDING], weights[_MOVING]
    gap = means[_STANDING] - means[_MOVING]
    mean = standing * means[_STANDING] + moving * means[_MOVING]
    within = standing * covariances[_STANDING] + moving * covariances[_MOVING]
    return mean, within + standing * moving * gap.reshape(_STATE, 1) * gap


@compiled
def _predict(models: _Models, drift: Array, seconds: float, agility: Agility) -> None:
    switch = min(_SWITCHES_PER_SECOND * seconds, 0.5) + _NEVER
    shares = np.array([[1 - switch, switch], [switch, 1 - switch]]) * models.weights
    mixed = [_blend(models, shares[model] / shares[model].sum()) for model in range(2)]
    for model, (mean, covariance) in enumerate(mixed):
        for axis in (X, Y):
            speed = VX + axis
            if model == _STANDING:
                mean[speed] = covariance[speed] = covariance[:, speed] = 0
            else:
                _coast(mean, covariance, axis, seconds, agility.acceleration**2)
        for i in range(_STATE):
            covariance[i, i] += drift[model, i] * seconds
        if model == _MOVING:
            covariance[YAW, YAW] += agility.turning**2 * seconds
        models.means[model] = mean
        models.covariances[model] = covariance
        models.weights[model] = shares[model].sum()


@compiled
def _coast(mean: Array, covariance: Array, axis: int, seconds: float, noise: float) -> None:
    """Constant velocity along one axis, with white noise for acceleration."""
    speed = VX + axis
    mean[axis] += seconds * mean[speed]
    covariance[axis] += seconds * covariance[speed]
    covariance[:, axis] += seconds * covariance[:, speed]
    covariance[axis, axis] += noise * seconds**3 / 3
    covariance[axis, speed] += noise * seconds**2 / 2
    covariance[speed, axis] += noise * seconds**2 / 2
    covariance[speed, speed] += noise * seconds


@compiled
def _update(models: _Models, box: Array, noise: Array, age: float, follows_heading: bool) -> float:
    """Returns the smaller of the two models' surprises, in squared standard deviations."""
    observe = np.eye(BOX_COLUMNS, _STATE)
    observe[X, VX] = observe[Y, VY] = -age
    log_likelihoods = np.empty(2)
    least_surprise = np.inf
    for model in range(2):
        mean = models.means[model]
        covariance = models.covariances[model]
        residual = box - observe @ mean
        expected = observe @ covariance @ observe.T
        surprise = residual @ np.linalg.inv(expected + noise) @ residual
        least_surprise = min(least_surprise, surprise)
        tail = (_DEGREES_OF_FREEDOM + BOX_COLUMNS) / 2 * np.log1p(surprise / _DEGREES_OF_FREEDOM)
        # The likelihood is Student's t.
        log_likelihoods[model] = -0.5 * np.log(np.linalg.det(expected + noise)) - tail
        distrust = max(surprise / _OUTLIER, 1.0) ** 2
        gain = covariance @ observe.T @ np.linalg.inv(expected + noise * distrust)
        mean += gain @ residual
        covariance -= gain @ observe @ covariance
        if model == _MOVING and follows_heading:
            _no_sideways_motion(mean, covariance)
        covariance[:] = (covariance + covariance.T) / 2
    weights = models.weights
    weights *= np.exp(log_likelihoods - log_likelihoods.max()) + _NEVER
    weights /= weights.sum()
    return least_surprise


@compiled
def _no_sideways_motion(mean: Array, covariance: Array) -> None:
    """Measure the sideways speed as zero, which turns a moving box along its path."""
    cos, sin = np.cos(mean[YAW]), np.sin(mean[YAW])
    sideways = cos * mean[VY] - sin * mean[VX]
    slope = np.zeros(_STATE)
    slope[YAW] = -cos * mean[VX] - sin * mean[VY]
    slope[VX] = -sin
    slope[VY] = cos
    spread = covariance @ slope
    variance = slope @ spread + _SIDEWAYS_SPEED**2
    mean -= spread * (sideways / variance)
    covariance -= spread.reshape(_STATE, 1) * spread / variance
