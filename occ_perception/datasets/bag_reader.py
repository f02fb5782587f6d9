"""The messages of an MCAP, sqlite3 or ROS 1 bag, as ROS 2 messages."""

import sqlite3
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from rosbags.highlevel import AnyReader, AnyReaderError
from rosbags.rosbag1 import ReaderError as Ros1Error
from rosbags.rosbag2 import ReaderError as Ros2Error

from occ_perception.errors import InputError
from occ_perception.messages.types import TF, Message, deserialize, from_ros1, typestore

_SUFFIXES = (".mcap", ".db3", ".bag")
_RENAMED = {"tf/msg/tfMessage": TF}


def bag_files(path: Path) -> list[Path]:
    """What to open for a bag's file or folder; nothing if it is no bag."""
    if (path / "metadata.yaml").is_file() or (path.is_file() and path.suffix in _SUFFIXES):
        return [path]
    if path.name == "metadata.yaml":
        return [path.parent]
    return next((files for suffix in _SUFFIXES if (files := sorted(path.glob(f"*{suffix}")))), [])


class BagReader:
    """Streams a bag. Topic names always start with a slash."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.types: dict[str, str] = {}
        self.counts: dict[str, int] = {}
        with self._open() as reader:
            for connection in (c for c in reader.connections if c.msgcount):
                topic = _absolute(connection.topic)
                self.types[topic] = _RENAMED.get(connection.msgtype, connection.msgtype)
                self.counts[topic] = self.counts.get(topic, 0) + connection.msgcount

    def topics(self, *kinds: str) -> list[str]:
        """The topics of these types."""
        return sorted(topic for topic, kind in self.types.items() if kind in kinds)

    def read(self, topics: Collection[str]) -> Iterator[tuple[str, float, Message]]:
        """Topic, seconds at which it was recorded, and message."""
        with self._open() as reader:
            connections = [c for c in reader.connections if _absolute(c.topic) in topics]
            for connection, time_ns, data in reader.messages(connections) if connections else ():
                topic = _absolute(connection.topic)
                if reader.is2:
                    yield topic, time_ns / 1e9, deserialize(data, connection.msgtype)
                else:
                    yield topic, time_ns / 1e9, from_ros1(reader.deserialize(data, connection.msgtype), self.types[topic])

    def first(self, topic: str) -> Message:
        """A topic's first message."""
        for _, _, message in self.read([topic]):
            return message
        raise InputError(f"the bag {self.path} lists messages on {topic} but holds none; reindex it")

    @contextmanager
    def _open(self) -> Iterator[AnyReader]:
        try:
            with AnyReader(bag_files(self.path), default_typestore=typestore()) as reader:
                yield reader
        except (AnyReaderError, Ros1Error, Ros2Error, sqlite3.Error) as error:
            cause = " ".join(str(error).split()).rstrip(".")
            raise InputError(f"cannot read the bag {self.path}: {cause}; copy it again, or repair it") from error


def _absolute(topic: str) -> str:
    return "/" + topic.lstrip("/")
