"""Inputs for the speed benchmarks, and the plain ways of doing things that we compare with."""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from beam_tracking_ros.nodes.ros.parameters import DEMO_DRIVE
from beam_tracking_ros.radio.codebook import Codebook
from beam_tracking_ros.recordings.codecs import encode, point_cloud_bytes
from beam_tracking_ros.recordings.reader import Bag
from beam_tracking_ros.recordings.writer import BagWriter
from beam_tracking_ros.sensing.readings import SECOND, Cloud, Fix, Report, Stamped
from beam_tracking_ros.sensing.site import Grid, Site

PAPER_GRID = Grid(origin=(-43.5, -40.0, -5.0), step=(0.25, 0.25, 1.0), shape=(348, 320, 10))
# Where x, y and z lie in a point, and its size, for common drivers.
LAYOUTS = {"xyzi": 16, "hesai": 26, "velodyne": 32, "ouster": 48}
FRAMES = 100

Message = tuple[str, str, bytes]  # topic, type, CDR


def demo_frames(points: int, layout: str = "xyzi") -> tuple[Site, list[list[Message]], np.ndarray]:
    """The demo drive with its clouds thickened to `points`: the site, each frame's sensors, the powers."""
    random = np.random.default_rng(0)
    kind = np.dtype({"names": list("xyz"), "formats": ["<f4"] * 3, "itemsize": LAYOUTS[layout]})
    with Bag(DEMO_DRIVE) as bag:
        readings = [reading for reading, _ in bag.readings()]
    site = next(reading for reading in readings if isinstance(reading, Site))
    stamped = sorted((each for each in readings if isinstance(each, Stamped)), key=lambda each: each.stamp)
    frames, powers = [], []
    count = min(FRAMES, 200_000_000 // (points * kind.itemsize))
    for _, group in itertools.islice(itertools.groupby(stamped, lambda each: each.stamp), count):
        messages = []
        for reading in sorted(group, key=lambda each: isinstance(each, Cloud)):  # the cloud comes last
            if isinstance(reading, Report):
                powers.append(reading.powers)
            elif isinstance(reading, Cloud):
                table = np.zeros(points, kind)
                dense = reading.points[np.linspace(0, len(reading.points) - 1, points).astype(int)]
                table["x"], table["y"], table["z"] = (dense + random.normal(0, 0.05, dense.shape)).T
                messages.append(
                    (*encode(reading)[:2], point_cloud_bytes(reading.stamp, reading.frame_id, table))
                )
            elif reading.sensor in ("gnss", "heading"):
                messages.append(encode(reading))
        frames.append(messages)
    return site, frames, np.array(powers)


def plain_voxels(points: np.ndarray, pose: np.ndarray, grid: Grid) -> np.ndarray:
    """As one would first write it."""
    points = points[np.isfinite(points).all(axis=1)] @ pose[:3, :3].T + pose[:3, 3]
    cells = np.round((points - grid.origin) / grid.step).astype(int)
    cells = cells[((cells >= 0) & (cells < grid.shape)).all(axis=1)]
    voxels = np.zeros(grid.shape, np.int8)
    voxels[cells[:, 0], cells[:, 1], cells[:, 2]] = -1
    return voxels


def passing_car(frames: int, beams: int, seed: int, step: int = SECOND // 10) -> list[tuple[Fix, Report]]:
    """Position and powers of a car that passes a 90 degree sector 15 m away. Stamps start at zero."""
    random = np.random.default_rng(seed)
    east = 14 * random.choice([-1, 1]) * np.cos(np.linspace(0, random.uniform(2.5, 3.1), frames))
    return _car_at(east, np.arange(frames) * step, beams, random)


def endless_car(beams: int, step: int) -> Iterator[tuple[Fix, Report]]:
    """One unbroken drive, to and fro in that sector at a changing pace."""
    random = np.random.default_rng(0)
    for first in itertools.count(1, 100):
        stamps = np.arange(first, first + 100) * step
        seconds = stamps / SECOND
        yield from _car_at(14 * np.cos(0.5 * seconds + 4 * np.sin(seconds / 23)), stamps, beams, random)


def _car_at(
    east: np.ndarray, stamps: np.ndarray, beams: int, random: np.random.Generator
) -> list[tuple[Fix, Report]]:
    off = (np.linspace(-np.pi / 4, np.pi / 4, beams) - np.arctan2(-east, 15)[:, None]) / 0.06
    powers = (random.normal(-50, 0.1, off.shape) - np.minimum(off**2, 15)).astype(np.float32)
    longitudes = (east + random.normal(0, 0.2, len(east))) / 111_320
    return [
        (Fix(stamp, 15 / 110_574, longitude, 0.0), Report(stamp, sweep))
        for stamp, longitude, sweep in zip(stamps.tolist(), longitudes.tolist(), powers, strict=True)
    ]


def street_site(beams: int) -> Site:
    codebook = Codebook(kind="sector", beams=beams, elements=16)
    return Site(name="street", base_station=(0.0, 0.0, 0.0), array_yaw=np.pi / 2, codebook=codebook)


def write_street(path: Path, drives: int, beams: int = 64, seed: int = 0, frames: int = 50) -> Path:
    with BagWriter(path) as writer:
        for number in range(drives):
            writer.start_drive(number, street_site(beams))
            for reading in itertools.chain(*passing_car(frames, beams, 1000 * seed + number)):
                writer.write(replace(reading, stamp=reading.stamp + (1 + number) * 100 * SECOND))
    return path


def write_long_drive(path: Path, seconds: float) -> Path:
    """At 10 Hz."""
    with BagWriter(path) as writer:
        writer.start_drive(0, street_site(64))
        for slot in itertools.islice(endless_car(64, SECOND // 10), round(10 * seconds)):
            for reading in slot:
                writer.write(reading)
    return path


def write_deepsense_arrays(folder: Path, drives: int) -> None:
    """Made-up passes in the layout of DeepSense's per-scenario arrays."""
    samples = [sample for number in range(drives) for sample in passing_car(50, 64, number)]
    arrays = {
        "seq_index": np.repeat(np.arange(1, drives + 1), 50),
        "unit1_pwr_60ghz": np.array([10 ** (report.powers / 10) for _, report in samples]),
        "unit1_loc": np.full((len(samples), 2), 1.0),
        "unit2_loc": np.array([(1 + fix.latitude, 1 + fix.longitude) for fix, _ in samples]),
    }
    folder.mkdir(parents=True)
    for name, array in arrays.items():
        np.save(folder / f"scenario1_{name}_1-{len(samples)}.npy", array)
