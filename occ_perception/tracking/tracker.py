"""One set of tracks for all sensors."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import count

import numpy as np

from occ_perception.amodal.fit import Fit
from occ_perception.amodal.priors import MeasuredCar, Priors
from occ_perception.config import Settings
from occ_perception.data.classes import related
from occ_perception.data.frames import Frame
from occ_perception.data.objects import Object
from occ_perception.data.proposals import Proposal
from occ_perception.fitted import FITTED
from occ_perception.geometry.columns import X, Y
from occ_perception.geometry.pairing import overlapping_pairs
from occ_perception.geometry.transforms import apply, inverse
from occ_perception.scene.body import in_ego_box
from occ_perception.scene.rays import ON, OUTCOMES, SHORT, THROUGH, bounds_of, cast
from occ_perception.scene.sensed import SensedScene
from occ_perception.support.arrays import Array
from occ_perception.tracking.association import associate
from occ_perception.tracking.duplicates import merge_duplicates
from occ_perception.tracking.track import RigPose, Track

_UNCONFIRMED_HOLD = 0.25
_LONGEST_STEP = 1.0
_GUIDING_IOU = 0.5
_OWN_RETURNS = 0.3
_EMPTY_SCANS = 3
_EMPTY_RAYS, _EMPTY_ODDS = 8, 9
"""A place looks empty if so many rays go through it, and so many times more than do not."""


def follows(last: Frame, frame: Frame, settings: Settings) -> bool:
    """Whether objects can be tracked from one frame into the next."""
    if frame.standalone or (last.sequence, last.frame_id) != (frame.sequence, frame.frame_id):
        return False
    return 0 < (frame.stamp_ns - last.stamp_ns) / 1e9 <= max(settings.hold_time, _LONGEST_STEP)


class Tracker:
    """For each frame: `predict`; then `guide` and `update` for each sensor; and last `report`."""

    def __init__(self, settings: Settings, priors: Priors) -> None:
        self.settings = settings
        self._priors = priors
        self._tracks: list[Track] = []
        self._names = count(1)
        self._frame = Frame(())
        self._rig = RigPose(np.eye(4), np.eye(4), is_measured=False)
        self._world_from_odom: Array | None = None

    def predict(self, frame: Frame) -> None:
        """Move the tracks to this frame's time, or drop them if it does not follow the last."""
        if not follows(self._frame, frame, self.settings):
            self._tracks = []
        self._rig = self._rig_at(frame)
        for track in self._tracks:
            track.predict((frame.stamp_ns - self._frame.stamp_ns) / 1e9, self._rig)
        self._frame = frame

    def guide(self, scene: SensedScene, proposals: Sequence[Proposal]) -> list[Proposal]:
        """One camera's proposals, each with the 3D guess of any confirmed track that lies on it."""
        guided = list(proposals)
        tracks = [track for track in self._tracks if track.confirmed]
        image_boxes = [
            proposal.image_box for proposal in proposals if proposal.image_box is not None
        ]
        if not tracks or not image_boxes or len(image_boxes) < len(proposals):
            return guided
        camera = scene.camera(image_boxes[0].camera)
        boxes = np.array([track.box(self._rig) for track in tracks])
        outlines = np.array([self._priors[track.kind.label].outlines[0] for track in tracks])
        predicted = camera.view.camera.clip(bounds_of(camera.lidar.seen, boxes, outlines))
        detected = np.array([image_box.box for image_box in image_boxes])
        for i, j in overlapping_pairs(predicted, detected, _GUIDING_IOU).items():
            if related(tracks[i].kind, self._priors.catalogue[guided[j].label]):
                points = apply(self._rig.output_from_world, tracks[i].points)
                guided[j] = replace(guided[j], guess=boxes[i], earlier_points=points)
        return guided

    def update(self, fits: Sequence[Fit]) -> None:
        """Give one sensor's fits to their tracks, and start a track for each likely one that has
        none."""
        frame = self._frame
        fits = [fit for fit in fits if not in_ego_box(frame, fit.box)]
        ages = [(frame.stamp_ns - (scan.stamp_ns or frame.stamp_ns)) / 1e9 for scan in frame.scans]
        age = sum(ages) / max(len(ages), 1)
        matches = associate(fits, self._tracks, self._rig.output_from_world)
        for row, fit in enumerate(fits):
            if row in matches:
                self._tracks[matches[row]].update(fit, self._rig, age)
            elif fit.existence >= self.settings.min_existence:
                self._tracks.append(Track(fit, self._rig))

    def report(self, scene: SensedScene) -> list[Object]:
        """End the frame, and give its objects: those that were seen, and those that are hidden."""
        alive = [track for track in self._tracks if track.fits or self._may_be_there(track, scene)]
        self._tracks = merge_duplicates(alive)
        objects = []
        for track in self._tracks:
            if (track.fits or track.confirmed) and track.existence >= self.settings.min_existence:
                track.name = track.name or str(next(self._names))
                objects.append(track.report(self._rig))
        return objects

    def well_seen_cars(self) -> list[MeasuredCar]:
        """Of this frame. A car that is seen again and again is still one car, so it counts ever
        less."""
        cars = []
        for track in self._tracks:
            fit = track.last_fit
            if track.fits and fit.is_well_seen_car:
                track.prior_updates += 1
                covariance = fit.covariance / FITTED.fit["covariance_scale"]
                cars.append(MeasuredCar(fit.box, covariance, 1 / track.prior_updates))
        return cars

    def _rig_at(self, frame: Frame) -> RigPose:
        if frame.odom_from_output is None:
            self._world_from_odom = None
            return self._rig._replace(is_measured=False)
        if not self._tracks:
            self._world_from_odom = np.eye(4)
        elif self._world_from_odom is None:
            # Odometry has just come, or come back: carry on from here.
            self._world_from_odom = self._rig.world_from_output @ inverse(frame.odom_from_output)
        world_from_output = self._world_from_odom @ np.asarray(frame.odom_from_output, float)
        return RigPose(world_from_output, inverse(world_from_output), is_measured=True)

    def _may_be_there(self, track: Track, scene: SensedScene) -> bool:
        """An undetected track stays for the hold time, unless several scans in a row see through
        it."""
        hold_time = self.settings.hold_time if track.confirmed else _UNCONFIRMED_HOLD
        if track.unseen_for > hold_time + 1e-6:
            return False
        box = track.box(self._rig)
        doubt = float(np.sqrt(track.filter.covariance[X, X] + track.filter.covariance[Y, Y]))
        planes, outline = self._priors.shape(track.kind.label, box)
        rays = np.zeros(OUTCOMES, int)
        for camera in scene.cameras or (scene.looking_at(box),):
            _, outcomes = cast(camera.lidar.seen, planes, outline, box, _OWN_RETURNS + doubt)
            rays += np.bincount(outcomes, minlength=OUTCOMES)
        looks_empty = rays[THROUGH] >= max(_EMPTY_RAYS, _EMPTY_ODDS * (rays[ON] + rays[SHORT]))
        track.seen_through = track.seen_through + 1 if looks_empty else 0
        return track.seen_through < _EMPTY_SCANS
