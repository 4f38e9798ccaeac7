"""One sample's files, each as a reading."""

from pathlib import Path

import numpy as np

from beam_tracking_ros.common.errors import InputError, check_limit
from beam_tracking_ros.common.limits import MAX_CUBE_SAMPLES, MAX_YAML_BYTES
from beam_tracking_ros.datasets.dataset import power_report
from beam_tracking_ros.datasets.deepsense import testbed
from beam_tracking_ros.recordings.array_files import read_array
from beam_tracking_ros.recordings.codecs.clouds import planar_points
from beam_tracking_ros.recordings.scans import SCAN_SUFFIXES, read_scan
from beam_tracking_ros.sensing.readings import Cloud, Fix, RadarCube, Report
from beam_tracking_ros.sensing.site import Chirp

LIDAR_FRAME, RADAR_FRAME = "lidar", "radar"
_FOOT = 0.3048  # m
_A_TURN = 6.3  # rad, with room for rounding


def _numbers(path: Path) -> np.ndarray:
    check_limit("bytes", path.stat().st_size, MAX_YAML_BYTES)
    try:
        return np.array(path.read_text(encoding="utf-8-sig").split(), float)
    except ValueError:
        raise InputError("it is not a list of numbers") from None


def read_position(path: Path) -> tuple[float, float]:
    return testbed.position_of(_numbers(path))


def read_fix(path: Path, stamp: int) -> Fix:
    return testbed.fix_at(stamp, read_position(path))


def read_height(path: Path) -> float:
    """m. The drone's flight log is in feet."""
    numbers = _numbers(path)
    if numbers.shape != (1,) or not np.isfinite(numbers[0]):
        raise InputError("it is not one height")
    return float(numbers[0]) * _FOOT


def read_linear_powers(path: Path) -> np.ndarray:
    powers = _numbers(path)
    if len(powers) != testbed.BEAMS:
        raise InputError(f"it holds {len(powers)} powers, not {testbed.BEAMS}")
    return powers


def read_powers(path: Path, stamp: int) -> Report:
    return power_report(stamp, read_linear_powers(path))


def _likeness_to_angles(column: np.ndarray) -> tuple[bool, bool, float]:
    """To sort by, the surest sign first: angles stay within a turn, may be negative, and run one way."""
    values = column[np.isfinite(column)].astype(float)
    return (
        bool((np.abs(values) < _A_TURN).all()),
        bool((values < 0).any()),
        abs(np.sign(np.diff(values)).sum()),
    )


def read_lidar(path: Path, stamp: int) -> Cloud:
    """A 3-D scan, or a 2-D one of angles and ranges. Downloads differ in which of the two comes first."""
    if path.suffix.lower() in SCAN_SUFFIXES:
        return Cloud(stamp, LIDAR_FRAME, read_scan(path))
    scan = read_array(path, "data" if path.suffix.lower() == ".mat" else None)
    if scan.ndim != 2 or scan.shape[1] != 2 or scan.dtype.kind == "c":
        raise InputError(f"its shape is {scan.shape}, not a column of angles and one of ranges")
    angles, ranges = sorted(scan.T, key=_likeness_to_angles, reverse=True)
    if not _likeness_to_angles(angles)[0]:
        raise InputError("neither of its columns holds angles in radians")
    with np.errstate(invalid="ignore", over="ignore"):
        return Cloud(stamp, LIDAR_FRAME, planar_points(angles, ranges))


def read_radar(path: Path, stamp: int) -> RadarCube:
    cube = read_array(path, "data" if path.suffix.lower() == ".mat" else None)
    antennas = Chirp().antennas
    if cube.ndim != 3 or len(cube) != antennas or not cube.size:
        raise InputError(f"its shape is {cube.shape}, not {antennas} antennas by samples by chirps")
    check_limit("radar samples", cube.size, MAX_CUBE_SAMPLES)
    rows = cube.transpose(0, 2, 1).reshape(-1, cube.shape[1])
    return RadarCube(stamp, RADAR_FRAME, rows.astype(np.complex64))
