"""Faulty arrays and mounts, scatter, weather and look-alikes, and the truth that is kept beside them."""

import cv2
import numpy as np
import pytest
from rosbags.highlevel import AnyReader
from simulation.staged import ANTENNA_Z, STATION, needs_sionna, powers, stage

from beam_tracking_ros.simulation.scene_files import load_layouts
from beam_tracking_ros.simulation.sensors.surfaces import draw_paints
from beam_tracking_ros.simulation.sensors.weather import blinded_at, draw_spells
from beam_tracking_ros.simulation.traffic.casting import cast_episode

CAR = ("car", (-4, 14), (6, 0))
WALL = {"centre": [0, 35], "size": [120, 10, 20]}


def on_topic(folder, topic):
    with AnyReader([folder / "bag"]) as reader:
        own = [each for each in reader.connections if each.topic == topic]
        assert own
        return [reader.deserialize(raw, each.msgtype) for each, _, raw in reader.messages(own)]


def corners(folder, topic):
    return np.array([(point.x, point.y, point.z) for point in on_topic(folder, topic)[0].polygon.points])


def pixels(picture):
    return cv2.imdecode(np.frombuffer(picture.image, np.uint8), cv2.IMREAD_COLOR).astype(int)


@needs_sionna
def test_a_faulty_arrays_powers_are_the_sum_over_its_elements(tmp_path):
    faults = {"phase_error": 0.5, "yaw_error": 0.1, "spacing_error": 0.1, "beam_error": 1.0}
    radio = {"isotropic": True, "codebook": {"kind": "sector", "beams": 24, "elements": 8}} | faults
    drive = stage(tmp_path, [CAR], ground=None, radio=radio, tracing={"depth": 0}, hardware=3)

    (scene,) = load_layouts(tmp_path / "scene.yaml")
    random = scene.faults_of("array", scene.base_stations[0])
    (turn, stretch), phases, gains = (
        random.normal(0, 0.1, 2),
        random.normal(0, 0.5, 8),
        random.normal(0, 1, 24),
    )
    offset = np.subtract((*CAR[1], ANTENNA_Z), STATION)
    sine = np.exp(stretch) * offset @ (-np.cos(turn), -np.sin(turn), 0) / np.linalg.norm(offset)
    misses = np.sin(drive["site"].codebook.beam_angles) - sine
    summed = np.exp(1j * (np.pi * np.outer(misses, np.arange(8)) + phases)).sum(axis=1)
    friis = 299_792_458 / 28e9 / (4 * np.pi * np.linalg.norm(offset))
    expected = 30 + 10 * np.log10(np.abs(friis * summed) ** 2 / 8) + gains
    np.testing.assert_allclose(powers(drive)[0], expected, atol=0.05)
    assert drive["site"].array_yaw == np.pi / 2  # the site states what was meant


@needs_sionna
def test_a_rough_wall_scatters_into_beams_that_a_smooth_one_leaves_empty(tmp_path):
    car = (
        "car",
        (STATION[0], 14),
        (0, 0),
    )  # on beam 0, so that all others have a null towards it and its image
    smooth, rough = (
        powers(
            stage(
                tmp_path / str(share),
                [car],
                buildings=[WALL],
                tracing={"scatter": share, "diffraction": False},
            )
        )[0]
        for share in (0, 0.5)
    )
    assert rough[0] == pytest.approx(smooth[0], abs=1)
    assert np.median(smooth) + 20 < np.median(rough) < rough[0] - 20


@needs_sionna
def test_turned_sensors_see_the_car_where_the_truth_says(tmp_path):
    askew = {"yaw_error": 0.15, "tilt_error": 0.04}
    drive = stage(tmp_path, [CAR], ground=None, sensors={"camera": askew, "lidar": askew | {"rows": 64}})

    box = corners(tmp_path, "/truth/vehicle") + STATION
    np.testing.assert_allclose([box.min(0), box.max(0)], [(-6.25, 13.1, 0), (-1.75, 14.9, 1.5)], atol=1e-4)
    seen = {name: corners(tmp_path, f"/truth/vehicle/{name}") for name in ("camera", "lidar")}
    azimuths = [np.arctan2(*each.mean(axis=0)[1::-1]) for each in seen.values()]
    assert np.diff(np.sort([*azimuths, np.arctan2(7, 16)])).min() > 0.02  # each is off in its own way
    assert drive["site"].mounts["lidar"].rpy == (0, 0, np.pi / 2)

    edges = seen["lidar"][[4, 2, 1]] - seen["lidar"][0]
    shares = (drive["lidar"][0].points - seen["lidar"][0]) @ np.linalg.inv(edges)
    assert len(shares) > 50 and np.abs(shares - 0.5).max() < 0.51

    lens = on_topic(tmp_path, "/camera/camera_info")[0].k.reshape(3, 3)
    ahead, left, up = seen["camera"].T
    outline = (lens @ np.array([-left, -up, ahead]) / ahead)[:2]
    image = pixels(drive["camera"][0])
    red = np.array(np.nonzero(image[..., 2] > 2 * image[..., 1] + 8)[::-1])
    np.testing.assert_allclose([red.min(1), red.max(1)], [outline.min(1), outline.max(1)], atol=5)


@needs_sionna
def test_weather_blinds_the_one_sensor_that_the_truth_names(tmp_path):
    sensors = {
        "camera": {"width": 96, "height": 54},
        "lidar": {},
        "radar": {"chirps": 16, "sample_error": 0.1},
    }
    weather = {"blinded": 0.8, "spell": [0.125, 0.125]}
    drive = stage(tmp_path, [CAR], steps=12, noise=True, buildings=[WALL], sensors=sensors, weather=weather)

    useless = {
        "camera": [np.mean(pixels(each) > 250) > 0.8 for each in drive["camera"]],
        "lidar": [np.sum(np.linalg.norm(each.points, axis=1) > 15) < 30 for each in drive["lidar"]],
        "radar": [each.iq.std() < 0.1 for each in drive["radar"]],
    }
    for name, own in useless.items():
        assert any(own) and own == [each.data for each in on_topic(tmp_path, f"/truth/blinded/{name}")]
    assert np.sum(list(useless.values()), axis=0).max() == 1


def test_spells_take_their_share_of_the_time():
    spells = draw_spells(load_layouts("roadside")[0], 4000, np.random.default_rng(0))
    assert np.mean([blinded_at(spells, time) != "" for time in range(4000)]) == pytest.approx(0.15, abs=0.025)


@needs_sionna
@pytest.mark.parametrize("change", [0, 0.7])
def test_clouds_change_the_light(tmp_path, change):
    camera = {"width": 48, "height": 27, "light_change": change}
    drive = stage(tmp_path, [("car", (0, 9), (0, 0))], step=1, steps=8, sensors={"camera": camera})
    levels = [pixels(each).mean() for each in drive["camera"]]
    assert np.ptp(levels) > 0.1 * max(levels) if change else np.ptp(levels) == 0


def test_neither_paint_nor_size_gives_the_roadside_link_away():
    scene, random = load_layouts("roadside")[1], np.random.default_rng(0)
    linked, alike = [], []
    for _ in range(10):
        cast = cast_episode(scene, None, random)
        looks, (car,) = np.c_[draw_paints(scene, cast, random), cast.traffic.sizes], cast.receivers
        linked.append(looks[car])
        alike += [*np.delete((looks == looks[car]).all(axis=1), car)]
    assert len({tuple(each[:3]) for each in linked}) > 3 and np.ptp(linked, axis=0)[3] > 1
    assert np.mean(alike) == pytest.approx(0.3, abs=0.15)
