"""The corridor between a link's ends: where it lies, and how much room it has. Stamps are ns.

Places are fractional beams, in the filter's order.
"""

import cmath
import math
from collections import deque

import numpy as np

from beam_tracking_ros.sensing.readings import SECOND
from beam_tracking_ros.tracking.blockage.paths import Lobes
from beam_tracking_ros.tracking.blockage.skyline import clearance
from beam_tracking_ros.tracking.inputs.geometry import DirectBeam

FIX_ERROR = 0.7  # m by which GNSS misplaces the vehicle
LARGEST_ERROR = 15.0  # m; the radio corrects a fix by no more
DOUBT = 0.02  # rad of clearance that a scan cannot resolve
CLOSE = 0.1  # rad of clearance; where the reports contradict more, the scan is wrong and no edge is near
CONFIRMED = 0.25  # of a win, for a cut that both see; even a turned scan sees most of a long one
RATE_WINDOW = 0.1  # s over which the clearance's rate is taken
STALE = 0.3  # s after which a scan says nothing
_STEP, _TURN = 0.05, 0.01  # s and rad, for differences


class Corridor:
    """Of one drive."""

    def __init__(self, aim: DirectBeam, stamp: int, place: np.ndarray, heights: np.ndarray) -> None:
        self._aim = aim
        self._error = self._next_error = 0j  # m to add to a fix, in the array's frame
        self._rooms: deque[tuple[int, float]] = deque(maxlen=32)  # of each scan, its stamp and clearance
        self._edge = 0.0  # the clearance under which the path is cut, as the reports have shown
        self.see(stamp, place, heights)

    def see(self, stamp: int, place: np.ndarray, heights: np.ndarray) -> None:
        """A frame's `Place` and skyline."""
        x, y, z, vx, vy = place[:5].tolist()
        self._error, self.has_course = self._next_error, bool(vx or vy)
        end, step = complex(x, y) + self._error, complex(vx, vy) * _STEP
        ends = np.array([[end, end - step, end - 2 * step, end * cmath.rect(1, _TURN)]])
        now, before, earlier, turned = self._aim(ends[..., None].view(float), place[2:3])[0].tolist()
        self.stamp, self._place, self._end, self._heights = stamp, now, end, heights
        self._rate = (3 * now - 4 * before + earlier) / (2 * _STEP)  # beams/s
        self._bend = (now - 2 * before + earlier) / _STEP**2
        self._beams_a_radian = math.copysign(max(abs(turned - now) / _TURN, 1), turned - now)
        self._bearing = cmath.phase(end * complex(x, -y))  # of the corrected path, in the skyline
        self.length = max(math.hypot(abs(end), z), 1)
        self.spread = FIX_ERROR / self.length * abs(self._beams_a_radian) + 0.3  # beams, of `place`

        room = clearance(heights, self._bearing)
        earlier_rooms = (each for each in self._rooms if stamp - each[0] <= RATE_WINDOW * SECOND)
        then, was = next(earlier_rooms, self._rooms[-1] if self._rooms else (stamp, room))
        self._opening = (room - was) * SECOND / (stamp - then) if stamp > then else 0.0  # rad/s
        self._rooms.append((stamp, room))

    def place(self, stamp: int) -> float:
        """Of the direct path, by GNSS."""
        seconds = (stamp - self.stamp) / SECOND
        return self._place + (self._rate + self._bend * seconds / 2) * seconds

    def correct(self, beams: float) -> None:
        """The radio finds the direct path so far from `place`. It holds from the next frame on."""
        error = self._error + self._end * (cmath.rect(1, beams / self._beams_a_radian) - 1)
        self._next_error = error if abs(error) < LARGEST_ERROR else 0j

    def may_hold(self, stamp: int, place: float, lobes: Lobes) -> bool:
        """Whether a path may be the direct one. The further it is from GNSS, the more room it must have."""
        off = lobes.apart(place, self.place(stamp))
        room = clearance(self._heights, self._bearing + off / self._beams_a_radian)
        return abs(off) < 3 * self.spread and room > DOUBT * (abs(off) / self.spread - 1.5)

    def hear(self, stamp: int, is_cut: bool) -> None:
        room = self._room(stamp)
        if is_cut != (room < self._edge) and abs(room) < CLOSE:
            self._edge = room

    def agreement(self, stamp: int, is_cut: bool) -> float:
        """What a report proves of the scans, from -1 to 1. A clear path is too common to prove them right."""
        room = self._room(stamp)
        if room > CLOSE if is_cut else room < -CLOSE:
            return -1.0
        return CONFIRMED if is_cut and room < DOUBT else 0.0

    def has_changed(self, stamp: int, is_cut: bool, heard: int) -> bool:
        """Whether an edge has crossed the path since the report of `heard`, which found it so."""
        side, now, then = 1 if is_cut else -1, self._room(stamp), self._room(heard)
        return side * (now - self._edge) > DOUBT and side * (now - then) > DOUBT and side * then < CLOSE

    def may_change(self, stamp: int, is_cut: bool, seconds: float) -> bool:
        """Whether an edge is at the path, or may be within so many `seconds`."""
        side, now = 1 if is_cut else -1, self._room(stamp) - self._edge
        return side * now + max(side * self._opening, 0) * seconds > (0 if is_cut else -2 * DOUBT)

    def _room(self, stamp: int) -> float:
        """The clearance, carried on from the last scan before `stamp`; NaN without one."""
        for seen, room in reversed(self._rooms):
            if seen <= stamp:
                return room + self._opening * (stamp - seen) / SECOND
        return math.nan
