"""Some consecutive frames, with their images, clouds and masks on disk.

Memory holds one frame at a time.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import cv2
import numpy as np

from occ_perception.config import Settings
from occ_perception.data.frames import Frame
from occ_perception.scene.builder import build_scene
from occ_perception.scene.sensed import SensedScene
from occ_perception.support.arrays import Array
from occ_perception.tracking.tracker import follows

_QUALITY = 95
KEY_PERIOD_NS = 450_000_000


def is_key_frame(frame: Frame, last_stamp_ns: int | None) -> bool:
    """The first in each period of the clock, so that it does not matter where a run resumes."""
    return (
        frame.standalone
        or last_stamp_ns is None
        or frame.stamp_ns // KEY_PERIOD_NS != last_stamp_ns // KEY_PERIOD_NS
    )


class Window:
    """`frames` holds each frame without its large arrays, and `load` the whole of it."""

    def __init__(self, folder: Path, settings: Settings) -> None:
        self._folder = folder
        self.settings = settings
        self._dropped = 0
        self.frames: list[Frame] = []
        folder.mkdir(parents=True, exist_ok=True)

    def __len__(self) -> int:
        return len(self.frames)

    def append(self, frame: Frame) -> None:
        """Add a frame whose views have their detections."""
        arrays = {
            f"points{i}": scan.points[:, :3].astype(np.float32)
            for i, scan in enumerate(frame.scans)
        }
        views = []
        for i, view in enumerate(frame.views):
            assert view.detections is not None
            if view.image is not None:
                quality = (cv2.IMWRITE_JPEG_QUALITY, _QUALITY)
                _, arrays[f"image{i}"] = cv2.imencode(".jpg", view.image, quality)
            if view.detections.masks is not None:
                arrays[f"masks{i}"] = cv2.imencode(".png", view.detections.masks)[1]
            views.append(
                replace(
                    view, image=None, depth=None, detections=replace(view.detections, masks=None)
                )
            )
        np.savez(self._path(len(self)), **arrays)  # type: ignore[arg-type]
        scans = tuple(replace(scan, points=np.zeros((0, 3))) for scan in frame.scans)
        self.frames.append(replace(frame, views=tuple(views), scans=scans))

    def keep_last(self, count: int) -> None:
        """Forget the frames before these."""
        gone = max(len(self) - count, 0)
        for index in range(gone):
            self._path(index).unlink()
        self.frames = self.frames[gone:]
        self._dropped = self._dropped + gone

    def load(self, index: int, images: bool = False) -> Frame:
        """A frame with its clouds and masks."""
        frame = self.frames[index]
        views = []
        with np.load(self._path(index)) as arrays:
            for i, view in enumerate(frame.views):
                assert view.detections is not None
                if f"masks{i}" in arrays:
                    masks = cv2.imdecode(arrays[f"masks{i}"], cv2.IMREAD_UNCHANGED)
                else:
                    masks = None
                if images and f"image{i}" in arrays:
                    image = cv2.imdecode(arrays[f"image{i}"], cv2.IMREAD_COLOR)
                else:
                    image = None
                views.append(
                    replace(view, image=image, detections=replace(view.detections, masks=masks))
                )
            scans = tuple(
                replace(scan, points=arrays[f"points{i}"]) for i, scan in enumerate(frame.scans)
            )
        return replace(frame, views=tuple(views), scans=scans)

    def scene(self, index: int) -> SensedScene:
        """The same with its ground."""
        return build_scene(self.load(index), self.settings.max_range)

    def segments(self) -> Iterator[range]:
        """The runs of frames that follow each other closely enough to be tracked through."""
        first = 0
        for index, (last, frame) in enumerate(pairwise(self.frames), 1):
            if not follows(last, frame, self.settings):
                yield range(first, index)
                first = index
        yield range(first, len(self))

    def key_frames(self) -> set[int]:
        """Those that the slow networks look at."""
        stamps = [None, *(frame.stamp_ns for frame in self.frames)]
        return {
            index for index, frame in enumerate(self.frames) if is_key_frame(frame, stamps[index])
        }

    def seconds(self) -> Array:
        """Of each frame, from the first."""
        return np.array([(frame.stamp_ns - self.frames[0].stamp_ns) / 1e9 for frame in self.frames])

    def _path(self, index: int) -> Path:
        return self._folder / f"{self._dropped + index}.npz"
