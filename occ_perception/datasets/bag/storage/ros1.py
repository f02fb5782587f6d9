"""ROS 1 bags."""

from collections.abc import Iterator
from io import BytesIO
from typing import Any, BinaryIO

from rosbags.rosbag1 import Reader

from occ_perception.datasets.bag.storage.compression import inflate
from occ_perception.datasets.bag.storage.part import BagFile, StoredMessage
from occ_perception.support.errors import InputError

_MAGIC = b"#ROSBAG V2.0\n"
_MESSAGE, _CHUNK, _CONNECTION = b"\x02", b"\x05", b"\x07"

_Fields = dict[bytes, bytes]


class Ros1File(BagFile):
    """A file is a list of records, each a header of named fields and then data, and so is each
    chunk in it."""

    def _reader(self) -> Any:
        self.is_ros1, reader = True, Reader(self.path)
        reader.open()
        return reader

    def _walk(self) -> Iterator[StoredMessage]:
        topics: dict[bytes | None, str] = {}
        with self.path.open("rb") as file:
            if file.read(len(_MAGIC)) != _MAGIC:
                raise InputError(f"{self.path.name} is no ROS 1 bag")
            self._note("is cut short, or was never closed")
            for head, data in self._entries(file, self.path.stat().st_size):
                if head.get(b"op") == _CONNECTION:
                    topic = head.get(b"topic", b"")
                    kind = _fields(data).get(b"type", b"")
                    topics[head.get(b"conn")] = self._declare(
                        topic.decode(errors="replace"), kind.decode(errors="replace")
                    )
                elif head.get(b"op") == _MESSAGE and head.get(b"conn") in topics:
                    time = head.get(b"time", b"")
                    time_ns = _number(time[:4]) * 10**9 + _number(time[4:8])
                    yield StoredMessage(time_ns, topics[head[b"conn"]], data)

    def _entries(
        self, source: BinaryIO, end: int, nested: bool = False
    ) -> Iterator[tuple[_Fields, bytes]]:
        """Whole records, with chunks opened.

        The chunk that a recorder was still writing has the size 0.
        """
        while size := _number(source.read(4)):
            head = _fields(self._take(source, size, end))
            size = _number(source.read(4))
            compression = head.get(b"compression", b"none").decode(errors="replace")
            if head.get(b"op") == _CHUNK and not nested:
                if compression != "none":  # otherwise its records simply follow
                    records = inflate(self._take(source, size or end, end), compression)
                    yield from self._entries(BytesIO(records), len(records), nested=True)
            elif len(data := self._take(source, size, end)) == size > 0:
                yield head, data


def _fields(header: bytes) -> _Fields:
    fields = {}
    at = 0
    while size := _number(header[at : at + 4]):
        name, _, fields[name] = header[at + 4 : at + 4 + size].partition(b"=")
        at += 4 + size
    return fields


def _number(data: bytes) -> int:
    return int.from_bytes(data, "little")
