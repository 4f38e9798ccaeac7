"""Readings in, frames out. The live node and every offline command run this same class."""

import math
from bisect import bisect_right
from collections import Counter
from dataclasses import replace
from operator import attrgetter

import numpy as np

from beam_tracking_ros.sensing.clocks import ClockAligner
from beam_tracking_ros.sensing.frame import Frame
from beam_tracking_ros.sensing.navigation.motion import Track, TurnRate
from beam_tracking_ros.sensing.navigation.poses import FrameTree, pose_matrix
from beam_tracking_ros.sensing.readings import (
    BaseStationFix,
    DriveNumber,
    Fix,
    Heading,
    Reading,
    Report,
    Stamped,
    StaticTransforms,
)
from beam_tracking_ros.sensing.site import Site
from beam_tracking_ros.sensing.synchroniser import Bundle, Synchroniser

PLACED_SENSORS = ("lidar", "objects", "camera", "radar")


class Fusion:
    """A setting comes from `overrides` (parameters), else the topics, else `fallback` (the model)."""

    def __init__(self, overrides: Site | None = None, fallback: Site | None = None) -> None:
        self._overrides, self._fallback = overrides or Site(), fallback or Site()
        self._announced = Site()
        self._base_station: tuple[float, float, float] | None = None
        self._clocks = ClockAligner()
        self._synchroniser = Synchroniser()
        self._tree = FrameTree()
        self._track: Track | None = None
        self._turn_rate = TurnRate()
        self._next_drive = self._drive = self._index = 0
        self._merge_site()

    @property
    def waiting(self) -> bool:
        """Whether a frame is held for a sensor. Live, call `flush` if it still is after MAX_WAIT."""
        return self._synchroniser.waiting

    @property
    def dropped(self) -> Counter[str]:
        return self._synchroniser.dropped

    @property
    def clock_corrections(self) -> dict[str, float]:
        return self._clocks.corrections

    def set_fallback(self, fallback: Site) -> None:
        self._fallback = fallback
        self._merge_site()

    def push(self, reading: Reading, received: int, hold: bool = False) -> list[Frame | Report]:
        """The frames that this reading completes; then, for a report, the report on the frames' clock.

        With `hold`, the reading's own frame waits for `flush` or for the next frame.
        """
        if isinstance(reading, Stamped):
            stamp = self._clocks.align(reading.sensor, reading.stamp, received)
            if stamp != reading.stamp:
                reading = replace(reading, stamp=stamp)
            frames = [self._frame(bundle) for bundle in self._synchroniser.push(reading, hold)]
            return [*frames, reading] if isinstance(reading, Report) else [*frames]
        if isinstance(reading, StaticTransforms):
            for transform in reading.transforms:
                self._tree.add(transform)
            return []
        if isinstance(reading, BaseStationFix):
            self._place_base_station(reading)
            return []
        # These two describe what follows, so they must not reach back to a waiting frame.
        frames = self.flush()
        if isinstance(reading, DriveNumber):
            self._next_drive = reading.number
        else:
            self._announced = reading
            self._merge_site()
        return [*frames]

    def flush(self) -> list[Frame]:
        return [self._frame(bundle) for bundle in self._synchroniser.flush()]

    def _place_base_station(self, fix: BaseStationFix) -> None:
        if not (abs(fix.latitude) <= 90 and abs(fix.longitude) <= 180):
            return
        place = (fix.latitude, fix.longitude, fix.altitude if math.isfinite(fix.altitude) else 0.0)
        # A receiver's own wander must not shake the site frame: move only for about 20 m or more.
        if self._base_station is None or math.dist(place[:2], self._base_station[:2]) > 2e-4:
            self._base_station = place
            self._merge_site()

    def _merge_site(self) -> None:
        topics = self._announced.over(Site(base_station=self._base_station))
        self.site = self._overrides.over(topics).over(self._fallback)

    def _frame(self, bundle: Bundle) -> Frame:
        if bundle.starts_drive:
            self._drive, self._index, self._track = self._next_drive, 0, None
            self._next_drive += 1
            self._turn_rate = TurnRate()
        else:
            self._index += 1
        problems: list[str] = []
        position, velocity, heading = self._locate(bundle, problems)
        turn_rate = self._turn_rate.update(bundle.stamp, heading)
        vehicle_pose = self._vehicle_pose(bundle, position, heading)

        poses, mounted_on = {}, {}
        for sensor in PLACED_SENSORS:
            if (frame_id := getattr(bundle.readings.get(sensor), "frame_id", None)) is None:
                continue
            if (placed := self._tree.resolve(frame_id, self.site.mounts or {})) is None:
                problems.append(f"{sensor}: unknown frame '{frame_id}'; give its pose in site.mounts or tf")
                continue
            mounted_on[sensor], pose = placed
            if mounted_on[sensor] == "site":
                poses[sensor] = pose
            elif vehicle_pose is not None:
                poses[sensor] = vehicle_pose @ pose
            else:
                problems.append(f"{sensor}: it is on the vehicle, whose position or heading is not known")
        return Frame(
            bundle.stamp, self._drive, self._index, bundle.anchor, self.site, bundle.readings,
            poses, mounted_on, position, velocity, heading, turn_rate, vehicle_pose, problems,
        )  # fmt: skip

    def _locate(
        self, bundle: Bundle, problems: list[str]
    ) -> tuple[np.ndarray | None, np.ndarray | None, float | None]:
        """Position, velocity and heading. A measured heading beats the track's direction."""
        measured = bundle.readings.get("heading")
        heading = measured.yaw if isinstance(measured, Heading) and math.isfinite(measured.yaw) else None
        if "gnss" not in bundle.readings:
            return None, None, heading
        origin = self.site.base_station
        if origin is None:
            problems.append("gnss: no base station; set site.base_station or publish base_station/fix")
            return None, None, heading
        if self._track is None or self._track.origin != origin:
            self._track = Track(origin)
        for fix in bundle.fixes[bisect_right(bundle.fixes, self._track.seen, key=attrgetter("stamp")) :]:
            if isinstance(fix, Fix):
                self._track.add(fix)
        position = self._track.position_at(bundle.stamp)
        if position is None:
            problems.append("gnss: no valid fix")
            return None, None, heading
        return position, self._track.velocity, self._track.course if heading is None else heading

    def _vehicle_pose(
        self, bundle: Bundle, position: np.ndarray | None, heading: float | None
    ) -> np.ndarray | None:
        if position is None or heading is None:
            return None
        pose = pose_matrix(position.tolist(), (0.0, 0.0, heading))
        antenna = self._tree.resolve(getattr(bundle.readings["gnss"], "frame_id", ""), self.site.mounts or {})
        if antenna is not None and antenna[0] == "vehicle":
            pose[:3, 3] -= pose[:3, :3] @ antenna[1][:3, 3]
        if self.site.ground_z is not None:  # the road's height is known far better than a GNSS altitude
            pose[2, 3] = self.site.ground_z
        return pose
