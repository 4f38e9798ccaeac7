"""A roadside rig drawn from closed formulas: a red car before a wall, in a camera, a LIDAR and a radar."""

import numpy as np
from synthetic import STEP, street_site, true_powers

from beam_tracking_ros.recordings.writer import BagWriter
from beam_tracking_ros.sensing.readings import SECOND, Cloud, Picture, RadarPoints, Report
from beam_tracking_ros.sensing.site import Mount

WIDTH, HEIGHT, GROUND = 256, 96, -3.0
FOCAL = WIDTH / 2 / np.tan(1.745 / 2)


def rig_site(name="street", **changes):
    mounts = {"rig": Mount(parent="site", rpy=(0, 0, np.pi / 2))}
    return street_site(name=name, base_station=None, mounts=mounts, ground_z=GROUND, **changes)


def picture_of(azimuth, distance, scenery=0):
    image = np.random.default_rng(scenery).integers(90, 170, (6, 16, 3), np.uint8).repeat(16, 0).repeat(16, 1)
    left, right = (WIDTH / 2 - FOCAL * np.tan(azimuth + side / distance) for side in (2, -2))
    image[52:64, max(round(left), 0) : max(round(right), 0)] = (20, 20, 220)
    return image


def scan_of(azimuth, distance, wall=25.0):
    """In the sensor's frame: the car's side, a wall and the road."""
    across = azimuth + np.linspace(-2, 2, 60) / distance
    car = np.c_[distance * np.cos(across), distance * np.sin(across), np.full(60, GROUND + 1.4)]
    along = np.linspace(-25, 25, 300)
    scenery = [
        np.c_[np.full(300, x), along, np.full(300, z)] for x, z in ((wall, 0), (8, GROUND), (15, GROUND))
    ]
    return np.concatenate([car, *scenery]).astype(np.float32)


def roadside_pass(number, frames=32, road=12.0, turn=0.0, scenery=0):
    """A list of readings for each frame, the report last. The sensors face `turn` rad off the array."""
    random = np.random.default_rng([scenery, number])
    north = road + random.uniform(-1, 1)
    bearings = np.linspace(-0.76, 0.76, frames) * random.choice([-1, 1]) + random.uniform(-0.025, 0.025)
    for index, bearing in enumerate(bearings):
        stamp = (1_700_000_000 + 100 * number) * SECOND + index * STEP
        azimuth, distance = bearing - turn, north / np.cos(bearing)
        echo = np.array([[distance * np.cos(azimuth), distance * np.sin(azimuth), 0]], np.float32)
        yield [
            Cloud(stamp, "rig", scan_of(azimuth, distance, 25.0 + 4 * scenery)),
            Picture(stamp, "rig", picture_of(azimuth, distance, scenery)),
            RadarPoints(stamp, "rig", echo, np.float32([3]), np.float32([30])),
            Report(stamp, true_powers(-north * np.tan(bearing), north)),
        ]


def crossing_passes(frames=32):
    """Two cars of one look pass each other: each frame's shared readings, and each car's report."""
    for index, bearing in enumerate(np.linspace(-0.7, 0.7, frames)):
        stamp, cars = 1_700_000_000 * SECOND + index * STEP, [(bearing, 11.5), (-bearing, 12.5)]
        seen = [(azimuth, north / np.cos(azimuth)) for azimuth, north in cars]
        first, second = (picture_of(*each) for each in seen)
        echoes = np.float32([[far * np.cos(azimuth), far * np.sin(azimuth), 0] for azimuth, far in seen])
        readings = [
            Cloud(stamp, "rig", np.concatenate([scan_of(*each) for each in seen])),
            Picture(stamp, "rig", np.where(first[..., :1] == 20, first, second)),
            RadarPoints(stamp, "rig", echoes, np.float32([3, 3]), np.float32([30, 30])),
        ]
        yield readings, [Report(stamp, true_powers(-north * np.tan(angle), north)) for angle, north in cars]


def write_roadside_bag(path, drives, site=None, without=(), **pass_settings):
    with BagWriter(path) as writer:
        for number in range(drives):
            writer.start_drive(number, site or rig_site())
            for readings in roadside_pass(number, **pass_settings):
                for reading in readings:
                    if reading.sensor not in without:
                        writer.write(reading)
    return path
