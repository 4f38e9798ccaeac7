"""Names the state of a link."""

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


class _RunningMean:
    """Of readings in dB, over the last third of a second but at least `fewest` of them."""

    def __init__(self, fewest: int) -> None:
        self.mean = self.variance = self.weight = 0.0
        self._fewest = fewest

    def add(self, readings: list[float], seconds: float) -> None:
        if readings:
            kept = max(self.weight * math.exp(-3 * seconds), min(self.weight, self._fewest - 1))
            self.weight = kept + len(readings)
            shift = sum(each - self.mean for each in readings) / self.weight
            self.mean += shift
            squares = sum((each - self.mean) ** 2 for each in readings)
            self.variance = (kept * (self.variance + shift**2) + squares) / self.weight


class Monitor:
    """Of one line of beams, through one drive. Stamps are ns."""

    def __init__(self, stamp: int) -> None:
        self._measured = self._signal = stamp  # of the last report, and of the last that showed a signal
        self.clear_level = -math.inf  # dB
        self._on_link, self._elsewhere = _RunningMean(3), _RunningMean(12)
        self._blocked = self._lost = self._collapsed = False
        self._flat = self._signals = 0  # reports in a row without a signal, and all those with one
        self.unheard = math.inf  # reports in a row without a reading of the link

    def note_slot(self, expected_loss: float) -> None:
        self._lost = not expected_loss < settings.LOST_LOSS

    def note_jump(self) -> None:
        """To another path. If that is weaker, the link is blocked, though its level never dipped."""
        self._blocked = True

    def note_label(self, stamp: int) -> None:
        self._measured, self._signal, self.unheard = stamp, stamp, 0

    def note_readings(self, stamp: int, level: float, on_link: list[float], elsewhere: list[float]) -> None:
        """One report's dB at the beam that was thought best before it came, and at beams outside that lobe.

        Noise alone has a strongest beam too, but not the same one twice. So there is a signal while the first
        readings stand out from the second by more than chance allows.
        """
        seconds, self._measured = max(stamp - self._measured, 0) / SECOND, stamp
        self.unheard = 0 if on_link else self.unheard + 1
        self._on_link.add(on_link, seconds)
        self._elsewhere.add(elsewhere, seconds)
        own, others = self._on_link, self._elsewhere
        chance = math.sqrt(others.variance * (1 / max(own.weight, 1) + 1 / max(others.weight, 1)))
        if on_link and (not others.weight or own.mean - others.mean > settings.FLAT_CONTRAST + 2 * chance):
            self._signal, self._signals = stamp, self._signals + 1
        self._flat = 0 if self._signal == stamp else self._flat + 1
        if on_link or elsewhere:
            # A blockage that lasts becomes the new normal, but far more slowly.
            faded = settings.FADE_RATE * seconds / (20 if self._blocked else 1)
            self.clear_level = max(self.clear_level - faded, level)
            self._blocked = self.clear_level - level > settings.BLOCKED_DROP * (0.6 if self._blocked else 1)

    def collapses(self, level: float) -> bool:
        """Whether the `level` that one report implies is the first of a run far under the clear one.

        An empty report has no level. It may merely be lost, but a second has fallen under the radio's floor.
        """
        fallen = self.unheard > 0 if math.isnan(level) else self.clear_level - level > settings.SEARCH_DROP
        before, self._collapsed = self._collapsed, fallen
        return self._collapsed and not before

    @property
    def doubts_signal(self) -> bool:
        return self._flat > 2

    def state(self, expects_reports: bool) -> State:
        flat_for = self._measured - self._signal
        if expects_reports and self.doubts_signal and flat_for > settings.SILENCE * SECOND:
            return State.NO_SIGNAL
        # A report or two may merely be lost, and noise may pass for a signal as often.
        if self._lost or (expects_reports and (self.unheard > 2 or (self._flat and self._signals <= 2))):
            return State.SEARCHING
        return State.BLOCKED if self._blocked else State.TRACKING
