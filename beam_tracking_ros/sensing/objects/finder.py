"""Turns one sensor's readings into candidates."""

import math

import numpy as np

from beam_tracking_ros.sensing.maps.radar import STANDING, cube_points
from beam_tracking_ros.sensing.objects import settings
from beam_tracking_ros.sensing.objects.boxes import COLUMNS
from beam_tracking_ros.sensing.objects.clusters import ClusterDetector
from beam_tracking_ros.sensing.objects.pictures import MotionDetector
from beam_tracking_ros.sensing.objects.tracks import Tracks
from beam_tracking_ros.sensing.readings import SECOND, Candidates, Cloud, Picture, RadarCube, RadarPoints
from beam_tracking_ros.sensing.site import Chirp, Site
from beam_tracking_ros.sensing.synchroniser import DRIVE_GAP

MOST_POINTS = 40_000  # a denser cloud is thinned


class Finder:
    """Links that share a sensor share its finder: a reading that is no later than the last costs nothing."""

    def __init__(self, view: str) -> None:
        self._view = view
        self._stamp: int | None = None
        self._latest: Candidates | None = None
        self._motion: MotionDetector | None = None
        self._clusters: ClusterDetector | None = None  # unlike the light, its background outlasts a pause
        self._begin()

    def follow(self, stamp: int, boxes: np.ndarray, azimuths: np.ndarray) -> Candidates | None:
        """Of a detector's `boxes` (n, 4)."""
        if (seconds := self._advance(stamp, 0)) is not None:
            self._track(stamp, boxes, seconds, azimuths)
        return self._latest

    def search_picture(self, picture: Picture, azimuths: np.ndarray) -> Candidates | None:
        if (seconds := self._advance(picture.stamp, settings.LEAST_STEP)) is not None:
            self._motion = detector = self._motion or MotionDetector()
            boxes = detector.boxes(picture.image, seconds)
            self._track(picture.stamp - round(seconds * SECOND / 2), boxes, seconds, azimuths)
            self._note_rest(detector.restless, seconds)
        return self._latest

    def search_scan(
        self, scan: Cloud | RadarCube | RadarPoints, site: Site, pose: np.ndarray | None
    ) -> Candidates | None:
        """`pose` is the sensor's in the array's frame. Without it, the view is the sensor's own."""
        if (seconds := self._advance(scan.stamp, settings.LEAST_STEP)) is None:
            return self._latest
        self._clusters = detector = self._clusters or ClusterDetector()
        points, is_cloud = _points_of(scan, site.chirp or Chirp()), isinstance(scan, Cloud)
        is_aimed = pose is not None and site.array_yaw is not None
        if pose is not None:
            with np.errstate(invalid="ignore", over="ignore"):
                points = pose[:3, :3].astype(np.float32) @ points + pose[:3, 3:].astype(np.float32)
        turn = math.pi if (_looks_ahead(site) if is_aimed else not is_cloud) else math.tau  # rad in view
        boxes = detector.boxes(points, turn, seconds, has_road=is_cloud)
        self._track(scan.stamp, boxes, seconds, turn * (0.5 - COLUMNS) if is_aimed else np.zeros(0))
        return self._latest

    def _begin(self) -> None:
        self._tracks = Tracks(settings.JITTER[self._view], are_whole=self._view == "boxes")
        self._motion = None
        self._restless, self._resting = 0.0, False

    def _advance(self, stamp: int, least_step: float) -> float | None:
        """The seconds since the last reading that was used; None if this one is not."""
        step = DRIVE_GAP + 1 if self._stamp is None else stamp - self._stamp
        if self._resting and 0 <= step < settings.REST * SECOND:
            return None
        if abs(step) > DRIVE_GAP:
            self._begin()
            step = 0
        elif step <= least_step * SECOND:
            return None
        self._stamp, self._latest = stamp, None
        return step / SECOND

    def _track(self, stamp: int, boxes: np.ndarray, seconds: float, azimuths: np.ndarray) -> None:
        tracks = self._tracks
        tracks.add(boxes, seconds)
        places, speeds, _ = tracks.states.T.copy()
        ranges = tracks.boxes[:, 1] * (settings.REACH if self._view in ("lidar", "radar") else np.nan)
        errors = np.hypot(tracks.errors, self._motion.doubt if self._motion else 0)
        self._latest = Candidates(stamp, self._view, tracks.ids, places, speeds, errors, ranges, azimuths)

    def _note_rest(self, restless: float, seconds: float) -> None:
        self._restless += (restless - self._restless) * min(seconds / settings.RESTLESS_WINDOW, 1)
        if self._restless > settings.RESTLESS_MEAN:
            self._resting, self._latest = True, None


def _looks_ahead(site: Site) -> bool:
    """Whether the link has one array, whose beams all point into the half in front of it."""
    codebook = site.codebook
    if codebook is None or codebook.beam_angles is None or len(codebook.parts) > 1:
        return False
    return bool(np.abs(codebook.beam_angles).max() < math.pi / 2 - 1e-3)


def _points_of(scan: Cloud | RadarCube | RadarPoints, chirp: Chirp) -> np.ndarray:
    """(3, n) float32 in the sensor's frame: a LIDAR's returns, or what a radar sees move."""
    if isinstance(scan, RadarCube):
        points = cube_points(scan.iq, chirp, settings.ECHO_OVER_NOISE, settings.ECHO_SPAN)
    elif isinstance(scan, RadarPoints):
        points = scan.points[~(np.abs(scan.speeds) < STANDING)]
    else:
        points = scan.points
    # An odd stride meets every ring of a LIDAR. Drivers write (0, 0, 0) for "no return".
    thinned = np.array(points[:: len(points) // MOST_POINTS | 1].T, np.float32, order="C")
    return thinned.compress(thinned.any(axis=0), axis=1)
