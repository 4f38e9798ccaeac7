"""Small scenes whose every vehicle is placed by hand, and their bags read back as a user would."""

import math
from collections import defaultdict
from importlib.util import find_spec

import numpy as np
import pymap3d
import pytest
import yaml
from rosbags.highlevel import AnyReader

from beam_tracking_ros.api.simulation import simulate
from beam_tracking_ros.recordings.reader import Bag
from beam_tracking_ros.sensing.readings import DriveNumber, Stamped
from beam_tracking_ros.sensing.site import Site

needs_sionna = pytest.mark.skipif(find_spec("sionna") is None, reason="needs the 'sim' extra")

LENGTHS = {"car": 4.5, "truck": 10.0}
STATION = (3.0, -2.0, 4.0)
ANTENNA_Z = 1.8


def write_trace(path, vehicles, duration):
    """A SUMO trace of vehicles (type, centre at time 0, velocity); one that stands faces east."""
    lines = ["<fcd-export>"]
    for time in np.linspace(0, duration, 5):
        lines.append(f'<timestep time="{time}">')
        for number, (kind, centre, velocity) in enumerate(vehicles):
            yaw = math.atan2(velocity[1], velocity[0])
            nose = np.add(centre, np.multiply(velocity, time))
            nose += LENGTHS[kind] / 2 * np.array([math.cos(yaw), math.sin(yaw)])
            place = f'x="{nose[0]}" y="{nose[1]}" angle="{90 - math.degrees(yaw)}"'
            lines.append(f'<vehicle id="v{number}" type="{kind}" {place}/>')
        lines.append("</timestep>")
    path.write_text("\n".join([*lines, "</fcd-export>"]))


def stage(folder, vehicles, **values):
    """The one drive of a scene without noise, whose base station looks north."""
    folder.mkdir(exist_ok=True)
    scene = {
        "episodes": 1,
        "step": 0.125,
        "steps": 1,
        "noise": False,
        "area": {"x": [-40, 40], "y": [0, 40]},
        "base_stations": [{"position": list(STATION), "yaw": math.pi / 2}],
        "traffic": {"sumo": "trace.xml"},
    } | values
    write_trace(folder / "trace.xml", vehicles, scene["step"] * scene["steps"])
    (folder / "scene.yaml").write_text(yaml.safe_dump(scene))
    simulate(folder / "scene.yaml", folder / "bag")
    (drive,) = read_drives(folder / "bag")
    drive["line_of_sight"] = line_of_sight(folder / "bag")
    return drive


def read_drives(path):
    """For each drive: its "site", its "number", and its readings by sensor."""
    drives = []
    with Bag(path) as bag:
        for reading, _ in bag.readings():
            if isinstance(reading, Site):
                drives.append(defaultdict(list, site=reading))
            elif isinstance(reading, DriveNumber):
                drives[-1]["number"] = reading.number
            elif isinstance(reading, Stamped):
                drives[-1][reading.sensor].append(reading)
    return drives


def messages(path):
    with AnyReader([path]) as reader:
        return [(connection.topic, time, bytes(raw)) for connection, time, raw in reader.messages()]


def line_of_sight(path):
    return [bool(raw[4]) for topic, _, raw in messages(path) if topic == "/truth/line_of_sight"]


def powers(drive):
    return np.array([report.powers for report in drive["radio"]])


def fixes(drive):
    """(n, 3) in the site frame."""
    places = np.array([(fix.latitude, fix.longitude, fix.altitude) for fix in drive["gnss"]])
    return np.column_stack(pymap3d.geodetic2enu(*places.T, *drive["site"].base_station))


def dft_beam(sines):
    return np.rint(-32 * np.asarray(sines)).astype(int) % 64
