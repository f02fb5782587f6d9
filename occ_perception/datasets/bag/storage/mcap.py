"""MCAP files. Those with ROS 1 messages, which rosbags refuses, are walked too."""

import struct
import zlib
from collections.abc import Iterator
from io import BytesIO
from typing import Any, BinaryIO

from rosbags.rosbag2.storage_mcap import McapReader

from occ_perception.datasets.bag.storage.compression import inflate
from occ_perception.datasets.bag.storage.part import BagFile, StoredMessage
from occ_perception.support.errors import InputError

_MAGIC = b"\x89MCAP0\r\n"
_SCHEMA = 3
_CHANNEL = 4
_MESSAGE = 5
_CHUNK = 6
_DATA_END = 15
_PREFIX = struct.Struct("<BQ")
_MESSAGE_HEAD = struct.Struct("<H4xQ8x")
_CHUNK_HEAD = struct.Struct("<16xQI")


class McapFile(BagFile):
    """A file is a list of records, and so is each chunk in it."""

    def _reader(self) -> Any:
        reader = McapReader(self.path)
        reader.open()
        if not reader.chunks:  # rosbags would refuse messages that are out of order
            reader.close()
            raise LookupError("no index")
        return reader

    def _walk(self) -> Iterator[StoredMessage]:
        schemas: dict[int, str] = {}
        topics: dict[int, str] = {}
        with self.path.open("rb") as file:
            if file.read(len(_MAGIC)) != _MAGIC:
                raise InputError(f"{self.path.name} is no MCAP file")
            for code, body in self._entries(file, self.path.stat().st_size):
                try:
                    if code == _DATA_END:
                        return
                    if code == _SCHEMA:
                        schemas[_number(body, 0)] = _text(body, 2)[0]
                    elif code == _CHANNEL:
                        topic, after = _text(body, 4)
                        self.is_ros1 |= _text(body, after)[0] == "ros1"
                        topics[_number(body, 0)] = self._declare(
                            topic, schemas.get(_number(body, 2), "")
                        )
                    elif code == _MESSAGE:
                        channel, time_ns = _MESSAGE_HEAD.unpack_from(body)
                        yield StoredMessage(time_ns, topics[channel], body[_MESSAGE_HEAD.size :])
                except (struct.error, KeyError):
                    self._note("is damaged")
        self._note("is cut short")

    def _entries(
        self, source: BinaryIO, end: int, nested: bool = False
    ) -> Iterator[tuple[int, bytes]]:
        """Whole records, with chunks opened.

        No record has the code 0, so that is the unwritten rest of a file.
        """
        while len(prefix := source.read(_PREFIX.size)) == _PREFIX.size and prefix[0]:
            code, size = _PREFIX.unpack(prefix)
            body = self._take(source, size, end)
            if code == _CHUNK and not nested:
                records = self._open_chunk(body, whole=len(body) == size)
                yield from self._entries(BytesIO(records), len(records), nested=True)
            elif len(body) == size:
                yield code, body

    def _open_chunk(self, body: bytes, whole: bool) -> bytes:
        try:
            size, checksum = _CHUNK_HEAD.unpack_from(body)
            compression, after = _text(body, _CHUNK_HEAD.size)
        except struct.error:
            self._note("is damaged")
            return b""
        records = inflate(body[after + 8 :], compression)
        if whole and (len(records) != size or checksum not in (0, zlib.crc32(records))):
            self._note("is damaged")
            return b""
        return records


def _number(body: bytes, at: int) -> int:
    return struct.unpack_from("<H", body, at)[0]


def _text(body: bytes, at: int) -> tuple[str, int]:
    """A string, and where the next field starts."""
    after = at + 4 + struct.unpack_from("<I", body, at)[0]
    return body[at + 4 : after].decode(errors="replace"), after
