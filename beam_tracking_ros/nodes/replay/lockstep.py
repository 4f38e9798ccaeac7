"""A replay in lockstep: each slot follows the last one's forecast and report, as in `predict`."""

import logging
from collections import Counter, deque
from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np

from beam_tracking_ros.common.errors import InputError
from beam_tracking_ros.drives import drives
from beam_tracking_ros.nodes.replay.player import PlayerNode, Script
from beam_tracking_ros.nodes.replay.radio_node import RadioNode, RecordedTurn, blank
from beam_tracking_ros.nodes.ros.cues import CueStep, Order
from beam_tracking_ros.nodes.ros.messages import SHORTEST_QUEUE
from beam_tracking_ros.radio.numbering import as_reported
from beam_tracking_ros.recordings import topics
from beam_tracking_ros.recordings.codecs import decode, encode
from beam_tracking_ros.recordings.reader import Message
from beam_tracking_ros.sensing.frame import Frame
from beam_tracking_ros.sensing.fusion import Fusion
from beam_tracking_ros.sensing.readings import Report
from beam_tracking_ros.sensing.site import Site
from beam_tracking_ros.sensing.synchroniser import DRIVE_GAP


class _DueSlot(NamedTuple):
    time: int  # ns, in the bag
    turn: RecordedTurn
    ends_drive: bool


class Lockstep:
    """Runs a Fusion of its own to know when the fusion node completes a frame.

    Both get the same messages with the same times. The recorded reports go in as blanks, because they can
    anchor and close frames; the radio node answers each slot from its reports merged, as `predict` does.
    """

    def __init__(self, player: PlayerNode) -> None:
        self._player = player
        self._steps: list[CueStep] = []
        self._shift = 0  # ns added to the bag's times, so that a later pass is recorded after the earlier
        self._time = 0
        self._slots: deque[_DueSlot] = deque()  # those of the last frame that have not begun
        self._on_the_way: deque[tuple[int, Report]] = deque()  # each with the first slot that may use it
        logging.getLogger(drives.__name__).setLevel(logging.ERROR)  # the fusion node tells of problems
        stated = player.settings.full_site()  # only what it says of the reports changes the slots
        self._site = Site(power_unit=stated.power_unit, codebook=stated.codebook)
        self._drives = drives.read_drives(
            player.bag.path, overrides=self._site, topics=player.settings.topics
        )

    def play(self) -> Script:
        """One pass."""
        fusion, frames = Fusion(self._site), self._frames()
        self._steps.append(CueStep(action="restart"))
        self._tell("restart")
        if size := self._drives[0].powers.shape[1]:  # a forecast needs the number of beams
            self._steps.append(_inline("answer", blank(Report(0, np.zeros(size, np.float32))), 0))
        first_time = None
        for message in self._player.bag.messages():
            first_time = message.time if first_time is None else first_time
            before, was_waiting = self._time, fusion.waiting
            self._time = message.time + self._shift
            yield from self._run_slots(self._time)
            for number, _ in enumerate(self._send(message, fusion)):
                yield from self._release(*next(frames), before if was_waiting and not number else self._time)
            if max(Counter(step.topic for step in self._steps).values(), default=0) >= SHORTEST_QUEUE:
                yield from self._cue()
        self._steps.append(CueStep(action="flush"))
        for _ in fusion.flush():
            yield from self._release(*next(frames), self._time)
        yield from self._run_slots()
        yield from self._cue()
        self._shift = self._time + 2 * DRIVE_GAP - (first_time or 0)

    def _frames(self) -> Iterator[tuple[drives.Drive, range]]:
        """For each frame, the slots that have it as their newest."""
        for drive in self._drives:
            for frame in range(drive.frame_of[-1] + 1):
                yield drive, range(*np.searchsorted(drive.frame_of, [frame, frame + 1]))

    def _send(self, message: Message, fusion: Fusion) -> list[Frame]:
        """Send a message on its way, and give the frames that it will complete."""
        try:
            reading = decode(*message[:3])
        except InputError:
            return []  # `read_drives` has logged it
        self._player.tell_time(message.time)
        if isinstance(reading, Report):
            self._steps.append(_inline("take", blank(reading), self._time))
        elif message.topic not in self._player.outputs:  # mounts, or boxes where ROS lacks their type
            inline = message.raw.hex()
            self._steps.append(CueStep(action="take", topic=message.topic, time=self._time, inline=inline))
        else:
            self._player.outputs[message.topic].publish(message.raw)
            self._steps.append(CueStep(action="take", topic=message.topic, time=self._time))
        return [item for item in fusion.push(reading, self._time) if isinstance(item, Frame)]

    def _release(self, drive: drives.Drive, slots: range, time: int) -> Script:
        """Hand the tracker the frame that was complete at `time`."""
        yield from self._run_slots()
        self._steps.append(CueStep(action="release" if slots else "discard"))
        for slot in slots:
            stamp = int(drive.stamps[slot])
            powers = as_reported(drive.powers[slot], drive.site.codebook)
            turn = RecordedTurn(Report(stamp, powers), drive.number, slot)
            due = time + stamp - int(drive.frame_stamps[slot])
            self._slots.append(_DueSlot(due, turn, slot == len(drive) - 1))

    def _run_slots(self, before: int | None = None) -> Script:
        """Those that are due `before` a time of the bag; by default all."""
        radio = self._player.radio
        while self._slots and (before is None or self._slots[0].time < before):
            time, turn, ends_drive = self._slots.popleft()
            self._tell("decide", turn.report.stamp)
            yield from self._cue()
            measures = radio is not None and np.isfinite(turn.report.powers).any()
            self._tell("serve", self._measure(radio, turn, time) if radio and measures else -1)
            self._deliver(turn.slot + 1 if not ends_drive else None, time)

    def _measure(self, radio: RadioNode, turn: RecordedTurn, time: int) -> int:
        """Gives the beam that an exact and instant radio keeps by itself, else -1."""
        report, delay = radio.measure(turn), radio.radio.delay
        self._on_the_way.append((turn.slot + delay, report))
        if delay or not (radio.probing and np.isfinite(report.powers).any()):
            return -1
        self._deliver(turn.slot, time)
        self._tell("revise")
        return -1 if radio.radio.noise else int(np.nanargmax(report.powers))

    def _deliver(self, slot: int | None, time: int) -> None:
        """The reports that `slot` may use; by default all."""
        while self._player.radio and self._on_the_way and (slot is None or self._on_the_way[0][0] <= slot):
            self._player.radio.publish(self._on_the_way.popleft()[1])
            self._steps.append(CueStep(action="answer", topic=topics.POWERS, time=time))

    def _tell(self, action: Literal["restart", "decide", "revise", "serve"], number: int = 0) -> None:
        self._steps.append(CueStep(action="tell", order=Order(action=action, number=number)))

    def _cue(self) -> Script:
        steps, self._steps = self._steps, []
        yield from self._player.cue(steps)


def _inline(action: Literal["take", "answer"], report: Report, time: int) -> CueStep:
    return CueStep(action=action, topic=topics.POWERS, time=time, inline=encode(report)[2].hex())
