"""What dataset folders have in common."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Generic, Protocol, TypeVar

import numpy as np

from occ_perception.data.frames import Frame, Scan
from occ_perception.datasets.keys import FrameKey
from occ_perception.messages.images import decode_image
from occ_perception.messages.types import Message
from occ_perception.support.arrays import Array
from occ_perception.support.errors import InputError


class FrameFiles(Protocol):
    """Where one frame's files are."""

    @property
    def key(self) -> FrameKey:
        """Its name and stamp, and its output frame."""

    @property
    def rig(self) -> object:
        """The same object for frames that share their calibration."""

    def scans(self) -> tuple[Scan, ...]:
        """Read only the clouds."""

    def load(self) -> Frame:
        """Read the images and the clouds."""

    def messages(
        self, frame: Frame, first: bool, compressed: bool
    ) -> Iterator[tuple[str, Message]]:
        """What the drivers would have sent for the loaded frame.

        `compressed` images are the files' own bytes.
        """


_Record = TypeVar("_Record", bound=FrameFiles)


class Dataset(Generic[_Record]):
    """Frames that are read from files as they are needed."""

    def __init__(
        self, records: list[_Record], cameras: Sequence[str], lidars: Sequence[str]
    ) -> None:
        self.records = records
        self.cameras = tuple(cameras)
        self.lidars = tuple(lidars)

    def __len__(self) -> int:
        return len(self.records)

    def __iter__(self) -> Iterator[Frame]:
        return (record.load() for record in self.records)

    def messages(self) -> Iterator[tuple[str, Message]]:
        """What the drivers would have sent.

        A frame with a new calibration gives the static transforms again.
        """
        rig = None
        for record in self.records:
            yield from record.messages(record.load(), record.rig is not rig, compressed=False)
            rig = record.rig


def read_picture(path: Path) -> Array:
    """An RGB image."""
    return decode_image(np.fromfile(path, np.uint8), str(path))


def read_points(path: Path, columns: int) -> Array:
    """The x, y, z and intensity of a file of float32 rows."""
    if path.stat().st_size % (4 * columns):
        raise InputError(f"{path} is not whole rows of {columns} float32 values; copy it again")
    return np.fromfile(path, "<f4").reshape(-1, columns)[:, :4]
