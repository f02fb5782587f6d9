"""sqlite3 files."""

import sqlite3
from collections.abc import Collection, Iterator
from contextlib import closing, suppress
from itertools import count
from pathlib import Path

from occ_perception.datasets.bag.storage.part import BagFile, StoredMessage
from occ_perception.support.errors import InputError

_MOST_HOLES = 1000
"""After so many rows in a row that cannot be read, the file has ended."""


class SqliteFile(BagFile):
    """A table of topics and a table of messages."""

    def _connect(self) -> sqlite3.Connection:
        """A recorder that was killed may have left its last messages in a log beside the file."""
        log = Path(f"{self.path}-wal")
        mode = "mode=ro" if log.is_file() and log.stat().st_size else "immutable=1"
        return sqlite3.connect(
            f"{self.path.resolve().as_uri()}?{mode}", uri=True, check_same_thread=False
        )

    def _topics(self, database: sqlite3.Connection) -> dict[int, str]:
        return {
            key: self._declare(name, kind)
            for key, name, kind in database.execute("SELECT id, name, type FROM topics")
        }

    def _read_index(self) -> None:
        with closing(self._connect()) as database:
            topics = self._topics(database)
            rows = list(
                database.execute(
                    "SELECT topic_id, count(*), min(timestamp), "
                    "max(timestamp) FROM messages GROUP BY 1"
                )
            )
        for key, number, _, _ in rows:
            self.counts[topics[key]] += number
        self.start = min((row[2] for row in rows), default=0)
        self.end = max((row[3] for row in rows), default=0)

    def _indexed(self, topics: Collection[str], start: int, stop: int) -> Iterator[StoredMessage]:
        with closing(self._connect()) as database:
            wanted = {key: name for key, name in self._topics(database).items() if name in topics}
            query = (
                "SELECT timestamp, topic_id, "
                "data FROM messages WHERE timestamp >= ? AND timestamp < ? "
                f"AND topic_id IN ({', '.join('?' * len(wanted))}) ORDER BY timestamp"
            )
            for time_ns, key, data in database.execute(query, (start, stop, *wanted)):
                yield StoredMessage(time_ns, wanted[key], data)

    def _walk(self) -> Iterator[StoredMessage]:
        with closing(self._connect()) as database:
            try:
                # Otherwise SQLite refuses a file that is shorter than it should be.
                database.execute("PRAGMA writable_schema = ON")
                topics = self._topics(database)
            except (sqlite3.Error, ValueError, AttributeError) as error:
                raise InputError(
                    f"{self.path.name} is no sqlite3 bag, or has lost its topics"
                ) from error
            self._note("is cut short, or damaged")
            last = 0
            for row in count(1):
                if row - last > _MOST_HOLES:
                    return
                with suppress(sqlite3.Error, KeyError):
                    query = "SELECT timestamp, topic_id, data FROM messages WHERE id = ?"
                    for time_ns, key, data in database.execute(query, (row,)).fetchall():
                        if isinstance(data, bytes) and isinstance(time_ns, int):
                            last = row
                            yield StoredMessage(time_ns, topics[key], data)
