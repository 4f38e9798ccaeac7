"""Readings in, frames out. The live node and every offline command run this same class."""

import math
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from operator import attrgetter

import numpy as np

from beam_tracking_ros.common.errors import InputError
from beam_tracking_ros.radio.numbering import as_listed
from beam_tracking_ros.sensing.clocks import ClockAligner
from beam_tracking_ros.sensing.frame import Frame
from beam_tracking_ros.sensing.maps.sector import pose_at_array
from beam_tracking_ros.sensing.navigation.heading import Compass, HeadingSources
from beam_tracking_ros.sensing.navigation.height import on_the_road, road_level, roof_height
from beam_tracking_ros.sensing.navigation.motion import Track, TurnRate
from beam_tracking_ros.sensing.navigation.poses import FrameTree, pose_matrix
from beam_tracking_ros.sensing.objects.boxes import Optics
from beam_tracking_ros.sensing.objects.finder import Finder
from beam_tracking_ros.sensing.powers import PowerScale
from beam_tracking_ros.sensing.readings import (
    CANDIDATE_VIEWS,
    BaseStationFix,
    Candidates,
    Cloud,
    Detections,
    DriveNumber,
    Fix,
    Heading,
    OwnPrior,
    Picture,
    PictureSize,
    RadarCube,
    RadarPoints,
    Reading,
    Report,
    Stamped,
    StaticTransforms,
)
from beam_tracking_ros.sensing.site import Site
from beam_tracking_ros.sensing.synchroniser import Bundle, Synchroniser

PLACED_SENSORS = ("lidar", "objects", "camera", "radar")
FLYING_HEIGHT = 15.0  # m above the array, from which a vehicle may not be on the road after all

Fused = Frame | Report | Candidates | OwnPrior


class Fusion:
    """A setting comes from `overrides` (parameters), else the topics, else `fallback` (the model).

    Powers in the wrong unit raise an InputError. With `keep_going` they are blanked, and the frames say why.
    """

    def __init__(
        self, overrides: Site | None = None, fallback: Site | None = None, keep_going: bool = False
    ) -> None:
        self._overrides, self._fallback = overrides or Site(), fallback or Site()
        self._keep_going = keep_going
        self._announced = self._surveyed = Site()  # from the topics `site` and `base_station/fix`
        self._powers = PowerScale()
        self._refusal: str | None = None  # of a report or of boxes, since the last frame
        self._optics = Optics()
        self.finders = {view: Finder(view) for view in CANDIDATE_VIEWS}  # links may share them
        self._heading_sources = HeadingSources()
        self._compass: Compass | None = None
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

    @property
    def delays(self) -> dict[str, float]:
        return self._clocks.delays

    def set_fallback(self, fallback: Site) -> None:
        self._fallback = fallback
        self._merge_site()

    def push(self, reading: Reading, received: int, hold: bool = False) -> list[Fused]:
        """The frames that this reading completes; then, for a report, the report on the frames' clock.

        With `hold`, the reading's own frame waits for `flush` or for the next frame.
        Boxes and priors go straight through: they make no frame, and no frame waits for them.
        """
        if isinstance(reading, Detections):
            return self._detected(reading, received)
        if isinstance(reading, OwnPrior):
            stamp = self._clocks.align(reading.sensor, reading.stamp, received)
            return [OwnPrior(stamp, np.nan_to_num(as_listed(reading.probabilities, self.site.codebook)))]
        if isinstance(reading, PictureSize):
            self._optics.note(reading)
            return []
        if isinstance(reading, Stamped):
            if isinstance(reading, Report):
                reading = self.understood(reading)
            elif isinstance(reading, Picture):
                self._optics.note(reading)
            elif isinstance(reading, Heading) and not self._heading_sources.accepts(reading, received):
                return []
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

    def understood(self, report: Report) -> Report:
        """The radio's report in dB, with its beams as the codebook lists them."""
        try:
            powers = self._powers.in_decibels(report, self._power_unit).powers
        except InputError as error:
            if not self._keep_going:
                raise
            self._refusal = str(error)
            powers = np.full_like(report.powers, np.nan)
        return Report(report.stamp, as_listed(powers, self.site.codebook))

    def search(self, frame: Frame, sensors: Iterable[str]) -> list[Candidates]:
        """What these `sensors` see in one of our frames. One that rides on the vehicle cannot see it."""
        found = []
        for sensor in () if frame.site.array_on_vehicle else sensors:
            reading, finder = frame.readings.get(sensor), self.finders[sensor]
            if frame.mounted_on.get(sensor) == "vehicle":
                continue
            try:
                if isinstance(reading, Picture):
                    found.append(finder.search_picture(reading, self._azimuths(reading.frame_id)))
                elif isinstance(reading, Cloud | RadarCube | RadarPoints):
                    found.append(finder.search_scan(reading, frame.site, pose_at_array(frame, sensor)))
            except InputError as error:  # a damaged reading costs the frame one sensor, not its forecast
                if (problem := f"{sensor}: {error}") not in frame.problems:
                    frame.problems.append(problem)
        return [each for each in found if each is not None]

    def follow(self, stamp: int, boxes: np.ndarray, frame_id: str) -> list[Candidates]:
        """A detector's `boxes` (n, 4), as shares of the picture."""
        found = self.finders["boxes"].follow(stamp, boxes, self._azimuths(frame_id))
        return [] if found is None else [found]

    def _detected(self, detections: Detections, received: int) -> list[Fused]:
        stamp = self._clocks.align(detections.sensor, detections.stamp, received)
        try:
            return [
                *self.follow(
                    stamp, self._optics.shares(detections, self.site.picture_size), detections.frame_id
                )
            ]
        except InputError as error:
            self._refusal = self._refusal or f"detections: {error}"
            return []

    def _azimuths(self, frame_id: str) -> np.ndarray:
        """Of a camera's columns, if it is fixed to the same thing as the array and both are stated."""
        site, placed = self.site, self._tree.resolve(frame_id, self.site.mounts or {})
        if (
            placed is None
            or site.array_yaw is None
            or (placed[0] == "vehicle") != bool(site.array_on_vehicle)
        ):
            return np.zeros(0)
        return self._optics.azimuths(pose_matrix((0, 0, 0), (0, 0, -site.array_yaw)) @ placed[1])

    def _place_base_station(self, fix: BaseStationFix) -> None:
        if not (abs(fix.latitude) <= 90 and abs(fix.longitude) <= 180):
            return
        place = (fix.latitude, fix.longitude, fix.altitude if math.isfinite(fix.altitude) else math.nan)
        # A receiver's own wander must not shake the site frame: move only for about 20 m or more.
        known = self._surveyed.base_station
        gains_altitude = self._surveyed.airborne is False and math.isfinite(place[2])
        if known is None or gains_altitude or math.dist(place[:2], known[:2]) > 2e-4:
            self._surveyed = Site(base_station=place)
            self._merge_site()

    def _merge_site(self) -> None:
        stated = self._overrides.over(self._announced.over(self._surveyed))
        site = stated.over(self._fallback)
        # Whoever gets the frames gets dB, and must not convert again what they record.
        self._power_unit = site.power_unit
        self.site = site.model_copy(update={"power_unit": "dB"}) if site.power_unit else site
        layers = (self._overrides, self._announced, self._surveyed, self._fallback)
        placing = next((layer for layer in layers if layer.base_station), site)
        self._has_altitude = placing.airborne is not False or bool((placing.base_station or (0, 0, 0))[2])
        # The grid of a model from elsewhere says nothing of this road.
        self._road = road_level(site if self._fallback.base_station else stated)
        self._roof = roof_height(site)
        # A simulation's fixes and its own base station share one datum.
        self._exact_altitudes = bool(site.simulated) and site.base_station == self._announced.base_station

    def _frame(self, bundle: Bundle) -> Frame:
        if bundle.starts_drive:
            self._drive, self._index, self._track = self._next_drive, 0, None
            self._next_drive += 1
            self._turn_rate, self._compass = TurnRate(), None
        else:
            self._index += 1
        problems = [self._refusal] if self._refusal else []
        self._refusal = None
        position, velocity, course = self._locate(bundle, problems)
        heading = self._heading(bundle, position, velocity, course, problems)
        turn_rate = self._turn_rate.update(bundle.stamp, heading)
        vehicle_pose = None
        if position is not None:
            antenna = self._on_vehicle(getattr(bundle.readings["gnss"], "frame_id", ""))
            position[2] = self._height(position[2], antenna, problems)
            vehicle_pose = None if heading is None else self._vehicle_pose(position, heading, antenna)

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
        """The antenna's position, velocity and course."""
        if "gnss" not in bundle.readings:
            return None, None, None
        origin = self.site.base_station
        if origin is None:
            problems.append("gnss: no base station; set site.base_station or publish base_station/fix")
            return None, None, None
        if self._track is None or self._track.origin != origin:
            self._track = Track(origin)
        for fix in bundle.fixes[bisect_right(bundle.fixes, self._track.seen, key=attrgetter("stamp")) :]:
            if isinstance(fix, Fix):
                self._track.add(fix)
        position = self._track.position_at(bundle.stamp)
        if position is None:
            problems.append("gnss: no valid fix")
            return None, None, None
        return position, self._track.velocity, self._track.course

    def _heading(
        self,
        bundle: Bundle,
        position: np.ndarray | None,
        velocity: np.ndarray | None,
        course: float | None,
        problems: list[str],
    ) -> float | None:
        measured = bundle.readings.get("heading")
        if not isinstance(measured, Heading) or not math.isfinite(measured.yaw):
            return course
        mount = self._on_vehicle(measured.frame_id)
        nose = None if mount is None else tuple(mount[0, :3].round(6).tolist())
        if self._compass is None or not self._compass.serves(measured, nose):
            self._compass = Compass(measured, nose)
        heading, fault = self._compass.update(measured, bundle.stamp, position, velocity, course)
        if fault:
            problems.append(f"heading: {fault}")
        # A recording of scattered frames has no track to learn the offset from, so it gets the result.
        bundle.readings["heading"] = Heading(measured.stamp, math.nan if heading is None else heading)
        return heading

    def _on_vehicle(self, frame_id: str) -> np.ndarray | None:
        """The frame's pose in base_link, if it is known to ride on the vehicle."""
        placed = self._tree.resolve(frame_id, self.site.mounts or {})
        return placed[1] if placed is not None and placed[0] == "vehicle" else None

    def _height(self, by_altitude: float, antenna: np.ndarray | None, problems: list[str]) -> float:
        """The antenna's z. Where nothing tells the road's level, it is level with the array."""
        site = self.site
        if site.airborne and not self._has_altitude:
            problems.append("gnss: site.airborne needs the base station's altitude; set site.base_station")
        elif site.airborne or (self._exact_altitudes and on_the_road(by_altitude, site.ground_z)):
            return by_altitude
        elif site.airborne is None and site.ground_z is None and by_altitude > FLYING_HEIGHT:
            problems.append(
                "gnss: the fixes are far above the array, but the vehicle is taken to be on the road; "
                "set site.airborne to true or false"
            )
        if self._road is None:
            return 0.0
        return self._road + (antenna[2, 3] if antenna is not None and antenna[2, 3] > 0 else self._roof)

    def _vehicle_pose(self, position: np.ndarray, heading: float, antenna: np.ndarray | None) -> np.ndarray:
        pose = pose_matrix(position.tolist(), (0.0, 0.0, heading))
        if antenna is not None:
            pose[:3, 3] -= pose[:3, :3] @ antenna[:3, 3]
        if self.site.ground_z is not None and not self.site.airborne:
            pose[2, 3] = self.site.ground_z
        return pose
