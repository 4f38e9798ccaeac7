"""Names the state of a link, and keeps the figures that diagnostics show."""

import math
from collections import Counter
from enum import Enum
from typing import NamedTuple

from beam_tracking_ros.sensing.readings import SECOND
from beam_tracking_ros.tracking import settings


class State(str, Enum):
    SEARCHING = "searching"  # it does not know where the link is yet, or has lost it
    TRACKING = "tracking"
    BLOCKED = "blocked"  # the level fell, and it is on the best path left
    NO_SIGNAL = "no_signal"  # reports arrive, but no beam stands out of the noise
    NO_REPORTS = "no_reports"  # the radio has not answered for a second, or its reports cannot be used

    def __str__(self) -> str:
        return self.value


class LinkStatus(NamedTuple):
    state: State
    power: float  # dB expected of the served beam; NaN before the first power is reported
    report_age: float  # s since the newest usable report was measured; NaN before the first
    probes_per_slot: float  # recent mean
    clock_offset: float  # s added to the radio's stamps
    unused_reports: Counter[str]  # by reason
    mismatch: (
        bool  # a site's model is away from the sites that it knows, or its sensors disagree with the radio
    )


class Monitor:
    """Of one drive. Stamps are ns."""

    def __init__(self, stamp: int) -> None:
        self.probes_per_slot = 0.0
        self._slots = 0
        self._answered = self._signal = self._levelled = (
            stamp  # when there last was a report, a signal, a level
        )
        self._clear_level = -math.inf  # dB
        self._blocked = self._lost = self._collapsed = False

    def note_report(self, stamp: int) -> None:
        self._answered = stamp

    def note_slot(self, probes: int, expected_loss: float) -> None:
        self._lost = not expected_loss < settings.LOST_LOSS
        if self._slots:  # the opening sweep does not count
            self.probes_per_slot += (probes - self.probes_per_slot) / min(self._slots, settings.TRUST_WINDOW)
        self._slots += 1

    def note_level(self, stamp: int, level: float, contrast: float) -> None:
        """`contrast` is the dB between the best beam and the noise. A bare label has no level: pass NaN."""
        if not contrast < settings.FLAT_CONTRAST:
            self._signal = stamp
        if math.isnan(level):
            return
        # A blockage that lasts becomes the new normal, but far more slowly.
        faded = settings.FADE_RATE * (stamp - self._levelled) / SECOND / (20 if self._blocked else 1)
        self._clear_level, self._levelled = max(self._clear_level - faded, level), stamp
        self._blocked = self._clear_level - level > settings.BLOCKED_DROP * (0.6 if self._blocked else 1)

    def collapses(self, level: float) -> bool:
        """Whether the `level` that one report implies is the first of a run far under the clear one."""
        before, self._collapsed = self._collapsed, self._clear_level - level > settings.SEARCH_DROP
        return self._collapsed and not before

    def state(self, stamp: int, expects_reports: bool) -> State:
        if expects_reports and stamp - self._answered > settings.SILENCE * SECOND:
            return State.NO_REPORTS
        if expects_reports and self._answered - self._signal > settings.SILENCE * SECOND:
            return State.NO_SIGNAL
        return State.SEARCHING if self._lost else State.BLOCKED if self._blocked else State.TRACKING
