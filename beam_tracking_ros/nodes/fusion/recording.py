"""Records what the fusion node took in, in the order that it used, and the results."""

from functools import partial
from pathlib import Path

from beam_tracking_ros.nodes.fusion.writer_thread import WriterThread
from beam_tracking_ros.nodes.ros.messages import RESULT_TYPES
from beam_tracking_ros.recordings.codecs import encode
from beam_tracking_ros.recordings.writer import LiveRecorder
from beam_tracking_ros.sensing.site import Site


class Recorder:
    """An old bag is replaced only once the whole graph is known to run, so a start that fails loses nothing.

    With the tracker in this process, any message shows that. With it elsewhere, only a result does.
    """

    def __init__(self, path: str, overwrite: bool, overrides: Site, tracker_here: bool) -> None:
        self._bag = LiveRecorder(Path(path).expanduser(), overwrite)
        self._overrides, self._tracker_here = overrides, tracker_here
        self._site_pending = overrides != Site()
        self._graph_runs = False
        self.time = 0  # the latest of any message, ns
        self._writer = WriterThread("recording")

    @property
    def failure(self) -> Exception | None:
        return self._writer.failure

    def write(self, link: str, topic: str, msgtype: str, raw: bytes, time: int) -> None:
        if self._site_pending:
            self.write_site("", Site(), time)
        if not self._graph_runs and (self._tracker_here or topic in RESULT_TYPES):
            self._graph_runs = True
            self._writer.submit(self._bag.replace_old_bag)
        self.time = max(self.time, time)
        self._writer.submit(partial(self._bag.write_raw, f"{link}/{topic}", msgtype, raw, time))

    def write_site(self, link: str, announced: Site, time: int) -> None:
        """The `site.*` parameters go into the bag's `site`, so that it can be trained on as it is."""
        self._site_pending &= bool(link)
        self.write(link, *encode(self._overrides.over(announced)), time)

    def close(self) -> None:
        self._writer.close(self._bag.close)
        if self.failure:
            raise self.failure
