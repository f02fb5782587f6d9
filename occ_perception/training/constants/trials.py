"""Labelled data in memory, and how well some constants do on each of its drives."""

import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from occ_perception.amodal.fitter import Fitter
from occ_perception.annotation.annotator import WindowAnnotator
from occ_perception.annotation.detecting import FrameDetector
from occ_perception.annotation.jobs.job import Job
from occ_perception.annotation.tracks.odometry import Route
from occ_perception.annotation.window import Window
from occ_perception.config import Settings
from occ_perception.data.frames import Frame
from occ_perception.data.objects import Object, best_views
from occ_perception.datasets.keys import FrameKey
from occ_perception.datasets.kitti.folder import KittiFolder
from occ_perception.datasets.labels import Labels
from occ_perception.datasets.recording import open_recording
from occ_perception.datasets.table import DONT_CARE
from occ_perception.datasets.truth import open_labels
from occ_perception.evaluation.alignment import placed, shared_frames, suited_to
from occ_perception.evaluation.cases import Cases, Side
from occ_perception.models.networks import Networks
from occ_perception.models.output_cache import OutputCache
from occ_perception.pipeline import Pipeline
from occ_perception.profiles import resolve_profile
from occ_perception.results.reading import Results
from occ_perception.support.arrays import Array
from occ_perception.support.errors import InputError
from occ_perception.training.drives import drives_in

_FALSE_OBJECT_COST = 0.5


@dataclass(frozen=True)
class ClassMatches:
    """One class's labels and objects. `cases` numbers frames as the labels do."""

    cases: Cases
    own_frames: dict[int, int]
    """For each of those numbers, the place in the data's own frames."""

    def ious(self) -> Array:
        """For each object, its 3D IoU with its label, or 0."""
        pairs = self.cases.pairs
        is_own = self.cases.owner[pairs.result] == pairs.label
        ious = np.zeros(len(self.cases.found))
        ious[pairs.result[is_own]] = pairs.iou_3d[is_own]
        return ious

    def places(self) -> list[tuple[int, str]]:
        """For each object, the place of its frame, and its track."""
        found = self.cases.found.table
        frames = [self.own_frames[number] for number in found.frame.tolist()]
        return list(zip(frames, found.track.tolist(), strict=True))


@dataclass(frozen=True)
class LabelledData:
    """Frames that the networks have already seen, with their labels and their drives."""

    frames: list[Frame]
    drives: list[str]
    labels: Labels
    settings: Settings

    @classmethod
    def load(
        cls, path: Path, settings: Settings, cache: Path | None = None, detections: str = ""
    ) -> "LabelledData":
        """`detections` names a KITTI folder's subfolder of 2D boxes, to use for a detector's."""
        recording = open_recording(path, settings)
        if detections:
            if not isinstance(recording, KittiFolder):
                raise InputError(f"{path} is no KITTI folder, so it has no '{detections}'")
            recording = recording.with_boxes(path / detections)
            settings = settings.updated({"full_extent_boxes": True})
        sensors = {"cameras": recording.cameras, "lidars": recording.lidars}
        settings = resolve_profile(settings.updated(sensors))
        stored = None if cache is None else OutputCache(cache)
        networks = Networks(settings, ["detector", "depth", "masks"], stored)
        frames = [networks(frame) for frame in recording]
        drives = drives_in(path, [FrameKey.of(frame) for frame in frames], is_listing_needed=False)
        return cls(frames, drives, open_labels(path), settings)

    def pipeline(self, seed: int = 0, **changes: object) -> Pipeline:
        """A new one, which takes the constants that are in force."""
        settings = self.settings.updated(changes)
        pipeline = Pipeline(settings, Networks(settings, ["boxes"]))
        pipeline.fitter = Fitter(settings, pipeline.priors, seed)
        return pipeline

    def run(self, seed: int) -> list[list[Object]]:
        """Each frame's objects, as `run` finds them."""
        pipeline = self.pipeline(seed)
        return [pipeline.process(frame).objects for frame in self.frames]

    def annotate(self) -> list[list[Object]]:
        """The same, as `annotate` does."""
        with tempfile.TemporaryDirectory() as folder:
            window = Window(Path(folder), self.settings)
            for frame in self.frames:
                window.append(frame)
            detector = FrameDetector(self.settings, Job())
            annotator = WindowAnnotator(
                window, Route.of(window), range(len(window)), detector, Job()
            )
            annotator.name([], 1)
            return [best_views(labelled.by_camera) for labelled in annotator.frames()]

    def match(self, objects: Sequence[Sequence[Object]]) -> Iterator[ClassMatches]:
        """Set each frame's objects against the labels, by the rules of `evaluate`."""
        results = Results.of("trial", zip(self.frames, objects, strict=True))
        labels = suited_to(results, self.labels)
        shared, (place,), _ = shared_frames(labels, [results])
        sequences = [key.sequence for key in labels.frames]
        truth = Side.of(labels.objects[shared[labels.objects.frame]], sequences)
        found = Side.of(placed(results, place, shared, labels), sequences)
        own_frames = {number: own for own, number in enumerate(place.tolist())}
        for name in sorted(set(truth.table.label.tolist()) - {DONT_CARE}):
            yield ClassMatches(Cases(name, truth, found, 0), own_frames)

    def gains(self, objects: Sequence[Sequence[Object]]) -> Counter[str]:
        """For each drive, the sum of the objects' IoUs with their labels, less the false ones."""
        gains: Counter[str] = Counter(dict.fromkeys(self.drives, 0))
        for matches in self.match(objects):
            cases = matches.cases
            each = np.where(cases.owner >= 0, matches.ious(), -_FALSE_OBJECT_COST) * ~cases.excused
            for (frame, _), gain in zip(matches.places(), each.tolist(), strict=True):
                gains[self.drives[frame]] += gain
        return gains


def folds_of(drives: Sequence[str], count: int = 5) -> Array:
    """The fold of each case, given its drive. A drive lies in one fold."""
    names, numbers = np.unique(drives, return_inverse=True)
    if len(names) < 2:
        raise InputError("cross-validation needs two drives or more; add data, or a drives.csv")
    return numbers % count
