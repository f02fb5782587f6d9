"""Another labeller's boxes, to be merged with ours."""

from pathlib import Path
from typing import Any

import numpy as np

from occ_perception.data.frames import Frame
from occ_perception.data.objects import Object
from occ_perception.datasets.keys import FrameKey, find_frames
from occ_perception.datasets.kitti.folder import Record
from occ_perception.datasets.kitti.labels import RECTIFIED
from occ_perception.datasets.nuscenes.folder import Sample
from occ_perception.datasets.nuscenes.tables import GLOBAL
from occ_perception.datasets.table import DONT_CARE, known
from occ_perception.geometry.camera import BODY_FROM_OPTICAL
from occ_perception.geometry.transforms import inverse
from occ_perception.results.reading import open_results
from occ_perception.support.errors import InputError


class OtherLabels:
    """In any format that `evaluate` reads."""

    def __init__(self, path: Path) -> None:
        self._path = path
        results = open_results(path)
        table = results.objects
        self._keys = results.frames
        self._table = table[known(table.box) & (table.label != DONT_CARE)]
        self._rows = self._table.by_frame(len(self._keys))

    def __call__(self, frames: list[Frame], records: list[Any]) -> list[list[Object] | None]:
        """Its objects in each of these frames, or None where it does not list the frame.

        A bag's records are None.
        """
        keys = [FrameKey.of(frame) for frame in frames]
        ours = find_frames(self._keys, keys)
        places = {int(place): i for i, place in enumerate(ours)}
        return [
            self._placed(places[i], key, records[i]) if i in places else None
            for i, key in enumerate(keys)
        ]

    def _placed(self, place: int, key: FrameKey, record: Any) -> list[Object]:
        output_from = {key.frame_id: np.eye(4), "": np.eye(4)}
        if isinstance(record, Record):
            output_from[RECTIFIED] = record.output_from_rectified @ BODY_FROM_OPTICAL.T
        elif isinstance(record, Sample):
            output_from[GLOBAL] = inverse(record.global_from_base())
        if (theirs := self._keys[place].frame_id) not in output_from:
            raise InputError(
                f"the boxes of {self._path} are in '{theirs}'; "
                f"give them in '{key.frame_id}', as ours are"
            )
        objects = self._table[self._rows[place]].moved(output_from[theirs]).objects()
        return [
            Object(
                f"merged-{item.track or f'{key.name or key.stamp_ns}-{i}'}",
                item.label,
                item.score,
                item.box,
                velocity=item.velocity,
            )
            for i, item in enumerate(objects)
        ]
