"""Where the vehicle's nose points, from an IMU or odometry that is held to the GNSS track.

Such a source follows turns well, but its zero may be anywhere: odometry starts at zero wherever the vehicle
points (REP 105), and an IMU may lack a compass or be mounted askew (REP 145). The track's direction, the
course, has the right zero, but is noisy, unknown at rest and opposite to the nose in reverse.
"""

import cmath
import math
from dataclasses import dataclass

import numpy as np

from beam_tracking_ros.sensing.navigation.poses import VEHICLE_FRAME, Vector, rotated
from beam_tracking_ros.sensing.readings import SECOND, Heading

LEG = 3.0  # m of track for one comparison; well above a receiver's jitter
SLOWEST = 0.5  # m/s; a parked receiver wanders more slowly
MEMORY = 20.0  # m of straight track over which the offset is averaged, since odometry drifts
TRACK_ERROR = 2.0  # m by which the ends of a stretch of track may be off
GNSS_LAG = 1.0  # s by which the course may trail the heading in a turn
STRAIGHT = 0.05  # rad/s; a leg that turns this fast counts half, because of that lag
SMALLEST_OFFSET = math.radians(5)  # below it, a source that claims to know east is left as it is
LARGEST_MISS = math.radians(25)  # between a leg and a source that follows the vehicle
LEGS_TO_JUDGE = 3  # in a row
FASTEST_REVERSE, LONGEST_REVERSE = 7.0, 50.0  # m/s and m; beyond either, the source points backwards
SILENCE = SECOND  # after which another source takes over

NO_ORIENTATION = "the IMU has no orientation, only a constant placeholder: the GNSS course is used"
NOT_TURNING = "the source does not turn with the vehicle: the GNSS course is used"


def _off_axis(angle: float) -> float:
    """The angle to the nearer of straight ahead and straight back."""
    return abs(math.remainder(angle, math.pi))


def is_placeholder(reading: Heading) -> bool:
    """The IMUs inside LIDARs measure no orientation, and their drivers leave the identity in its place."""
    identity = reading.yaw == 0 and reading.orientation is None
    return identity and not reading.odometry and reading.frame_id != VEHICLE_FRAME


class HeadingSources:
    """Picks one of a rig's sources, whose zeros differ: an IMU with an orientation, else odometry."""

    def __init__(self) -> None:
        self._source: tuple[bool, str] | None = None
        self._rank, self._heard = (True, True), 0

    def accepts(self, reading: Heading, received: int) -> bool:
        source = (reading.odometry, reading.frame_id)
        rank = (math.isnan(reading.yaw) or is_placeholder(reading), reading.odometry)
        if self._source in (None, source) or rank < self._rank or abs(received - self._heard) > SILENCE:
            self._source, self._rank, self._heard = source, rank, received
        return self._source == source


@dataclass
class _Leg:
    stamp: int
    start: complex  # east + i north
    first_yaw: float
    pointing: complex = 0j  # the sum of the source's directions on the way


class _OffsetFit:
    """The angle from a source's yaw to the course, averaged over legs.

    Doubling each angle makes a leg in reverse agree with one forwards. That leaves a choice of two opposite
    offsets, which the way that the vehicle mostly goes then settles.
    """

    def __init__(self) -> None:
        self.length = 0.0  # m
        self._weight = self._turn_rate = 0.0  # weighted sums, like the next
        self._doubled = 0j
        self._travel = 0j  # m in the source's frame
        self._forwards = 0j  # the part of it that cannot have been in reverse

    def add(self, angle: float, length: float, turn_rate: float, surely_forwards: bool) -> None:
        weight = length / (1 + (turn_rate / STRAIGHT) ** 2)
        kept = math.exp(-weight / MEMORY)
        self.length += length
        self._weight = kept * self._weight + weight
        self._turn_rate = kept * self._turn_rate + weight * turn_rate
        self._doubled = kept * self._doubled + cmath.rect(weight, 2 * angle)
        self._travel += cmath.rect(length, angle)
        if surely_forwards:
            self._forwards = kept * self._forwards + cmath.rect(length, angle)

    @property
    def settled(self) -> bool:
        """Whether the legs agree. Those that a parked receiver's noise makes do not."""
        return abs(self._travel) > 2 * LEG and abs(self._doubled) > 0.7 * self._weight

    @property
    def offset(self) -> float:
        axis = cmath.phase(self._doubled) / 2
        travel = self._forwards if self._knows_forwards else self._travel
        return axis if (travel * cmath.rect(1, -axis)).real >= 0 else axis + math.pi

    @property
    def _knows_forwards(self) -> bool:
        return abs(self._forwards) > 2.5 * LEG  # more than one jump of the receiver can add

    @property
    def significant(self) -> bool:
        """Whether the offset is more than the track's errors, or a spell in reverse, would explain."""
        lag = GNSS_LAG * abs(self._turn_rate) / self._weight
        if _off_axis(self.offset) > SMALLEST_OFFSET + TRACK_ERROR / min(self.length, 2 * MEMORY) + lag:
            return True
        return math.cos(self.offset) < 0 and (self._knows_forwards or abs(self._travel) > LONGEST_REVERSE)


@dataclass
class _Doubt:
    fit: _OffsetFit  # the one that the track left
    yaw: float  # the source's, when it last failed
    returns: int = 0  # legs in a row that agree with that fit again


class Compass:
    """One source on one drive. `nose` is the vehicle's forward direction in the source's frame, if known."""

    def __init__(self, first: Heading, nose: Vector | None) -> None:
        self._key = (first.odometry, first.frame_id, nose)
        # Without a mount any level axis will do, since the offset is learnt.
        upright = abs(rotated((1, 0, 0), first.quaternion)[2]) > 0.8
        self._axis = nose or ((0.0, 1.0, 0.0) if upright else (1.0, 0.0, 0.0))
        self._placeholder = is_placeholder(first)
        self._offset: float | None = None if first.arbitrary_zero else 0.0
        self._knows_east = not first.arbitrary_zero
        self._fit = _OffsetFit()
        self._leg: _Leg | None = None
        self._misses = 0
        self._doubt: _Doubt | None = None
        self._refuted = False  # a placeholder, by the course

    def serves(self, reading: Heading, nose: Vector | None) -> bool:
        return self._key == (reading.odometry, reading.frame_id, nose)

    def update(
        self,
        reading: Heading,
        stamp: int,
        position: np.ndarray | None,
        velocity: np.ndarray | None,
        course: float | None,
    ) -> tuple[float | None, str | None]:
        """The heading in rad anticlockwise from east, and why the source is not used, if it is at fault."""
        yaw = reading.yaw
        if self._axis != (1.0, 0.0, 0.0):
            east, north, _ = rotated(self._axis, reading.quaternion)
            yaw = math.atan2(north, east)
        self._placeholder &= is_placeholder(reading)
        if self._placeholder:
            return self._unless_refuted(yaw, velocity, course)
        if position is None:
            self._leg = None
        else:
            self._follow(stamp, complex(position[0], position[1]), yaw, reading.speed)
        if self._doubt is None and self._offset is not None:
            return math.remainder(yaw + self._offset, math.tau), None
        if course is not None and reading.speed < 0:
            course = math.remainder(course + math.pi, math.tau)
        return course, None if self._doubt is None else NOT_TURNING

    def _unless_refuted(
        self, yaw: float, velocity: np.ndarray | None, course: float | None
    ) -> tuple[float | None, str | None]:
        """A simulator's IMU that faces due east sends the identity too, so the course has the last word."""
        if course is not None and velocity is not None:
            backwards = -(velocity[0] * math.cos(yaw) + velocity[1] * math.sin(yaw))
            self._refuted |= _off_axis(course - yaw) > SMALLEST_OFFSET or backwards > FASTEST_REVERSE
        return (course, NO_ORIENTATION) if course is None or self._refuted else (yaw, None)

    def _follow(self, stamp: int, place: complex, yaw: float, wheel_speed: float) -> None:
        leg = self._leg
        if leg is None or stamp - leg.stamp > LEG / SLOWEST * SECOND:
            leg = self._leg = _Leg(stamp, place, yaw)
        leg.pointing += cmath.rect(1, yaw)
        if (length := abs(place - leg.start)) < LEG:
            return
        self._leg = _Leg(stamp, place, yaw, cmath.rect(1, yaw))
        seconds = (stamp - leg.stamp) / SECOND
        angle = cmath.phase((place - leg.start) * leg.pointing.conjugate()) + math.pi * (wheel_speed < 0)
        turn_rate = math.remainder(yaw - leg.first_yaw, math.tau) / seconds
        # Noise makes a leg fast too, but legs of noise settle no fit.
        fast = self._fit.settled and length > FASTEST_REVERSE * seconds
        self._judge(angle, turn_rate, yaw)
        self._fit.add(angle, min(length, 2 * LEG), turn_rate, fast or abs(wheel_speed) > 0)
        if self._fit.settled:
            # Once a source needs correcting it stays corrected, until the offset has all but gone.
            lasting = self._offset and abs(math.remainder(self._fit.offset, math.tau)) > SMALLEST_OFFSET / 2
            self._offset = (
                self._fit.offset if lasting or self._fit.significant or not self._knows_east else 0.0
            )

    def _judge(self, angle: float, turn_rate: float, yaw: float) -> None:
        """A source that leaves a settled fit is set aside, until it is seen to turn with the vehicle.

        Reflections bend the track too, but only for a while: then the old offset holds again.
        """
        fits = _off_axis(angle - self._fit.offset) < LARGEST_MISS + GNSS_LAG * abs(turn_rate)
        if self._doubt is not None:
            is_back = abs(math.remainder(angle - self._doubt.fit.offset, math.tau)) < LARGEST_MISS / 2
            self._doubt.returns = self._doubt.returns + 1 if is_back else 0
            turned = _off_axis(yaw - self._doubt.yaw) > 2 * LARGEST_MISS
            if self._doubt.returns >= LEGS_TO_JUDGE:
                self._fit, self._doubt = self._doubt.fit, None
            elif turned and self._fit.settled and fits:
                self._doubt = None
        if self._fit.settled or self._misses:
            self._misses = 0 if fits else self._misses + 1
        if self._misses >= LEGS_TO_JUDGE:
            self._doubt = _Doubt(self._doubt.fit if self._doubt else self._fit, yaw)
            self._fit, self._misses = _OffsetFit(), 0
