"""A replay that keeps the bag's timing: by the wall clock at some rate, or by another player's /clock."""

import time
from collections.abc import Generator
from contextlib import suppress
from itertools import groupby
from operator import attrgetter

from beam_tracking_ros.common.errors import InputError
from beam_tracking_ros.nodes.replay.player import PlayerNode, Script
from beam_tracking_ros.nodes.replay.sensor_node import SENSOR_TOPICS
from beam_tracking_ros.nodes.ros.cues import CueStep
from beam_tracking_ros.recordings import topics
from beam_tracking_ros.recordings.codecs import decode
from beam_tracking_ros.recordings.reader import Message
from beam_tracking_ros.sensing.readings import SECOND
from beam_tracking_ros.sensing.synchroniser import DRIVE_GAP

GAP_PLAYED = 0.2  # s spent on the silence between two drives, however long it was
MOST_BEHIND = 0.25  # s; after a longer stall the replay goes on from there, not in a burst
CLOCK_PERIOD = 0.02  # s between wake-ups while /clock is published

_NOT_ANCHORS = (
    topics.OBJECTS,
    topics.BASE_STATION,
    topics.IMU,
    topics.ODOMETRY,
    topics.POWERS,
    *topics.UNFRAMED_TOPICS,
)
_ANCHORS = {topic for names in SENSOR_TOPICS.values() for topic in names}.difference(_NOT_ANCHORS)


class Timed:
    def __init__(self, player: PlayerNode) -> None:
        self._player = player
        self._due = 0.0  # on the steady clock, of the last messages

    def play(self) -> Script:
        """One pass."""
        player, last = self._player, None
        follows = player.settings.clock == "follow"
        for bag_time, group in groupby(player.bag.messages(), attrgetter("time")):
            if not follows:
                yield from self._wait(bag_time, last)
            elif not (yield from self._clock_reaches(bag_time, last)):
                return
            elif last is None and player.clock_time - bag_time > DRIVE_GAP:
                continue  # it has joined late
            last = bag_time
            player.tell_time(bag_time)
            self._publish(list(group))
        yield from player.until(lambda: not (player.radio and player.radio.busy))
        player.tell_time(last or 0, always=True)
        if not follows:
            yield from player.sleep(GAP_PLAYED)
        elif player.settings.loop:
            end = player.clock_time
            yield from player.until(lambda: player.clock_time < end)

    def _wait(self, bag_time: int, last: int | None) -> Script:
        player, now = self._player, time.monotonic()
        rate = player.settings.rate
        if last is None:
            self._due = now
        else:
            gap = (bag_time - last) / SECOND / rate
            self._due = max(self._due, now - MOST_BEHIND) + (
                gap if bag_time - last <= DRIVE_GAP else min(gap, GAP_PLAYED)
            )
        yield 0.0  # lets forecasts and services in, even when the replay is behind
        while (left := self._due - time.monotonic()) > 0:
            if player.settings.clock == "publish":
                player.tell_time(max(bag_time - int(left * rate * SECOND), last or 0))
                left = min(left, CLOCK_PERIOD)
            yield left
        if player.paused:
            yield from player.until(lambda: not player.paused)
            self._due = time.monotonic()

    def _clock_reaches(self, bag_time: int, last: int | None) -> Generator[float, None, bool]:
        """False if the clock goes back instead."""
        player = self._player
        yield from player.until(lambda: not (last or 0) <= player.clock_time < bag_time)
        return player.clock_time >= bag_time

    def _publish(self, messages: list[Message]) -> None:
        player = self._player
        with_frame = any(message.topic in _ANCHORS for message in messages)
        for topic, msgtype, raw, _ in messages:
            if topic == topics.DRIVE and player.radio:
                with suppress(InputError):  # the fusion node will say what is wrong with it
                    player.radio.next_drive = getattr(decode(topic, msgtype, raw), "number", 0)
            if topic in (topics.TF_STATIC, topics.DETECTIONS) and topic not in player.outputs:
                player.send_cue([CueStep(action="take", topic=topic, time=time.time_ns(), inline=raw.hex())])
            elif topic == topics.POWERS and player.radio:
                player.radio.play(raw, with_frame)
            elif topic in player.outputs:
                player.outputs[topic].publish(raw)
