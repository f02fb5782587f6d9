"""A Kalman filter on the whole box, that weighs standing still against moving (interacting multiple models).

A fit's covariance says that an unseen end moves length and centre together. So filtering both at once anchors a track
on its seen corner, and a change of view does not read as velocity.
"""

import math

import numpy as np

from occ_perception.arrays import Array, compiled
from occ_perception.geometry.boxes import wrap_angle

YAW, VX, VY = 6, 7, 8
_STILL, _MOVING = 0, 1
_MOVING_AT_FIRST = 0.3
_SWITCHES_PER_SECOND = 0.15
_DRIFT = np.array([[0.25, 0.25, 0.2, 0.3, 0.05, 0.06, 0.06, 0, 0], [0.25, 0.25, 0.2, 0.1, 0.02, 0.03, 0.06, 0, 0]]) ** 2
"""Variance that a car's state gains in a second, standing and moving. Successive fits repeat each other's errors, so the
filter must forget them for a better view to count. A moving object holds its size more firmly."""
_CAR_LENGTH = 4.0
_OUTLIER = 16.0
"""A fit farther off than this, in squared standard deviations, is trusted less."""
_SIDEWAYS = 0.4
_WALKING = 0.4
_CONVINCED = 0.9


class Motion:
    """The state x, y, z, length, width, height, yaw, vx, vy under each of the two models."""

    def __init__(self, box: Array, covariance: Array, top_speed: float) -> None:
        self._means, self._covariances = np.zeros((2, 9)), np.zeros((2, 9, 9))
        self._means[:, :7], self._covariances[:, :7, :7] = box, covariance
        self._covariances[_MOVING, VX, VX] = self._covariances[_MOVING, VY, VY] = (top_speed / 3) ** 2
        self._weights = np.array([1 - _MOVING_AT_FIRST, _MOVING_AT_FIRST])
        self.state, self.covariance = _blend(self._means, self._covariances, self._weights)

    @property
    def moving(self) -> bool:
        """Whether the object moves in the tracking frame."""
        return bool(
            self._weights[_MOVING] > _CONVINCED and math.hypot(self._means[_MOVING, VX], self._means[_MOVING, VY]) > _WALKING
        )

    @property
    def still(self) -> float:
        """The probability that it stands."""
        return float(self._weights[_STILL])

    @property
    def velocity(self) -> Array:
        """Zero until the object is likely to be moving."""
        return np.array([*self._means[int(self._weights[_MOVING] > _CONVINCED), VX:].tolist(), 0.0])

    def predict(self, seconds: float, acceleration: float, turning: float, may_stand: bool) -> None:
        """Advance, given how hard the object may accelerate and turn. Without an ego pose nothing stands still."""
        drift = _DRIFT * min(max(self.state[3] / _CAR_LENGTH, 0.4), 1) ** 2
        _predict(self._means, self._covariances, self._weights, drift, seconds, acceleration, turning, may_stand)
        self.state, self.covariance = _blend(self._means, self._covariances, self._weights)

    def update(self, box: Array, covariance: Array, age: float, follows_heading: bool) -> bool:
        """Take in a box measured `age` seconds ago, whose front and back may be swapped. Says whether it was far off."""
        box = box.copy()
        box[YAW] = self.state[YAW] + wrap_angle(box[YAW] - self.state[YAW], np.pi)
        surprise = _update(self._means, self._covariances, self._weights, box, covariance, age, follows_heading)
        self.state, self.covariance = _blend(self._means, self._covariances, self._weights)
        return surprise > 3 * _OUTLIER


@compiled
def _blend(means: Array, covariances: Array, weights: Array) -> tuple[Array, Array]:
    mean, gap = weights[0] * means[0] + weights[1] * means[1], means[0] - means[1]
    return mean, weights[0] * covariances[0] + weights[1] * covariances[1] + weights[0] * weights[1] * gap.reshape(
        9, 1
    ) * gap


@compiled
def _predict(
    means: Array,
    covariances: Array,
    weights: Array,
    drift: Array,
    seconds: float,
    acceleration: float,
    turning: float,
    may_stand: bool,
) -> None:
    switch = min(_SWITCHES_PER_SECOND * seconds, 0.5) + 1e-9
    shares = np.array([[1 - switch, switch], [switch, 1 - switch]]) * weights
    mixed = [_blend(means, covariances, shares[model] / shares[model].sum()) for model in range(2)]
    for model, (mean, covariance) in enumerate(mixed):
        for axis in range(2):
            speed = VX + axis
            if model == _STILL:
                mean[speed] = covariance[speed] = covariance[:, speed] = 0
            else:
                mean[axis] += seconds * mean[speed]
                covariance[axis] += seconds * covariance[speed]
                covariance[:, axis] += seconds * covariance[:, speed]
                covariance[axis, axis] += acceleration**2 * seconds**3 / 3
                covariance[axis, speed] += acceleration**2 * seconds**2 / 2
                covariance[speed, axis] += acceleration**2 * seconds**2 / 2
                covariance[speed, speed] += acceleration**2 * seconds
        for i in range(9):
            covariance[i, i] += (drift[model, i] + (i == YAW and model == _MOVING) * turning**2) * seconds
        means[model], covariances[model], weights[model] = mean, covariance, shares[model].sum()
    if not may_stand:
        weights[_STILL], weights[_MOVING] = 1e-9, 1.0


@compiled
def _update(
    means: Array, covariances: Array, weights: Array, box: Array, noise: Array, age: float, follows_heading: bool
) -> float:
    observe = np.eye(7, 9)
    observe[0, VX] = observe[1, VY] = -age
    likelihoods, least = np.empty(2), np.inf
    for model in range(2):
        mean, covariance = means[model], covariances[model]
        residual, expected = box - observe @ mean, observe @ covariance @ observe.T
        surprise = residual @ np.linalg.inv(expected + noise) @ residual
        least = min(least, surprise)
        likelihoods[model] = -0.5 * np.log(np.linalg.det(expected + noise)) - 5.5 * np.log1p(surprise / 4)  # Student's t
        gain = covariance @ observe.T @ np.linalg.inv(expected + noise * max(surprise / _OUTLIER, 1.0) ** 2)
        mean += gain @ residual
        covariance -= gain @ observe @ covariance
        if model == _MOVING and follows_heading:
            _no_sideways_motion(mean, covariance)
        covariance[:] = (covariance + covariance.T) / 2
    weights *= np.exp(likelihoods - likelihoods.max()) + 1e-9
    weights /= weights.sum()
    return least


@compiled
def _no_sideways_motion(mean: Array, covariance: Array) -> None:
    """Measure the sideways speed as zero, which turns a moving box along its path."""
    cos, sin, slope = np.cos(mean[YAW]), np.sin(mean[YAW]), np.zeros(9)
    slope[YAW], slope[VX], slope[VY] = -cos * mean[VX] - sin * mean[VY], -sin, cos
    spread = covariance @ slope
    variance = slope @ spread + _SIDEWAYS**2
    mean -= spread * ((cos * mean[VY] - sin * mean[VX]) / variance)
    covariance -= spread.reshape(9, 1) * spread / variance
