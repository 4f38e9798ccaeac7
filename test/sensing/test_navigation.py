"""Heading, height and GNSS timing, on drives whose truth is known from closed formulas."""

import math
from dataclasses import replace

import numpy as np
import pytest
from pymap3d import enu2geodetic, geodetic2enu
from scipy.spatial.transform import Rotation

from beam_tracking_ros import api
from beam_tracking_ros.drives.drives import read_drives
from beam_tracking_ros.nodes.ros.parameters import DEMO_DRIVE
from beam_tracking_ros.recordings.reader import Bag
from beam_tracking_ros.sensing.fusion import Fusion
from beam_tracking_ros.sensing.readings import SECOND, BaseStationFix, Cloud, Fix, Heading
from beam_tracking_ros.sensing.site import Mount, Site

BASE_STATION = (48.0, 11.0, 500.0)
STEP = SECOND // 10
STRAIGHT, CORNER = [(8, 0, 60)], [(8, 0, 60), (8, 0.4, 40), (8, 0, 60)]  # m/s, rad/s and steps


def fix(step, east, north, up=0.0):
    return Fix(SECOND + round(step * STEP), *map(float, enu2geodetic(east, north, up, *BASE_STATION)))


def frames_of(readings, **site):
    fusion = Fusion(Site(**{"base_station": BASE_STATION} | site))
    return [
        frame for each in readings for frame in fusion.push(each, getattr(each, "stamp", 0))
    ] + fusion.flush()


def heading_errors(stages, *sources, start=1.0, lag=0, noise=0.03, **site):
    """Degrees for each frame, and the frames. A source makes a reading from the true yaw and speed."""
    speeds, rates = np.repeat([stage[:2] for stage in stages], [stage[2] for stage in stages], axis=0).T
    yaws = start + np.cumsum(rates) / 10
    places = np.cumsum(speeds * np.exp(1j * yaws)) / 10
    jitter = np.random.default_rng(0).normal(0, noise, (len(yaws), 2)) @ (1, 1j)
    readings = []
    for step, (yaw, speed) in enumerate(zip(yaws, speeds, strict=True)):
        place = places[max(step - lag, 0)] + jitter[step]
        readings += [replace(source(yaw, speed), stamp=SECOND + step * STEP) for source in sources]
        readings.append(fix(step, place.real, place.imag))
    frames = frames_of(readings, **site)
    headings = np.array([np.nan if frame.heading is None else frame.heading for frame in frames])
    return np.degrees(np.abs(np.angle(np.exp(1j * (headings - yaws))))), frames


def imu(offset=0.0):
    return lambda yaw, _: Heading(0, yaw + offset, "imu_link")


def odometry(yaw, speed):
    return Heading(0, yaw - 1.0, odometry=True, arbitrary_zero=True, speed=speed or math.nan)


def placeholder(*_):
    return Heading(0, 0.0, "livox_frame")


@pytest.mark.parametrize("degrees", [15, 90, -130, 180])
def test_a_constant_offset_is_learnt_and_holds_at_rest_and_in_reverse(degrees):
    errors, _ = heading_errors([*CORNER, (0, 0, 30), (-2, 0.1, 60)], imu(math.radians(degrees)))
    assert errors[30:].max() < 4


@pytest.mark.parametrize(
    ("stages", "lag", "noise"),
    [
        ([(-2, 0, 100), *CORNER], 0, 0.03),
        ([(8, 0.4, 300)], 9, 0.03),
        (CORNER, 9, 0.03),
        ([(0, 0, 600)], 0, 1.5),
    ],
    ids=["reversing first", "late fixes on a roundabout", "late fixes at a corner", "parked"],
)
def test_a_good_imu_is_left_as_it_is(stages, lag, noise):
    errors, _ = heading_errors(stages, imu(), lag=lag, noise=noise)
    assert errors.max() < 1e-6


def test_odometry_has_no_heading_at_first_and_knows_when_it_reverses():
    errors, _ = heading_errors([(0, 0, 20), (-3, 0, 100), *CORNER], odometry, noise=0.005)
    assert np.isnan(errors[:20]).all()
    assert errors[25:].max() < 5


@pytest.mark.parametrize(
    "source",
    [
        placeholder,
        lambda *_: Heading(0, 0.7, "imu_link"),
        lambda yaw, _: Heading(0, math.pi / 2 - yaw, "imu_link"),
    ],
    ids=["identity", "stuck", "clockwise from north"],
)
def test_a_source_that_does_not_turn_with_the_vehicle_gives_way_to_the_course(source):
    errors, frames = heading_errors([*CORNER, (8, -0.3, 30), *STRAIGHT], source)
    assert errors[100:].max() < 10
    assert "GNSS course is used" in frames[-1].problems[0]


def test_odometry_beats_an_imu_without_orientation():
    errors, _ = heading_errors([*CORNER, (-2, 0, 50)], placeholder, odometry)
    assert errors[20:].max() < 4


@pytest.mark.parametrize("stated", [True, False])
@pytest.mark.parametrize("rpy", [(math.pi, 0, 0.5), (0, -math.pi / 2, 0), (0.3, 1.0, -2.0)])
def test_an_imu_may_be_mounted_any_way_up(rpy, stated):
    def tilted(yaw, _):
        turn = Rotation.from_euler("z", yaw) * Rotation.from_euler("xyz", rpy)
        east, north, _ = turn.apply((1, 0, 0))
        return Heading(0, math.atan2(north, east), "imu_link", tuple(turn.as_quat()))

    mounts = {"imu_link": Mount(parent="vehicle", rpy=rpy)} if stated else None
    errors, _ = heading_errors(CORNER, tilted, mounts=mounts)
    assert errors.max() < 1e-3 if stated else errors[30:].max() < 4


@pytest.mark.parametrize("topics", [{}, {"odom": "/husky_velocity_controller/odom"}], ids=["imu", "odometry"])
def test_a_real_robots_heading_follows_its_track(real_data, topics):
    path = real_data / "recordings/husky_gnss.bag"
    with Bag(path) as bag:
        fixes = np.array([(each.latitude, each.longitude) for each, _ in bag.readings(["gnss/fix"])])
    (drive,) = read_drives(path, overrides=Site(base_station=tuple(fixes[0])), topics=topics)
    east, north, _ = geodetic2enu(*fixes.T, 0, *fixes[0], 0)
    places = east + 1j * north
    chords = places[4:] - places[:-4]  # 1.6 s, about 1.6 m
    errors = np.abs(np.angle(chords * np.exp(-1j * drive.motion[2:-2, 5]), deg=True))
    assert np.median(np.nan_to_num(errors, nan=180)[np.abs(chords) > 0.8]) < 15


@pytest.mark.parametrize(
    "sent",
    [
        [(step + delay, step) for step in range(0, 60, 10) for delay in (0, 0.8, 1.5)],
        [(step, step // 10 * 10) for step in range(60)],
        [(step // 5 * 5 + 4 + (step % 5 - 4) / 500, step) for step in range(60)],
    ],
    ids=["a copy for each NMEA sentence", "repeated at the driver's rate", "five at once"],
)
def test_repeated_and_bunched_fixes_give_the_true_track(sent):
    """`sent` holds the steps at which each fix was stamped and measured."""
    readings = [fix(stamped, 0, measured) for stamped, measured in sent]
    readings += [Cloud(SECOND + step * STEP, "site", np.zeros((0, 3), np.float32)) for step in range(60)]
    frames = frames_of(sorted(readings, key=lambda each: each.stamp))[-40:]
    np.testing.assert_allclose([frame.position[1] for frame in frames], range(20, 60), atol=0.1)
    np.testing.assert_allclose([frame.velocity[1] for frame in frames], 10, atol=0.1)


def test_a_fix_that_is_sent_twice_makes_one_frame():
    assert len(frames_of([fix(step + copy, 0, step) for step in range(20) for copy in (0, 0.015)])) == 20


@pytest.mark.parametrize("altitude", [(500,), (540,), (490,), (math.nan,), ()])
@pytest.mark.parametrize(
    ("site", "height"),
    [
        ({}, 0),
        ({"ground_z": -6}, -4.4),
        ({"ground_z": -6, "mounts": {"gnss": Mount(parent="vehicle", xyz=(0, 0, 3))}}, -3),
    ],
)
def test_a_road_vehicles_height_does_not_depend_on_the_datum(altitude, site, height):
    (frame,) = frames_of([fix(0, 10, 20, -4)], base_station=(48, 11, *altitude), **site)
    np.testing.assert_allclose(frame.position, (10, 20, height), atol=1e-3)


def test_what_flies_keeps_its_height_and_needs_the_base_stations():
    climb = [fix(step, step, 0, 40 + step) for step in range(5)]
    last = frames_of(climb, airborne=True, ground_z=-6)[-1]
    assert last.position[2] == pytest.approx(44) == last.vehicle_pose[2, 3]
    assert "site.airborne" in frames_of(climb)[-1].problems[0]
    unplaced = frames_of([BaseStationFix(48, 11, math.nan), *climb], airborne=True, base_station=None)
    assert "altitude" in unplaced[-1].problems[0]
    with pytest.raises(ValueError, match="altitude"):
        Site(base_station=(48, 11), airborne=True)


def test_the_demo_drive_scores_the_same_in_any_datum():
    def loss(site):
        return api.evaluate(DEMO_DRIVE, "canyon", "none", site=site).scores()["horizons"][0]["loss_db"]

    with Bag(DEMO_DRIVE) as bag:
        *place, altitude = bag.first_site().base_station
    losses = [loss(Site(base_station=(*place, altitude + error))) for error in (40, -40, math.nan)]
    assert losses == pytest.approx([loss(None)] * 3, abs=0.3)


def test_a_base_station_without_altitude_is_stored_and_passed_on_without_one():
    site = Site(base_station=(48, 11, math.nan))
    assert site.model_dump(mode="json")["base_station"] == [48, 11]
    assert Site.model_validate_json(site.model_dump_json()) == site
