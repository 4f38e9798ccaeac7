"""The link as the tracked array sees it."""

from typing import Any, NamedTuple

import numpy as np

from beam_tracking_ros.radio.codebook import Codebook
from beam_tracking_ros.tracking.model.card import HORIZONS

MAX_DISTANCE = 1e4  # m; a position farther from the base station is a fault
_HORIZONS = np.arange(HORIZONS, dtype=np.float32)[:, None]


class Motion(NamedTuple):
    """The vehicle in the site frame, NaN where unknown. `Motion(*rows.T)` names stored rows (n, 7)."""

    east: Any  # m from the base station
    north: Any
    up: Any
    east_speed: Any  # m/s
    north_speed: Any
    heading: Any  # rad anticlockwise from east
    turn_rate: Any  # rad/s


class Place(NamedTuple):
    """The link's far end in the array's frame, x along its broadside. Stored as rows, like `Motion`."""

    x: Any  # m
    y: Any
    z: Any
    vx: Any  # m/s
    vy: Any
    east: Any  # m; the vehicle's own position if the array rides on it, else 0
    north: Any


PLACE_SIZE = len(Place._fields)


def link_place(motion: np.ndarray, yaw: float | np.ndarray, on_vehicle: bool) -> np.ndarray:
    """Rows of `Place` from rows of `Motion`, for an array turned by `yaw`. All NaN without a position."""
    vehicle = Motion(*motion.T)
    position, velocity = vehicle.east + 1j * vehicle.north, vehicle.east_speed + 1j * vehicle.north_speed
    velocity[np.isnan(velocity)] = 0
    if on_vehicle:
        turn = -np.exp(-1j * (vehicle.heading + yaw))
        height, own, position = -vehicle.up, position, position * turn
        velocity = velocity * turn - 1j * vehicle.turn_rate * position
    else:
        turn = np.exp(-1j * yaw)
        height, own, position, velocity = (
            vehicle.up,
            np.zeros_like(position),
            position * turn,
            velocity * turn,
        )
    place = Place(position.real, position.imag, height, velocity.real, velocity.imag, own.real, own.imag)
    return np.where(np.abs(position) < MAX_DISTANCE, place, np.nan).T.astype(np.float32, order="C")


def path_ahead(place: np.ndarray, step: float) -> np.ndarray:
    """(n, horizons, 2): the far end's x and y at each horizon, at its present velocity."""
    return place[:, None, :2] + place[:, None, 3:5] * (_HORIZONS * step)


class DirectBeam:
    """The fractional rank of the beam that points along the direct path, where a link has one array."""

    def __init__(self, codebook: Codebook) -> None:
        angles = codebook.beam_angles
        self.known = angles is not None and len(codebook.parts) == 1
        if angles is None or not self.known:
            return
        # A linear array resolves the sine only; one that is planar, or looks behind itself, the azimuth.
        is_planar = codebook.beam_elevations is not None and bool(np.ptp(codebook.beam_elevations))
        self._by_sine = not is_planar and bool(np.abs(angles).max() <= np.pi / 2 + 1e-6)
        aims = np.sort(np.sin(angles) if self._by_sine else angles)
        self._first = (aims[0] + aims[-1]) / 2 - np.pi if is_planar else aims[0]  # where a turn begins
        margin = codebook.beams / 4  # the direct path may run past a sector's edge
        reach = margin * np.ptp(aims) / (codebook.beams - 1)
        self._aims = np.r_[aims[0] - reach, aims, aims[-1] + reach]
        self._ranks = np.r_[-margin, np.arange(codebook.beams), codebook.beams - 1 + margin]

    def __call__(self, path: np.ndarray, height: np.ndarray) -> np.ndarray:
        """(n, horizons) from `path_ahead` and the far end's height (n,); NaN where it cannot be told."""
        if not self.known:
            return np.full(path.shape[:2], np.nan, np.float32)
        x, y = path[..., 0], np.where(np.isnan(height[:, None]), np.nan, path[..., 1])
        if self._by_sine:
            aims = y / np.sqrt(x * x + y * y + (height * height + 1e-6)[:, None])
        else:
            aims = (np.arctan2(y, x) - self._first) % (2 * np.pi) + self._first
        return np.interp(aims, self._aims, self._ranks).astype(np.float32)


class Course(NamedTuple):
    """How the far ends of n links move, seen from the array. Each field is (n,), and 0 where not `known`."""

    known: np.ndarray
    bearing: np.ndarray  # rad anticlockwise
    turn: np.ndarray  # the bearing's rate, rad/s
    velocity: np.ndarray  # m/s, as x + iy
    position: np.ndarray  # m

    @classmethod
    def of(cls, place: np.ndarray) -> "Course":
        """From `link_place`."""
        known = np.isfinite(place[:, 0])
        x, y, _, vx, vy, _, _ = Place(*np.where(known[:, None], place, 0).T)
        return cls._at(known, x + 1j * y, vx + 1j * vy)

    def seen_from(self, origin: complex) -> "Course":
        """From another array of the link, which stands there in this one's frame."""
        return self._at(self.known, self.position - origin * self.known, self.velocity) if origin else self

    @classmethod
    def _at(cls, known: np.ndarray, position: np.ndarray, velocity: np.ndarray) -> "Course":
        turn = (velocity * position.conj()).imag / (np.square(np.abs(position)) + 1)
        return cls(known, np.angle(position), turn, velocity, position)
