"""A window of frames in, whole tracks out."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from occ_perception.amodal.priors import Priors
from occ_perception.annotation.method import Method
from occ_perception.annotation.shapes.cost import terms_for
from occ_perception.annotation.shapes.fitting import (
    ShapeModel,
    fit_poses,
    fit_shape,
    pooled_box,
    rival_boxes,
)
from occ_perception.annotation.shapes.observation import Observer
from occ_perception.annotation.tracks import motion
from occ_perception.annotation.tracks.adjustment import adjust
from occ_perception.annotation.tracks.linking import follow, join
from occ_perception.annotation.tracks.odometry import Route
from occ_perception.annotation.tracks.reporting import SPARSE, existence
from occ_perception.annotation.tracks.track import WholeTrack
from occ_perception.annotation.window import Window
from occ_perception.data.classes import Catalogue
from occ_perception.geometry.boxes import transform_box
from occ_perception.geometry.columns import SIZE, XY, YAW
from occ_perception.geometry.transforms import from_euler
from occ_perception.support.arrays import Array
from occ_perception.tracking.estimates import transform_estimate

_ROUGH, _EXACT = 0.6, 0.25
"""Metres that a standing object may seem to move: in the live fits, and once its shape is known."""
_ROUNDS = 2
_RUNNING = 3.8
"""A person who keeps up a higher speed is on a bicycle that the detector missed."""
HOPELESS = 0.4
"""Tracks under this share of `min_existence` are not worth a fit."""


class TrackRefiner:
    """The geometric stages, on one window."""

    def __init__(
        self, window: Window, route: Route, method: Method, novel: Collection[str] = ()
    ) -> None:
        self.window = window
        self.method = method
        self._novel = novel
        self.route = replace(route, world_from_output=route.world_from_output.copy())
        self.settings = window.settings
        self.catalogue = Catalogue(window.settings)
        self._priors = Priors(self.catalogue, self.settings.full_extent_boxes)

    def tracks(self) -> list[list[WholeTrack]]:
        """Fitted tracks: one group, or one for each camera if those are kept apart."""
        camera_count = max(len(frame.views) for frame in self.window.frames)
        cameras = [None] if self.method.cross_view else range(camera_count)
        return [self._fitted(camera) for camera in cameras]

    def _fitted(self, camera: int | None) -> list[WholeTrack]:
        tracks, self._priors = follow(self.window, self.route, self._novel, camera)
        if not self.method.motion:
            tracks = [
                WholeTrack({index: fits}, {index})
                for track in tracks
                for index, fits in track.fits.items()
            ]
        for track in tracks:
            self._place_roughly(track)
        for turn in range(
            _ROUNDS if self.method.motion and len(self.route.segments) < len(self.window) else 1
        ):
            if self.method.motion:
                tracks, grown = join(tracks, self.route)
                for track in grown:
                    self._place_roughly(track)
            tracks = [
                track
                for track in tracks
                if self.existence(track) >= HOPELESS * self.settings.min_existence
            ]
            self.look(tracks)
            measured = {track: poses for track in tracks if (poses := self._fit(track)) is not None}
            if turn < _ROUNDS - 1:
                measured = self._adjusted(measured)
            for track, poses in measured.items():
                if track.moving:
                    box = motion.pooled(poses)
                else:
                    box = self.route.to_world(track.span, track.boxes)[0]
                self._settle(track, poses, box, _EXACT)
        return tracks

    def existence(self, track: WholeTrack) -> float:
        """Given boxes are not doubted."""
        return 1.0 if self.settings.trusts_boxes else existence(track, self.route)

    def resize(self, track: WholeTrack, size: Array) -> None:
        """Give a moving track another size, and find its path again."""
        track.boxes[:, SIZE] = size
        poses = fit_poses(track, self.model(track), self.route)
        motion.move(track, self.route, poses, motion.pooled(poses))

    def look(self, tracks: Sequence[WholeTrack]) -> None:
        """Take each track's observations anew, around its present boxes."""
        solid = {track: track.solid for track in tracks}
        for track in tracks:
            track.observations = {}
        for index in range(len(self.window)):
            if present := [track for track in tracks if index in track.span]:
                boxes = np.array([track.box(index) for track in present])
                rivals = np.array([solid[track] for track in present])
                observer = Observer(self.window.scene(index), boxes, rivals)
                for number, track in enumerate(present):
                    if (
                        index in track.fits
                        or np.hypot(*boxes[number, XY]) < self.settings.max_range
                    ):
                        track.observations[index] = observer.observation(number, track.rows(index))

    def model(self, track: WholeTrack) -> ShapeModel:
        """Its class's shapes and size prior. A given box keeps its finer class."""
        kind = track.kind
        name = "van" if kind == self.catalogue["van"] else kind.label
        terms = terms_for(
            kind.vehicle, self.settings.trusts_boxes, self.settings.size_prior_strength
        )
        return ShapeModel(
            self._priors[name],
            tuple(variant.shape for variant in self.catalogue[name].variants),
            terms,
            self.settings.full_extent_boxes,
        )

    def place(self, track: WholeTrack, box: Array) -> None:
        """Adopt a box that is in the track's own frame."""
        boxes = self.route.to_world(
            track.span, transform_box(track.poses_in_output, np.tile(box, (len(track.span), 1)))
        )
        if track.moving:
            track.boxes, track.poses_in_output = motion.carried(
                self.route.from_world(track.span, boxes)
            )
        else:
            motion.stand(track, self.route, boxes[min(track.fits) - track.span.start])

    def _place_roughly(self, track: WholeTrack) -> None:
        poses = motion.live_poses(track, self.route)
        self._settle(track, poses, motion.pooled(poses), _ROUGH)
        if (
            track.kind.label == "pedestrian"
            and not self.settings.trusts_boxes
            and self._speed(track) > _RUNNING
        ):
            track.known_kind = self.catalogue["cyclist"]
            track.boxes[:, SIZE] = track.kind.variants[0].size
        best = max(track.every_fit(), key=lambda fit: fit.score)
        unturn = from_euler(0, 0, -best.box[YAW])
        _, track.covariance = transform_estimate(unturn, best.box, best.covariance)

    def _speed(self, track: WholeTrack) -> float:
        """From its first detection to its last, if those are a second or more apart."""
        frames = np.array([min(track.fits), max(track.fits)])
        start, end = self.route.to_world(frames, track.boxes[frames - track.span.start])
        seconds = np.ptp(self.route.seconds[frames])
        if seconds < 1 or len(track.fits) <= 3:
            return 0.0
        return float(np.hypot(*(end - start)[XY]) / seconds)

    def _fit(self, track: WholeTrack) -> motion.Poses | None:
        """With few returns there is no shape to see: the live fits, of points and the size prior,
        stand."""
        track.sparse = (
            sum(observation.inside for observation in track.observations.values()) <= SPARSE
        )
        if track.sparse:
            return None
        if not track.has_shape:
            self.place(track, pooled_box(track))
            return None
        model = self.model(track)
        heads_on = track.moving and np.hypot(*track.velocities[:, :2].T).max() > 2
        self.place(track, fit_shape(track, model, rival_boxes(track, not heads_on)))
        return fit_poses(track, model, self.route) if len(track.fits) > 1 else None

    def _adjusted(self, measured: dict[WholeTrack, motion.Poses]) -> dict[WholeTrack, motion.Poses]:
        """Correct the route, and give the measurements as it now places them."""
        standing = [
            t
            for t, poses in measured.items()
            if t.kind.vehicle and motion.stands(poses, self.route, _ROUGH)
        ]
        if not standing:
            return measured
        local = {
            track: self.route.from_world(poses.frames, poses.boxes)
            for track, poses in measured.items()
        }
        places = adjust(self.route, [measured[track] for track in standing])
        measured = {
            t: poses._replace(boxes=self.route.to_world(poses.frames, local[t]))
            for t, poses in measured.items()
        }
        for track, place in zip(standing, places, strict=True):
            motion.stand(track, self.route, np.append(place, motion.pooled(measured[track])[3:]))
        return measured

    def _settle(self, track: WholeTrack, poses: motion.Poses, box: Array, tolerance: float) -> None:
        if motion.stands(poses, self.route, tolerance):
            motion.stand(track, self.route, box)
        else:
            motion.move(track, self.route, poses, box)
