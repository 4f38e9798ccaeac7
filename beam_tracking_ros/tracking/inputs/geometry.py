"""The link as the tracked array sees it."""

from typing import NamedTuple

import numpy as np

from beam_tracking_ros.radio.codebook import Codebook
from beam_tracking_ros.tracking.model.card import HORIZONS

PLACE_SIZE = 7
MAX_DISTANCE = 1e4  # m; a position farther from the base station is a fault
_HORIZONS = np.arange(HORIZONS, dtype=np.float32)[:, None]


def link_place(motion: np.ndarray, yaw: float | np.ndarray, on_vehicle: bool) -> np.ndarray:
    """(n, 7) from `Observation.motion` (n, 7): the far end's x, y, z, vx and vy in the array's frame, then
    the vehicle's east and north if the array rides on it. A row is all NaN without a position.
    """
    position = motion[:, 0] + 1j * motion[:, 1]
    velocity = motion[:, 3] + 1j * motion[:, 4]
    velocity[np.isnan(velocity)] = 0
    place = np.zeros((len(motion), PLACE_SIZE), np.float32)
    if on_vehicle:
        turn = np.exp(-1j * (motion[:, 5] + yaw))
        place[:, 2], place[:, 5:] = -motion[:, 2], motion[:, :2]
        position = -position * turn
        velocity = -velocity * turn - 1j * motion[:, 6] * position
    else:
        turn = np.exp(-1j * yaw)
        place[:, 2] = motion[:, 2]
        position, velocity = position * turn, velocity * turn
    place[:, 0], place[:, 1] = position.real, position.imag
    place[:, 3], place[:, 4] = velocity.real, velocity.imag
    place[~(np.abs(position) < MAX_DISTANCE)] = np.nan
    return place


def path_ahead(place: np.ndarray, step: float) -> np.ndarray:
    """(n, horizons, 2): the far end's x and y at each horizon, at its present velocity."""
    return place[:, None, :2] + place[:, None, 3:5] * (_HORIZONS * step)


class DirectBeam:
    """The fractional rank of the beam that points along the direct path."""

    def __init__(self, codebook: Codebook) -> None:
        angles = codebook.beam_angles
        self.known = angles is not None
        if angles is None:
            return
        # A linear array resolves the sine only; a codebook that looks behind itself resolves the azimuth.
        self._by_sine = bool(np.abs(angles).max() <= np.pi / 2 + 1e-6)
        pointing = np.sort(np.sin(angles) if self._by_sine else angles)
        self._first = pointing[0]
        margin = codebook.beams / 4  # the direct path may run past a sector's edge
        reach = margin * np.ptp(pointing) / (codebook.beams - 1)
        self._pointing = np.r_[pointing[0] - reach, pointing, pointing[-1] + reach]
        self._ranks = np.r_[-margin, np.arange(codebook.beams), codebook.beams - 1 + margin]

    def __call__(self, path: np.ndarray, height: np.ndarray) -> np.ndarray:
        """(n, horizons) from `path_ahead` and the far end's height (n,); NaN where it cannot be told."""
        if not self.known:
            return np.full(path.shape[:2], np.nan, np.float32)
        x, y = path[..., 0], path[..., 1]
        if self._by_sine:
            pointing = y / np.sqrt(x * x + y * y + (height * height + 1e-6)[:, None])
        else:
            pointing = (np.arctan2(y, x) - self._first) % (2 * np.pi) + self._first
        return np.interp(pointing, self._pointing, self._ranks).astype(np.float32)


class Course(NamedTuple):
    """How the far ends of n links move, seen from the array. Each field is (n,), and 0 where not `known`."""

    known: np.ndarray
    bearing: np.ndarray  # rad anticlockwise
    turn: np.ndarray  # the bearing's rate, rad/s
    velocity: np.ndarray  # m/s, as x + iy

    @classmethod
    def of(cls, place: np.ndarray) -> "Course":
        """From `link_place`."""
        known = np.isfinite(place[:, 0])
        x, y, _, vx, vy, _, _ = np.where(known[:, None], place, 0).T
        return cls(known, np.arctan2(y, x), (x * vy - y * vx) / (x * x + y * y + 1), vx + 1j * vy)
