"""A replay in lockstep: the next frame follows the last one's forecast and report, as in `predict`."""

import logging
from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING, Literal

import numpy as np

from beam_tracking_ros.common.errors import InputError
from beam_tracking_ros.drives import drives
from beam_tracking_ros.nodes.replay.radio_node import blank
from beam_tracking_ros.nodes.ros.cues import CueStep
from beam_tracking_ros.nodes.ros.messages import SHORTEST_QUEUE
from beam_tracking_ros.recordings import topics
from beam_tracking_ros.recordings.codecs import decode, encode
from beam_tracking_ros.recordings.reader import Message
from beam_tracking_ros.sensing.frame import Frame
from beam_tracking_ros.sensing.fusion import Fusion
from beam_tracking_ros.sensing.readings import Report
from beam_tracking_ros.sensing.synchroniser import DRIVE_GAP

if TYPE_CHECKING:
    from beam_tracking_ros.nodes.replay.player import PlayerNode, Script


class Lockstep:
    """Runs a Fusion of its own to know when the fusion node completes a frame.

    Both get the same messages with the same times. The recorded reports go in as blanks, because they can
    anchor and close frames; the radio node answers each frame from its reports merged, as `predict` does.
    """

    def __init__(self, player: "PlayerNode") -> None:
        self._player = player
        self._steps: list[CueStep] = []
        self._shift = 0  # ns added to the bag's times, so that a later pass is recorded after the earlier
        self._time = 0
        logging.getLogger(drives.__name__).setLevel(logging.ERROR)  # the fusion node tells of problems
        self._drives = drives.read_drives(player.bag.path, topics=player.settings.topics)

    def play(self) -> "Script":
        """One pass."""
        fusion, labels = Fusion(), self._labels()
        self._steps.append(CueStep(action="restart"))
        if size := self._drives[0].powers.shape[1]:  # model none needs the number of beams
            self._steps.append(_inline("answer", blank(Report(0, np.zeros(size, np.float32))), 0))
        first_time = None
        for message in self._player.bag.messages():
            first_time = message.time if first_time is None else first_time
            before, was_waiting = self._time, fusion.waiting
            self._time = message.time + self._shift
            for number, _ in enumerate(self._send(message, fusion)):
                yield from self._frame(next(labels), before if was_waiting and not number else self._time)
            if max(Counter(step.topic for step in self._steps).values(), default=0) >= SHORTEST_QUEUE:
                yield from self._cue()
        self._steps.append(CueStep(action="flush"))
        for _ in fusion.flush():
            yield from self._frame(next(labels), self._time)
        yield from self._cue()
        self._shift = self._time + 2 * DRIVE_GAP - (first_time or 0)

    def _labels(self) -> Iterator[Report]:
        for drive in self._drives:
            yield from map(Report, drive.stamps.tolist(), drive.powers)

    def _send(self, message: Message, fusion: Fusion) -> list[Frame]:
        """Send a message on its way, and give the frames that it will complete."""
        try:
            reading = decode(*message[:3])
        except InputError:
            return []  # `read_drives` has logged it
        self._player.tell_time(message.time)
        if isinstance(reading, Report):
            self._steps.append(_inline("take", blank(reading), self._time))
        elif message.topic == topics.TF_STATIC:
            inline = message.raw.hex()
            self._steps.append(CueStep(action="take", topic=message.topic, time=self._time, inline=inline))
        else:
            self._player.outputs[message.topic].publish(message.raw)
            self._steps.append(CueStep(action="take", topic=message.topic, time=self._time))
        return [item for item in fusion.push(reading, self._time) if isinstance(item, Frame)]

    def _frame(self, label: Report, time: int) -> "Script":
        self._steps.append(CueStep(action="release"))
        yield from self._cue()
        if self._player.radio and len(label.powers):
            self._player.radio.answer(label)
            self._steps.append(CueStep(action="answer", topic=topics.POWERS, time=time))
        self._steps.append(CueStep(action="serve"))

    def _cue(self) -> "Script":
        steps, self._steps = self._steps, []
        yield from self._player.cue(steps)


def _inline(action: Literal["take", "answer"], report: Report, time: int) -> CueStep:
    return CueStep(action=action, topic=topics.POWERS, time=time, inline=encode(report)[2].hex())
