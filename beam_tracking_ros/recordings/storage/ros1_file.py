"""ROS 1 bags."""

import struct
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from rosbags.interfaces import Connection
from rosbags.rosbag1 import Reader, ReaderError

from beam_tracking_ros.common.errors import InputError, check_limit
from beam_tracking_ros.common.limits import MAX_MESSAGE_BYTES
from beam_tracking_ros.recordings.storage.base import Stored, StoredTopic
from beam_tracking_ros.recordings.storage.compression import unpack

ROS1_MAGIC = b"#ROSBAG V"
_CHUNK_MAGICS = {b"BZh": "bz2", b"\x04\x22\x4d\x18": "lz4"}
# What rosbags raises on a damaged file.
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


def _channel(connection: Connection) -> StoredTopic:
    return StoredTopic(connection.topic, connection.msgtype, "ros1")


def _unpacked_chunk(data: bytes) -> bytes:
    """In place of rosbags' own unpacking, which has no limit."""
    compression = next((name for magic, name in _CHUNK_MAGICS.items() if data.startswith(magic)), "")
    return unpack(data, compression, MAX_MESSAGE_BYTES)


class Ros1File:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.problems: list[str] = []
        self.counts: dict[StoredTopic, int] = Counter()
        with self._reader() as reader:
            for connection in reader.connections:
                self.counts[_channel(connection)] += connection.msgcount

    @contextmanager
    def _reader(self) -> Iterator[Reader]:
        try:
            with Reader(self.path) as reader:
                for place, chunk in reader.chunks.items():
                    check_limit("bytes in a chunk", chunk.datasize, MAX_MESSAGE_BYTES)
                    reader.chunks[place] = chunk._replace(decompressor=_unpacked_chunk)
                yield reader
        except InputError:
            raise
        except _DAMAGE as error:
            raise InputError(f"a damaged or cut-off ROS 1 bag ({error}): run rosbag reindex on it") from None

    def messages(self, channels: Collection[StoredTopic]) -> Iterator[Stored]:
        with self._reader() as reader:
            wanted = [connection for connection in reader.connections if _channel(connection) in channels]
            if wanted:  # to rosbags, no connections means all
                for connection, time, raw in reader.messages(wanted):
                    yield _channel(connection), time, raw
