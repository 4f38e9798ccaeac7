"""A drive's messages on their way to the bag. A bag of its own would spend more time on metadata."""

import struct
from collections.abc import Iterator
from pathlib import Path

from mcap.exceptions import McapError
from mcap.reader import NonSeekingReader
from mcap.writer import IndexType, Writer
from zstandard import ZstdError

from beam_tracking_ros.common.errors import InputError
from beam_tracking_ros.recordings.codecs import encode
from beam_tracking_ros.sensing.readings import Stamped


class Spool:
    """A context manager that writes a bare MCAP stream."""

    def __init__(self, path: Path) -> None:
        self._file = path.open("wb")
        self._writer = Writer(self._file, index_types=IndexType.NONE)
        self._channels: dict[str, int] = {}

    def __enter__(self) -> "Spool":
        self._writer.start()
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        with self._file:
            if failure is None:
                self._writer.finish()

    def write(self, reading: Stamped) -> None:
        self.write_raw(*encode(reading), reading.stamp)

    def write_raw(self, topic: str, msgtype: str, raw: bytes, stamp: int) -> None:
        if topic not in self._channels:
            self._channels[topic] = self._writer.register_channel(topic, "cdr", 0, {"type": msgtype})
        self._writer.add_message(self._channels[topic], stamp, raw, stamp)


def spool_path(episode_folder: Path, variant: int, link: int) -> Path:
    return episode_folder / f"{variant}-{link}.mcap"


def read_spool(path: Path) -> Iterator[tuple[str, str, bytes, int]]:
    """Topic, type, CDR and stamp, in the order of writing."""
    with path.open("rb") as file:
        try:
            for _, channel, message in NonSeekingReader(file, True).iter_messages(log_time_order=False):
                yield channel.topic, channel.metadata["type"], message.data, message.log_time
        except (McapError, ValueError, struct.error, ZstdError) as error:
            raise InputError(f"{path} is damaged: delete {path.parent}, and repeat the command") from error
