"""The radio's pace and delay, as its reports have shown them. Stamps are ns."""

from collections import Counter, deque

from beam_tracking_ros.sensing.readings import SECOND
from beam_tracking_ros.tracking.timing.radio_clock import RadioClock


class Pace:
    """The usual time between events, in ns: the median of the last few gaps."""

    def __init__(self, assumed: int) -> None:
        self.period, self.known = assumed, False
        self._gaps: deque[int] = deque(maxlen=9)
        self._last: int | None = None

    def note(self, stamp: int) -> None:
        if self._last is not None and 0 < stamp - self._last < 2 * SECOND:
            self._gaps.append(stamp - self._last)
            self.period, self.known = sorted(self._gaps)[(len(self._gaps) - 1) // 2], True
        self._last = stamp


class RadioRecord:
    """What has been learnt of the radio. It outlasts a drive."""

    def __init__(self, size: int, step: float) -> None:
        self.clock = RadioClock(size)
        self.slots, self.reports = Pace(round(step * SECOND)), Pace(round(step * SECOND))
        self.delay: float | None = None  # ns from a measurement to the first decision that has it
        self.unused: Counter[str] = Counter()  # reports, by reason

    @property
    def period(self) -> int:
        """ns between reports; between slots while that is not known."""
        return self.reports.period if self.reports.known else self.slots.period
