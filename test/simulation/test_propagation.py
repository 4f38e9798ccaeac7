"""Beam powers against closed forms."""

import numpy as np
import pytest
from simulation.staged import ANTENNA_Z, STATION, dft_beam, fixes, needs_sionna, powers, stage

pytestmark = needs_sionna

WALL = {"centre": [0, 35], "size": [120, 10, 20]}  # its face is at y = 30
WIDE = {"x": [-80, 80], "y": [-20, 40]}


def test_the_line_of_sight_beam_equals_geometry(tmp_path):
    car = ("car", (-20, 12), (16, 1))
    drive = stage(tmp_path, [car], steps=24, buildings=[WALL], sensors={"gnss": {}})

    times = np.arange(24) * 0.125
    offsets = np.column_stack([-20 + 16 * times, 12 + times, np.full(24, ANTENNA_Z)]) - STATION
    leftwards = -offsets[:, 0] / np.linalg.norm(offsets, axis=1)  # looking north, left is west
    assert all(drive["line_of_sight"])
    np.testing.assert_array_equal(powers(drive).argmax(axis=1), dft_beam(leftwards))
    np.testing.assert_allclose(fixes(drive), offsets, atol=1e-3)


@pytest.mark.parametrize("velocity", [(6, 0), (-3, 5)])
def test_an_array_on_the_vehicle_turns_with_it(tmp_path, velocity):
    radio = {"array_on_vehicle": True, "vehicle_yaw": 0.3}
    drive = stage(tmp_path, [("car", (-9, 15), velocity)], radio=radio, sensors={"heading": {}})

    heading = np.arctan2(velocity[1], velocity[0])
    to_station = np.subtract(STATION, (-9, 15, ANTENNA_Z))
    left = (-np.sin(heading + 0.3), np.cos(heading + 0.3), 0)
    assert powers(drive).argmax() == dft_beam(to_station @ left / np.linalg.norm(to_station))
    assert drive["heading"][0].yaw == pytest.approx(heading)
    assert (drive["site"].array_on_vehicle, drive["site"].array_yaw) == (True, 0.3)


@pytest.mark.parametrize("carrier", [28e9, 60e9])
def test_free_space_power_equals_friis(tmp_path, carrier):
    radio = {"carrier": carrier, "isotropic": True, "transmit_power": 10}
    car = ("car", (STATION[0], 5), (0, 60))  # straight down the broadside, which is beam 0
    drive = stage(tmp_path, [car], steps=4, ground=None, radio=radio, tracing={"depth": 0})

    distances = np.hypot(5 + 7.5 * np.arange(4) - STATION[1], STATION[2] - ANTENNA_Z)
    friis = 20 * np.log10(299_792_458 / carrier / (4 * np.pi * distances))
    np.testing.assert_allclose(powers(drive)[:, 0], 10 + 10 * np.log10(64) + friis, atol=0.01)


def test_a_truck_in_the_path_lowers_the_power_and_leaves_the_wall(tmp_path):
    car, truck = ("car", (15, 12), (0, 0)), ("truck", (-8, 8.5), (160, 0))  # in the way at the second step
    drive = stage(tmp_path, [car, truck], steps=3, buildings=[WALL])

    before, during, after = powers(drive)
    assert drive["line_of_sight"] == [True, False, True]
    assert during[before.argmax()] < before.max() - 15
    assert after.max() == pytest.approx(before.max(), abs=0.5)
    image = np.subtract((15, 2 * 30 - 12, ANTENNA_Z), STATION)  # the car, mirrored in the wall
    assert during.argmax() == dft_beam(-image[0] / np.linalg.norm(image))


def test_a_planar_array_looks_down_on_a_car_that_comes_near(tmp_path):
    angles, elevations = (each.ravel() for each in np.meshgrid(np.linspace(-1, 1, 11), [-0.5, -0.3, -0.1]))
    codebook = {"angles": angles.tolist(), "elevations": elevations.tolist(), "element_rows": 8}
    car = ("car", (STATION[0] - 1, 20), (0, -72))
    drive = stage(
        tmp_path, [car], steps=3, ground=None, area=WIDE, radio={"codebook": codebook}, tracing={"depth": 0}
    )

    ahead = np.array([22, 13, 4])
    down = np.arctan2(ANTENNA_Z - STATION[2], np.hypot(1, ahead))
    best = powers(drive).argmax(axis=1)
    np.testing.assert_allclose(elevations[best], down, atol=0.1)
    np.testing.assert_allclose(angles[best], np.arctan2(1, ahead), atol=0.1)


def test_the_panel_that_faces_the_base_station_is_the_best(tmp_path):
    panels = [{"yaw": yaw, "codebook": {"kind": "dft", "beams": 8}} for yaw in (0, 1.57, 3.14, -1.57)]
    radio = {"array_on_vehicle": True, "codebook": {"arrays": panels}}
    drive = stage(
        tmp_path, [("car", (-30, 8), (264, 0))], steps=3, area=WIDE, radio=radio
    )  # it passes eastwards

    assert (powers(drive).argmax(axis=1) // 8).tolist() == [0, 3, 2]


def test_a_signal_below_the_noise_reads_as_the_noise_floor(tmp_path):
    radio = {"transmit_power": -80, "noise_floor": -70, "averages": 16, "gain_error": 0}
    drive = stage(tmp_path, [("car", (0, 12), (0, 0))], steps=10, noise=True, radio=radio)

    relative = 10 ** ((powers(drive) + 70) / 10)
    assert relative.mean() == pytest.approx(1, abs=0.04)
    assert relative.std() == pytest.approx(1 / 4, rel=0.15)  # a mean of 16 exponentials
