"""What the storage formats have in common."""

from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import closing
from functools import cache
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

from occ_perception.datasets.bag.storage.compression import ZSTD_MAGIC, inflate
from occ_perception.messages.types import DECODING_ERRORS, TF, Message, deserialize, from_ros1
from occ_perception.support.errors import InputError

_RENAMED = {"tf/msg/tfMessage": TF}


class StoredMessage(NamedTuple):
    """A message as it is stored."""

    time_ns: int
    topic: str
    data: bytes


class BagFile:
    """A subclass gives `_reader` for the index, and `_walk` for a file that has no usable one."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.is_ros1 = False
        self.types: dict[str, str] = {}
        self.counts: Counter[str] = Counter()
        self.start = self.end = 0
        self.damage = ""
        """What is wrong with the file, as far as it has been read."""
        self._is_indexed = True
        path.open("rb").close()
        try:
            self._read_index()
        except Exception:  # a damaged index can raise anything
            self._is_indexed = False
            self.counts = Counter()
            self.start = 2**63
            for record in self._walk():
                self.counts[record.topic] += 1
                self.start, self.end = (
                    min(self.start, record.time_ns),
                    max(self.end, record.time_ns),
                )
        self.counts = +self.counts
        self.types = {topic: kind for topic, kind in self.types.items() if topic in self.counts}

    def records(self, topics: Collection[str], start: int, stop: int) -> Iterator[StoredMessage]:
        """Those from `start` until `stop`. If the index leads to damage, the rest is walked."""
        done: set[tuple[int, str]] = set()
        if self._is_indexed:
            try:
                for record in self._indexed(topics, start, stop):
                    earlier = done if record.time_ns == start else set()
                    done = earlier | {(record.time_ns, record.topic)}
                    start = record.time_ns
                    yield record
                return
            except Exception:  # as above
                self._note("is damaged")
        for stored in self._walk():
            is_wanted = stored.topic in topics and start <= stored.time_ns < stop
            if is_wanted and (stored.time_ns, stored.topic) not in done:
                yield stored

    def decode(self, record: StoredMessage) -> Message:
        """The ROS 2 message."""
        kind = self.types[record.topic]
        data = record.data
        if not self.is_ros1:
            return deserialize(inflate(data, "zstd") if data[:4] == ZSTD_MAGIC else data, kind)
        try:
            return from_ros1(_ros1_types().deserialize_ros1(data, kind), kind)
        except DECODING_ERRORS as error:
            raise InputError(
                f"a ROS 1 {kind} message is malformed, or of a type that is not read; "
                "convert the bag"
            ) from error

    def _declare(self, topic: str, kind: str) -> str:
        """Note a topic's type, and give the topic's name."""
        topic = "/" + topic.lstrip("/")
        kind = kind if "/msg/" in kind else kind.replace("/", "/msg/")
        self.types[topic] = _RENAMED.get(kind, kind)
        return topic

    def _note(self, damage: str) -> None:
        self.damage = self.damage or f"{self.path.name} {damage}"

    def _take(self, source: BinaryIO, size: int, end: int) -> bytes:
        """So many bytes, or as many as there are before the end."""
        if size > end - source.tell():
            self._note("is cut short")
        return source.read(min(size, end - source.tell()))

    def _read_index(self) -> None:
        reader = self._reader()
        with closing(reader):
            for connection in reader.connections:
                self.counts[self._declare(connection.topic, connection.msgtype)] += (
                    connection.msgcount
                )
            span = getattr(reader, "metadata", reader)
            self.start = span.start_time
            self.end = span.end_time

    def _indexed(self, topics: Collection[str], start: int, stop: int) -> Iterator[StoredMessage]:
        with closing(self._reader()) as reader:
            names = {
                connection.id: "/" + connection.topic.lstrip("/")
                for connection in reader.connections
            }
            wanted = [
                connection for connection in reader.connections if names[connection.id] in topics
            ]
            if not wanted:  # rosbags would take that to mean all
                return
            for connection, time_ns, data in reader.messages(wanted, start, stop):
                yield StoredMessage(time_ns, names[connection.id], data)

    def _reader(self) -> Any:
        """An open reader of rosbags."""
        raise NotImplementedError

    def _walk(self) -> Iterator[StoredMessage]:
        """Every record that can be read, in the order of writing.

        It notes damage, and refuses another kind of file.
        """
        raise NotImplementedError


@cache
def _ros1_types() -> Typestore:
    store = get_typestore(Stores.ROS1_NOETIC)
    store.register(get_types_from_msg("geometry_msgs/TransformStamped[] transforms", TF))
    return store
