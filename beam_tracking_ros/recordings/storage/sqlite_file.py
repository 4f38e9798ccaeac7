"""rosbag2's sqlite3 files. The columns read here are the same in every schema version."""

import sqlite3
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from beam_tracking_ros.common.errors import InputError
from beam_tracking_ros.common.limits import MAX_MESSAGE_BYTES
from beam_tracking_ros.recordings.storage.base import Stored, StoredTopic

SQLITE_MAGIC = b"SQLite format 3\0"


class SqliteFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.problems: list[str] = []
        self.counts: dict[StoredTopic, int] = Counter()
        with self._database() as database:
            rows = database.execute("SELECT id, name, type, serialization_format FROM topics")
            self._channels = {number: StoredTopic(*map(str, texts)) for number, *texts in rows}
            counts = dict(database.execute("SELECT topic_id, count(*) FROM messages GROUP BY topic_id"))
        for number, channel in self._channels.items():
            self.counts[channel] += counts.get(number, 0)

    @contextmanager
    def _database(self) -> Iterator[sqlite3.Connection]:
        # A killed recorder leaves its last messages in a log beside the file, which `immutable` would ignore.
        has_log = Path(f"{self.path}-wal").exists()
        uri = f"{self.path.resolve().as_uri()}?{'mode=ro' if has_log else 'immutable=1'}"
        try:
            with closing(sqlite3.connect(uri, uri=True, check_same_thread=False)) as database:
                yield database
        except (sqlite3.Error, UnicodeDecodeError) as error:
            raise InputError(f"{error}: copy the file again, or mend it with sqlite3's .recover") from None

    def messages(self, channels: Collection[StoredTopic]) -> Iterator[Stored]:
        wanted = {number: channel for number, channel in self._channels.items() if channel in channels}
        query = (
            f"SELECT topic_id, timestamp, CASE WHEN length(data) <= {MAX_MESSAGE_BYTES} THEN data END "
            f"FROM messages WHERE topic_id IN ({','.join('?' * len(wanted))}) ORDER BY timestamp, id"
        )
        with self._database() as database:
            for number, time, raw in database.execute(query, list(wanted)):
                if not (isinstance(raw, bytes) and isinstance(time, int) and number in wanted):
                    raise InputError(
                        f"a message is damaged, or over the limit of {MAX_MESSAGE_BYTES:,} bytes"
                    )
                yield wanted[number], time, raw
