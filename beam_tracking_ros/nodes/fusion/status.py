"""What the fusion node says of itself: rates, ages and drops, and why no frame comes out."""

import time
from collections import Counter

from beam_tracking_ros.nodes.fusion.filters import QUEUE_SIZE
from beam_tracking_ros.nodes.fusion.links import Intake
from beam_tracking_ros.nodes.ros.base import BaseNode
from beam_tracking_ros.nodes.ros.diagnostics import WARN, Rates, Status
from beam_tracking_ros.nodes.ros.subscriptions import Subscriptions
from beam_tracking_ros.nodes.ros.transport import PROFILE, profile_variable
from beam_tracking_ros.recordings import topics
from beam_tracking_ros.sensing.frame import Frame

ANCHOR_TOPICS = (topics.LIDAR, topics.CAMERA, topics.RADAR_CUBE, topics.GNSS, topics.POWERS)
LARGE_TOPICS = (topics.LIDAR, topics.CAMERA, topics.RADAR_CUBE)
SILENCE = 3.0  # s without a message from a large sensor that has a publisher
FRAMES = "frames"


class FusionStatus:
    def __init__(self, node: BaseNode, inputs: Subscriptions, intake: Intake) -> None:
        self._node, self._inputs, self._intake = node, inputs, intake
        self.counts = Rates()  # messages by input, and FRAMES
        self.rejected: Counter[str] = Counter()  # by input
        self.skipped: Counter[str] = Counter()  # frames under overload, by link
        self._frame: Frame | None = None
        self._lost_before: Counter[str] = Counter()
        self._skipped_before = 0
        self._last_sign: dict[str, float] = {}  # by large input: when it last spoke, or had no publisher

    def count(self, frame: Frame) -> None:
        before, self._frame = self._frame, frame
        self.counts.totals[FRAMES] += 1
        for problem in frame.problems:
            if frame.index or (before and problem in before.problems):  # a first frame has no track yet
                self._node.complain(problem)

    def __call__(self) -> list[Status]:
        rates = self.counts.take()
        self._look_for_losses(rates)
        # A slow GNSS makes no frame in some seconds, while the radio's reports go through.
        working = rates.get(FRAMES, 0) > 0 or (self._frame is not None and rates.get(topics.POWERS, 0) > 0)
        if (matcher := self._intake.matcher) and matcher.unmatched > QUEUE_SIZE:
            self._node.complain(
                f"the stamps of {' and '.join(matcher.topics)} do not match: "
                "check sync_topics and sync_slop, or use sync latest"
            )
        status = Status.of(working, self._node.problems, self._values(rates))
        if not working and not self._node.problems:
            waiting = self._waiting_for()
            if not self._node.settings.bag:  # the player speaks for itself
                self._node.complain(waiting, lasting=False)
            status = status._replace(level=WARN, message=waiting)
        return [status]

    def _values(self, rates: dict[str, float]) -> dict[str, object]:
        fusions = [link.fusion for link in self._intake.links.values()]
        values: dict[str, object] = {FRAMES: self.counts.totals[FRAMES], "links": len(fusions)}
        values["frames skipped under overload"] = self.skipped.total()
        values |= {f"{name} rate (Hz)": rate for name, rate in rates.items()}
        if self._frame is not None and rates.get(FRAMES):
            values["anchor"] = self._frame.anchor
            values |= {f"{sensor} age (s)": age for sensor, age in self._frame.ages.items()}
        late = sum((fusion.dropped for fusion in fusions), Counter[str]())
        for what, counts in (
            ("rejected", self.rejected),
            ("lost", self._inputs.lost),
            ("late or duplicate", late),
        ):
            values |= {f"{name} {what}": count for name, count in counts.items()}
        for fusion in fusions:
            values |= {f"{name} clock correction (s)": s for name, s in fusion.clock_corrections.items()}
            values |= {f"{name} delay (s)": s for name, s in fusion.delays.items()}
        return values

    def _look_for_losses(self, rates: dict[str, float]) -> None:
        now, lost = time.monotonic(), self._inputs.lost - self._lost_before
        overloaded = self.skipped.total() > self._skipped_before
        self._lost_before, self._skipped_before = self._inputs.lost.copy(), self.skipped.total()
        if overloaded:
            self._node.complain(f"overloaded: {self._skipped_before} frames were skipped for newer ones")
        for topic in LARGE_TOPICS:
            if rates.get(topic) or not self._inputs.published(topic) or self._node.settings.bag:
                self._last_sign[topic] = now
            silent = now - self._last_sign.setdefault(topic, now) > SILENCE
            if silent or (lost[topic] and not overloaded):
                fault = "has a publisher, but nothing arrives" if silent else "loses messages on the way"
                self._node.complain(
                    f"{self._inputs.full_name(topic)} {fault}; large ones need the driver to be started "
                    f"with {profile_variable()}={PROFILE}"
                )

    def _waiting_for(self) -> str:
        settings = self._node.settings
        if settings.bag:
            return f"waiting for the player of {settings.bag}"
        if settings.links:
            namespaces = f"{self._node.get_namespace().rstrip('/')}/{settings.links.strip('/')}"
            return f"waiting for {topics.GNSS} or {topics.POWERS} in a namespace that matches {namespaces}"
        ours = [self._inputs.full_name(topic) for topic in ANCHOR_TOPICS if self._inputs.has("", topic)]
        others = [
            name
            for name, msgtypes in self._node.get_topic_names_and_types()
            if {topics.POINT_CLOUD_TYPE, topics.FIX_TYPE}.intersection(msgtypes)
            and not any(topics.is_named(name, known) for known in (topics.BASE_STATION, topics.RADAR_POINTS))
            and name not in ours
            and not topics.is_output(name)
            and self._node.count_publishers(name)
        ]
        hint = f"; to use {', '.join(others[:4])}, remap or set the parameter `topics`" if others else ""
        return f"waiting for any of {', '.join(ours)}{hint}"
