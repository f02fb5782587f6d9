"""What to do with a recording, and the recordings themselves."""

import hashlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from itertools import groupby
from pathlib import Path
from typing import Any

from occ_perception import __version__
from occ_perception.annotation.method import Method
from occ_perception.config import Settings
from occ_perception.datasets.bag.frames import Bag
from occ_perception.datasets.bag.reader import bag_files
from occ_perception.datasets.dataset import Dataset
from occ_perception.datasets.kitti.folder import Record
from occ_perception.datasets.recording import Recording

Opener = Callable[[], tuple[Recording, Settings]]
"""Gives a recording, and the settings with its sensors. Another process must be able to call it."""
_LATER_SETTINGS = ("lidar_origins", "box_trust")
"""Format version 1 did not have these. At their defaults they leave a fingerprint as it was."""


@dataclass(frozen=True)
class Job:
    """The options of `annotate` that are no settings.

    Paths are absolute, so that any worker finds them.
    """

    method: Method = field(default_factory=Method)
    classes: tuple[str, ...] = ()
    zero_shot_model: str = "google/owlv2-base-patch16-ensemble"
    min_zero_shot_score: float = 0.25
    examples: Path | None = None
    feature_model: str = "facebook/dinov2-small"
    min_likeness: float = 0.55
    assets: Path | None = None
    anchors: Path | None = None
    merge: Path | None = None
    exports: tuple[str, ...] = ()
    video: bool = True
    cache: Path | None = None

    def within(self, name: str) -> "Job":
        """For one of several recordings, whose files are in subfolders with its name."""
        folders = {
            key: path / name
            for key in ("assets", "anchors", "merge")
            if (path := getattr(self, key))
        }
        return replace(self, **folders)

    def fingerprint(self, settings: Settings, mendable: bool = False) -> str:
        """Changes with anything that changes the labels; if `mendable`, bar the files that a failed
        run may want mended."""
        inputs = _state(
            filter(None, [self.examples] if mendable else [self.examples, self.assets, self.merge])
        )
        return _digest(__version__, replace(self, cache=None), settings, inputs)


@dataclass(frozen=True)
class Part:
    """What one worker labels: a bag, or one sequence of a dataset."""

    sequence: str | None
    fingerprint: str
    source: Opener | Dataset[Any]

    def open(self) -> Bag | Dataset[Any]:
        """Its frames."""
        return self.source if isinstance(self.source, Dataset) else self.source()[0]


def parts_of(path: Path, recording: Recording, opener: Opener, options: object) -> list[Part]:
    """`options` are those that chose its frames."""
    if isinstance(recording, Bag):
        return [Part(None, _digest(options, _state(bag_files(path))), opener)]
    parts = []
    for sequence, group in groupby(recording.records, lambda record: record.key.sequence):
        records: list[Any] = list(group)
        files = []
        for record in records:
            if isinstance(record, Record):
                files += [record.image, record.cloud, record.boxes]
            else:
                files += [reading.path for reading in (*record.images, *record.clouds)]
        rigs = [
            (r.calibration, r.odom_from_imu) if isinstance(r, Record) else r.global_from_base()
            for r in records
        ]
        fingerprint = _digest([record.key for record in records], rigs, _state(filter(None, files)))
        parts.append(
            Part(sequence, fingerprint, Dataset(records, recording.cameras, recording.lidars))
        )
    return parts


def _state(paths: Iterable[Path]) -> list[tuple[str, int, int]]:
    entries: list[Path] = []
    for path in paths:
        entries += sorted(path.rglob("*")) if path.is_dir() else [path]
    files = filter(Path.is_file, entries)
    return [(file.name, (facts := file.stat()).st_size, facts.st_mtime_ns) for file in files]


def _digest(*values: object) -> str:
    text = repr(values)
    for name in _LATER_SETTINGS:
        text = text.replace(f", {name}={getattr(Settings, name)!r}", "")
    return hashlib.sha256(text.encode()).hexdigest()[:16]
