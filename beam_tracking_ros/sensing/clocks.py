"""Puts every sensor on one clock. Stamps that already agree are left exactly as they are."""

from collections import deque
from dataclasses import dataclass, field
from statistics import median_high

from beam_tracking_ros.sensing.readings import SECOND

# Sensors whose stamps run this far apart at the same moment are on different clocks.
CLOCK_TOLERANCE = 2 * SECOND
# Nothing is measured after it arrives. Stamps may seem so by this much, since times of arrival jitter.
EARLY_TOLERANCE = SECOND // 20
# Whose clock counts, and who anchors the frames: the first live one. Matrices stand in for the LIDAR.
ANCHORS = ("lidar", "voxels", "coordinates", "camera", "radar", "gnss", "radio")


def anchor_rank(sensor: str) -> int:
    return ANCHORS.index(sensor) if sensor in ANCHORS else len(ANCHORS)


@dataclass
class _Clock:
    skew: int  # stamp minus time of arrival
    heard: int  # time of arrival of the last message
    correction: int = 0
    settled: bool = True  # false right after a jump, which may be no more than one message held up
    lags: deque[int] = field(default_factory=lambda: deque(maxlen=5))  # recent arrivals minus their stamps
    pull: int = 0  # at most 0: it takes stamps from the near future back to their arrival

    @property
    def offset(self) -> int:
        return self.correction + self.pull

    @property
    def lag(self) -> int:
        return median_high(self.lags) if self.lags else -self.skew


class ClockAligner:
    def __init__(self) -> None:
        self._clocks: dict[str, _Clock] = {}

    @property
    def corrections(self) -> dict[str, float]:
        """Seconds added to the stamps of each sensor that is on a clock of its own."""
        return {name: clock.offset / SECOND for name, clock in self._clocks.items() if clock.offset}

    @property
    def delays(self) -> dict[str, float]:
        """Seconds from each sensor's corrected stamps to their arrival.

        Where arrivals are timed by another clock, as under `ros2 bag play`, the promptest sensor counts as 0.
        """
        delays = {name: clock.lag - clock.offset for name, clock in self._clocks.items()}
        least = min(delays.values(), default=0)
        origin = 0 if -EARLY_TOLERANCE <= least <= CLOCK_TOLERANCE else least
        return {name: max(delay - origin, 0) / SECOND for name, delay in delays.items()}

    def align(self, sensor: str, stamp: int, received: int) -> int:
        """The stamp on the common clock. `received` is the bag's time offline and the node's live."""
        if stamp == 0:
            reference = self._reference(len(ANCHORS) + 1, received - CLOCK_TOLERANCE)
            return received + (reference.skew + reference.offset if reference else 0)

        skew = stamp - received
        own = self._clocks.get(sensor)
        if own is not None and abs(skew - own.skew) > CLOCK_TOLERANCE:
            # A jump. When a bag loops or pauses the others follow; if not, the next message is corrected.
            own.skew, own.heard, own.settled = skew, received, False
            own.lags.clear()
            leader = self._reference(anchor_rank(sensor), received - CLOCK_TOLERANCE)
            if leader and abs(leader.skew + leader.offset - skew) <= CLOCK_TOLERANCE:
                own.correction = 0  # it has caught up with the common clock
            return stamp + own.offset

        since = received - CLOCK_TOLERANCE if own is None else own.heard
        reference = self._reference(anchor_rank(sensor), since)
        own = self._clocks.setdefault(sensor, _Clock(skew, received))
        own.skew, own.heard, own.settled = skew, received, True
        if reference is not None:
            needed = reference.skew + reference.offset - skew
            if abs(needed) <= CLOCK_TOLERANCE:
                own.correction = 0
            elif abs(needed - own.correction) > CLOCK_TOLERANCE:
                own.correction = needed
        own.lags.append(-skew)
        self._pull_back(own, received)
        return stamp + own.offset

    def _pull_back(self, own: _Clock, received: int) -> None:
        """A stamp in the past is only a delay. One in the future is wrong, unless the clock of arrivals is.

        So it is corrected only while some other sensor agrees with that clock.
        """
        lag = own.lag
        if own.correction or not -CLOCK_TOLERANCE <= lag < -EARLY_TOLERANCE / 2:
            own.pull = 0
        elif abs(lag - own.pull) > EARLY_TOLERANCE and (own.pull or max(own.lags) < -EARLY_TOLERANCE):
            recent = (each for each in self._clocks.values() if received - each.heard <= 2 * CLOCK_TOLERANCE)
            if any(
                each.lags and -EARLY_TOLERANCE / 5 <= min(each.lags) <= CLOCK_TOLERANCE for each in recent
            ):
                own.pull = lag

    def _reference(self, rank: int, since: int) -> _Clock | None:
        """The clock of the best sensor ahead of `rank` that was heard at or after `since`."""
        for name in ANCHORS[:rank]:
            clock = self._clocks.get(name)
            if clock is not None and clock.settled and clock.heard >= since:
                return clock
        return None
