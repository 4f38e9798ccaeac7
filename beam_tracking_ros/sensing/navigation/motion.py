"""The vehicle's position, velocity and heading in the site frame, from its GNSS track."""

import math
from collections import deque

import numpy as np

from beam_tracking_ros.sensing.navigation.geodesy import east_north_up
from beam_tracking_ros.sensing.readings import SECOND, Fix

VELOCITY_WINDOW = 0.45  # s of track that the velocity is fitted to
MOVING_SPEED = 1.0  # m/s; below it the track's direction is noise, and the heading is held
MAX_SPEED = 100.0  # m/s
JUMP_MARGIN = 15.0  # m; raw GNSS really does step by up to about 11 m
JUMPS_TO_BELIEVE = 3  # this many fixes in a row far from the track start a new one
MAX_COAST = 2.0  # s without a good fix before the position is unknown


class Track:
    """One drive's fixes. `origin` is the site frame's latitude, longitude and altitude."""

    def __init__(self, origin: tuple[float, float, float]) -> None:
        self.origin = origin
        self.velocity: np.ndarray | None = None  # (2,) m/s, east and north
        self.course: float | None = None  # rad anticlockwise from east
        self._points: deque[tuple[int, float, float, float]] = deque()  # stamp, east, north, up
        self.seen = -1  # the stamp of the last valid fix
        self._jumps = 0

    def add(self, fix: Fix) -> None:
        """Take a fix, unless it was seen before, is invalid or is an outlier."""
        if fix.stamp <= self.seen or not (abs(fix.latitude) <= 90 and abs(fix.longitude) <= 360):
            return
        self.seen = fix.stamp
        altitude = fix.altitude if abs(fix.altitude) < 1e5 else self.origin[2]
        east, north, up = east_north_up((fix.latitude, fix.longitude, altitude), self.origin)
        if self._points:
            stamp, last_east, last_north, _ = self._points[-1]
            reach = JUMP_MARGIN + MAX_SPEED * (fix.stamp - stamp) / SECOND
            if math.hypot(east - last_east, north - last_north) > reach:
                self._jumps += 1
                if self._jumps < JUMPS_TO_BELIEVE:
                    return
                self._points.clear()
        self._jumps = 0
        self._points.append((fix.stamp, east, north, up))
        while len(self._points) > 2 and fix.stamp - self._points[0][0] > VELOCITY_WINDOW * SECOND:
            self._points.popleft()
        self._fit_velocity()

    def position_at(self, stamp: int) -> np.ndarray | None:
        """(3,) m: the last fix, carried forward to `stamp`."""
        if not self._points:
            return None
        last, *coordinates = self._points[-1]
        age = (stamp - last) / SECOND
        if age > MAX_COAST:
            return None
        position = np.array(coordinates)
        if self.velocity is not None and age:
            position[:2] += self.velocity * age
        return position

    def _fit_velocity(self) -> None:
        if len(self._points) < 2:
            self.velocity = None
            return
        times = [(point[0] - self.seen) / SECOND for point in self._points]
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
