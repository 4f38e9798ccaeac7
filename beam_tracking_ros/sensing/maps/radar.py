"""The radar's steps: clutter removed, then range-angle and range-velocity maps, from a cube or detections.

Both maps have rows of range in metres, so they mean the same for any cube size and chirp.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from beam_tracking_ros.common.errors import InputError
from beam_tracking_ros.radio.arrays import steering
from beam_tracking_ros.sensing.maps.sector import REACH
from beam_tracking_ros.sensing.readings import RadarPoints
from beam_tracking_ros.sensing.site import Chirp

SPEED_OF_LIGHT = 299_792_458.0
TOP_SPEED = 16.0  # m/s at the velocity map's edges; the right half moves away
SPAN = 50.0  # dB above the noise floor, at level 255
STANDING = 0.1  # m/s; slower detections are clutter
DETECTION_LEVELS = (15.0, 30.0, 45.0)  # dB: the weakest, one of unknown strength, the strongest
MAX_ANTENNAS = 256  # their covariance grows with the square
SINGLE_ECHO = 0.9  # share of a cell's power that one direction must explain
LOADING = 0.003  # of a row's power, added to its noise: it keeps sharpened peaks about a car wide


@dataclass(frozen=True, eq=False)
class Echoes:
    """What moves, by row of range, in units of the noise power."""

    covariance: np.ndarray  # (rows, antennas, antennas): it holds the power summed over chirps at every angle
    speeds: np.ndarray  # (rows, columns)

    def range_angle(self, sines: np.ndarray, sharpen: bool = False) -> np.ndarray:
        """(rows, sines) power. Plain, it is the angle FFT; sharpened, Capon's minimum-variance estimate."""
        rows, antennas, _ = self.covariance.shape
        vectors = steering(antennas, sines).T.astype(np.complex64)
        pairs = (vectors.conj()[:, None] * vectors).reshape(antennas**2, -1)
        if not sharpen:
            return (self.covariance.reshape(rows, -1) @ pairs).real
        loading = 1 + LOADING * np.einsum("rii->r", self.covariance).real[:, None, None]
        inverse = np.linalg.inv(self.covariance + loading * np.eye(antennas, dtype=np.float32))
        return 1 / (inverse.reshape(rows, -1) @ pairs).real - loading[:, 0]

    def maps(self, azimuths: np.ndarray, sharpen: bool = False) -> np.ndarray:
        """(2, rows, columns) uint8: range-angle at `azimuths` from the radar's nose, and range-velocity."""
        by_angle = self.range_angle(np.sin(azimuths), sharpen) * (np.cos(azimuths) > 0).astype(np.float32)
        powers = np.clip([by_angle, self.speeds], 1, 10 ** (SPAN / 10))
        return (np.log10(powers) * (2550 / SPAN) + 0.5).astype(np.uint8)


def cube_spectrum(iq: np.ndarray, chirp: Chirp) -> tuple[np.ndarray, np.ndarray, float]:
    """What moves in `RadarCube.iq`, by range within reach and by speed.

    Gives the spectrum (ranges, antennas, speeds), its power (ranges, speeds), and that of its noise.
    """
    from scipy import fft  # it keeps complex64, which NumPy 1 does not

    chirps, samples = len(iq) // chirp.antennas, iq.shape[1]
    if len(iq) % chirp.antennas or chirps < 2 or samples < 4 or chirp.antennas > MAX_ANTENNAS:
        raise InputError(
            f"a cube of {len(iq)} rows of {samples} samples is not {chirp.antennas} antennas (at most "
            f"{MAX_ANTENNAS}) of several chirps each: set site.chirp.antennas"
        )
    cube = iq.reshape(chirp.antennas, chirps, samples)
    with np.errstate(invalid="ignore", over="ignore"):
        moving = cube - cube.mean(axis=1, keepdims=True)  # clutter is the same in every chirp
        moving.view(np.float32)[...] *= np.repeat(np.hanning(samples), 2).astype(np.float32)
        ranges = fft.fft(moving, overwrite_x=True)[..., : len(_ranges(chirp, samples))]
        spectrum = fft.fft(np.ascontiguousarray(ranges.transpose(2, 0, 1)), overwrite_x=True)
        power = np.square(np.abs(spectrum)).mean(axis=1)
    if not np.isfinite(power.max()):
        raise InputError("the cube holds NaN or infinite samples: check the radar's driver")
    # Most cells hold only noise. The bound is for cubes without any.
    return spectrum, power, max(float(np.median(power[::2, ::2])), 1e-7 * float(power.max()), 1e-30)


def cube_echoes(iq: np.ndarray, chirp: Chirp, rows: int, columns: int) -> Echoes:
    """`iq` is `RadarCube.iq`."""
    spectrum, power, noise = cube_spectrum(iq, chirp)
    chirps = power.shape[1]
    by_range, by_speed = _resamplers(chirp, chirps, iq.shape[1], rows, columns)
    by_range = by_range / np.float32(noise)
    covariance = spectrum @ spectrum.conj().transpose(0, 2, 1) / np.float32(chirps)  # as summed over chirps
    pooled = (by_range @ covariance.reshape(len(covariance), -1).view(np.float32)).view(np.complex64)
    return Echoes(pooled.reshape(rows, chirp.antennas, -1), by_range @ (power @ by_speed))


def cube_points(iq: np.ndarray, chirp: Chirp, over_noise: float, span: float) -> np.ndarray:
    """(n, 3) m: a point for each cell of range and speed that holds a single echo.

    It must be `over_noise` dB above the noise, and within `span` dB of the strongest at its range.
    """
    spectrum, power, noise = cube_spectrum(iq, chirp)
    least = np.maximum(noise * 10 ** (over_noise / 10), power.max(axis=1, keepdims=True) / 10 ** (span / 10))
    bins, speeds = np.nonzero(power > least)
    cells = spectrum[bins, :, speeds]
    # One echo turns by the same phase from each antenna to the next; two in a cell do not.
    steps = cells[:, :-1] * cells[:, 1:].conj()
    single = np.abs(steps.sum(axis=1)) > SINGLE_ECHO * (chirp.antennas - 1) * power[bins, speeds]
    sines, ranges = np.angle(steps[single].sum(axis=1)) / np.pi, _ranges(chirp, iq.shape[1])[bins[single]]
    return np.column_stack([ranges * np.sqrt(1 - np.square(sines).clip(max=1)), ranges * sines, 0 * sines])


def point_echoes(detections: RadarPoints, rows: int, columns: int) -> Echoes:
    """Each moving detection as the echo that it would leave in a cube."""
    antennas, (weakest, unknown, strongest) = Chirp().antennas, DETECTION_LEVELS
    with np.errstate(invalid="ignore", over="ignore"):
        ranges = np.linalg.norm(detections.points, axis=1)
        kept = (detections.points[:, 0] > 0) & (ranges < REACH) & ~(np.abs(detections.speeds) < STANDING)
    row = np.minimum(((1 - ranges[kept] / REACH) * rows).astype(np.intp), rows - 1)
    power = 10 ** (np.nan_to_num(detections.strengths[kept], nan=unknown).clip(weakest, strongest) / 10)
    vectors = steering(antennas, detections.points[kept, 1] / ranges[kept])
    covariance = np.zeros((rows, antennas, antennas), np.complex64)
    np.add.at(covariance, row, power[:, None, None] * vectors[:, :, None] * vectors.conj()[:, None])
    column = (detections.speeds[kept] / TOP_SPEED + 1) * columns / 2
    speeds, shown = np.zeros((rows, columns), np.float32), (column >= 0) & (column < columns)
    np.add.at(speeds, (row[shown], column[shown].astype(np.intp)), power[shown])
    return Echoes(covariance, speeds)


def _ranges(chirp: Chirp, samples: int) -> np.ndarray:
    """m, of the range bins within reach."""
    step = SPEED_OF_LIGHT * chirp.sample_rate / (2 * chirp.slope * samples)
    return step * np.arange(min(samples, int(REACH / step) + 2))


@lru_cache(maxsize=8)
def _resamplers(chirp: Chirp, chirps: int, samples: int, rows: int, columns: int) -> tuple[np.ndarray, ...]:
    """(rows, range bins within reach), and (Doppler bins, columns)."""
    ranges = _ranges(chirp, samples)
    speed_step = SPEED_OF_LIGHT / (2 * chirp.carrier * chirp.period * chirps)
    speeds = speed_step * chirps * np.fft.fftfreq(chirps)
    row_ranges = REACH * (1 - (np.arange(rows) + 0.5) / rows)
    column_speeds = TOP_SPEED * ((2 * np.arange(columns) + 1) / columns - 1)
    return (
        _means(row_ranges, ranges, max(ranges[1], REACH / rows)),
        _means(column_speeds, speeds, max(speed_step, 2 * TOP_SPEED / columns)).T,
    )


def _means(wanted: np.ndarray, given: np.ndarray, width: float) -> np.ndarray:
    """(wanted, given) triangular weights: they interpolate coarse bins and average fine ones."""
    weights = np.maximum(1 - np.abs(wanted[:, None] - given) / width, 0)
    return (weights / np.maximum(weights.sum(axis=1, keepdims=True), 1)).astype(np.float32)
