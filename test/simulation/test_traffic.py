"""The built-in traffic, SUMO traces, and what the built-in scenes promise."""

import gzip
from pathlib import Path

import numpy as np
import pytest
from simulation.staged import needs_sionna

from beam_tracking_ros.common.errors import InputError
from beam_tracking_ros.simulation.scene_files import load_layouts
from beam_tracking_ros.simulation.traffic.casting import cast_episode
from beam_tracking_ros.simulation.traffic.driving import drive
from beam_tracking_ros.simulation.traffic.sumo import Trace
from beam_tracking_ros.simulation.world.world import World

CASES = Path(__file__).parents[1] / "cases" / "sumo"
TRACE = """<?xml version="1.0" encoding="UTF-8"?>
<fcd-export>
  <timestep time="100.00"><vehicle id="a" x="510" y="220" angle="0" type="DEFAULT_VEHTYPE"/></timestep>
  <timestep time="101.00">
    <vehicle id="a" x="510" y="230" angle="0" type="DEFAULT_VEHTYPE"/>
    <vehicle id="b" x="520" y="200" angle="270" type="city_Bus"/>
    <person id="p" x="0" y="0" angle="0"/>
  </timestep>
  <timestep time="102.00"><vehicle id="b" x="515" y="200" angle="270" type="city_Bus"/></timestep>
</fcd-export>"""


def casts(scene, count):
    return [cast_episode(scene, None, np.random.default_rng(seed)) for seed in range(count)]


def test_vehicles_vary_stop_and_never_collide():
    (scene,) = load_layouts("canyon", {"traffic.stops": 2})
    traffic = drive(scene, 40, np.random.default_rng(0))

    speeds = np.abs(np.diff(traffic.poses[..., 0], axis=0)) / np.diff(traffic.times)[:, None]
    assert set(traffic.kinds) == {"car", "bus", "truck"}
    assert 12 < np.nanmax(speeds) <= scene.traffic.speed[1]
    assert 0.02 < (speeds == 0).mean() < 0.5
    half_lengths = traffic.sizes[:, 0] / 2
    for x, y, _ in traffic.poses[::10].swapaxes(1, 2):
        same_lane = (np.abs(y - y[:, None]) < 1) & ~np.eye(len(y), dtype=bool)
        assert (np.abs(x - x[:, None]) > half_lengths + half_lengths[:, None])[same_lane].all()


def test_roundabout_cars_face_along_their_curves_at_up_to_60_km_an_hour():
    (scene,) = load_layouts("roundabout")
    (cast,) = casts(scene, 1)
    first, last = cast.traffic.at(0), cast.traffic.at(0.8)

    cars = cast.receivers
    speeds = np.linalg.norm(first.velocities[cars], axis=1)
    courses = (first.velocities[cars, 0] + 1j * first.velocities[cars, 1]) / speeds
    assert len(set(cars)) == 5
    assert speeds.max() <= 60 / 3.6
    np.testing.assert_allclose(courses, np.exp(1j * first.yaws[cars]), atol=0.02)
    assert np.median(np.abs(np.sin(last.yaws[cars] - first.yaws[cars]))) > 0.2


@needs_sionna
def test_a_fifth_of_the_canyons_links_are_blocked():
    (scene,) = load_layouts("canyon")
    world, clear = World(scene, 64), []
    for cast in casts(scene, 100):
        vehicles = cast.traffic.at(0.4)
        world.place(vehicles)
        clear += [*world.line_of_sight(np.array([vehicles.above_roof(car, 0.3) for car in cast.receivers]))]
    assert 0.2 <= 1 - np.mean(clear) < 0.4


@pytest.mark.parametrize("layout", ["street", "avenue", "bend", "oblique"])
def test_a_roadside_pass_crosses_the_sector_among_other_traffic(layout):
    (scene,) = load_layouts("roadside", only=[layout])
    station, others_in_view = scene.base_stations[0], []
    for cast in casts(scene, 8):
        places = np.array([cast.traffic.at(time).positions for time in np.arange(0, cast.duration, 0.1)])
        offsets = places - station.position
        angles = np.degrees(np.angle((offsets[..., 0] + 1j * offsets[..., 1]) * np.exp(-1j * station.yaw)))
        (car,) = cast.receivers
        assert 80 < np.ptp(angles[:, car]) <= 90
        others_in_view += [*(np.abs(np.delete(angles, car, axis=1)) < 50).any(axis=1)]
    assert np.mean(others_in_view) > 1 / 3


def test_an_area_that_no_car_visits_is_explained():
    (scene,) = load_layouts("rig", {"area.y": [200, 210], "steps": 1})
    with pytest.raises(InputError, match=r"never stay in `area`.*enlarge"):
        casts(scene, 1)


@pytest.mark.parametrize("name", ["trace.xml", "trace.xml.gz"])
def test_a_sumo_trace_gives_centres_headings_and_kinds(tmp_path, name):
    (tmp_path / name).write_bytes(gzip.compress(TRACE.encode()) if name.endswith("gz") else TRACE.encode())
    traffic = Trace(tmp_path / name, origin=(500, 200)).stretch(2, np.random.default_rng(0))

    early, late = traffic.at(0.5), traffic.at(1.5)
    assert list(traffic.kinds) == ["car", "bus"]
    assert (list(early.present), list(late.present)) == ([True, False], [False, True])
    np.testing.assert_allclose(early.positions[0], (10, 25 - 2.25, 0), atol=1e-9)
    np.testing.assert_allclose(early.velocities[0], (0, 10, 0), atol=1e-9)
    np.testing.assert_allclose(late.positions[1], (17.5 + 6, 0, 0), atol=1e-9)
    assert np.cos(late.yaws[1]) == pytest.approx(-1)


@pytest.mark.parametrize(
    "content",
    ["", "<routes/>", TRACE[:300], TRACE.replace(' angle="0"', ""), TRACE.replace("102.00", "99.00")],
    ids=["empty", "other XML", "cut", "no angle", "time goes back"],
)
def test_a_bad_trace_is_named(tmp_path, content):
    (tmp_path / "trace.xml").write_text(content)
    with pytest.raises(InputError, match=r"trace\.xml: .*--fcd-output"):
        Trace(tmp_path / "trace.xml", (0, 0))


def test_a_trace_with_clock_times_is_the_one_with_seconds(tmp_path):
    late = tmp_path / "late.xml"
    late.write_text((CASES / "clock_times.xml").read_text().replace('"00:00:0', '"1:02:03:0'))
    assert Trace(late, (0, 0)).times.tolist() == [93_780 + second for second in range(6)]
    assert Trace(CASES / "clock_times.xml", (0, 0)).times.tolist() == [0, 1, 2, 3, 4, 5]


def test_a_trace_in_degrees_is_refused_with_the_option_that_made_it():
    with pytest.raises(InputError, match=r"in_degrees.xml.*--fcd-output\.geo"):
        Trace(CASES / "in_degrees.xml", (11, 48))
    assert len(Trace(CASES / "control.xml", (11, 48)).times) == 6
