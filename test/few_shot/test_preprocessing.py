"""The camera, LIDAR and radar steps, against closed forms and numpy.fft."""

import cv2
import numpy as np
import pytest
from few_shot.roadside import GROUND, picture_of, rig_site, scan_of

from beam_tracking_ros.sensing.fusion import Fusion
from beam_tracking_ros.sensing.maps import birds_eye, camera, radar
from beam_tracking_ros.sensing.readings import Cloud, Picture, RadarCube, RadarPoints
from beam_tracking_ros.sensing.site import Chirp, Mount
from beam_tracking_ros.tracking.inputs.observation import Observation
from beam_tracking_ros.tracking.inputs.views import VIEWS

C = 299_792_458.0


def frame_of(*readings, site=None):
    fusion = Fusion(site or rig_site())
    frames = [frame for reading in readings for frame in fusion.push(reading, reading.stamp, hold=True)]
    return [*frames, *fusion.flush()][-1]


def peak(cells):
    """(range in m, azimuth in degrees or share of the width) of a polar map's brightest cells."""
    rows, columns = np.nonzero(cells == cells.max())
    return 51.2 * (1 - (rows.mean() + 0.5) / cells.shape[0]), 1 - 2 * (columns.mean() + 0.5) / cells.shape[1]


def cube_of(targets, chirp, chirps, samples, noise=1.0):
    """Each target is (amplitude, m, m/s, degrees)."""
    antenna, sweep, sample = np.ogrid[: chirp.antennas, :chirps, :samples]
    cube = noise * np.random.default_rng(0).normal(size=(chirp.antennas, chirps, samples, 2)) @ [1, 1j]
    for amplitude, distance, speed, degrees in targets:
        cycles = 2 * chirp.slope * distance * sample / (C * chirp.sample_rate)
        cycles = cycles + 2 * speed * sweep * chirp.period * chirp.carrier / C
        cube += amplitude * np.exp(2j * np.pi * (cycles - antenna * np.sin(np.radians(degrees)) / 2))
    return cube.reshape(-1, samples).astype(np.complex64)


def test_a_dark_picture_is_lifted_with_its_hues_and_a_bright_one_is_left():
    bright = picture_of(0.2, 12)
    assert np.array_equal(camera.enhanced(bright), bright.transpose(2, 0, 1))
    lifted = camera.enhanced(bright // 10)
    assert 100 < lifted.max(axis=0).mean() < 150
    blue, _, red = lifted[:, 58, 106]
    assert red / blue == pytest.approx(11, rel=0.1)


def test_the_vehicle_is_segmented_by_day_and_by_night_and_at_another_exposure():
    def seen(azimuth, light):
        return camera.enhanced(camera.shrunk((picture_of(azimuth, 12) * light).astype(np.uint8), 48, 128))

    day, night = np.array([1.0, 1.0, 1.0]), np.array([0.05, 0.12, 0.2])
    pictures = [seen(azimuth, light) for light in (day, night) for azimuth in np.linspace(-0.7, 0.7, 12)]
    backdrops = camera.learn_backdrops(np.array(pictures))
    car = camera.shrunk(picture_of(0.33, 12), 48, 128)[..., 2] > 200
    for light in (day, 1.12 * day, night):
        mask = camera.vehicle_mask(seen(0.33, light), backdrops)
        assert (mask & car).sum() / (mask | car).sum() > 0.85


def test_too_few_pictures_give_no_backdrop_and_leave_the_picture_whole():
    picture = camera.enhanced(camera.shrunk(picture_of(0, 12), 48, 128))
    assert np.array_equal(camera.segmented(picture, camera.learn_backdrops(np.array([picture] * 3))), picture)


@pytest.mark.parametrize("shape", [(48, 128), (256, 256)])
def test_the_moving_vehicle_is_found_in_real_night_frames(real_data, shape):
    files = sorted((real_data / "deepsense" / "frames").glob("*.jpg"))
    pictures = np.array([camera.enhanced(camera.shrunk(file.read_bytes(), *shape)) for file in files])
    backdrops = camera.learn_backdrops(pictures)
    # Model-labelled: the car's centre in the first and the last frame, as shares of the picture.
    numbers = np.array([int(file.name.split("_")[2]) for file in files])
    for picture, centre in zip(pictures, np.interp(numbers, numbers[[0, -1]], (0.525, 0.32)), strict=True):
        rows, columns = np.nonzero(camera.vehicle_mask(picture, backdrops))
        on_road = np.abs((rows + 0.5) / shape[0] - 0.18) < 0.07
        assert (on_road & (np.abs((columns + 0.5) / shape[1] - centre) < 0.07)).sum() >= 3
        assert on_road.mean() > 0.85  # the rest of the road's share is the headlights' pool
        assert len(rows) < 0.02 * np.prod(shape)


def test_packed_and_raw_pictures_give_the_same_view():
    image = picture_of(0.1, 12)
    raw, packed = (
        VIEWS["camera"].make(frame_of(Picture(1, "rig", each)))
        for each in (image, cv2.imencode(".png", image)[1].tobytes())
    )
    assert np.array_equal(raw, packed)


def test_a_damaged_reading_costs_one_view_and_names_its_sensor():
    jpeg = cv2.imencode(".jpg", picture_of(0.1, 12))[1].tobytes()
    frame = frame_of(
        Cloud(1, "rig", scan_of(0, 12)),
        Picture(1, "rig", jpeg[: len(jpeg) // 2]),
        RadarCube(1, "rig", np.ones((7, 32), np.complex64)),
    )
    assert list(Observation.of(frame, ["camera", "birds_eye", "radar"]).views) == ["birds_eye"]
    assert [problem.split(":")[0] for problem in frame.problems] == ["camera", "radar"]
    assert "site.chirp.antennas" in frame.problems[1]


@pytest.mark.parametrize("ground_z", [GROUND, None])
def test_the_birds_eye_map_holds_heights_and_no_road(ground_z):
    points = np.r_[scan_of(np.radians(20), 12), [[0, 0, 0], [np.nan] * 3, [np.inf] * 3]].astype(np.float32)
    site = rig_site().model_copy(update={"ground_z": ground_z})
    heights = VIEWS["birds_eye"].make(frame_of(Cloud(1, "rig", points), site=site))[0] * (4.5 / 255)
    near = np.where(np.arange(64)[:, None] > 36, heights, 0)  # within 22 m: the car, and the road's returns
    assert near[near > 0] == pytest.approx(1.4, abs=0.12)
    distance, left = peak(near)
    assert (distance, 56 * left) == pytest.approx((12, 20), abs=0.6)


def test_maps_are_drawn_in_the_frame_of_the_array_however_the_sensors_are_turned():
    site = rig_site().model_copy(
        update={"mounts": {"rig": Mount(parent="site", rpy=(0, 0, np.radians(110)))}}
    )
    echo = RadarPoints(1, "rig", np.float32([[12, 0, 0]]), np.float32([3]), np.float32([np.nan]))
    frame = frame_of(Cloud(1, "rig", scan_of(0, 12)[:60]), echo, site=site)
    for view in ("birds_eye", "radar"):
        assert 56 * peak(VIEWS[view].make(frame)[0])[1] == pytest.approx(20, abs=0.7)


def test_a_scanner_with_one_plane_is_not_taken_for_the_ground():
    points = scan_of(0, 12)[:60] * np.float32([1, 1, 0])
    assert birds_eye.above_ground(points, np.eye(4), None).shape == (3, 60)


def test_the_wall_is_background_and_a_car_that_stops_is_not():
    def mapped(azimuth):
        return birds_eye.polar_map(birds_eye.above_ground(scan_of(azimuth, 12), np.eye(4), GROUND), 64, 128)

    static = birds_eye.learn_static_heights(
        np.array([mapped(a) for a in [*np.linspace(-0.7, 0.7, 12), *[0.2] * 8]])
    )
    car = birds_eye.polar_map(birds_eye.above_ground(scan_of(0.2, 12)[:60], np.eye(4), GROUND), 64, 128)
    assert car.any() and np.array_equal(birds_eye.without_static(mapped(0.2), static), car)


@pytest.mark.parametrize(
    ("chirp", "chirps", "samples"),
    [(Chirp(), 128, 256), (Chirp(), 250, 256), (Chirp(antennas=8, slope=25e12, period=40e-6), 33, 100)],
)
def test_a_moving_target_shows_at_its_range_angle_and_speed_and_clutter_does_not(chirp, chirps, samples):
    cube = cube_of([(3, 18, -6, 25), (300, 9, 0, -10)], chirp, chirps, samples)
    frame = frame_of(RadarCube(1, "rig", cube), site=rig_site(chirp=chirp))
    for view in ("radar", "radar_256"):
        by_angle, by_speed = VIEWS[view].make(frame)
        distance, left = peak(by_angle)
        assert (distance, 56 * left) == pytest.approx((18, 25), abs=1)
        assert -16 * peak(by_speed)[1] == pytest.approx(-6, abs=0.8)
        assert by_angle[int(len(by_angle) * (1 - 9 / 51.2))].max() < by_angle.max() / 5


def test_the_range_angle_map_is_that_of_two_ffts():
    chirp = Chirp(slope=C * 5e6 / (2 * 256 * 0.2))  # a range bin at every other row's edge and centre
    cube = cube_of([(3, 18.2, -6, 25), (2, 18.2, 4, -30)], chirp, 64, 256).reshape(4, 64, 256)
    ranges = np.fft.fft((cube - cube.mean(axis=1, keepdims=True)) * np.hanning(256))
    expected = np.square(np.abs(np.fft.fft(ranges[..., 89:92], 64, axis=0))).sum(axis=1) @ [0, 1, 1]
    ours = radar.cube_echoes(cube.reshape(-1, 256), chirp, 256, 64).range_angle(-2 * np.fft.fftfreq(64))
    row = ours[256 - 91]  # 18.1 m, between bins 90 and 91
    assert row / row.max() == pytest.approx(expected / expected.max(), abs=1e-3)


def test_detections_fill_the_same_cells_as_the_cube():
    angle = np.radians(-35)
    points = np.float32([[22 * np.cos(angle), 22 * np.sin(angle), 0], [10, 0, 0], [np.nan] * 3])
    detections = RadarPoints(1, "rig", points, np.float32([5, 0, 1]), np.float32([25, 45, 45]))
    cube = RadarCube(1, "rig", cube_of([(3, 22, 5, -35)], Chirp(), 128, 256))
    for ours, theirs in zip(
        *(VIEWS["radar"].make(frame_of(each)) for each in (detections, cube)), strict=True
    ):
        assert peak(ours)[0] == pytest.approx(peak(theirs)[0], abs=0.9)
        assert peak(ours)[1] == pytest.approx(peak(theirs)[1], abs=0.02)
