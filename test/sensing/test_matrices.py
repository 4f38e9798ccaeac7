import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pymap3d import enu2geodetic
from scipy.spatial.transform import Rotation
from synthetic import BASE_STATION, STEP

from beam_tracking_ros.sensing.fusion import Fusion
from beam_tracking_ros.sensing.maps.voxels import occupancy
from beam_tracking_ros.sensing.navigation.poses import pose_matrix
from beam_tracking_ros.sensing.readings import SECOND, Boxes, Cloud, Fix, Heading
from beam_tracking_ros.sensing.site import Grid, Mount, Site

GRID = Grid(origin=(-10.0, -10.0, -4.0), step=(1.0, 1.0, 1.0), shape=(31, 21, 6))
START = 100 * SECOND


def fix(stamp, east, north, up=-2.0):
    return Fix(stamp, *map(float, enu2geodetic(east, north, up, *BASE_STATION)))


def frames_of(readings, **site):
    fusion = Fusion(Site(base_station=BASE_STATION, grid=GRID, **site))
    return [frame for reading in readings for frame in fusion.push(reading, reading.stamp)] + fusion.flush()


def cells(matrix, value):
    return {tuple(cell) for cell in np.argwhere(matrix == value).tolist()}


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.integers(0, 2**32 - 1), st.sampled_from([0, 1, 300, 20_000]), st.booleans())
def test_voxels_equal_a_plain_loop_over_the_points(seed, count, filtered):
    random = np.random.default_rng(seed)
    grid = Grid(
        origin=tuple(random.uniform(-9, -3, 3)),
        step=tuple(random.uniform(0.5, 2, 3)),
        shape=tuple(random.integers(1, 12, 3).tolist()),
    )
    xyz, rpy = random.uniform(-3, 3, 3), random.uniform(-3, 3, 3)
    ground, reach = (-2.0, 7.0) if filtered else (None, None)
    points = random.uniform(-12, 12, (count, 3))
    placed = Rotation.from_euler("xyz", rpy).apply(points).reshape(-1, 3) + xyz
    exact = (placed - grid.origin) / grid.step
    ranges = np.linalg.norm(points, axis=1)
    # float32 may round a point on a boundary either way.
    clear = (np.abs(exact % 1 - 0.5) > 1e-3).all(axis=1) & (np.abs(placed[:, 2] + 1.8) > 1e-3)
    clear &= np.abs(ranges - 7) > 1e-3
    kept = clear & ((placed[:, 2] > -1.8) & (ranges <= 7) if filtered else True)
    expected = set(map(tuple, np.rint(exact[kept]).astype(int).tolist()))
    expected = {cell for cell in expected if all(0 <= i < n for i, n in zip(cell, grid.shape, strict=True))}
    expected.discard(tuple(np.rint((xyz - grid.origin) / grid.step).astype(int).tolist()))
    junk = [[np.nan, 0, 0], [0, 0, 0], [np.inf, 1, -np.inf], [1e38, 0, 0], [0, 1, np.nan]]
    cloud = np.r_[points[clear], junk].astype(np.float32)
    assert cells(occupancy(cloud, pose_matrix(xyz, rpy), grid, ground, reach), -1) == expected


def test_a_lidar_on_the_vehicle_turns_and_moves_with_it():
    ahead = Cloud(START, "roof", np.array([[4, 0, 0], [4, 0, -2]], np.float32))  # a wall, and the road
    readings = [ahead, fix(START, 6, 3), Heading(START, np.pi / 2)]
    mounts = {"roof": Mount(parent="vehicle", xyz=(1, 0, 2))}
    (frame,) = frames_of(readings, mounts=mounts, ground_z=-4.0)
    assert cells(frame.voxels, -1) == {(16, 18, 2)}
    assert cells(frame.voxels, -2) == {(10, 10, 4)}
    assert cells(frame.voxels, -3) == {(16, 13, 2)}


def test_a_cloud_in_an_unknown_frame_is_reported_and_not_used():
    (frame,) = frames_of([Cloud(START, "mystery", np.ones((1, 3), np.float32))])
    assert frame.voxels is None
    assert "mystery" in frame.problems[0]


def test_the_coordinate_matrix_rises_along_the_motion():
    readings = []
    for index in range(3):
        stamp = START + index * STEP
        bus = Boxes(
            stamp, "site", np.array([[-5.0, 5, -2]]), np.array([[4.2, 2.2, 3]]), np.array([np.pi / 2])
        )
        readings += [bus, fix(stamp, 10 - index, -4)]
    matrix = frames_of(readings)[-1].coordinates[:, :, 0]
    assert matrix[10, 10] == 10
    assert cells(matrix, 1) == {(x, y) for x in (4, 5, 6) for y in range(13, 18)}
    assert matrix[20:15:-1, 6].tolist() == sorted(matrix[20:15:-1, 6])  # driving west
    assert (matrix[20, 6], matrix[16, 6]) == (3, 9)


def test_the_track_gives_velocity_holds_its_heading_and_ignores_a_wild_fix():
    path = [(0.6 * i, 0.8 * i) for i in range(8)] + [(4.2, 5.6)] * 10
    path[4] = (500, 500)
    frames = frames_of([fix(START + i * STEP, *point) for i, point in enumerate(path)])
    np.testing.assert_allclose(frames[4].position, [2.4, 3.2, -4.5 + 1.6], atol=1e-4)
    np.testing.assert_allclose(frames[7].velocity, [6, 8], atol=1e-3)
    np.testing.assert_allclose(frames[-1].velocity, [0, 0], atol=1e-3)
    assert frames[-1].heading == pytest.approx(np.arctan2(8, 6), abs=1e-4)
