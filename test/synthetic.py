"""A small street written from closed formulas, so that tests know the right beam without the product's help.

The base station looks north at cars on a road 12 m away. Its 32 beams span 90 degrees.
"""

import numpy as np
from pymap3d import enu2geodetic

from beam_tracking_ros.radio.codebook import Codebook
from beam_tracking_ros.recordings.writer import BagWriter
from beam_tracking_ros.sensing.readings import SECOND, Cloud, Fix, Report
from beam_tracking_ros.sensing.site import Grid, Site

BASE_STATION = (48.1, 11.5, 500.0)
BEAMS = 32
STEP = SECOND // 10
ANGLES = np.linspace(-np.pi / 4, np.pi / 4, BEAMS)
GRID = Grid(origin=(-16.0, -2.0, -3.5), step=(1.0, 1.0, 1.0), shape=(33, 20, 5))


def street_site(**changes):
    codebook = Codebook(kind="sector", beams=BEAMS, elements=16)
    stated = {"name": "street", "base_station": BASE_STATION, "array_yaw": np.pi / 2, "codebook": codebook}
    return Site(**stated | changes)


def true_powers(east, north):
    """dB: a parabolic main lobe over a floor."""
    off = (ANGLES - np.arctan2(-east, north)) / np.radians(3)
    return (-40 - np.minimum(off**2, 18)).astype(np.float32)


def street_drive(number, frames=30, lidar=False, seed=0, road=12.0, start=None):
    """The readings of one pass, a list for each frame, with the report last."""
    random = np.random.default_rng([seed, number])
    start = (1_700_000_000 + number * (frames // 10 + 10)) * SECOND if start is None else start
    sweep = random.uniform(0.7, 1.0) * np.cos(np.linspace(0, np.pi * max(frames / 30, 1), frames))
    north = road + random.uniform(-1, 1)
    for index, east in enumerate(0.85 * road * sweep * random.choice([-1, 1])):
        stamp = start + index * STEP
        readings = [
            Fix(stamp, *map(float, enu2geodetic(east + random.normal(0, 0.1), north, -2.5, *BASE_STATION)))
        ]
        if lidar:
            car = random.uniform((-2, -1, -1), (2, 1, 0), (60, 3)) + np.array([east, north, -2.5])
            readings.append(Cloud(stamp, "site", car.astype(np.float32)))
        powers = true_powers(east, north) + random.normal(0, 0.05, BEAMS).astype(np.float32)
        yield [*readings, Report(stamp, powers)]


def write_street_bag(path, drives=12, site=None, change=None, **pass_settings):
    """`change(number, frame, reading)` may give another reading, or None to leave it out."""
    site = site or street_site(grid=GRID if pass_settings.get("lidar") else None)
    with BagWriter(path) as writer:
        for number in range(drives):
            writer.start_drive(number, site)
            for frame, readings in enumerate(street_drive(number, **pass_settings)):
                for reading in readings:
                    reading = change(number, frame, reading) if change else reading
                    if reading is not None:
                        writer.write(reading)
    return path
