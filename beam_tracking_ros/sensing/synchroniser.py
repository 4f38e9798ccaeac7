"""Groups readings into frames, by their stamps and their order alone."""

from collections import Counter, deque
from dataclasses import dataclass, field

from beam_tracking_ros.sensing.clocks import ANCHORS, anchor_rank
from beam_tracking_ros.sensing.readings import SECOND, Stamped

DRIVE_GAP = 2 * SECOND  # a longer silence ends a drive
MAX_WAIT = SECOND // 50  # how long a frame waits for a live sensor
SILENT_PERIODS = 3.5  # a sensor is dead after missing this many of its periods
LATE_PERIODS = 2.5  # a stamp further back than this is a jump, not a late message
ASSUMED_PERIOD = SECOND // 3  # until a sensor has been heard for a while
SAME_BUNCH = SECOND // 200  # fixes this close together were sent at once, and make one frame
KEPT_READINGS = 64  # a fast sensor's recent past, for frames whose anchor arrives late


@dataclass(frozen=True)
class Bundle:
    """An anchor's stamp and each live sensor's latest reading at that time."""

    stamp: int
    anchor: str
    starts_drive: bool
    readings: dict[str, Stamped]
    fixes: tuple[Stamped, ...]  # the recent GNSS readings, since several may fall between two frames


@dataclass
class _Stream:
    first: int
    last: int
    readings: deque[Stamped]
    gaps: deque[int] = field(default_factory=lambda: deque(maxlen=16))
    period: int = ASSUMED_PERIOD  # from one message, or one bunch of them, to the next
    pause: int = ASSUMED_PERIOD  # how long the sensor is usually silent

    def add(self, reading: Stamped) -> None:
        if reading.stamp > self.last:
            self.gaps.append(reading.stamp - self.last)
            self._time_the_gaps()
            if reading.stamp - self.first < ASSUMED_PERIOD // 2:  # all so far may be one bunch
                self.pause = ASSUMED_PERIOD
        self.last = reading.stamp
        self.readings.append(reading)

    def _time_the_gaps(self) -> None:
        """Repeats and bunches make most gaps tiny, so the pause is the gap that most time is spent in."""
        left = sum(self.gaps) / 2
        for gap in sorted(self.gaps, reverse=True):
            if (left := left - gap) < 0:
                self.pause = gap
                break
        recent = sorted([gap for gap in self.gaps if 100 * gap > self.pause][-5:])
        self.period = recent[len(recent) // 2]

    def due_by(self, stamp: int) -> bool:
        """Allows for jitter, but little: a slow sensor must not hold up several of a fast anchor's frames."""
        return not self.gaps or self.last + self.period - min(self.period // 4, MAX_WAIT // 2) <= stamp

    def live_at(self, stamp: int) -> bool:
        return stamp - self.last <= SILENT_PERIODS * self.pause


class Synchroniser:
    """Feed it readings on one clock with `push`. Call `flush` when nothing more will come for a while."""

    def __init__(self) -> None:
        self.dropped: Counter[str] = Counter()  # late and duplicate messages, by sensor
        self._reset()

    def _reset(self) -> None:
        self._streams: dict[str, _Stream] = {}
        self._open: tuple[int, str] | None = None  # the stamp and anchor of the frame that is waiting
        self._last_frame: int | None = None
        self._newest = 0
        self._last_anchor: int | None = None  # the newest stamp of any sensor that can make frames

    @property
    def waiting(self) -> bool:
        """Whether a frame is held for a sensor. Live, `flush` after MAX_WAIT bounds the wait."""
        return self._open is not None

    def push(self, reading: Stamped, hold: bool = False) -> list[Bundle]:
        """`hold` keeps the reading's frame open, for a caller who knows that more of it follows."""
        sensor, stamp = reading.sensor, reading.stamp
        bundles = []
        if self._breaks_drive(reading):
            bundles += self.flush()
            self._reset()
        stream = self._streams.get(sensor)
        if stream is not None and stamp <= stream.last:
            if sensor != "radio":  # reports may be late or partial; the tracker sorts them out
                self.dropped[sensor] += 1
            return bundles

        anchors = self._is_anchor(sensor, stamp)
        if self._open is not None:
            open_stamp, open_anchor = self._open
            if stamp > open_stamp + MAX_WAIT or (sensor == open_anchor and stamp > open_stamp):
                bundles += self.flush()
        if stream is None:
            kept = KEPT_READINGS if sensor in ("gnss", "heading") else 8
            stream = self._streams[sensor] = _Stream(stamp, stamp, deque(maxlen=kept))
        stream.add(reading)
        self._newest = max(self._newest, stamp)
        if sensor in ANCHORS:
            if self._last_anchor is not None and stamp - self._last_anchor > DRIVE_GAP:
                self._last_frame = None  # only such as an IMU went on
            self._last_anchor = max(stamp, self._last_anchor or stamp)
        spacing = SAME_BUNCH if sensor == "gnss" else 0
        if anchors and (self._last_frame is None or stamp > self._last_frame + spacing):
            self._open = (stamp, sensor)  # a better anchor takes over a frame that is still open
        if self._open is not None and not hold and self._complete(self._open[0]):
            bundles += self.flush()
        return bundles

    def flush(self) -> list[Bundle]:
        """Close the waiting frame with what has arrived."""
        if self._open is None:
            return []
        stamp, anchor = self._open
        readings = {}
        for sensor, stream in self._streams.items():
            latest = next((each for each in reversed(stream.readings) if each.stamp <= stamp), None)
            if latest is not None and stream.live_at(stamp) and sensor != "radio":
                readings[sensor] = latest
        gnss = self._streams.get("gnss")
        fixes = tuple(fix for fix in gnss.readings if fix.stamp <= stamp) if gnss else ()
        previous, self._last_frame, self._open = self._last_frame, stamp, None
        return [Bundle(stamp, anchor, previous is None, readings, fixes)]

    def _breaks_drive(self, reading: Stamped) -> bool:
        if not self._streams:
            return False
        if abs(reading.stamp - self._newest) > DRIVE_GAP:
            return True
        stream = self._streams.get(reading.sensor)
        if stream is None or reading.stamp >= stream.last:
            return False
        if reading.sensor == "radio" and not self._is_anchor("radio", stream.last):
            return False
        lateness = stream.last - reading.stamp
        return reading.stamp <= stream.first or lateness > max(LATE_PERIODS * stream.period, SECOND // 10)

    def _is_anchor(self, sensor: str, stamp: int) -> bool:
        better = (self._streams.get(name) for name in ANCHORS[: anchor_rank(sensor)])
        return sensor in ANCHORS and not any(stream and stream.live_at(stamp) for stream in better)

    def _complete(self, stamp: int) -> bool:
        """Whether no live sensor is due by `stamp`. A drive's first frame cannot know, so it waits."""
        return self._last_frame is not None and not any(
            stream.last < stamp and stream.live_at(stamp) and stream.due_by(stamp)
            for sensor, stream in self._streams.items()
            if sensor != "radio"
        )
