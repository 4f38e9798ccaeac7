"""A car behind passing trucks, in a street made here of plain geometry."""

import math

import numpy as np
import pytest

from beam_tracking_ros import api
from beam_tracking_ros.sensing.frame import Frame
from beam_tracking_ros.sensing.navigation.poses import pose_matrix
from beam_tracking_ros.sensing.readings import Boxes, Cloud
from beam_tracking_ros.sensing.site import Site
from beam_tracking_ros.tracking.blockage.paths import Lobes
from beam_tracking_ros.tracking.blockage.record import TrackRecord
from beam_tracking_ros.tracking.blockage.skyline import clearance, skyline

ROAD, ROOF, LANE, WALL = -5.5, -3.7, 15.0, 22.0  # m from the array, which looks north
TRUCK = np.array([8, 2.5, 3.9])
GRID = np.stack(np.meshgrid(*(np.linspace(-0.5, 0.5, count) for count in (160, 40, 14))), axis=-1)
SIDES = GRID[(np.abs(GRID[..., :2]) == 0.5).any(axis=-1)] * TRUCK
SLOT, SLOTS, DELAY = 0.02, 160, 2
SITE = {
    "base_station": [0, 0],
    "array_yaw": math.pi / 2,
    "ground_z": ROAD,
    "codebook": {"kind": "dft", "beams": 64},
    "mounts": {"lidar": {"parent": "vehicle", "xyz": [0, 0, ROOF - ROAD]}},
}


def centre(east):
    return np.array([east, LANE - 3.5, ROAD + TRUCK[2] / 2])


def sides(east):
    """(n, 3) points on a truck's four sides."""
    return centre(east) + SIDES


def cuts(east, car):
    path = np.linspace(0, 1, 400)[:, None] * car
    return (np.abs(path - centre(east)) < TRUCK / 2).all(axis=1).any()


def gains(source):
    """(beams,) of 64 DFT beams, for a path from `source`."""
    sine = -source[0] / np.linalg.norm(source)
    return np.abs(np.fft.fft(np.exp(-1j * np.pi * sine * np.arange(64))) / 64) ** 2


def trucks_at(t):
    return [8 - 12 * t, 32 - 12 * t]


def drive(seen, seed=0):
    """Of each slot its loss, its probes and whether the path is cut. The LIDAR shows the trucks `seen(t)`."""
    link, random, reports, rows = api.LiveLink(site=SITE), np.random.default_rng(seed), [], []
    for slot in range(SLOTS):
        t = slot * SLOT
        car = np.array([-14 + 9 * t, LANE, ROOF])
        link.fix(100 + t, (car[1] + 0.3) / 110_574, (car[0] - 0.5) / 111_320)
        link.heading(100 + t, 0.0)
        if (trucks := seen(t)) is not None:
            link.cloud(100 + t, np.concatenate([sides(east) for east in trucks]) - car)
        if slot >= DELAY:
            link.report(*reports[slot - DELAY])
        decision = link.decide(100 + t)
        is_cut = any(cuts(east, car) for east in trucks_at(t))
        image = np.array([car[0], 2 * WALL - LANE, ROOF])
        powers = 10 * np.log10(gains(car) * (not is_cut) + 0.06 * gains(image) + 1e-4) - 30
        readings = np.rint(powers + random.normal(0, 1, 64))
        reports.append((100 + t, {beam: readings[beam] for beam in decision.probes}))
        rows.append((powers.max() - powers[decision.beam], len(decision.probes), is_cut))
    return np.array(rows[DELAY:]).T


@pytest.fixture(scope="module")
def blind():
    return drive(lambda t: None)


def test_the_lidar_bridges_the_slots_in_which_no_report_can_know_of_a_change(blind):
    losses, probes, is_cut = drive(trucks_at)
    changes = np.flatnonzero(np.diff(is_cut)) + 1
    unreported = np.r_[changes[1:], changes[1:] + 1]  # the first cut only earns the scans their trust
    assert len(changes) == 4
    assert (blind[0][unreported] > 3).sum() >= 5
    assert (losses[unreported] > 3).sum() <= 3
    assert (losses[changes[1] :] > 3).sum() <= (blind[0][changes[1] :] > 3).sum() / 2
    assert probes.mean() <= blind[1].mean()


@pytest.mark.parametrize(
    "seen",
    [lambda t: trucks_at(t + 0.55), lambda t: [500], lambda t: trucks_at(t) if t < 0.5 else None],
    ids=["sees trucks that are not there", "sees nothing", "stops"],
)
def test_a_faulty_lidar_costs_under_a_tenth(blind, seen):
    losses, probes, _ = drive(seen)
    assert (losses > 3).sum() <= 1.1 * (blind[0] > 3).sum()
    assert probes.mean() <= 1.1 * blind[1].mean()


def frame_with(reading, parent, car):
    pose = pose_matrix(car if parent == "vehicle" else (0, 0, 0), (0, 0, 0))
    own = ({reading.sensor: each} for each in (reading, pose, parent))
    return Frame(1, 0, 0, reading.sensor, Site(ground_z=ROAD), *own, car, None, 0.0, 0.0, None, [])


@pytest.mark.parametrize("parent", ["vehicle", "site"])
@pytest.mark.parametrize("sensor", ["lidar", "objects"])
def test_the_clearance_is_negative_where_a_truck_cuts_the_path(sensor, parent):
    car, verdicts = np.array([5, LANE, ROOF]), []
    origin = car * (parent == "vehicle")
    for east in np.arange(-6, 14, 0.7):
        if cuts(east - 0.4, car) == cuts(east + 0.4, car):
            points = np.r_[sides(east) - origin, [[np.nan] * 3, [np.inf] * 3, [0] * 3]].astype("f4")
            boxes = Boxes(1, "own", centre(east)[None] - origin, TRUCK[None], np.array([np.pi]))
            heights = skyline(
                frame_with(Cloud(1, "own", points) if sensor == "lidar" else boxes, parent, car)
            )
            verdicts.append(cuts(east, car))
            assert (clearance(heights, 0) < 0) == verdicts[-1], east
    assert 8 < sum(verdicts) < len(verdicts) - 8


@pytest.mark.parametrize("place", [20.1, 20.5, 20.8, 63.4])
def test_two_readings_place_a_path_between_dft_beams(place):
    powers = np.abs(np.fft.fft(np.exp(2j * np.pi * place / 64 * np.arange(64))) / 64) ** 2
    peak = Lobes(64, True, 0.5, 1).peaks(10 * np.log10(powers) - 40)[0]
    assert (peak.place % 64, peak.level) == (pytest.approx(place, abs=0.01), pytest.approx(-40, abs=0.5))


def test_advice_that_misses_is_ignored_until_it_wins_again():
    record, served = TrackRecord(0.1), []
    for slot, advised in enumerate([-50] * 20 + [-30] * 20):
        served.append(record.choose(slot, advised=1, own=0))
        assert sorted(record.probes(slot)) == [0, 1]
        record.hear(slot, np.array([-40.0, advised]))
    assert (served[0], served[10:21], served[-1]) == (1, [0] * 11, 1)
