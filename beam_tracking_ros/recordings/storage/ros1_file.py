"""ROS 1 bags."""

import struct
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from rosbags.interfaces import Connection
from rosbags.rosbag1 import Reader, ReaderError

from beam_tracking_ros.common.errors import InputError
from beam_tracking_ros.recordings.storage.base import Channel, Stored

ROS1_MAGIC = b"#ROSBAG V"
# What rosbags, bz2 and lz4 raise on a damaged file.
_DAMAGE = (
    ReaderError,
    struct.error,
    ValueError,
    LookupError,
    AssertionError,
    OSError,
    RuntimeError,
    MemoryError,
)


def _channel(connection: Connection) -> Channel:
    return Channel(connection.topic, connection.msgtype, "ros1")


class Ros1File:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.problems: list[str] = []
        self.counts: dict[Channel, int] = Counter()
        with self._reader() as reader:
            for connection in reader.connections:
                self.counts[_channel(connection)] += connection.msgcount

    @contextmanager
    def _reader(self) -> Iterator[Reader]:
        try:
            with Reader(self.path) as reader:
                yield reader
        except _DAMAGE as error:
            raise InputError(f"a damaged or cut-off ROS 1 bag ({error}): run rosbag reindex on it") from None

    def messages(self, channels: Collection[Channel]) -> Iterator[Stored]:
        with self._reader() as reader:
            wanted = [connection for connection in reader.connections if _channel(connection) in channels]
            if wanted:  # to rosbags, no connections means all
                for connection, time, raw in reader.messages(wanted):
                    yield _channel(connection), time, raw
