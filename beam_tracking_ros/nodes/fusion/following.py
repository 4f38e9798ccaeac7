"""The fusion node's side of a replay: it does what the player's cues say."""

import time
from collections import Counter, defaultdict, deque
from collections.abc import Callable

from beam_tracking_ros.nodes.fusion.links import Intake
from beam_tracking_ros.nodes.ros.cues import Cue, CueStep, Mark
from beam_tracking_ros.nodes.ros.handover import Delivery
from beam_tracking_ros.nodes.ros.messages import SHORTEST_QUEUE
from beam_tracking_ros.nodes.ros.subscriptions import Arrival
from beam_tracking_ros.recordings.topics import INPUT_TOPICS, POWERS
from beam_tracking_ros.sensing.frame import Frame
from beam_tracking_ros.sensing.readings import Candidates, OwnPrior, Reading, Report

# Decodes and records a message that was received at a time; None if it is bad.
Accept = Callable[[Arrival, int, bool], Reading | None]


class CueFollower:
    def __init__(self, intake: Intake, accept: Accept) -> None:
        self._intake, self._accept = intake, accept
        self.lockstep = self._cued = False
        self._number = 0
        self._cues: deque[Cue] = deque(maxlen=SHORTEST_QUEUE)
        self._held: dict[str, deque[Arrival]] = defaultdict(lambda: deque(maxlen=2 * SHORTEST_QUEUE))
        self._frames: deque[Delivery] = deque(maxlen=SHORTEST_QUEUE)

    def add(self, cue: Cue) -> None:
        if cue.number < self._number:  # a new player
            self._clear()
        self.lockstep, self._number, self._cued = cue.rate == 0, cue.number, True
        self._cues.append(cue)

    def stop(self) -> list[Delivery]:
        """There is no player. If there was one, the tracker must go back to real time."""
        cued, self._cued, self.lockstep = self._cued, False, False
        self._clear()
        return [Delivery("", Mark(action="confirm", rate=1), time.time_ns())] if cued else []

    def _clear(self) -> None:
        for queue in (self._cues, self._held, self._frames):
            queue.clear()

    def hold(self, arrival: Arrival) -> None:
        self._held[arrival.topic].append(arrival)

    def follow(self) -> list[Delivery]:
        """Go through each cue whose messages have all arrived."""
        deliveries = []
        while self._cues and self._complete(self._cues[0]):
            cue = self._cues.popleft()
            for step in cue.steps:
                deliveries += self._do(step, cue)
            mark = Mark(action="confirm", number=cue.number, rate=cue.rate)
            deliveries.append(Delivery("", mark, time.time_ns()))
        return deliveries

    def _complete(self, cue: Cue) -> bool:
        needed = Counter(
            step.topic for step in cue.steps if step.action in ("take", "answer") and not step.inline
        )
        return all(len(self._held.get(topic, ())) >= count for topic, count in needed.items())

    def _do(self, step: CueStep, cue: Cue) -> list[Delivery]:
        now = time.time_ns()
        if step.action == "restart":
            self._intake.restart()
            return []
        if step.order is not None:
            return [Delivery("", Mark(**dict(step.order), rate=cue.rate), now)]
        if step.action in ("release", "discard"):
            frames = [self._frames.popleft()._replace(arrived=now)] if self._frames else []
            return frames if step.action == "release" else []
        if step.action == "flush":
            return self._keep_frames(self._intake.flush())
        if step.topic not in INPUT_TOPICS:
            return []
        if step.inline:
            arrival = Arrival("", step.topic, INPUT_TOPICS[step.topic][0], bytes.fromhex(step.inline), now)
        else:
            arrival = self._held[step.topic].popleft()
        blank = bool(step.inline) and step.topic == POWERS  # the radio never sent it, so it is not recorded
        reading = self._accept(arrival, step.time, not blank)
        if step.action == "answer":
            if not isinstance(reading, Report):
                return []
            return [Delivery("", self._intake.links[""].fusion.understood(reading), now)]
        return self._keep_frames(
            [] if reading is None else self._intake.push("", step.topic, reading, step.time, now)
        )

    def _keep_frames(self, deliveries: list[Delivery]) -> list[Delivery]:
        """In lockstep a frame waits for its release, since one message can complete two."""
        if not self.lockstep:
            return deliveries
        self._frames.extend(each for each in deliveries if isinstance(each.item, Frame))
        return [each for each in deliveries if isinstance(each.item, Candidates | OwnPrior)]
