"""Telling which frames of two recordings are the same."""

from collections import Counter
from collections.abc import Sequence
from statistics import median
from typing import NamedTuple

import numpy as np

from occ_perception.data.frames import Frame
from occ_perception.support.arrays import Array
from occ_perception.support.errors import InputError

SAME_MOMENT_NS = 60_000_000
"""The stamps of one frame's sensors may differ by this much, but by under half the frame period."""


class FrameKey(NamedTuple):
    """A dataset's frame has a name, and a bag's a stamp; many have both."""

    name: str | None = None
    sequence: str | None = None
    stamp_ns: int | None = None
    frame_id: str = ""
    """What its boxes are measured in."""

    @classmethod
    def of(cls, frame: Frame) -> "FrameKey":
        """A bag's frames are only counted, which is no name."""
        named = frame.standalone or frame.sequence is not None
        return cls(frame.name if named else None, frame.sequence, frame.stamp_ns, frame.frame_id)

    def __str__(self) -> str:
        if self.name is None:
            return f"{(self.stamp_ns or 0) / 1e9:.3f} s"
        return f"{self.sequence}/{self.name}" if self.sequence else self.name


def find_frames(wanted: Sequence[FrameKey], among: Sequence[FrameKey]) -> Array:
    """The place of each wanted frame, or -1: by name where both sides have names, and otherwise by
    stamp."""
    if not wanted or not among:
        return np.full(len(wanted), -1)
    if wanted[0].name is not None and among[0].name is not None:
        places = {(key.sequence, key.name): i for i, key in enumerate(among)}
        uses = Counter(key.name for key in among)
        places |= {(None, key.name): i for i, key in enumerate(among) if uses[key.name] == 1}
        return np.array([places.get((key.sequence, key.name), -1) for key in wanted])
    if wanted[0].stamp_ns is None or among[0].stamp_ns is None:
        raise InputError(
            "result files name their frames, which a bag does not; "
            "give the dataset's folder as the truth"
        )
    ours, theirs = (np.array([key.stamp_ns for key in keys], np.int64) for keys in (wanted, among))
    if any(
        len({(key.stamp_ns, key.sequence) for key in keys}) > len({key.stamp_ns for key in keys})
        for keys in (wanted, among)
    ):
        raise InputError(
            "several sequences share their stamps; "
            "evaluate one at a time, against its converted bag"
        )
    nearest = _nearest(ours, theirs)
    periods = np.diff(np.unique(theirs)).tolist()
    limit = min(SAME_MOMENT_NS, median(periods) / 2) if len(periods) else SAME_MOMENT_NS
    mutual = _nearest(theirs, ours)[nearest] == np.arange(len(ours))
    return np.where(mutual & (abs(theirs[nearest] - ours) < limit), nearest, -1)


def _nearest(stamps: Array, among: Array) -> Array:
    order = np.argsort(among, kind="stable")
    return order[np.searchsorted(among[order][:-1] + np.diff(among[order]) // 2, stamps)]
