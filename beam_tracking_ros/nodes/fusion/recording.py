"""Records what the fusion node took in, in the order that it used, and the results."""

import queue
import threading
from pathlib import Path

from beam_tracking_ros.recordings.codecs import encode
from beam_tracking_ros.recordings.writer import LiveRecorder
from beam_tracking_ros.sensing.site import Site

QUEUED_MESSAGES = 64


class Recorder:
    """Compresses and writes in a thread of its own, so that a forecast does not wait for the disk."""

    def __init__(self, path: str, overwrite: bool, overrides: Site) -> None:
        self._bag = LiveRecorder(Path(path).expanduser(), overwrite)
        self._overrides = overrides
        self._site_pending = overrides != Site()
        self._queue: queue.Queue[tuple[str, str, bytes, int] | None] = queue.Queue(QUEUED_MESSAGES)
        self.failure: OSError | None = None
        self.time = 0  # the latest of any message, ns
        self._writer = threading.Thread(target=self._write_queued, name="recording", daemon=True)
        self._writer.start()

    def write(self, link: str, topic: str, msgtype: str, raw: bytes, time: int) -> None:
        if self._site_pending:
            self.write_site("", Site(), time)
        self.time = max(self.time, time)
        self._queue.put((f"{link}/{topic}", msgtype, raw, time))

    def write_site(self, link: str, announced: Site, time: int) -> None:
        """The `site.*` parameters go into the bag's `site`, so that it can be trained on as it is."""
        self._site_pending &= bool(link)
        self.write(link, *encode(self._overrides.over(announced)), time)

    def close(self) -> None:
        self._queue.put(None)
        self._writer.join()
        self._bag.close()
        if self.failure:
            raise self.failure

    def _write_queued(self) -> None:
        while (message := self._queue.get()) is not None:
            try:
                self._bag.write_raw(*message)
            except OSError as error:
                self.failure = error
