"""Records only the frames that the radio labelled, as bags that `fleet upload` sends, in bounded space."""

from collections import defaultdict
from collections.abc import Iterable
from functools import partial
from pathlib import Path

import numpy as np

from beam_tracking_ros.drives.labelling import Labeller
from beam_tracking_ros.fleet.outbox import Outbox
from beam_tracking_ros.nodes.fusion.writer_thread import WriterThread
from beam_tracking_ros.nodes.ros.cues import Mark
from beam_tracking_ros.nodes.ros.handover import Delivery
from beam_tracking_ros.radio.numbering import as_reported
from beam_tracking_ros.sensing.frame import Frame
from beam_tracking_ros.sensing.readings import Reading, Report, StaticTransforms, Transform
from beam_tracking_ros.tracking.reports import is_sweep
from beam_tracking_ros.tracking.timing.slots import LATE_REPORTS

IDLE_SECONDS = 30.0  # after which a bag is finished, so that it can be sent


class LabelledRecorder:
    """Under `probing` only a sweep labels a frame, since the best beam may not be among a few probes."""

    def __init__(self, folder: str, limit_bytes: int, probing: bool) -> None:
        self._outbox = Outbox(Path(folder).expanduser(), limit_bytes)
        self.probing = probing
        self._links: dict[str, Labeller[Frame]] = defaultdict(lambda: Labeller(LATE_REPORTS))
        self._transforms: dict[str, Transform] = {}
        self._may_wait = False  # a live forecast must not wait for the disk, but a replay in lockstep can
        self._writer = WriterThread("labelled recording", partial(self._outbox.finish_idle, IDLE_SECONDS))

    def take_problem(self) -> Exception | None:
        problem, self._writer.failure = self._writer.failure, None
        return problem

    def note(self, reading: Reading) -> None:
        """Frames do not hold the transforms that placed their sensors."""
        if isinstance(reading, StaticTransforms):
            self._transforms.update((each.child, each) for each in reading.transforms)

    def add(self, deliveries: Iterable[Delivery]) -> None:
        for link, item, _ in deliveries:
            labeller = self._links[link]
            if isinstance(item, Report):
                labeller.add_report(item)
            elif isinstance(item, Frame):
                self._record(link, labeller.add_frame(item.stamp, item, starts_drive=item.index == 0))
            elif isinstance(item, Mark):
                self._may_wait = item.rate == 0
            elif item is None:
                self._record(link, self._links.pop(link).end_drive())

    def close(self) -> None:
        self._may_wait = True
        for link, labeller in self._links.items():
            self._record(link, labeller.end_drive())
        self._writer.close(partial(self._outbox.finish_idle, 0))

    def _record(self, link: str, labelled: list[tuple[Frame, np.ndarray]]) -> None:
        for frame, powers in labelled:
            if is_sweep(powers) if self.probing else np.isfinite(powers).any():
                transforms = StaticTransforms(tuple(self._transforms.values()))
                label = Report(frame.stamp, as_reported(powers, frame.site.codebook))
                job = partial(self._outbox.write, link, frame, label, transforms)
                if not self._writer.submit(job, self._may_wait):
                    slow = f"{self._outbox.folder}: the disk is too slow for all labelled frames"
                    self._writer.failure = OSError(slow)
