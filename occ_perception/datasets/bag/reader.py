"""The messages of an MCAP, sqlite3 or ROS 1 bag, as ROS 2 messages.

A damaged bag gives what can still be read.
"""

import heapq
import logging
import math
import re
import tempfile
import weakref
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path

import yaml

from occ_perception.datasets.bag.storage import BagFile, StoredMessage, open_bag_file
from occ_perception.datasets.bag.storage.compression import unpack_file
from occ_perception.messages.types import Message
from occ_perception.support.errors import InputError
from occ_perception.support.yaml_text import parse_yaml

_log = logging.getLogger(__name__)
_PART = re.compile(r"(.+\.(mcap|db3|bag))(\.zstd|\.active)?")


def bag_files(path: Path) -> list[Path]:
    """The files of a bag, given one of them, its folder or its metadata.yaml; nothing if it is no
    bag."""
    if path.is_file() and _PART.fullmatch(path.name):
        return [path]
    folder = path.parent if path.name == "metadata.yaml" else path
    names = [
        match
        for file in sorted(folder.glob("[!.]*"), reverse=True)
        if (match := _PART.fullmatch(file.name))
    ]
    files = {
        match[1]: folder / match[0] for match in names
    }  # a player leaves an unpacked copy beside a compressed file
    if listed := [files[name] for name in _listed(folder) if name in files]:
        return listed
    kinds = (
        sorted(file for name, file in files.items() if name.endswith(suffix))
        for suffix in (".mcap", ".db3", ".bag")
    )
    return next(filter(None, kinds), [])


class BagReader:
    """Streams a bag, which begins at `origin` seconds and lasts for `length`.

    Topic names always start with a slash.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.faults = list[str]()
        self.types: dict[str, str] = {}
        self.counts: Counter[str] = Counter()
        self._firsts: dict[str, Message] = {}
        self._malformed: dict[str, set[int]] = {}
        self._unpacked = ExitStack()
        weakref.finalize(self, self._unpacked.close)
        files = bag_files(path)
        self._parts = list[BagFile]()
        refusals = []
        for file in files:
            try:
                self._parts += [
                    part
                    for part in [open_bag_file(self._unpack(file))]
                    if part.counts or part.damage
                ]
            except InputError as error:
                refusals.append(str(error))
        refusals += [part.damage for part in self._parts if not part.counts]
        self._parts = [part for part in self._parts if part.counts]
        if not self._parts and (refusals or not files):
            raise InputError(
                f"cannot read the bag {path}: {(refusals or ['it has no file'])[0]}; copy it again"
            )
        for part in self._parts:
            self.types |= part.types
            self.counts += part.counts
        self.origin = min((part.start for part in self._parts), default=0) / 1e9
        self.length = max((part.end for part in self._parts), default=0) / 1e9 - self.origin
        folder = path.parent if path.name == "metadata.yaml" else path
        absent = [
            name
            for name in _listed(folder)
            if not any(file.name.startswith(name) for file in files)
        ]
        for cause in (
            *refusals,
            *(f"{name} is missing" for name in absent),
            *(part.damage for part in self._parts),
        ):
            self._note_damage(cause)

    @property
    def malformed(self) -> dict[str, int]:
        """How many of each topic's messages have been skipped."""
        return {topic: len(times) for topic, times in self._malformed.items()}

    def topics(self, *kinds: str) -> list[str]:
        """The topics of these types."""
        return sorted(topic for topic, kind in self.types.items() if kind in kinds)

    def read(
        self, topics: Collection[str], start: float = 0.0, stop: float = math.inf
    ) -> Iterator[tuple[str, float, Message]]:
        """Topic, seconds at which it was recorded, and message.

        Several reads can be under way, on any thread.
        """
        window = round(max(start, 0) * 1e9), min(round(min(stop, 1e10) * 1e9), 2**63 - 1)
        in_time = [part for part in self._parts if part.start < window[1] and part.end >= window[0]]
        parts = [part for part in in_time if part.types.keys() & set(topics)]
        for part, record in heapq.merge(
            *(self._records(part, topics, *window) for part in parts), key=lambda e: e[1].time_ns
        ):
            if record.topic:
                try:
                    yield record.topic, record.time_ns / 1e9, part.decode(record)
                except InputError as error:
                    if record.topic not in self._malformed:
                        _log.warning("skipping a message on %s: %s", record.topic, error)
                    self._malformed.setdefault(record.topic, set()).add(record.time_ns)

    def first(self, topic: str) -> Message:
        """A topic's first message."""
        if topic not in self._firsts:
            if (entry := next(self.read([topic]), None)) is None:
                raise InputError(
                    f"no message on {topic} in the bag {self.path} can be read; "
                    "check its publisher's definition"
                )
            self._firsts[topic] = entry[2]
        return self._firsts[topic]

    def _records(
        self, part: BagFile, topics: Collection[str], start: int, stop: int
    ) -> Iterator[tuple[BagFile, StoredMessage]]:
        # A file is opened only when its time has come.
        yield (
            part,
            StoredMessage(part.start, "", b""),
        )
        yield from ((part, record) for record in part.records(topics, start, stop))
        self._note_damage(part.damage)

    def _note_damage(self, cause: str) -> None:
        fault = (
            f"the bag is incomplete: {cause}; "
            "what can be read is used, so copy it again if there is a whole one"
        )
        if cause and fault not in self.faults:
            self.faults.append(fault)
            _log.warning("%s", fault)

    def _unpack(self, file: Path) -> Path:
        """A file that is compressed whole is unpacked once, to a folder that lasts as long as this
        reader."""
        if file.suffix != ".zstd":
            return file
        target = Path(
            self._unpacked.enter_context(tempfile.TemporaryDirectory(prefix="occ_perception-")),
            file.stem,
        )
        unpack_file(file, target)
        return target


def _listed(folder: Path) -> list[str]:
    """The files that metadata.yaml names.

    Nothing else in it is needed, so it may be absent or broken.
    """
    with suppress(OSError, yaml.YAMLError, LookupError, TypeError, ValueError):
        paths = parse_yaml((folder / "metadata.yaml").read_bytes())["rosbag2_bagfile_information"]
        return [Path(name).name.removesuffix(".zstd") for name in paths["relative_file_paths"]]
    return []
