"""The vehicle's position, velocity and course in the site frame, from its GNSS track."""

import math
from collections import deque
from typing import NamedTuple

import numpy as np

from beam_tracking_ros.sensing.navigation.geodesy import east_north_up
from beam_tracking_ros.sensing.readings import SECOND, Fix

VELOCITY_WINDOW = 0.45  # s of track that the velocity is fitted to
MOVING_SPEED = 1.0  # m/s; below it the track's direction is noise, and the heading is held
MAX_SPEED = 100.0  # m/s
JUMP_MARGIN = 15.0  # m; raw GNSS really does step by up to about 11 m
JUMPS_TO_BELIEVE = 3  # this many fixes in a row far from the track start a new one
MAX_COAST = 2.0  # s without a good fix before the position is unknown
LONGEST_REPEAT = 1.25  # s; receivers work out a position at least once a second
SHORTEST_BUNCH, LONGEST_BUNCH = 0.005, 0.25  # s over which fixes that were held up together arrive


class _Point(NamedTuple):
    stamp: int
    east: float
    north: float
    up: float


class Track:
    """One drive's fixes. `origin` is the site frame's latitude, longitude and altitude.

    Many drivers stamp a fix when they send it. They may send it again until the receiver has the next, or
    send several in a bunch, so only the first of a repeat or a bunch tells the velocity.
    """

    def __init__(self, origin: tuple[float, float, float]) -> None:
        self.origin = origin
        self.velocity: np.ndarray | None = None  # (2,) m/s, east and north
        self.course: float | None = None  # rad anticlockwise from east
        self.seen = -1  # the stamp of the last valid fix
        self._points: deque[_Point] = deque()  # the first of each recent bunch
        self._latest: _Point | None = None
        self._jumps = 0
        self._place: tuple[float, float] | None = None  # the last latitude and longitude
        self._moved = 0  # the stamp at which they last changed
        self._longest_repeat = LONGEST_REPEAT
        self._pause = 0.0  # s from the bunch before to this one
        self._bunches = deque([1, 1, 1], maxlen=3)  # fixes in each; the last may still grow

    def add(self, fix: Fix) -> None:
        """Take a fix, unless it was seen before, is invalid or is an outlier."""
        if fix.stamp <= self.seen or not (abs(fix.latitude) <= 90 and abs(fix.longitude) <= 360):
            return
        self.seen = fix.stamp
        if self._is_repeat(fix):
            return
        altitude = fix.altitude if abs(fix.altitude) < 1e5 else self.origin[2]
        point = _Point(fix.stamp, *east_north_up((fix.latitude, fix.longitude, altitude), self.origin))
        if (last := self._latest) is not None:
            reach = JUMP_MARGIN + MAX_SPEED * (fix.stamp - last.stamp) / SECOND
            if math.hypot(point.east - last.east, point.north - last.north) > reach:
                self._jumps += 1
                if self._jumps < JUMPS_TO_BELIEVE:
                    self._place = None  # so that its copies count too
                    return
                self._points.clear()
        self._jumps, self._latest = 0, point
        if self._points:
            since = (fix.stamp - self._points[-1].stamp) / SECOND
            if since < min(max(self._pause / 5, SHORTEST_BUNCH), LONGEST_BUNCH):
                self._bunches[-1] += 1
                return
            self._pause = since
        self._bunches.append(1)
        self._points.append(point)
        while len(self._points) > 2 and fix.stamp - self._points[0].stamp > VELOCITY_WINDOW * SECOND:
            self._points.popleft()
        self._fit_velocity()

    def position_at(self, stamp: int) -> np.ndarray | None:
        """(3,) m: the last fix, carried forward to `stamp`."""
        if self._latest is None or (age := (stamp - self._latest.stamp) / SECOND) > MAX_COAST:
            return None
        # Only the last fix of a bunch is fresh. Each that is still to come makes this one a period older.
        usual = min(self._bunches[0], self._bunches[1])
        age += self._pause * max(usual - self._bunches[2], 0) / usual
        position = np.array(self._latest[1:])
        if self.velocity is not None and age:
            position[:2] += self.velocity * age
        return position

    def _is_repeat(self, fix: Fix) -> bool:
        """The same place again is a copy until the next fix is overdue. Then the vehicle has stopped."""
        since = (fix.stamp - self._moved) / SECOND
        if (fix.latitude, fix.longitude) == self._place:
            return since < self._longest_repeat
        if self._place is not None:
            self._longest_repeat = min(1.5 * max(since, self._pause), LONGEST_REPEAT)
        self._place, self._moved = (fix.latitude, fix.longitude), fix.stamp
        return False

    def _fit_velocity(self) -> None:
        if len(self._points) < 2:
            self.velocity = None
            return
        times = [(point.stamp - self.seen) / SECOND for point in self._points]
        mean = sum(times) / len(times)
        east = north = spread = 0.0
        for time, (_, x, y, _) in zip(times, self._points, strict=True):
            lever = time - mean
            east, north, spread = east + lever * x, north + lever * y, spread + lever * lever
        east, north = east / spread, north / spread
        self.velocity = np.array([east, north])
        if math.hypot(east, north) > MOVING_SPEED:
            self.course = math.atan2(north, east)


class TurnRate:
    WINDOW = SECOND // 5

    def __init__(self) -> None:
        self._headings: deque[tuple[int, float]] = deque()

    def update(self, stamp: int, heading: float | None) -> float:
        """rad/s over the last moments; 0 until two headings are known."""
        if heading is None:
            return 0.0
        while len(self._headings) > 1 and stamp - self._headings[0][0] > self.WINDOW:
            self._headings.popleft()
        self._headings.append((stamp, heading))
        then, earlier = self._headings[0]
        return math.remainder(heading - earlier, math.tau) * SECOND / (stamp - then) if stamp > then else 0.0
