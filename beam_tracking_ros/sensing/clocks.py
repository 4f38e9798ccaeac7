"""Puts every sensor on one clock. Stamps that already agree are left exactly as they are."""

from dataclasses import dataclass

from beam_tracking_ros.sensing.readings import SECOND

# Sensors whose stamps run this far apart at the same moment are on different clocks.
CLOCK_TOLERANCE = 2 * SECOND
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


class ClockAligner:
    def __init__(self) -> None:
        self._clocks: dict[str, _Clock] = {}

    @property
    def corrections(self) -> dict[str, float]:
        """Seconds added to the stamps of each sensor that is on a clock of its own."""
        return {name: clock.correction / SECOND for name, clock in self._clocks.items() if clock.correction}

    def align(self, sensor: str, stamp: int, received: int) -> int:
        """The stamp on the common clock. `received` is the bag's time offline and the node's live."""
        if stamp == 0:
            reference = self._reference(len(ANCHORS) + 1, received - CLOCK_TOLERANCE)
            return received + (reference.skew + reference.correction if reference else 0)

        skew = stamp - received
        own = self._clocks.get(sensor)
        if own is not None and abs(skew - own.skew) > CLOCK_TOLERANCE:
            # A jump. When a bag loops or pauses the others follow; if not, the next message is corrected.
            own.skew, own.heard, own.settled = skew, received, False
            return stamp + own.correction

        since = received - CLOCK_TOLERANCE if own is None else own.heard
        reference = self._reference(anchor_rank(sensor), since)
        own = self._clocks.setdefault(sensor, _Clock(skew, received))
        own.skew, own.heard, own.settled = skew, received, True
        if reference is not None:
            needed = reference.skew + reference.correction - skew
            if abs(needed) <= CLOCK_TOLERANCE:
                own.correction = 0
            elif abs(needed - own.correction) > CLOCK_TOLERANCE:
                own.correction = needed
        return stamp + own.correction

    def _reference(self, rank: int, since: int) -> _Clock | None:
        """The clock of the best sensor ahead of `rank` that was heard at or after `since`."""
        for name in ANCHORS[:rank]:
            clock = self._clocks.get(name)
            if clock is not None and clock.settled and clock.heard >= since:
                return clock
        return None
