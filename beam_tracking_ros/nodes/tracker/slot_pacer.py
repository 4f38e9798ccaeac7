"""Decides when a slot begins, from the frames and reports that arrive. It needs no ROS and reads no clock.

Slots follow the faster of the radio and the sensors. When the two are about equal they follow the radio, so
that each decision has the newest report. Stamps are ns on the frames' clock, and arrivals ns on the system's.
"""

import math
from collections import deque
from statistics import median_low
from typing import NamedTuple

from beam_tracking_ros.sensing.clocks import CLOCK_TOLERANCE
from beam_tracking_ros.sensing.readings import SECOND
from beam_tracking_ros.sensing.synchroniser import DRIVE_GAP
from beam_tracking_ros.tracking.timing.radio_record import Pace

ASSUMED_PERIOD = SECOND // 10  # of the radio, until it has had two turns
ABOUT_EQUAL = 1.25  # the radio sets the pace while its period is at most so many of the frames'
SILENT_PERIODS = 2  # after which the other source takes over
MOST_LATENCY = SECOND // 5  # of a sensor; stamps that are further off show a wrong clock
ARRIVAL_JITTER = SECOND // 50


class SlotStart(NamedTuple):
    stamp: int  # of the slot
    cause: int  # the stamp of the frame or report that began it
    arrived: int  # when that arrived


class _Event(NamedTuple):
    """A frame, or the first report of one of the radio's turns."""

    stamp: int
    arrived: int
    age: int = 0  # on arrival


class SlotPacer:
    """Note what arrives, then ask `due`. `rate` is how fast stamps run, in times real time."""

    def __init__(self) -> None:
        self.rate = 1.0
        self.follows_radio = True  # false while reports are ignored: they then set the pace only when alone
        self._frames, self._turns = Pace(DRIVE_GAP), Pace(ASSUMED_PERIOD)
        self._newest: int | None = None
        self._origin = _Event(0, 0)  # what began the last slot
        self._restart()

    def _restart(self) -> None:
        self._slot: int | None = None
        self._last_frame: int | None = None  # also of those that fusion makes of a report
        self._sensed: _Event | None = None  # the sensors' last frame
        self._turn: _Event | None = None
        self._waiting_frame: _Event | None = None  # these two have not begun a slot yet
        self._waiting_turn: _Event | None = None
        self._timing_frame: _Event | None = None  # the next turn's delay is measured against it
        self._delays: deque[int] = deque(maxlen=5)
        self._turns_ahead: int | None = None
        self._radio_until = -math.inf  # the radio sets the pace until this time of arrival
        self._asked_at: int | None = None  # when a frame's forecast went out, until the radio's next turn

    def note_frame(self, stamp: int, arrived: int, age: int, sensed: bool) -> None:
        """`age` is by the node's clock. A frame is not `sensed` if fusion made it of a report alone."""
        if self._last_frame is not None and stamp <= self._last_frame:  # a bag has looped
            self._restart()
        self._note_stamp(stamp)
        frame = _Event(stamp, arrived, min(age, MOST_LATENCY) if 0 <= age < CLOCK_TOLERANCE else 0)
        self._last_frame = stamp
        if sensed:
            if self._sensed is None:
                self._delays.clear()
            self._frames.note(stamp)
            self._sensed = self._waiting_frame = self._timing_frame = frame
            if self._slot is None:
                self._waiting_turn = None
        elif self._sensed is None:
            self._delays.append(frame.age)

    def note_report(
        self, stamp: int, arrived: int, answers: bool | None = None, repeats: bool = False
    ) -> None:
        """`answers`: whether it belongs to a slot that a frame began, where its stamp and its beams tell.

        `repeats`: it measures a beam of the report before again, and so is no other part of that one's turn.
        """
        self._note_stamp(stamp)
        one_turn = 0 if repeats and not self._turns.known else self._turns.period / 4
        if self._turn is not None and abs(stamp - self._turn.stamp) <= one_turn:
            return
        self._turns.note(stamp)
        self._turn = turn = _Event(stamp, arrived)
        if (frame := self._timing_frame) is not None:
            since = min((arrived - frame.arrived) * self.rate, self._turns.period)
            self._delays.append(round(frame.stamp + frame.age + since - stamp))
        asked_at, self._asked_at, self._timing_frame = self._asked_at, None, None
        if answers is None and asked_at is not None:
            answers = (
                0 <= (arrived - asked_at) * self.rate <= min(self._frames.period, self._turns.period) / 4
            )
        # If an answer began a slot, a radio that answers each forecast at once would spin the loop.
        if answers and (asked_at is not None or ABOUT_EQUAL * self._turns.period >= self._frames.period):
            self._radio_until, self._waiting_turn = -math.inf, None
        elif self._radio_leads(arrived):
            self._waiting_turn = turn

    def note_forecast(self, sent: int) -> None:
        """The forecast of the slot that `due` gave is out."""
        if self._asked_at is not None:
            self._asked_at = sent

    def due(self, now: int) -> SlotStart | None:
        """The slot to begin, if any. Within a drive its stamp is never before the last slot's."""
        if self._last_frame is None:  # a drive's first frame tells the site, and follows at once
            return None
        if (turn := self._waiting_turn) is not None:
            period = self._turns.period
            self._waiting_turn = None
            self._radio_until = turn.arrived + SILENT_PERIODS * period / self.rate
            delay = median_low(self._delays) if self._delays else 0
            stamp = turn.stamp + self._ahead(delay, period) * period
            if self._slot is None or stamp > self._slot + period / 4:
                self._asked_at = None
                return self._begin(stamp, turn._replace(age=delay))
        if (frame := self._waiting_frame) is not None and now > self._radio_until:
            self._asked_at = now
            return self._begin(frame.stamp if self._slot is None else max(frame.stamp, self._slot), frame)
        return None

    def stamp_at(self, now: int) -> int:
        """What the frames' clock shows, going by the last slot."""
        stamp, arrived, age = self._origin
        return stamp + age + round((now - arrived) * self.rate)

    def _begin(self, stamp: int, cause: _Event) -> SlotStart:
        self._slot, self._origin = stamp, cause
        # A newer frame waits on, since this report may have been the radio's last.
        if self._waiting_frame is not None and self._waiting_frame.stamp <= cause.stamp:
            self._waiting_frame = None
        return SlotStart(stamp, cause.stamp, cause.arrived)

    def _note_stamp(self, stamp: int) -> None:
        if self._newest is None or abs(stamp - self._newest) > DRIVE_GAP:
            self._restart()
        if self._newest is None or (self._last_frame is None and self._turn is None) or stamp > self._newest:
            self._newest = stamp

    def _radio_leads(self, now: int) -> bool:
        sensed, frames = self._sensed, self._frames.period
        if sensed is None or (now - sensed.arrived) * self.rate > SILENT_PERIODS * frames:
            return True
        return self.follows_radio and self._turns.known and self._turns.period <= ABOUT_EQUAL * frames

    def _ahead(self, delay: int, period: int) -> int:
        """The turns from a report's own to the first that can use its decision.

        A constant error does no harm, since the link pairs reports with decisions by their probes. A change
        upsets that pairing, so jitter must cause none.
        """
        wanted = math.ceil(delay / period)
        if delay > -MOST_LATENCY * 0.75:  # else the radio's clock is ahead, and the slots stay on the frames'
            wanted = max(wanted, 1)
        held, slack = self._turns_ahead, max(period / 2, ARRIVAL_JITTER)
        if held is None or not (held - 1) * period - slack <= delay <= held * period + slack:
            held = wanted
        self._turns_ahead = held if self._turns.known else None
        return held
