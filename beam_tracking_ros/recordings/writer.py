"""Writing rosbag2: whole datasets, and live recordings that survive a cut."""

import logging
import os
import shutil
import sqlite3
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, cast

from rosbags import interfaces
from rosbags.rosbag2 import CompressionFormat, CompressionMode, StoragePlugin, Writer
from rosbags.rosbag2.storage_mcap import McapWriter

from beam_tracking_ros.common.errors import InputError
from beam_tracking_ros.common.outputs import (
    BAG,
    METADATA,
    bag_lock,
    check_only_a_bag,
    check_writable,
    move_into_place,
    whole_output,
)
from beam_tracking_ros.recordings.codecs import encode
from beam_tracking_ros.recordings.codecs.cdr import TYPES
from beam_tracking_ros.recordings.topics import LATCHED_TOPICS, is_named
from beam_tracking_ros.sensing.readings import DriveNumber, Reading, Stamped
from beam_tracking_ros.sensing.site import Site

logger = logging.getLogger(__name__)

# MCAP compresses its own chunks; sqlite3 leaves it to rosbag2.
STORAGES = {
    "mcap": (StoragePlugin.MCAP, CompressionMode.STORAGE),
    "sqlite3": (StoragePlugin.SQLITE3, CompressionMode.MESSAGE),
}
_FLUSH_SECONDS = 1.0
_LEAD_NS = 1000  # between the messages that announce a drive
_UNSET = interfaces.QosTime(0, 0)
_LATCHED = interfaces.Qos(
    history=interfaces.QosHistory.KEEP_LAST,
    depth=1,
    reliability=interfaces.QosReliability.RELIABLE,
    durability=interfaces.QosDurability.TRANSIENT_LOCAL,
    deadline=_UNSET,
    lifespan=_UNSET,
    liveliness=interfaces.QosLiveliness.AUTOMATIC,
    liveliness_lease_duration=_UNSET,
    avoid_ros_namespace_conventions=False,
)


class _Rosbag(Writer):
    """rosbags' writer, adding each topic at its first message."""

    def __init__(self, path: Path, storage: str, compress: bool) -> None:
        plugin, compression = STORAGES[storage]
        super().__init__(path, version=8, storage_plugin=plugin)  # Humble cannot open version 9
        if compress:
            self.set_compression(compression, CompressionFormat.ZSTD)
        self._by_topic: dict[tuple[str, str], interfaces.Connection] = {}

    def add(self, topic: str, msgtype: str, raw: bytes, time_ns: int) -> None:
        key = ("/" + topic.lstrip("/"), msgtype)
        if key not in self._by_topic:
            qos = [_LATCHED] if any(is_named(topic, name) for name in LATCHED_TOPICS) else []
            self._by_topic[key] = self.add_connection(*key, typestore=TYPES, offered_qos_profiles=qos)
        self.write(self._by_topic[key], int(time_ns), raw)


class BagWriter:
    """A context manager. The bag appears under `path` when the block ends without an error."""

    def __init__(
        self, path: str | Path, storage: str = "mcap", overwrite: bool = False, compress: bool = True
    ) -> None:
        self.path = Path(path)
        if storage not in STORAGES:
            raise InputError(f"unknown storage '{storage}': choose {' or '.join(STORAGES)}")
        if storage == "sqlite3" and set(str(path)) & set("?#%"):  # rosbags opens it as a URI
            raise InputError(f"{path}: the path of a sqlite3 bag cannot hold ?, # or %: choose another name")
        check_writable(self.path, overwrite, BAG)
        self._options = (storage, overwrite, compress)
        self._unstamped: list[tuple[str, str, bytes]] = []
        self._last_time = 0
        self._stack = ExitStack()

    @contextmanager
    def _writing(self) -> Iterator[None]:
        storage, overwrite, compress = self._options
        try:
            with (
                whole_output(self.path, overwrite, BAG) as draft,
                _Rosbag(draft, storage, compress) as self._bag,
            ):
                yield
                self._write_unstamped(self._last_time + (len(self._unstamped) + 1) * _LEAD_NS)
        except sqlite3.Error as error:  # such as a full disk
            raise OSError(f"{self.path}: {error}") from None

    def __enter__(self) -> "BagWriter":
        self._stack.enter_context(self._writing())
        return self

    def __exit__(self, *error: Any) -> None:
        self._stack.__exit__(*error)

    def start_drive(self, number: int, site: Site) -> None:
        self.write(site)
        self.write(DriveNumber(number))

    def write(self, reading: Reading) -> None:
        """A stamped reading is timed at its stamp; any other just before the next message."""
        if isinstance(reading, Stamped):
            self.write_raw(*encode(reading), reading.stamp)
        else:
            self._unstamped.append(encode(reading))

    def write_raw(self, topic: str, msgtype: str, raw: bytes, time_ns: int) -> None:
        self._write_unstamped(time_ns)
        self._bag.add(topic, msgtype, raw, time_ns)
        self._last_time = time_ns

    def _write_unstamped(self, before: int) -> None:
        for place, message in enumerate(self._unstamped, -len(self._unstamped)):
            self._bag.add(*message, max(before + place * _LEAD_NS, 0))
        self._unstamped.clear()


class LiveRecorder:
    """Records to MCAP in place, from any thread. As in rosbag2, metadata.yaml marks a finished recording.

    When the disk is full, one call raises OSError; later messages are dropped and the file stays readable.
    With `overwrite`, an old bag stays until `replace_old_bag`, and the recording grows in a folder beside it.
    """

    def __init__(self, path: str | Path, overwrite: bool = False) -> None:
        self.path = Path(path)
        check_writable(self.path, overwrite, BAG)
        self._beside: Path | None = None  # that folder
        with ExitStack() as self._bag_locks:
            if os.path.lexists(self.path):
                if self.path.is_dir():
                    self._bag_locks.enter_context(bag_lock(self.path))
                self._beside = Path(tempfile.mkdtemp(prefix=f"{self.path.name}.new-", dir=self.path.parent))
            self._bag = _Rosbag((self._beside or self.path.parent) / self.path.name, "mcap", compress=True)
            self._bag.open()
            self._bag_locks.enter_context(bag_lock(self._bag.path))
            self._bag_locks = self._bag_locks.pop_all()
        self._lock = threading.Lock()
        self._closing = threading.Event()
        self._failure: OSError | None = None
        self._unflushed = False
        self._flusher = threading.Thread(target=self._keep_flushing, name="recorder", daemon=True)
        self._flusher.start()

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        """Stop at the first failed write: bytes after a hole could not be read."""
        with self._lock:
            try:
                yield
            except OSError as error:
                self._failure = OSError(f"{self.path}: {error.strerror}; the recording ends here")
                with suppress(OSError):
                    self._bag.abort()

    def _raise_failure(self) -> None:
        failure, self._failure = self._failure, None
        if failure:
            raise failure

    def _keep_flushing(self) -> None:
        while not self._closing.wait(_FLUSH_SECONDS):
            self.flush()

    def replace_old_bag(self) -> None:
        with self._lock:
            if (beside := self._beside) is None:
                return
            if self.path.is_dir():
                check_only_a_bag(self.path)
            move_into_place(self._bag.path, self.path)  # the open file goes with its folder
            self._bag.path, self._bag.metapath, self._beside = self.path, self.path / METADATA, None
        shutil.rmtree(beside)

    def flush(self) -> None:
        with self._guarded():
            if self._bag.storage and self._unflushed:
                file = cast(McapWriter, self._bag.storage)
                if file.chunk.msgs:
                    file.close_chunk()
                file.bio.flush()
                self._unflushed = False

    def write_raw(self, topic: str, msgtype: str, raw: bytes, time_ns: int) -> None:
        with self._guarded():
            if self._bag.storage:
                self._bag.add(topic, msgtype, raw, time_ns)
                self._unflushed = True
        self._raise_failure()

    def close(self) -> None:
        self._closing.set()
        self._flusher.join()
        with self._bag_locks, self._guarded():
            if self._bag.storage:
                self._bag.close()
        if self._beside and any(self._bag.counts.values()):
            logger.warning("%s was not replaced: the new recording is %s", self.path, self._bag.path)
        elif self._beside:
            shutil.rmtree(self._beside)
        self._beside = None
        self._raise_failure()

    def __enter__(self) -> "LiveRecorder":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
