"""Each sensor against the geometry that the test laid out."""

import cv2
import numpy as np
import pytest
from simulation.staged import ANTENNA_Z, STATION, fixes, needs_sionna, stage

from beam_tracking_ros.common.errors import InputError

pytestmark = needs_sionna

# A board in the plane x + y = 0, which its offset moves to x + y = -15.
BOARD = "v -5 5 0\nv 5 -5 0\nv 5 -5 6\nv -5 5 6\nf 1 2 3\nf 1 3 4\n"


@pytest.mark.parametrize("mount", ["vehicle", "base_station"])
def test_lidar_points_lie_on_the_meshes(tmp_path, mount):
    (tmp_path / "board.obj").write_text(BOARD)
    drive = stage(
        tmp_path,
        [("car", (-6, 4), (3, 4)), ("truck", (0, 15), (0, 0))],
        buildings=[{"centre": [0, 35], "size": [120, 10, 20]}],
        meshes=[{"path": "board.obj", "offset": [-15, 0, 0]}],
        sensors={"lidar": {"mount": mount}, "gnss": {}, "heading": {}},
    )

    site, cloud = drive["site"], drive["lidar"][0]
    placed = site.mounts[cloud.frame_id]
    origin, yaw = np.add(STATION, placed.xyz), placed.rpy[2]
    if placed.parent == "vehicle":
        origin += (*fixes(drive)[0, :2], site.ground_z)
        yaw += drive["heading"][0].yaw
    level = (cloud.points[:, 0] + 1j * cloud.points[:, 1]) * np.exp(1j * yaw)
    x, y, z = (np.column_stack([level.real, level.imag, cloud.points[:, 2]]) + origin).T
    surfaces = {
        "ground": np.abs(z) < 0.01,
        "wall": np.abs(y - 30) < 0.01,
        "board": (np.abs(x + y + 15) < 0.01) & (z < 6.01),
        "truck's side": (np.abs(y - 13.75) < 0.01) & (np.abs(x) < 5.01) & (z < 3.91),
    }
    truck = (np.abs(x) < 5.01) & (np.abs(y - 15) < 1.26) & (z < 3.91)
    car = (np.hypot(x + 6, y - 4) < 2.45) & (z > 0.05) & (z < 1.51)
    assert all(on.sum() > 100 for on in surfaces.values())
    assert np.any([*surfaces.values(), truck, car], axis=0).all()
    assert car.any() == (mount == "base_station")
    assert np.linalg.norm(cloud.points, axis=1).max() < site.max_range + 0.01


@pytest.mark.parametrize(("angle", "distance", "speed"), [(0.5, 20, 7), (-0.35, 32, -11)])
def test_a_moving_target_appears_at_its_range_speed_and_angle(tmp_path, angle, distance, speed):
    outwards = np.array([-np.sin(angle), np.cos(angle)])
    car = ("car", (distance + 2.25) * outwards, speed * outwards)  # its nearer end is at `distance`
    station = {"position": [0, 0, 0.5], "yaw": np.pi / 2}
    drive = stage(tmp_path, [car], base_stations=[station], sensors={"radar": {}}, noise=True)

    cube = drive["radar"][0].iq.reshape(4, 128, 256)
    spectrum = np.fft.fft2(cube - cube.mean(axis=1, keepdims=True))
    doppler, beat = np.unravel_index((np.abs(spectrum) ** 2).sum(axis=0).argmax(), (128, 256))
    sines = np.linspace(-1, 1, 401)
    by_angle = np.exp(1j * np.pi * np.outer(sines, np.arange(4))) @ spectrum[:, doppler, beat]
    assert -0.2 < beat * 5e6 / 256 * 3e8 / (2 * 15.015e12) - distance < 1  # its bumper or its window
    assert np.fft.fftfreq(128, 65e-6)[doppler] * 3e8 / 77e9 / 2 == pytest.approx(speed, abs=0.25)
    assert np.arcsin(sines[np.abs(by_angle).argmax()]) == pytest.approx(angle, abs=0.05)


def test_the_camera_shows_the_red_car_where_a_pinhole_puts_it_by_day_and_by_night(tmp_path):
    vehicles = [("car", (-4, 14), (80, 0)), ("truck", (20, 25), (0, 0))]
    focal, brightness = 240 / np.tan(1.745 / 2), {}
    for lighting in ("day", "night"):
        drive = stage(tmp_path / lighting, vehicles, steps=2, lighting=[lighting], sensors={"camera": {}})
        for picture, east in zip(drive["camera"], (-4, 6), strict=True):
            image = cv2.imdecode(np.frombuffer(picture.image, np.uint8), cv2.IMREAD_COLOR).astype(int)
            rows, columns = np.nonzero(image[..., 2] > 2 * image[..., 1] + 8)
            ahead = 14 - STATION[1]
            assert image.shape == (270, 480, 3)
            assert np.median(columns) == pytest.approx(240 + focal * (east - STATION[0]) / ahead, abs=6)
            assert np.median(rows) == pytest.approx(135 + focal * (STATION[2] - 0.7) / ahead, abs=4)
        brightness[lighting] = image.mean()
    assert brightness["night"] < brightness["day"] / 4


def test_boxes_are_the_other_vehicles_in_the_site_frame(tmp_path):
    vehicles = [("car", (0, 9), (0, 0)), ("truck", (12, 20), (0, 3)), ("truck", (300, 20), (0, 0))]
    (boxes,) = stage(tmp_path, vehicles, sensors={"objects": {}})["objects"]

    assert boxes.frame_id == "site"
    np.testing.assert_allclose(boxes.centres, [np.subtract((12, 20, 1.95), STATION)], atol=1e-5)
    np.testing.assert_allclose(boxes.sizes, [(10, 2.5, 3.9)], atol=1e-5)
    np.testing.assert_allclose(boxes.yaws, [np.pi / 2], atol=1e-5)


def test_a_fix_lags_behind_the_car(tmp_path):
    gnss = {"drift": 0, "position_error": 0, "lag": [0.25, 0.25]}
    drive = stage(tmp_path, [("car", (0, 9), (8, 0))], steps=4, noise=True, sensors={"gnss": gnss})

    np.testing.assert_allclose(fixes(drive)[3] + STATION, (8 * (0.375 - 0.25), 9, ANTENNA_Z), atol=1e-3)


def test_the_gnss_error_drifts_with_its_deviation_and_correlation_time(tmp_path):
    gnss = {"rate": 500, "drift": 2, "drift_time": 0.01, "position_error": 0}
    drive = stage(tmp_path, [("car", (0, 9), (0, 0))], step=1, steps=3, noise=True, sensors={"gnss": gnss})

    errors = fixes(drive) + STATION - (0, 9, ANTENNA_Z)
    assert errors.std() == pytest.approx(2, rel=0.1)
    assert (errors[5:] * errors[:-5]).mean() / errors.var() == pytest.approx(1 / np.e, abs=0.1)


@pytest.mark.parametrize(
    ("name", "content"), [("site.ply", "ply\nnot really"), ("site.obj", "v 0 0 0\n"), ("site.stl", "solid")]
)
def test_an_unreadable_mesh_is_named_and_nothing_is_left(tmp_path, name, content):
    (tmp_path / name).write_text(content)
    with pytest.raises(InputError, match=rf"{name}: .*PLY or OBJ"):
        stage(tmp_path, [("car", (0, 9), (0, 0))], meshes=[{"path": name}])
    assert not list(tmp_path.glob("*bag*"))


def test_a_material_without_data_at_the_carrier_is_named(tmp_path):
    brick = {"centre": [0, 35], "size": [9, 9, 9], "material": "brick"}
    with pytest.raises(InputError, match=r"brick.*60 GHz"):
        stage(tmp_path, [("car", (0, 9), (0, 0))], buildings=[brick], radio={"carrier": 60e9})
