"""Keeps the site memory that all links share in a file, so that it outlasts a restart."""

from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from beam_tracking_ros.common.errors import InputError
from beam_tracking_ros.nodes.ros.base import BaseNode
from beam_tracking_ros.nodes.ros.diagnostics import Status
from beam_tracking_ros.tracking.filter.memories import SiteMemories
from beam_tracking_ros.tracking.model.file import ModelFile


class MemoryFile:
    """Raises InputError if `path` holds something else. It is written every `adapt_period`, by a thread."""

    def __init__(self, node: BaseNode, path: Path) -> None:
        self._node, self.path = node, path
        self.memories = SiteMemories.read(path)
        self.problem: str | None = None  # of the last write
        self._worker = ThreadPoolExecutor(1)  # one, so that writes land in their order
        self._writing: Future[None] | None = None
        self._changed = False
        node.every(node.settings.adapt_period, self._save_if_idle)

    def note_change(self) -> None:
        self._changed = True

    def status(self) -> Status:
        return Status.of_part(self.problem, {"file": str(self.path)}, "site memory")

    def save(self) -> tuple[bool, str]:
        """Whether it worked, and what to tell the user."""
        self._start_writing().result()
        return self.problem is None, self.problem or f"the site memory is in {self.path}"

    def close(self) -> None:
        if self._changed or self.problem:
            self._start_writing()
        self._worker.shutdown()

    def _save_if_idle(self) -> None:
        if (self._changed or self.problem) and (self._writing is None or self._writing.done()):
            self._start_writing()

    def _start_writing(self) -> "Future[None]":
        self._changed = False
        self._writing = self._worker.submit(self._write, self.memories.snapshot())
        return self._writing

    def _write(self, snapshot: ModelFile) -> None:
        """A full or read-only disk must not stop the tracking."""
        try:
            snapshot.write(self.path, overwrite=True)
            self.problem = None
        except (InputError, OSError) as error:
            self.problem = f"cannot write {self.path} ({error}): set another memory_file"
            self._node.get_logger().warning(self.problem, throttle_duration_sec=60)
