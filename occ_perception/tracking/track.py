"""One object over time."""

import math
from collections import defaultdict

import numpy as np

from occ_perception.amodal.fitter import Fit
from occ_perception.amodal.search import Hint
from occ_perception.arrays import Array, compiled
from occ_perception.geometry.boxes import wrap_angle
from occ_perception.geometry.transforms import apply
from occ_perception.objects import Object
from occ_perception.tracking.motion import YAW, Motion

_CONFIRMING_EVIDENCE = 2.0
"""The sum of its fits' probabilities of existence that confirms a track: three good frames, or more poor ones."""
_MEMORY = 0.7
"""The share of a track's score and existence that outlasts a worse fit."""
_SCORE_HALF_LIFE = 1.0
_LOST = 2
"""After so many fits in a row that are far off, it is the track that is wrong."""
_FACING_MEMORY = 0.85
_TILT = 0.03
_REMEMBERED_POINTS = 64
_STILL = 0.9
"""The probability of standing still above which a track keeps its points."""


class Track:
    """Holds its state in the tracking frame, which is the odometry frame where there is one."""

    def __init__(self, fit: Fit, world_from_output: Array) -> None:
        self.name, self.kind, self.score, self.existence = "", fit.kind, fit.score, fit.existence
        self.motion = Motion(*transform_estimate(world_from_output, fit.box, fit.covariance), fit.kind.top_speed)
        self.fits = {fit.camera: fit}
        """This frame's fits, by camera."""
        self.last_fit, self.frames_seen, self.unseen_for, self.seen_through = fit, 1, 0.0, 0
        self._evidence, self._outliers, self.lessons = fit.existence, 0, 0
        self._votes: dict[str, float] = defaultdict(float, {fit.kind.label: fit.existence})
        self._facing = fit.score
        """Votes that the filter's yaw points forward and not back."""
        self.points = np.zeros((0, 3))
        """Returns from earlier frames, while it stands still."""

    @property
    def confirmed(self) -> bool:
        """Whether it was seen often enough to be kept while hidden."""
        return self._evidence > _CONFIRMING_EVIDENCE

    def predict(self, seconds: float, has_ego_pose: bool) -> None:
        """Start a new frame. Without an ego pose, the rig's own braking and turning look like the object's."""
        acceleration, turning = (2.0, 0.25) if self.kind.vehicle else (1.0, 0.8)
        self.motion.predict(seconds, acceleration + 3.0 * (not has_ego_pose), turning, has_ego_pose)
        self.fits, self.unseen_for = {}, self.unseen_for + seconds

    def hint(self, box: Array, output_from_world: Array) -> Hint:
        """What the next fit can start from, given the predicted box."""
        return Hint(box.reshape(1, 7), apply(output_from_world, self.points))

    def update(self, fit: Fit, world_from_output: Array, age: float, has_ego_pose: bool) -> None:
        """Take in a fit whose returns are `age` seconds older than the frame."""
        box, covariance = transform_estimate(world_from_output, fit.box, fit.covariance)
        self._outliers = self._outliers + 1 if self.motion.update(box, covariance, age, has_ego_pose) else 0
        if self._outliers >= _LOST:
            self.motion = Motion(box, covariance, fit.kind.top_speed)
            self._outliers, self._facing = 0, 0.0
        if not self.fits:
            self.frames_seen, self._evidence = self.frames_seen + 1, self._evidence + fit.existence
        self.fits[fit.camera] = self.last_fit = fit
        self.unseen_for, self.seen_through = 0.0, 0
        self.score = max(fit.score, _MEMORY * self.score + (1 - _MEMORY) * fit.score)
        self.existence = max(fit.existence, _MEMORY * self.existence + (1 - _MEMORY) * fit.existence)
        self._votes[fit.kind.label] += fit.existence
        if self._votes[fit.kind.label] >= self._votes[self.kind.label]:
            self.kind = fit.kind
        yaw = self.motion.state[YAW]
        self._facing = _FACING_MEMORY * self._facing + fit.score * math.cos(box[YAW] - yaw)
        if has_ego_pose and self.motion.moving:
            vx, vy, _ = self.motion.velocity
            self._facing += math.copysign(2, vx * math.cos(yaw) + vy * math.sin(yaw))
        self._remember(apply(world_from_output, fit.points))

    def _remember(self, points: Array) -> None:
        """Older points thin out by half whenever there are too many, so that drift fades and other views remain."""
        if self.motion.still < _STILL or not self.kind.vehicle or self.last_fit.range_source != "lidar":
            self.points = points[:0]
        else:
            self.points = np.concatenate([self.points[:: 1 + (len(self.points) + len(points) > _REMEMBERED_POINTS)], points])

    def box(self, output_from_world: Array) -> Array:
        """The box in the output frame."""
        return self._estimate(output_from_world)[0]

    def report(self, output_from_world: Array, has_ego_pose: bool, label: str) -> Object:
        """The track as it is published."""
        box, filtered = self._estimate(output_from_world)
        measured = has_ego_pose and self.frames_seen > 2
        return Object(
            self.name,
            label,
            float(self.score * 0.5 ** (self.unseen_for / _SCORE_HALF_LIFE)),
            box,
            _pose_covariance(filtered, self.last_fit.covariance, float(self.frames_seen > 1)),
            self.last_fit.range_source,
            output_from_world[:3, :3] @ self.motion.velocity if measured else None,
            self.motion.moving if measured else None,
            self.unseen_for,
            {camera: fit.row for camera, fit in self.fits.items()},
        )

    def _estimate(self, output_from_world: Array) -> tuple[Array, Array]:
        box, covariance = transform_estimate(output_from_world, self.motion.state, self.motion.covariance)
        box[YAW] = wrap_angle(box[YAW] + math.pi * (self._facing < 0))
        return box, covariance


@compiled
def transform_estimate(target_from_source: Array, state: Array, covariance: Array) -> tuple[Array, Array]:
    """The box at the start of a state, and its 7x7 covariance, in another z-up frame."""
    turn, box, spread = target_from_source, state[:7].copy(), covariance[:7, :7].copy()
    for i in range(3):
        box[i] = turn[i, 0] * state[0] + turn[i, 1] * state[1] + turn[i, 2] * state[2] + turn[i, 3]
    cos, sin = np.cos(state[YAW]), np.sin(state[YAW])
    box[YAW] = np.arctan2(turn[1, 0] * cos + turn[1, 1] * sin, turn[0, 0] * cos + turn[0, 1] * sin)
    for _ in range(2):  # turn the rows, and then those of the transpose
        for j in range(7):
            x, y, z = spread[0, j], spread[1, j], spread[2, j]
            for i in range(3):
                spread[i, j] = turn[i, 0] * x + turn[i, 1] * y + turn[i, 2] * z
        spread = spread.T.copy()
    return box, spread


@compiled
def _pose_covariance(filtered: Array, last: Array, lasting: float) -> Array:
    """Over x, y, z, roll, pitch and yaw, as ROS has it. Filtering cannot remove the error that each fit repeats."""
    covariance = np.zeros((6, 6))
    covariance[3, 3] = covariance[4, 4] = _TILT**2
    for i in (0, 1, 2, YAW):
        for j in (0, 1, 2, YAW):
            covariance[min(i, 5), min(j, 5)] = filtered[i, j] + lasting * last[i, j]
    return covariance
