"""Records only the frames that the radio labelled, as bags that `fleet upload` sends, in bounded space."""

import queue
import threading
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from beam_tracking_ros.common.errors import InputError
from beam_tracking_ros.fleet.outbox import Outbox
from beam_tracking_ros.nodes.handover import Delivery
from beam_tracking_ros.sensing.frame import Frame
from beam_tracking_ros.sensing.readings import Reading, Report, StaticTransforms, Transform
from beam_tracking_ros.tracking.link import KEPT_FRAMES, MAX_REPORTS
from beam_tracking_ros.tracking.reports import merged_powers, nearest_frame

SWEEP_SHARE = 0.75  # of the beams; real sweeps have holes
QUEUED_FRAMES = 64
IDLE_SECONDS = 30.0  # after which a bag is finished, so that it can be sent


@dataclass
class _Waiting:
    """A link's last frames, which a late report may still label."""

    frames: deque[Frame] = field(default_factory=deque)
    reports: deque[Report] = field(default_factory=lambda: deque(maxlen=MAX_REPORTS))
    last_stamp: list[int] = field(default_factory=list)  # of the frame that left before them, if any


class LabelledRecorder:
    """Under `probing` only a sweep labels a frame, since the best beam may not be among a few probes."""

    def __init__(self, folder: str, limit_bytes: int, probing: bool) -> None:
        self._outbox = Outbox(Path(folder).expanduser(), limit_bytes)
        self._probing = probing
        self._links: dict[str, _Waiting] = {}
        self._transforms: dict[str, Transform] = {}
        self._queue: queue.Queue[tuple[str, Frame, Report, StaticTransforms] | None] = queue.Queue(
            QUEUED_FRAMES
        )
        self._problem: str | None = None
        self._writer = threading.Thread(target=self._write_queued, name="labelled recording", daemon=True)
        self._writer.start()

    def take_problem(self) -> str | None:
        problem, self._problem = self._problem, None
        return problem

    def note(self, reading: Reading) -> None:
        """Frames do not hold the transforms that placed their sensors."""
        if isinstance(reading, StaticTransforms):
            self._transforms.update((each.child, each) for each in reading.transforms)

    def add(self, deliveries: Iterable[Delivery]) -> None:
        for link, item, _ in deliveries:
            waiting = self._links.setdefault(link, _Waiting())
            if isinstance(item, Report):
                waiting.reports.append(item)
            elif isinstance(item, Frame):
                if item.index == 0:
                    self._settle(link, 0, [item.stamp])
                    waiting.last_stamp = []
                waiting.frames.append(item)
                self._settle(link, KEPT_FRAMES)
            elif item is None:
                self._settle(link, 0)
                del self._links[link]

    def close(self) -> None:
        for link in self._links:
            self._settle(link, 0, wait=True)
        self._queue.put(None)
        self._writer.join()

    def _settle(self, link: str, kept: int, following: Iterable[int] = (), wait: bool = False) -> None:
        """Decide on all but the last `kept` frames. `following` holds the next drive's first stamp."""
        waiting = self._links[link]
        while len(waiting.frames) > kept:
            frame = waiting.frames.popleft()
            later = [each.stamp for each in waiting.frames][:1] or [s for s in following if s > frame.stamp]
            stamps, place = [*waiting.last_stamp, frame.stamp, *later], len(waiting.last_stamp)
            own = [each for each in waiting.reports if nearest_frame(stamps, each.stamp) == place]
            undecided = [each for each in waiting.reports if each.stamp > frame.stamp and each not in own]
            waiting.reports, waiting.last_stamp = deque(undecided, MAX_REPORTS), [frame.stamp]
            if label := self._label(frame, own):
                transforms = StaticTransforms(tuple(self._transforms.values()))
                try:
                    self._queue.put((link, frame, label, transforms), block=wait)
                except queue.Full:  # a forecast must not wait for the disk
                    self._problem = f"{self._outbox.folder}: the disk is too slow for all labelled frames"

    def _label(self, frame: Frame, reports: list[Report]) -> Report | None:
        if not reports:
            return None
        size = len(reports[-1].powers)
        powers = merged_powers([each for each in reports if len(each.powers) == size], frame.stamp, size)
        needed = SWEEP_SHARE * size if self._probing else 1
        return Report(frame.stamp, powers) if np.isfinite(powers).sum() >= needed else None

    def _write_queued(self) -> None:
        closing = False
        while not closing:
            try:
                with suppress(queue.Empty):
                    if (entry := self._queue.get(timeout=1.0)) is None:
                        closing = True
                    else:
                        self._outbox.write(*entry)
                self._outbox.finish_idle(0 if closing else IDLE_SECONDS)
            except (InputError, OSError) as error:
                self._problem = str(error)
