"""The networks' part: detections in every frame; masks and open-vocabulary classes in key
frames."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from occ_perception.annotation.examples import ExampleFinder, example_files
from occ_perception.annotation.jobs.job import Job
from occ_perception.annotation.window import KEY_PERIOD_NS, is_key_frame
from occ_perception.config import Settings
from occ_perception.data.detections import Detections
from occ_perception.data.frames import Frame, check_sizes
from occ_perception.geometry.boxes import area_2d, intersection_2d, iou_2d
from occ_perception.geometry.columns import BOTTOM, TOP
from occ_perception.models.detection.labels import VEHICLES
from occ_perception.models.features import Features
from occ_perception.models.networks import Networks
from occ_perception.models.output_cache import OutputCache
from occ_perception.models.zero_shot import ZeroShotDetector
from occ_perception.scene.body import RobotBody
from occ_perception.scene.builder import build_scene
from occ_perception.support.archives import pack_arrays, read_arrays
from occ_perception.support.arrays import Array
from occ_perception.support.files import replace_file

_MASKED_HEIGHT = 0.025
"""Radians: the mask of a smaller detection says no more than its box."""
_MASKED_SCORE, _SURE = 0.55, 0.75
_SAME = 0.6


class FrameDetector:
    """Models load when a frame first needs them."""

    def __init__(self, settings: Settings, job: Job) -> None:
        self._settings = settings
        self._job = job
        self._body = RobotBody(settings)
        self._cache = None if job.cache is None else OutputCache(job.cache)
        self.networks = Networks(settings, ["detector"], self._cache)
        self._examples = {} if job.examples is None else example_files(job.examples)
        self.novel = {*job.classes, *self._examples}
        """The classes that are found by name or by example."""

    def __call__(
        self, frame: Frame, index: int, last_stamp_ns: int | None, path: Path | None = None
    ) -> Frame:
        """The frame with its detections.

        They are kept in the file at `path`, and read from it if it is there.

        Where frames are so far apart that each is a key frame, every second one has masks for the
        built-in classes.
        """
        frame, key = self._body.mark(frame), is_key_frame(frame, last_stamp_ns)
        is_far_apart = frame.standalone or frame.stamp_ns - (last_stamp_ns or 0) > KEY_PERIOD_NS
        spared = index % 2 == 1 and is_far_apart
        if path is not None and (kept := read_arrays(path)):
            parts: Any = [
                [kept.get(f"{name}{i}") for name in ("boxes", "scores", "classes", "masks")]
                for i in range(len(frame.views))
            ]
            return _with(
                frame,
                [
                    Detections(boxes, scores, tuple(names.tolist()), masks)
                    for boxes, scores, names, masks in parts
                ],
            )
        check_sizes(frame)
        frame = replace(frame, views=tuple(map(self.networks.complete, frame.views)))
        frame = _with(frame, self._completed(frame, spared)) if key else frame
        if path is not None:
            arrays = {
                f"{name}{i}": a
                for i, v in enumerate(frame.views)
                for name, a in vars(v.detections).items()
                if a is not None
            }
            replace_file(path, pack_arrays(arrays, compress=True))
        return frame

    @property
    def models(self) -> dict[str, dict[str, str]]:
        """The identities of the models that have run."""
        loaded = [name for name in ("features", "zero_shot") if name in vars(self)]
        return self.networks.identities | {name: getattr(self, name).identity for name in loaded}

    @cached_property
    def features(self) -> Features:
        """For examples and for dense matches."""
        network = Features(self._job.feature_model, self._settings)
        network.cache = self._cache
        return network

    @cached_property
    def zero_shot(self) -> ZeroShotDetector:
        """Of the classes that were named."""
        return ZeroShotDetector(
            self._job.zero_shot_model, self._job.classes, self._job.min_zero_shot_score
        )

    @cached_property
    def finder(self) -> ExampleFinder:
        """Of the classes that have examples."""
        return ExampleFinder(self._examples, self.features, self._job.min_likeness)

    def _completed(self, frame: Frame, spared: bool) -> list[Detections]:
        cameras = build_scene(frame, self._settings.max_range).cameras if self._examples else ()
        every = []
        for index, view in enumerate(frame.views):
            found, image = view.detections, view.image
            assert found is not None and image is not None
            if self._job.classes:
                found = _joined(found, self.zero_shot(image))
            if self._examples:
                found = _joined(found, self.finder(image, cameras[index].lidar.seen))
            is_spared = spared and self.novel.isdisjoint(found.classes)
            plain = self._settings.mask_model == "none" or is_spared
            every.append(found if plain else self._masked(image, found, view.camera.fy))
        return every

    def _masked(self, image: Array, found: Detections, focal: float) -> Detections:
        trusted = (found.scores >= _MASKED_SCORE) | np.isin(found.classes, list(self.novel))
        heights = found.boxes[:, BOTTOM] - found.boxes[:, TOP]
        rows = np.flatnonzero(trusted & (heights > _MASKED_HEIGHT * focal))
        masks: Any = self.networks.segmenter(image, found[rows]).masks
        return replace(found, masks=np.append(0, rows + 1).astype(np.uint16)[masks])


def _with(frame: Frame, every: list[Detections]) -> Frame:
    return replace(
        frame,
        views=tuple(
            replace(v, detections=found) for v, found in zip(frame.views, every, strict=True)
        ),
    )


def _joined(known: Detections, new: Detections) -> Detections:
    """A new class does not take an object that the detector is sure of, or a piece of a vehicle."""
    inside = intersection_2d(new.boxes, known.boxes) > 0.9 * area_2d(new.boxes)[:, None]
    heights = known.boxes[:, BOTTOM] - known.boxes[:, TOP]
    lower_edge = abs(new.boxes[:, None, BOTTOM] - known.boxes[:, BOTTOM]) < 0.1 * heights
    is_vehicle_part = inside & lower_edge & np.isin(known.classes, VEHICLES)
    taken = (iou_2d(new.boxes, known.boxes) > _SAME) | is_vehicle_part
    new = new[np.flatnonzero(~(taken & (known.scores > _SURE)).any(axis=1))]
    boxes = np.vstack([known.boxes, new.boxes])
    scores = np.append(known.scores, new.scores)
    return Detections(boxes, scores, known.classes + new.classes, known.masks)
