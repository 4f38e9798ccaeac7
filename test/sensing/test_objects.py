"""What moves in pictures, clouds and radar cubes, against where it was put."""

import cameras
import numpy as np
import pytest
import roadside_sensors as street

from beam_tracking_ros.sensing.frame import Frame
from beam_tracking_ros.sensing.fusion import Fusion
from beam_tracking_ros.sensing.objects.boxes import COLUMNS
from beam_tracking_ros.sensing.readings import SECOND, Cloud, Picture, PictureSize, RadarCube
from beam_tracking_ros.sensing.site import Chirp, Site

STEP = SECOND // 10
SITE = Site(array_yaw=np.pi / 2, mounts=street.MOUNTS, codebook={"kind": "sector", "beams": 64})


def found(readings, site=SITE, first=None):
    """For each reading its candidates, or None."""
    fusion, results = Fusion(site), []
    if first:
        fusion.push(first, 0)
    for reading in readings:
        (frame,) = (
            each for each in fusion.push(reading, reading.stamp) + fusion.flush() if isinstance(each, Frame)
        )
        results.append(next(iter(fusion.search(frame, [reading.sensor])), None))
    return results


def degrees(candidates):
    return np.degrees(np.interp(candidates.places, COLUMNS, candidates.azimuths))


def test_two_cars_are_followed_through_their_crossing_while_the_light_changes():
    cars = [np.array([[15 - 0.6 * n, 16], [-17 + 0.8 * n, 15]]) for n in range(36)]
    seen = found(
        Picture((n + 1) * STEP, "camera", street.picture(each, 1 - n / 80)) for n, each in enumerate(cars)
    )

    def nearest(n):
        truth = cameras.boxes_of((cars[n] + cars[n - 1]) / 2)[:, :1]
        apart = np.abs(truth - seen[n].places)
        assert apart.min(axis=1).max() < 0.015
        return seen[n].ids[apart.argmin(axis=1)].tolist()

    assert nearest(18) == nearest(35) and len(seen[35].ids) == 2


@pytest.mark.parametrize("rpy", [(0, 0, np.pi / 2 + 0.1), (-np.pi / 2, 0, 0.1)], ids=["body", "optical"])
def test_a_cameras_columns_get_their_azimuths_from_its_mount(rpy):
    site = SITE.model_copy(update={"mounts": Site(mounts={"eye": {"parent": "site", "rpy": rpy}}).mounts})
    (seen,) = found(
        [Picture(STEP, "eye", street.picture(np.zeros((0, 2))))], site, PictureSize(320, 180, 0.5)
    )
    assert seen.azimuths[[0, 16, -1]] == pytest.approx(0.1 + np.radians([45, 0, -45]))


def test_a_tilted_lidar_finds_the_car_and_learns_to_ignore_the_kiosk():
    seen = found(Cloud((n + 1) * STEP, "lidar", street.cloud([(0.4 * n - 16, 15)], 0.04)) for n in range(55))
    assert len(seen[5].ids) == 2
    assert degrees(seen[-1]) == pytest.approx([np.degrees(np.arctan2(-5.6, 15))], abs=0.7)
    assert seen[-1].ranges == pytest.approx([np.hypot(5.6, 15)], abs=0.3)


def test_a_radar_cube_gives_what_moves_and_not_what_stands():
    chirp, random = Chirp(), np.random.default_rng(0)
    antenna, turn, sample = np.ogrid[:4, :32, :128]

    def echo(metres, speed, azimuth):
        beat = 2 * chirp.slope * metres / 3e8 / chirp.sample_rate * sample
        return np.exp(
            2j * np.pi * (beat + 2 * speed * chirp.period * turn * 77e9 / 3e8 - antenna * np.sin(azimuth) / 2)
        )

    iq = echo(20, 5, 0.4) + 30 * echo(12, 0, -0.3) + random.normal(0, 1, (4, 32, 128))
    (seen,) = found([RadarCube(STEP, "radar", iq.reshape(128, 128).astype(np.complex64))])
    assert degrees(seen) == pytest.approx([np.degrees(0.4)], abs=2) and seen.ranges == pytest.approx(
        [20], abs=0.5
    )


def test_a_sensor_on_the_vehicle_is_not_searched():
    scan = [Cloud(STEP, "lidar", street.cloud([(0, 15)]))]
    assert found(scan, Site()) != [None]
    assert (
        found(scan, Site(mounts={"lidar": {"parent": "vehicle"}}))
        == found(scan, Site(array_on_vehicle=True))
        == [None]
    )


def test_a_camera_that_moves_is_soon_left_alone():
    seen = found(
        Picture((n + 1) * STEP, "camera", street.picture(np.zeros((0, 2)), pan=11 * n)) for n in range(70)
    )
    assert seen[0] is not None and seen[50:] == [None] * 20


def test_a_damaged_picture_is_a_problem_of_its_frame():
    fusion = Fusion()
    fusion.push(Picture(STEP, "camera", b"\xff\xd8 cut off"), STEP)
    (frame,) = fusion.flush()
    assert fusion.search(frame, ["camera"]) == [] and "damaged" in frame.problems[-1]
