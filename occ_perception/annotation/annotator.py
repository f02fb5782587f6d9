"""Every stage on one window, down to each frame's scored objects."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from occ_perception.annotation.detecting import FrameDetector
from occ_perception.annotation.jobs.job import Job
from occ_perception.annotation.meshes.alignment import Aligner
from occ_perception.annotation.meshes.anchors import anchors_of
from occ_perception.annotation.meshes.assets import find_mesh, read_mesh, save_asset
from occ_perception.annotation.tracks.linking import SAME_PLACE, overlap
from occ_perception.annotation.tracks.odometry import Route
from occ_perception.annotation.tracks.refiner import HOPELESS, TrackRefiner
from occ_perception.annotation.tracks.reporting import (
    doubts_of,
    objects_of,
    reported_frames,
    suppress,
)
from occ_perception.annotation.tracks.track import WholeTrack
from occ_perception.annotation.window import Window
from occ_perception.data.classes import related
from occ_perception.data.frames import Frame
from occ_perception.data.objects import Object
from occ_perception.geometry.columns import LENGTH
from occ_perception.occlusion.scorer import Scorer
from occ_perception.support.arrays import Array

_BETTER_KNOWN = 0.5
"""A moving track keeps its size from one window to the next, unless its length's error has shrunk
to this share."""


@dataclass(frozen=True)
class Labelled:
    """One frame's result."""

    frame: Frame
    by_camera: dict[str, list[Object]]
    left_out: list[Array]
    """The boxes of tracks that were too doubtful to be labels."""


class WindowAnnotator:
    """`core` holds the frames that are reported. The window's others are context."""

    def __init__(
        self, window: Window, route: Route, core: range, detector: FrameDetector, job: Job
    ) -> None:
        self._refiner = TrackRefiner(window, route, job.method, detector.novel)
        self._window = window
        self._core = core
        self._job = job
        self._detector = detector
        self.route = self._refiner.route
        self._groups = self._refiner.tracks()
        for tracks in self._groups:
            self._refiner.look(tracks)
        self._chances = {
            track: self._refiner.existence(track) for tracks in self._groups for track in tracks
        }
        frames = {track: reported_frames(track, chance) for track, chance in self._chances.items()}
        self.tracks = [
            track
            for track, own in frames.items()
            if own.start < core.stop and core.start < own.stop
        ]
        self.tracks = [
            track
            for track in self.tracks
            if self._chances[track] >= HOPELESS * window.settings.min_existence
        ]
        self.tracks.sort(key=lambda track: (frames[track].start, -self._chances[track]))
        self.kept = [
            track for track in self.tracks if self._chances[track] >= window.settings.min_existence
        ]

    def name(self, earlier: Sequence[dict[str, Any]], number: int) -> int:
        """Name the tracks: as `earlier` ones that they continue, or else from `number` on.

        Returns the next number.
        """
        free = list(earlier)
        catalogue = self._refiner.catalogue
        for track in sorted(self.tracks, key=lambda track: track not in self.kept):
            rivals = []
            if self._core.start in track.span:
                rivals = [each for each in free if related(catalogue[each["class"]], track.kind)]
            shares = [
                overlap(np.array(entry["box"]), track.box(self._core.start)) for entry in rivals
            ]
            if max(shares, default=0) > SAME_PLACE:
                free.remove(entry := rivals[int(np.argmax(shares))])
                track.name = entry["name"]
                alike = entry["moving"] and track.moving and entry["class"] == track.kind.label
                if alike and np.sqrt(track.covariance[3, 3]) > _BETTER_KNOWN * entry["error"]:
                    self._refiner.resize(track, np.array(entry["box"][3:6]))
                    track.covariance[3, 3] = entry["error"] ** 2
            else:
                track.name = str(number)
                number = number + 1
        return number

    def carried_on(self) -> list[dict[str, Any]]:
        """What the next window must know of the tracks that reach its first frame."""
        entries = []
        for track in self.tracks:
            if self._core.stop in track.span:
                entry = {
                    "name": track.name,
                    "class": track.kind.label,
                    "moving": track.moving,
                    "box": track.box(self._core.stop).tolist(),
                    "error": float(np.sqrt(track.covariance[LENGTH, LENGTH])),
                }
                entries.append(entry)
        return entries

    def align(
        self, sequence: str = "", asset_folder: Path | None = None, continued: Sequence[str] = ()
    ) -> None:
        """The asset stages, for the tracks that need them.

        Anchors are written once, when a track begins.
        """
        job = self._job
        aligner = Aligner(self._refiner, lambda: self._detector.features)
        meshes = {
            track: find_mesh(job.assets / sequence / track.name) if job.assets else None
            for track in self.kept
        }
        everyone = job.method.correspondence != "none" or job.anchors or asset_folder
        wanted = [track for track in self.kept if everyone or meshes[track] or not track.has_shape]
        segments = (job.anchors or job.assets) and self._window.settings.mask_model != "none"
        for track, anchors in anchors_of(
            wanted, self._window, self._detector.networks.segmenter if segments else None
        ):
            if job.anchors and track.name not in continued:
                anchors[0].save(job.anchors / sequence / track.name)
            if job.method.shapes:
                asset = aligner(track, anchors, read_mesh(mesh) if (mesh := meshes[track]) else ())
                if asset_folder:
                    save_asset(asset, track.size, asset_folder / sequence / f"{track.name}.ply")

    def frames(self, others: Sequence[list[Object] | None] = ()) -> Iterator[Labelled]:
        """`others` has another labeller's objects for each frame of the core."""
        settings = self._window.settings
        catalogue = self._refiner.catalogue
        method = self._job.method
        reports = {
            track: objects_of(track, self.route, self._chances[track], method.shapes)
            for track in self.tracks
        }
        scorer = Scorer(settings)
        kept = set(self.kept)
        for index in self._core:
            scene = self._window.scene(index)
            objects = list[Object]()
            for tracks in self._groups:
                present = [
                    reports[track][index]
                    for track in tracks
                    if track in kept and index in reports[track]
                ]
                objects += suppress(present, catalogue, settings.trusts_boxes)
            if others and (theirs := others[index - self._core.start]):
                objects = suppress([*objects, *scorer.link(scene, theirs)], catalogue)
            doubtful = [
                track.box(index)
                for track in self.tracks
                if track not in kept and index in reports[track]
            ]
            yield Labelled(scene.frame, scorer(scene, objects), doubtful)

    def summary(self, track: WholeTrack) -> dict[str, Any]:
        """For the list of tracks."""
        frames = reported_frames(track, self._chances[track])
        first, last = (
            self._window.frames[i]
            for i in (max(frames.start, self._core.start), min(frames.stop, self._core.stop) - 1)
        )
        return {
            "sequence": first.sequence,
            "track": track.name,
            "class": track.kind.label,
            "first_frame": first.name,
            "last_frame": last.name,
            "existence": round(self._chances[track], 3),
            "labelled": track in self.kept,
            "reasons": doubts_of(track, self._chances[track]),
        }
