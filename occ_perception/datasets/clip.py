"""A stretch of a recording."""

import copy
import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from occ_perception.datasets.bag.reader import BagReader
from occ_perception.datasets.dataset import Dataset
from occ_perception.messages.types import Message
from occ_perception.support.errors import InputError

_Dataset = TypeVar("_Dataset", bound=Dataset[Any])
_MARGIN = 1.0
"""Seconds read on each side of a clip, for the transforms and clouds that its first and last images
need."""
_ROUNDING = 1e-5


@dataclass(frozen=True)
class Clip:
    """Seconds from the beginning of a bag, or of each of a dataset's sequences."""

    start: float = 0.0
    duration: float = math.inf

    def __post_init__(self) -> None:
        if not (0 <= self.start < math.inf and self.duration > 0):
            raise InputError(
                f"the start is {self.start:g} and the duration {self.duration:g}; "
                "give 0 or more, and over 0"
            )

    def holds(self, seconds: float) -> bool:
        """Whether that moment is in the clip."""
        return self.start <= seconds + _ROUNDING < self.start + self.duration

    def refusal(self, length: float) -> InputError:
        """For a clip that holds no frame."""
        return InputError(
            f"no image lies in the clip from {self.start:g} s; "
            f"choose one in the recording's {length:.1f} s"
        )

    def of_dataset(self, dataset: _Dataset) -> _Dataset:
        """A dataset folder with only the clip's records."""
        clipped = copy.copy(dataset)
        keys = [record.key for record in dataset.records]
        firsts = {key.sequence: key.stamp_ns for key in reversed(keys)}
        times = [(key.stamp_ns - firsts[key.sequence]) / 1e9 for key in keys]
        clipped.records = [
            record for record, time in zip(clipped.records, times, strict=True) if self.holds(time)
        ]
        if not clipped.records:
            raise self.refusal(max(times, default=0))
        return clipped


class ClipReader(BagReader):
    """Can also seek to a clip."""

    def __init__(self, path: Path, clip: Clip) -> None:
        super().__init__(path)
        self.clip = clip

    def read_clip(self, topics: Collection[str]) -> Iterator[tuple[str, float, Message]]:
        """As `read`, for the clip and a margin."""
        start = self.origin + self.clip.start
        return self.read(topics, start - _MARGIN, start + self.clip.duration + _MARGIN)
