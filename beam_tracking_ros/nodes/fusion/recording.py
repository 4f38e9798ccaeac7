"""Records what the fusion node took in, in the order that it used, and the results."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path

from beam_tracking_ros.common.outputs import BAG, check_writable
from beam_tracking_ros.nodes.fusion.writer_thread import WriterThread
from beam_tracking_ros.nodes.ros.messages import RESULT_TYPES
from beam_tracking_ros.nodes.ros.parameters import PATHS, Parameters
from beam_tracking_ros.recordings.codecs import encode
from beam_tracking_ros.sensing.readings import Reading
from beam_tracking_ros.sensing.site import Site
from beam_tracking_ros.tracking.model.model import SHIPPED


def files_named(settings: Parameters) -> list[Path]:
    """What these parameters have the nodes read."""
    names = [getattr(settings, name) for name in (*PATHS, "params", "supports_file", "memory_file")]
    bags = [settings.bag_path] if settings.bag else []
    return [*(Path(name).expanduser() for name in names if name), SHIPPED / f"{settings.model}.beam", *bags]


def check_recording(settings: Parameters) -> None:
    if settings.record:
        check_writable(Path(settings.record).expanduser(), settings.overwrite, BAG, files_named(settings))


class Recorder:
    """An old bag is replaced only once the whole graph is known to run, so a start that fails loses nothing.

    With the tracker in this process, any message shows that. With it elsewhere, only a result does.
    """

    def __init__(self, settings: Parameters, tracker_here: bool) -> None:
        from beam_tracking_ros.recordings.writer import LiveRecorder  # slow to import, and seldom needed

        check_recording(settings)
        self._overrides, self._tracker_here = settings.full_site(), tracker_here
        self._bag = LiveRecorder(Path(settings.record).expanduser(), settings.overwrite)
        self._site_pending = self._overrides != Site()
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

    def write_context(self, context: Iterable[tuple[str, Reading]], time: int) -> None:
        """What was said once before this recording began, by link."""
        for link, reading in context:
            if isinstance(reading, Site):
                self.write_site(link, reading, time)
            else:
                self.write(link, *encode(reading), time)

    def close(self) -> None:
        self._writer.close(self._bag.close)
        if self.failure:
            raise self.failure
