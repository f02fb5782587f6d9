"""nuScenes' JSON tables."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from occ_perception.datasets.text import expecting, read_json
from occ_perception.geometry.transforms import rigid
from occ_perception.support.arrays import Array
from occ_perception.support.errors import InputError

GLOBAL = "odom"
"""What nuScenes' global frame is called in TF."""
Entry = Mapping[str, Any]


class Tables:
    """One version's tables, each read when it is first needed and keyed by token."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._read: dict[str, dict[str, Entry]] = {}

    def __getitem__(self, name: str) -> dict[str, Entry]:
        if name not in self._read:
            with expecting(path := self.folder / f"{name}.json", "a nuScenes table"):
                self._read[name] = {entry["token"]: entry for entry in read_json(path)}
        return self._read[name]

    def forget(self, *names: str) -> None:
        """Free tables that are no longer needed: the full dataset's take gigabytes."""
        for name in names:
            self._read.pop(name, None)

    @classmethod
    def find(cls, path: Path) -> "Tables | None":
        """The tables in this folder, or in the one version's folder under it."""
        found = [
            file.parent
            for pattern in ("sample_data.json", "*/sample_data.json")
            for file in sorted(path.glob(pattern))
        ]
        if len(found) > 1:
            raise InputError(
                f"{path} holds several nuScenes versions; give one of: {', '.join(map(str, found))}"
            )
        return cls(found[0].absolute()) if found else None


def pose_of(entry: Entry) -> Array:
    """The transform of an ego pose or a sensor's mounting."""
    return rigid(_rotations([entry])[0], entry["translation"])


def boxes_of(entries: Sequence[Entry]) -> Array:
    """Upright boxes, from annotations or results. nuScenes writes width before length."""
    if not entries:
        return np.zeros((0, 7))
    centres, sizes = (
        np.array([entry[key] for entry in entries], float) for key in ("translation", "size")
    )
    headings = _rotations(entries)[:, :, 0]
    return np.column_stack(
        [centres, sizes[:, [1, 0, 2]], np.arctan2(headings[:, 1], headings[:, 0])]
    )


def _rotations(entries: Sequence[Entry]) -> Array:
    scalar_last = np.roll([entry["rotation"] for entry in entries], -1, axis=1)
    return Rotation.from_quat(scalar_last).as_matrix()
