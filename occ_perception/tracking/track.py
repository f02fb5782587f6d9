"""One object over time."""

import math
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from occ_perception.amodal.fit import NO_CAMERA, Fit
from occ_perception.data.objects import Object
from occ_perception.geometry.boxes import wrap_angle
from occ_perception.geometry.columns import YAW
from occ_perception.geometry.transforms import apply
from occ_perception.support.arrays import Array
from occ_perception.tracking.estimates import pose_covariance, transform_estimate
from occ_perception.tracking.kalman import Agility, BoxFilter

_CONFIRMING_EVIDENCE = 2.0
"""The sum of its fits' `existence` that confirms a track: three good frames, or more poor ones."""
_MEMORY = 0.7
"""The share of a track's score and existence that outlasts a worse fit."""
_SCORE_HALF_LIFE = 1.0
_LOST = 2
"""After so many fits in a row that are far off, it is the track that is wrong."""
_FACING_MEMORY, _FACING_BY_MOTION = 0.85, 2
_REMEMBERED_POINTS = 64
_STANDING = 0.9
"""The probability of standing above which a track keeps its points."""
_VEHICLE, _PERSON = Agility(2.0, 0.25), Agility(1.0, 0.8)
_RIG_ACCELERATION = 3.0
_FRAMES_FOR_VELOCITY = 3


class RigPose(NamedTuple):
    """Where the output frame stands in the frame that tracks live in."""

    world_from_output: Array
    output_from_world: Array
    is_measured: bool
    """If not, there is no odometry, and the rig's own motion looks like the objects'."""


class Track:
    """Holds its state in the tracking frame, which is the odometry frame where there is one."""

    def __init__(self, fit: Fit, rig: RigPose) -> None:
        self.name = ""
        """Given when it is first reported."""
        self.kind = fit.kind
        self.score = fit.score
        self.existence = fit.existence
        box, covariance = transform_estimate(rig.world_from_output, fit.box, fit.covariance)
        self.filter = BoxFilter(box, covariance, fit.kind.top_speed)
        self.fits = {fit.camera: fit}
        """This frame's fits, by camera."""
        self.last_fit = fit
        self.frames_seen = 1
        self.unseen_for = 0.0
        self.seen_through = 0
        """The scans in a row whose rays went through its place."""
        self.prior_updates = 0
        """How often the size prior has learnt from it."""
        self.points = np.zeros((0, 3))
        """Returns from earlier frames, while it stands."""
        self._evidence = fit.existence
        self._outliers = 0
        self._class_votes = defaultdict(float, {fit.kind.label: fit.existence})
        self._facing = fit.score
        """Votes that the filter's yaw points forward and not back."""

    @property
    def confirmed(self) -> bool:
        """Whether it was seen often enough to be kept while hidden."""
        return self._evidence > _CONFIRMING_EVIDENCE

    def predict(self, seconds: float, rig: RigPose) -> None:
        """Start a new frame."""
        agility = _VEHICLE if self.kind.vehicle else _PERSON
        if not rig.is_measured:
            agility = Agility(agility.acceleration + _RIG_ACCELERATION, agility.turning)
        self.filter.predict(seconds, agility, may_stand=rig.is_measured)
        self.fits = {}
        self.unseen_for += seconds

    def update(self, fit: Fit, rig: RigPose, age: float) -> None:
        """Take in a fit whose returns are `age` seconds older than the frame."""
        box, covariance = transform_estimate(rig.world_from_output, fit.box, fit.covariance)
        is_far_off = self.filter.update(box, covariance, age, follows_heading=rig.is_measured)
        self._outliers = self._outliers + 1 if is_far_off else 0
        if self._outliers >= _LOST:
            self.filter = BoxFilter(box, covariance, fit.kind.top_speed)
            self._outliers = 0
            self._facing = 0.0
        if not self.fits:  # a second camera's fit is no new frame
            self.frames_seen += 1
            self._evidence += fit.existence
        self.fits[fit.camera] = self.last_fit = fit
        self.unseen_for = 0.0
        self.seen_through = 0
        self.score = _remembered(self.score, fit.score)
        self.existence = _remembered(self.existence, fit.existence)
        self._vote_on_class(fit)
        self._vote_on_facing(fit.score, box[YAW], rig)
        self._keep_points(apply(rig.world_from_output, fit.points))

    def box(self, rig: RigPose) -> Array:
        """In the output frame."""
        return self._estimate(rig)[0]

    def report(self, rig: RigPose) -> Object:
        """The track as it is published."""
        box, covariance = self._estimate(rig)
        if self.frames_seen > 1:  # filtering cannot remove the error that each fit repeats
            covariance += self.last_fit.covariance
        has_velocity = rig.is_measured and self.frames_seen >= _FRAMES_FOR_VELOCITY
        kind = self.last_fit.kind if self.last_fit.proposal.is_trusted else self.kind
        return Object(
            track=self.name,
            label=kind.label,
            score=float(self.score * 0.5 ** (self.unseen_for / _SCORE_HALF_LIFE)),
            box=box,
            covariance=pose_covariance(covariance),
            range_source=self.last_fit.range_source,
            velocity=rig.output_from_world[:3, :3] @ self.filter.velocity if has_velocity else None,
            moving=self.filter.moving if has_velocity else None,
            time_since_seen=self.unseen_for,
            detections={
                camera: fit.row for camera, fit in self.fits.items() if camera != NO_CAMERA
            },
        )

    def _vote_on_class(self, fit: Fit) -> None:
        self._class_votes[fit.kind.label] += fit.existence
        if self._class_votes[fit.kind.label] >= self._class_votes[self.kind.label]:
            self.kind = fit.kind

    def _vote_on_facing(self, score: float, fitted_yaw: float, rig: RigPose) -> None:
        yaw = self.filter.state[YAW]
        self._facing = _FACING_MEMORY * self._facing + score * math.cos(fitted_yaw - yaw)
        if rig.is_measured and self.filter.moving:
            vx, vy, _ = self.filter.velocity
            forward_speed = vx * math.cos(yaw) + vy * math.sin(yaw)
            self._facing += math.copysign(_FACING_BY_MOTION, forward_speed)

    def _keep_points(self, points: Array) -> None:
        """Older points thin out by half when there are too many, so drift fades and views
        remain."""
        if (
            self.filter.standing < _STANDING
            or not self.kind.vehicle
            or not self.last_fit.has_sharp_returns
        ):
            self.points = points[:0]
            return
        is_full = len(self.points) + len(points) > _REMEMBERED_POINTS
        self.points = np.concatenate([self.points[::2] if is_full else self.points, points])

    def _estimate(self, rig: RigPose) -> tuple[Array, Array]:
        box, covariance = transform_estimate(
            rig.output_from_world, self.filter.state, self.filter.covariance
        )
        box[YAW] = wrap_angle(box[YAW] + math.pi if self._facing < 0 else box[YAW])
        return box, covariance


def _remembered(before: float, now: float) -> float:
    return max(now, _MEMORY * before + (1 - _MEMORY) * now)
