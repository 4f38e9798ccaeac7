"""A recording of any kind, as one stream of stored messages."""

import re
import shutil
import tempfile
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import ExitStack
from pathlib import Path

from beam_tracking_ros.common.errors import InputError
from beam_tracking_ros.common.limits import MAX_MESSAGE_BYTES, MAX_UNPACKED_BYTES
from beam_tracking_ros.common.outputs import METADATA, listed_files
from beam_tracking_ros.recordings.codecs.ros1 import ros1_to_cdr
from beam_tracking_ros.recordings.storage.base import StorageFile, Stored, StoredTopic
from beam_tracking_ros.recordings.storage.compression import ZSTD_MAGIC, unpack, unpacked_pieces
from beam_tracking_ros.recordings.storage.mcap_file import MCAP_MAGIC, McapFile
from beam_tracking_ros.recordings.storage.ros1_file import ROS1_MAGIC, Ros1File
from beam_tracking_ros.recordings.storage.sqlite_file import SQLITE_MAGIC, SqliteFile

_USABLE_SHARE = 0.9  # of the temporary folder's free space; others need some too
_STORAGE_NAME = re.compile(r"([^.].*?)(?:_(\d+))?\.(mcap|db3)(\.zstd)?")


def as_cdr(channel: StoredTopic, raw: bytes) -> bytes:
    """A stored message as CDR, whether it was compressed by message or comes from ROS 1."""
    if channel.serialization == "ros1":
        return ros1_to_cdr(channel.msgtype, raw)
    return unpack(raw, "zstd", MAX_MESSAGE_BYTES) if raw.startswith(ZSTD_MAGIC) else raw


class Recording:
    """A rosbag2 folder, a bare storage file or a ROS 1 bag. `counts` has every topic, known to us or not."""

    def __init__(self, path: Path) -> None:
        self.path = path.parent if path.name == METADATA else path
        if not path.exists():
            raise InputError(f"{path} does not exist")
        self._problems: list[str] = []
        self._unpacked_bytes = 0
        with ExitStack() as self._cleanup:
            paths = self._list_files() if self.path.is_dir() else [self.path]
            self._files = [(file, self._open(file)) for file in paths]
            self._cleanup = self._cleanup.pop_all()
        self.counts: Counter[StoredTopic] = Counter()
        for _, file in self._files:
            self.counts.update(file.counts)

    @property
    def problems(self) -> list[str]:
        """What is missing or damaged. Reading can add to it."""
        return self._problems + [problem for _, file in self._files for problem in file.problems]

    def _list_files(self) -> list[Path]:
        if (self.path / METADATA).exists():
            try:
                return self._listed_files()
            except InputError as error:
                self._problems.append(f"{error}; the storage files are read without it")
        found = [match for file in self.path.iterdir() if (match := _STORAGE_NAME.fullmatch(file.name))]
        if not found:
            raise InputError(f"{self.path} is not a bag: it holds no .mcap or .db3 file")
        if len({match[1] for match in found}) > 1:
            names = ", ".join(sorted(match[0] for match in found)[:5])
            raise InputError(f"{self.path} holds several recordings ({names}): name one of them")
        # A recorder killed while it compresses a file leaves both; the plain one is whole.
        by_number = {int(match[2] or 0): match[0] for match in sorted(found, key=lambda match: not match[4])}
        return [self.path / name for _, name in sorted(by_number.items())]

    def _listed_files(self) -> list[Path]:
        files = listed_files(self.path)
        present = [file for file in files if file.is_file()]
        if not present:
            raise InputError(f"no file that {METADATA} lists is there")
        self._problems += [f"{file.name} is missing" for file in files if not file.is_file()]
        return present

    def _open(self, path: Path) -> StorageFile:
        try:
            plain = self._unpacked(path) if _magic(path).startswith(ZSTD_MAGIC) else path
            magic = _magic(plain)
            # A power cut can leave a part of a split bag empty, or zeros after its first few bytes.
            written = magic[: len(MCAP_MAGIC)].rstrip(b"\0")
            if MCAP_MAGIC.startswith(written) and (written or self.path.is_dir()):
                return McapFile(plain)
            if magic.startswith(SQLITE_MAGIC):
                return SqliteFile(plain)
            if magic.startswith(ROS1_MAGIC):
                return Ros1File(plain)
            raise InputError("not a recording: give a rosbag2 folder, or an .mcap, .db3 or .bag file")
        except InputError as error:
            raise InputError(f"{path}: {error}") from None

    def _unpacked(self, path: Path) -> Path:
        """A bag compressed by file cannot be read in place."""
        folder = self._cleanup.enter_context(tempfile.TemporaryDirectory(prefix="beamtrack-"))
        plain, room = Path(folder, path.stem), _USABLE_SHARE * shutil.disk_usage(folder).free
        with path.open("rb") as source, plain.open("wb") as target:
            for piece in unpacked_pieces(source, "zstd", MAX_UNPACKED_BYTES - self._unpacked_bytes):
                if target.tell() + len(piece) > room:
                    raise InputError(
                        f"unpacked, it would fill {tempfile.gettempdir()}: set TMPDIR to a larger disk"
                    )
                self._unpacked_bytes += target.write(piece)
        return plain

    def messages(self, channels: Collection[StoredTopic]) -> Iterator[Stored]:
        for path, file in self._files:
            try:
                yield from file.messages(channels)
            except InputError as error:
                raise InputError(f"{path}: {error}") from None

    def close(self) -> None:
        self._cleanup.close()


def _magic(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(len(SQLITE_MAGIC))
