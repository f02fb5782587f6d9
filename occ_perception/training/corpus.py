"""Labelled frames from several recordings, numbered as one."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from occ_perception.data.frames import Frame
from occ_perception.datasets.bag.reader import bag_files
from occ_perception.datasets.dataset import Dataset
from occ_perception.datasets.keys import FrameKey
from occ_perception.datasets.labels import Labels
from occ_perception.datasets.recording import Recording, existing, find_dataset, frames_at
from occ_perception.datasets.table import Table
from occ_perception.datasets.text import expecting, read_json
from occ_perception.datasets.truth import find_labels
from occ_perception.results.reading import open_results
from occ_perception.support.arrays import Array
from occ_perception.support.errors import InputError
from occ_perception.support.files import user_path

Opener = Callable[[Path, tuple[str, ...], list[Path]], Recording]
"""Opens a recording, given the cameras that its labels name and the calibration files that they
were made with."""


@dataclass(frozen=True)
class Source:
    """One recording and its labels."""

    path: Path
    labels: Labels

    @classmethod
    def open(cls, path: Path, labels: Path | None, opener: Opener) -> "Source":
        """A labelled recording; or any recording with `annotate`'s folder as its `labels`; or that
        folder alone."""
        path = existing(path)
        if labels is None and not (path / "objects.jsonl").is_file():
            if (own := find_labels(path)) is None:
                raise InputError(
                    f"{path} has no labels; "
                    "run 'occ-perception annotate' on it, and give that folder as --labels"
                )
            recording = opener(path, own.objects.cameras, [])
            return cls(path, replace(own, recording=lambda: recording))
        folder = existing(labels or path)
        if not (folder / "objects.jsonl").is_file():
            raise InputError(
                f"{folder} has no objects.jsonl; "
                "give --labels a folder that 'annotate' or 'run' wrote"
            )
        results = open_results(folder)
        summary = folder / "run.json"
        if labels is None:
            if results.source is None or not user_path(results.source).exists():
                raise InputError(
                    f"cannot find the images of {folder}; "
                    "give their recording as INPUT, and this as --labels"
                )
            path = user_path(results.source)
        with expecting(summary, "a run's summary"):
            calibration = []
            if summary.is_file():
                calibration = list(map(Path, read_json(summary).get("calibration", [])))
        recording = opener(path, results.objects.cameras, calibration)
        return cls(
            path,
            Labels(
                results.frames,
                results.objects,
                partial(_unmoved, results.frames),
                lambda: recording,
            ),
        )


def label_folders(path: Path) -> list[Path]:
    """The path, or its subfolders if `annotate` wrote several recordings' labels into it."""
    path = existing(path)
    inner = sorted(file.parent for file in path.glob("*/objects.jsonl"))
    if not inner or (path / "objects.jsonl").is_file() or find_dataset(path) or bag_files(path):
        return [path]
    return inner


def _unmoved(keys: Sequence[FrameKey], index: int, key: FrameKey) -> Array | None:
    return np.eye(4) if keys[index].frame_id in (key.frame_id, "") else None


@dataclass(frozen=True)
class _CorpusFrame:
    key: FrameKey
    load: Callable[[], Frame]


class Corpus:
    """Each frame's sequence starts with its source's name, so that no two frames share a key."""

    def __init__(self, sources: Sequence[Source]) -> None:
        self.sources = sources
        if len({source.path.resolve() for source in sources}) < len(sources):
            raise InputError("a recording is given twice; give each once")
        self.places = [(source, i) for source in sources for i in range(len(source.labels.frames))]
        """Each frame's source, and its place there."""
        names = [source.path.resolve().name for source in sources]
        keys = list[FrameKey]()
        tables = []
        for number, (source, name) in enumerate(zip(sources, names, strict=True), 1):
            name = f"{name} ({number})" if names.count(name) > 1 else name
            tables.append(
                replace(source.labels.objects, frame=source.labels.objects.frame + len(keys))
            )
            keys += [
                key._replace(
                    name=key.name or str(key.stamp_ns),
                    sequence="/".join(filter(None, (name, key.sequence))),
                )
                for key in source.labels.frames
            ]
        self.labels = Labels(keys, Table.join(tables), self._labels_from, self._as_recording)
        self._rows = self.labels.objects.by_frame(len(keys))

    def read(self, indices: Iterable[int]) -> Iterator[tuple[int, Frame, Table]]:
        """These frames, each standing alone, with its labels in its output frame."""
        indices = list(indices)
        for source in self.sources:
            own = [index for index in indices if self.places[index][0] is source]
            keys = [source.labels.frames[self.places[index][1]] for index in own]
            found = 0
            for place, frame in frames_at(source.labels.recording(), keys):
                index = own[place]
                found = found + 1
                key = self.labels.frames[index]
                move = source.labels.placing(self.places[index][1], FrameKey.of(frame))
                table = self.labels.objects[self._rows[index]].moved(np.linalg.inv(move))
                yield (
                    index,
                    replace(frame, name=str(key.name), sequence=key.sequence, standalone=True),
                    table,
                )
            if own and not found:
                raise InputError(
                    f"no labelled frame, such as {keys[0]}, is in {source.path}; "
                    "give that recording's own labels"
                )

    def _labels_from(self, index: int, key: FrameKey) -> Array | None:
        source, place = self.places[index]
        return source.labels.labels_from(place, key)

    def _as_recording(self) -> Recording:
        """Enough of one for a report's pictures."""
        entries = [
            _CorpusFrame(key, partial(self._load, index))
            for index, key in enumerate(self.labels.frames)
        ]
        return Dataset(entries, (), ())  # type: ignore[type-var, return-value]

    def _load(self, index: int) -> Frame:
        return next(self.read([index]))[1]
