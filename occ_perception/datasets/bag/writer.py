"""Write ROS 2 bags."""

import sqlite3
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import MappingProxyType
from typing import Any
from urllib.parse import quote

from rosbags.interfaces import (
    Connection,
    Qos,
    QosDurability,
    QosHistory,
    QosLiveliness,
    QosReliability,
    QosTime,
)
from rosbags.rosbag2 import StoragePlugin, Writer
from rosbags.rosbag2.storage_sqlite3 import Sqlite3Writer

from occ_perception.messages.types import Message, serialize, typestore
from occ_perception.support.files import new_folder

_NO_LIMIT = QosTime(0, 0)
_LATCHED = Qos(
    QosHistory.KEEP_LAST, 1, QosReliability.RELIABLE, QosDurability.TRANSIENT_LOCAL,
    _NO_LIMIT, _NO_LIMIT, QosLiveliness.AUTOMATIC, _NO_LIMIT, False,
)  # fmt: skip


class _SqliteWriter(Sqlite3Writer):
    """rosbags opens its path as a URI, in which #, ? and % have meanings, so it gets a quoted
    one."""

    def __init__(self, path: Path, *options: Any) -> None:
        super().__init__(Path(quote(bytes(path))), *options)
        self.path = path / f"{path.name}.db3"


class _Writer(Writer):
    STORAGE_PLUGINS = MappingProxyType(
        {**Writer.STORAGE_PLUGINS, StoragePlugin.SQLITE3: _SqliteWriter}
    )


@contextmanager
def write_bag(
    folder: Path, storage: str = "mcap", keep_unfinished: bool = False
) -> Iterator[Callable[[str, int, Message], None]]:
    """A function of topic, time and message that writes to a new `mcap` or `sqlite3` bag."""
    connections: dict[str, Connection] = {}
    with (
        new_folder(folder, keep_unfinished) as path,
        _as_os_errors(),
        _Writer(path, version=8, storage_plugin=StoragePlugin[storage.upper()]) as writer,
    ):

        def write(topic: str, time_ns: int, message: Message) -> None:
            topic = "/" + topic.lstrip("/")
            if topic not in connections:
                offered = [_LATCHED] if topic == "/tf_static" else []
                connections[topic] = writer.add_connection(
                    topic, message.__msgtype__, typestore=typestore(), offered_qos_profiles=offered
                )
            writer.write(connections[topic], time_ns, serialize(message))

        yield write


@contextmanager
def _as_os_errors() -> Iterator[None]:
    """SQLite has its own error for a full disk."""
    try:
        yield
    except sqlite3.OperationalError as error:
        raise OSError(f"cannot write the bag: {error}") from error
