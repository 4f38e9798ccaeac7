import itertools

import numpy as np
import pytest

from beam_tracking_ros.sensing.readings import SECOND, Cloud, Fix, Heading, Picture, Report
from beam_tracking_ros.sensing.synchroniser import Synchroniser

MS = SECOND // 1000
START = 1000 * SECOND
MAKE = {
    "lidar": lambda stamp: Cloud(stamp, "site", np.zeros((0, 3), np.float32)),
    "camera": lambda stamp: Picture(stamp, "site", b""),
    "gnss": lambda stamp: Fix(stamp, 48.0, 11.0, 0.0),
    "heading": lambda stamp: Heading(stamp, 0.0),
    "radio": lambda stamp: Report(stamp, np.zeros(4, np.float32)),
}


def frames_of(events, synchroniser=None):
    """`events` are (sensor, ms) in the order of arrival."""
    synchroniser = synchroniser or Synchroniser()
    bundles = [each for sensor, ms in events for each in synchroniser.push(MAKE[sensor](START + ms * MS))]
    return bundles + synchroniser.flush()


def summary(bundles):
    return [
        (
            (each.stamp - START) // MS,
            each.anchor,
            {name: (r.stamp - START) // MS for name, r in each.readings.items()},
        )
        for each in bundles
    ]


@pytest.mark.parametrize("seed", range(20))
def test_equal_stamps_share_a_frame_in_whatever_order_they_arrive(seed):
    random = np.random.default_rng(seed)
    times = range(0, 30 * (step := int(random.choice([20, 50, 100]))), step)
    events = [(sensor, ms) for ms in times for sensor in random.permutation(list(MAKE))]
    sensors = ("lidar", "camera", "gnss", "heading")
    assert summary(frames_of(events)) == [(ms, "lidar", dict.fromkeys(sensors, ms)) for ms in times]


@pytest.mark.parametrize("seed", range(20))
def test_each_scan_gets_the_latest_values_of_sensors_at_other_rates(seed):
    random = np.random.default_rng(seed)
    times = {"lidar": list(range(0, 4000, 100))}
    for sensor in ("camera", "gnss", "heading", "radio"):
        period = int(random.integers(15, 250))
        times[sensor] = [
            ms + int(random.integers(3)) for ms in range(int(random.integers(1, period)), 3900, period)
        ]
    events = sorted(((sensor, ms) for sensor in times for ms in times[sensor]), key=lambda event: event[1])
    frames = summary(frames_of(events))
    assert [(ms, anchor) for ms, anchor, _ in frames] == [(ms, "lidar") for ms in times["lidar"]]
    for ms, _, readings in frames[3:-2]:
        for sensor in ("camera", "gnss", "heading"):
            assert readings[sensor] == max(each for each in times[sensor] if each <= ms)


@pytest.mark.parametrize("seed", range(50))
def test_whatever_arrives_time_rises_within_a_drive_and_no_frame_sees_the_future(seed):
    random, events, now = np.random.default_rng(seed), [], 0
    for _ in range(500):
        now += int(random.choice([0, 5, 30, -40, 3000, -5000], p=[0.3, 0.3, 0.3, 0.08, 0.01, 0.01]))
        events.append((random.choice(list(MAKE)), now))
    bundles = frames_of(events)
    assert bundles[0].starts_drive
    for before, bundle in itertools.pairwise(bundles):
        assert bundle.starts_drive or 0 < bundle.stamp - before.stamp <= 2 * SECOND
        assert all(reading.stamp <= bundle.stamp for reading in (*bundle.readings.values(), *bundle.fixes))
        assert "radio" not in bundle.readings


def test_a_frame_waits_for_a_live_sensor_and_not_for_a_dead_one():
    synchroniser, waits = Synchroniser(), []
    for ms in range(0, 1500, 100):
        synchroniser.push(MAKE["lidar"](START + ms * MS))
        waits.append(synchroniser.waiting)
        if ms < 500:
            synchroniser.push(MAKE["gnss"](START + ms * MS))
    assert waits == [True] * 8 + [False] * 7


def test_the_next_sensor_anchors_while_the_lidar_is_out():
    events = [
        (s, ms)
        for ms in range(0, 2000, 100)
        for s in ("gnss", "lidar")
        if s == "gnss" or not 500 <= ms < 1500
    ]
    frames = summary(frames_of(events))
    assert [ms for ms, anchor, _ in frames if anchor == "gnss"] == list(range(800, 1600, 100))
    assert frames[-1] == (1900, "lidar", {"lidar": 1900, "gnss": 1900})


def test_late_and_duplicate_messages_are_counted_and_change_nothing():
    clean = [("lidar", ms) for ms in range(0, 1000, 100)]
    synchroniser = Synchroniser()
    bundles = frames_of([*clean[:6], ("lidar", 500), ("lidar", 450), *clean[6:]], synchroniser)
    assert summary(bundles) == summary(frames_of(clean))
    assert synchroniser.dropped == {"lidar": 2}


@pytest.mark.parametrize("length", [300, 1500, 5000])
@pytest.mark.parametrize("sensors", [("lidar", "gnss", "radio"), ("radio", "gnss", "lidar"), ("radio",)])
def test_a_looped_bag_gives_the_same_frames_on_each_pass(length, sensors):
    once = [(sensor, ms) for ms in range(0, length, 100) for sensor in sensors]
    bundles = frames_of(once * 3)
    assert summary(bundles) == summary(frames_of(once)) * 3
    assert [index for index, each in enumerate(bundles) if each.starts_drive] == [
        0,
        length // 100,
        length // 50,
    ]


def test_a_slow_sensor_holds_up_only_the_frame_that_it_is_due_for():
    synchroniser, held = Synchroniser(), []
    for ms in range(0, 2000, 20):
        synchroniser.push(MAKE["lidar"](START + ms * MS))
        held += [ms] * (synchroniser.waiting and ms > 400)
        if ms % 400 == 0:
            synchroniser.push(MAKE["camera"](START + ms * MS))
    assert held == [800, 1200, 1600]
