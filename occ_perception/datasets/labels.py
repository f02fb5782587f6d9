"""The truth about a recording. Only evaluation, conversion and training read it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from occ_perception.data.frames import Scan
from occ_perception.datasets.bag.frames import Bag
from occ_perception.datasets.keys import FrameKey
from occ_perception.datasets.recording import Recording, frames_at
from occ_perception.datasets.table import Table
from occ_perception.geometry.boxes import contains
from occ_perception.geometry.columns import CENTRE, SIZE, XY, X
from occ_perception.geometry.transforms import apply
from occ_perception.support.arrays import Array
from occ_perception.support.errors import InputError

_MARGIN = 0.1
"""Returns lie on an object's surface, so some fall just outside a tight box."""


class Export(NamedTuple):
    """Of labels that `annotate` exported."""

    folder: Path
    on_source_frames: Callable[[], "Labels"]
    """The same labels, on the frames of the recording that was labelled."""


@dataclass(frozen=True)
class Labels:
    """Each frame's boxes are in a z-up frame about the rig in which the dataset holds them
    upright."""

    frames: list[FrameKey]
    objects: Table
    labels_from: Callable[[int, FrameKey], Array | None]
    """For a frame's place and another key of that frame: the transform from that key's `frame_id`
    at its stamp, if known."""
    recording: Callable[[], Recording]
    """Opens the images and clouds."""
    export: Export | None = None

    def placing(self, index: int, key: FrameKey) -> Array:
        """`labels_from`, refusing a frame that it does not know."""
        transform = self.labels_from(index, key)
        if transform is None:
            raise InputError(
                f"the truth has no transform from '{key.frame_id}' to "
                f"'{self.frames[index].frame_id}'; "
                "check that the results come from this data, and leave 'output_frame' empty"
            )
        return transform

    def count_points(self, indices: Sequence[int]) -> Array:
        """The LiDAR points in each object of these frames, and NaN for the others."""
        counts = np.full(len(self.objects), np.nan)
        rows = self.objects.by_frame(len(self.frames))
        for index, key, scans in self._scans(indices):
            counts[rows[index]] = points_in(
                self.objects.box[rows[index]], scans, self.placing(index, key)
            )
        return counts

    def _scans(self, indices: Sequence[int]) -> Iterator[tuple[int, FrameKey, Sequence[Scan]]]:
        recording = self.recording()
        if isinstance(recording, Bag):
            for place, frame in frames_at(
                recording, [self.frames[i] for i in indices] if recording.lidars else []
            ):
                yield indices[place], FrameKey.of(frame), frame.scans
        else:
            records = {record.key: record for record in recording.records}
            for index in indices:
                key = self.frames[index]
                if key in records:
                    yield index, key, records[key].scans()


def points_in(boxes: Array, scans: Sequence[Scan], boxes_from_output: Array) -> Array:
    """How many points each box holds; NaN with no scan, or for a row with no box."""
    counts = np.where(np.isnan(boxes[:, X]) | (not scans), np.nan, 0.0)
    for scan in scans:
        transform = boxes_from_output @ scan.output_from_lidar
        centres = apply(np.linalg.inv(transform), boxes[:, CENTRE])
        x, y = np.ascontiguousarray(scan.points[:, :2].T)
        for row in np.flatnonzero(~np.isnan(counts)):
            reach = float(np.linalg.norm(boxes[row, SIZE])) / 2 + 2 * _MARGIN
            centre_x, centre_y = map(float, centres[row, XY])
            near = (abs(x - centre_x) < reach) & (abs(y - centre_y) < reach)
            nearby = apply(transform, scan.points[near, CENTRE])
            counts[row] += contains(boxes[row], nearby, _MARGIN).sum()
    return counts
