"""Which drive each frame is from, and a split that keeps drives apart.

Neighbouring frames are near copies.
"""

from collections.abc import Sequence
from pathlib import Path, PurePath

import numpy as np

from occ_perception.datasets.keys import FrameKey
from occ_perception.datasets.text import read_columns
from occ_perception.support.arrays import Array
from occ_perception.support.errors import InputError
from occ_perception.training.corpus import Corpus

TEST_SHARE = 0.2
_LISTING = "drives.csv"
_TRIES = 20_000


def drives_of(corpus: Corpus) -> Array:
    """For each frame: its sequence, its bag, or the drive that a KITTI object folder's drives.csv
    gives it."""
    return np.array(
        [name for source in corpus.sources for name in drives_in(source.path, source.labels.frames)]
    )


def choose_test_drives(drives: Array, levels: Array, seed: int) -> Array:
    """Given each object's drive and occlusion level, the drives that come nearest to holding a
    fifth of every level."""
    names, places = np.unique(drives, return_inverse=True)
    if len(names) < 2:
        raise InputError(
            "the labelled objects are all from one drive, so none is left to test on; "
            "give several drives"
        )
    counts = np.stack(
        [np.bincount(places[levels == level], minlength=len(names)) for level in np.unique(levels)],
        1,
    )
    random = np.random.default_rng(seed)
    choices = random.random((_TRIES, len(names))) < TEST_SHARE
    choices = choices[choices.any(axis=1) & ~choices.all(axis=1)]
    misses = ((choices @ counts / counts.sum(axis=0) - TEST_SHARE) ** 2).sum(axis=1)
    return names[choices[misses.argmin()]]


def drives_in(folder: Path, keys: Sequence[FrameKey], is_listing_needed: bool = True) -> list[str]:
    """The drive of each of one recording's frames."""
    paths = (folder / _LISTING, folder / "training" / _LISTING)
    path = next((path for path in paths if path.is_file()), None)
    are_related = all(key.name is None or key.sequence for key in keys)
    if are_related or (path is None and not is_listing_needed):
        return [key.sequence or str(folder.resolve()) for key in keys]
    if path is None:
        raise InputError(
            f"{folder} does not say which frames share a drive; "
            f"add {_LISTING}, with columns frame and drive"
        )
    listed = _read_listing(path)
    for key in keys:
        if not listed.get(_plain(str(key.name))):
            raise InputError(f"{path} gives no drive for the frame {key.name}; add it")
    return [listed[_plain(str(key.name))] for key in keys]


def _read_listing(path: Path) -> dict[str, str]:
    listed: dict[str, str] = {}
    for number, frame, drive in read_columns(path, "frame", "drive"):
        name = _plain(
            PurePath(frame).stem if frame.endswith((".png", ".jpg", ".jpeg", ".txt")) else frame
        )
        if frame and listed.setdefault(name, _plain(drive)) != _plain(drive):
            raise InputError(
                f"{path} row {number} gives the frame {frame} a second drive; keep one"
            )
    return listed


def _plain(name: str) -> str:
    """A spreadsheet drops a number's leading zeros."""
    return str(int(name)) if name.isdecimal() else name.lower()
