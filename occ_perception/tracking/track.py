"""One object over time."""

from collections import Counter

import numpy as np

from occ_perception.amodal.fitter import Fit
from occ_perception.arrays import Array
from occ_perception.classes import ObjectClass
from occ_perception.geometry.boxes import transform_box, wrap_angle
from occ_perception.objects import Object
from occ_perception.tracking.motion import YAW, Motion

_CONFIRMING_FRAMES = 3
_SCORE_MEMORY = 0.7
_SCORE_HALF_LIFE = 1.0
_LASTING_ERROR = 0.4
"""The share of a fit's variance that the next frame repeats, so that filtering cannot remove it."""
_POSE = [0, 1, 2, YAW]
_ROS_POSE = np.ix_([0, 1, 2, 5], [0, 1, 2, 5])
_TILT = 0.03


def transform_estimate(target_from_source: Array, box: Array, covariance: Array) -> tuple[Array, Array]:
    """A box and its 7x7 covariance in another z-up frame."""
    turn = np.eye(7)
    turn[:3, :3] = target_from_source[:3, :3]
    return transform_box(target_from_source, box), turn @ covariance @ turn.T


class Track:
    """Holds its state in the tracking frame, which is the odometry frame where there is one."""

    def __init__(self, name: str, fit: Fit, world_from_output: Array) -> None:
        self.name, self.kind, self.score = name, fit.kind, fit.score
        self.motion = Motion(*transform_estimate(world_from_output, fit.box, fit.covariance), fit.kind.top_speed, 0.3)
        self.fits = {fit.camera: fit}
        """This frame's fits, by camera."""
        self.last_fit, self.frames_seen, self.unseen_for, self.seen_through = fit, 1, 0.0, 0
        self._votes = Counter({fit.kind: fit.existence})
        self._facing = fit.score
        """Votes that the filter's yaw points forward and not back."""

    @property
    def confirmed(self) -> bool:
        """Whether it was seen often enough to be kept while hidden."""
        return self.frames_seen >= _CONFIRMING_FRAMES

    def predict(self, seconds: float, has_ego_pose: bool) -> None:
        """Start a new frame. Without an ego pose, the rig's own braking and turning look like the object's."""
        acceleration, turning = (2.0, 0.25) if self.kind.vehicle else (1.0, 0.8)
        self.motion.predict(seconds, acceleration + 3.0 * (not has_ego_pose), turning, has_ego_pose)
        self.fits, self.unseen_for = {}, self.unseen_for + seconds

    def update(self, fit: Fit, world_from_output: Array, age: float, has_ego_pose: bool) -> None:
        """Take in a fit whose returns are `age` seconds older than the frame."""
        box, covariance = transform_estimate(world_from_output, fit.box, fit.covariance)
        self.motion.update(box, covariance, age, has_ego_pose)
        self.frames_seen += not self.fits
        self.fits[fit.camera] = self.last_fit = fit
        self.unseen_for, self.seen_through = 0.0, 0
        self.score = max(fit.score, _SCORE_MEMORY * self.score + (1 - _SCORE_MEMORY) * fit.score)
        self._votes[fit.kind] += fit.existence
        self.kind: ObjectClass = self._votes.most_common(1)[0][0]
        yaw = self.motion.state[YAW]
        self._facing += fit.score * np.cos(box[YAW] - yaw)
        if has_ego_pose and self.motion.moving:
            self._facing = 0.8 * self._facing + np.sign(self.motion.velocity[:2] @ (np.cos(yaw), np.sin(yaw)))

    def box(self, output_from_world: Array) -> Array:
        """The box in the output frame."""
        box = transform_box(output_from_world, self.motion.state)
        box[YAW] = wrap_angle(box[YAW] + np.pi * (self._facing < 0))
        return box

    def report(self, output_from_world: Array, has_ego_pose: bool, label: str) -> Object:
        """The track as it is published."""
        filtered = transform_estimate(output_from_world, self.motion.state, self.motion.covariance[:7, :7])[1]
        lasting = _LASTING_ERROR * (self.frames_seen > 1) * self.last_fit.covariance
        covariance = np.diag([0, 0, 0, _TILT**2, _TILT**2, 0])
        covariance[_ROS_POSE] = (filtered + lasting)[np.ix_(_POSE, _POSE)]
        measured = has_ego_pose and self.frames_seen > 1
        return Object(
            self.name,
            label,
            float(self.score * 0.5 ** (self.unseen_for / _SCORE_HALF_LIFE)),
            self.box(output_from_world),
            covariance,
            self.last_fit.range_source,
            output_from_world[:3, :3] @ self.motion.velocity if measured else None,
            self.motion.moving if measured else None,
            self.unseen_for,
            {camera: fit.row for camera, fit in self.fits.items()},
        )
