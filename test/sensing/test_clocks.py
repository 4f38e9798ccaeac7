import numpy as np
import pytest

from beam_tracking_ros.sensing.clocks import ClockAligner
from beam_tracking_ros.sensing.fusion import Fusion
from beam_tracking_ros.sensing.readings import SECOND, Cloud, Fix

NOW, STEP, DAY = 1_700_000_000 * SECOND, SECOND // 10, 86_400 * SECOND
TIMES = range(NOW, NOW + 30 * STEP, STEP)


def test_stamps_on_one_clock_stay_exactly_as_they_are_however_late_they_arrive():
    aligner, random = ClockAligner(), np.random.default_rng(0)
    for time in TIMES:
        for sensor in ("gnss", "lidar", "radio"):
            assert aligner.align(sensor, time, time + 238 * DAY + int(random.integers(SECOND))) == time
    assert aligner.corrections == {}


@pytest.mark.parametrize("offset", [3 * DAY, -3 * DAY, 37 * SECOND])
def test_a_sensor_on_another_clock_is_moved_to_the_lidars(offset):
    aligner = ClockAligner()
    for time in TIMES:
        assert aligner.align("lidar", time, time) == time
        assert aligner.align("gnss", time + offset, time) == time
    assert aligner.corrections == {"gnss": -offset / SECOND}


def test_a_zero_stamp_becomes_the_time_of_arrival_on_the_others_clock():
    aligner = ClockAligner()
    assert aligner.align("radio", 0, NOW) == NOW
    aligner.align("lidar", 60 * SECOND, NOW + STEP)
    assert aligner.align("radio", 0, NOW + 2 * STEP) == 60 * SECOND + STEP


@pytest.mark.parametrize("order", [("lidar", "gnss"), ("gnss", "lidar")])
def test_a_looping_bag_needs_no_correction(order):
    aligner = ClockAligner()
    for index, time in enumerate([*TIMES] * 3):
        for sensor in order:
            assert aligner.align(sensor, time, NOW + index * STEP) == time


@pytest.mark.parametrize("gnss_first", [False, True])
def test_frames_hold_both_sensors_again_soon_after_one_clock_is_set(gnss_first):
    fusion, frames = Fusion(), []
    for index, time in enumerate(TIMES):
        readings = [
            Cloud(time, "site", np.zeros((0, 3))),
            Fix(time + DAY * (10 <= index < 20), 48.0, 11.0, 0.0),
        ]
        for reading in readings[::-1] if gnss_first else readings:
            frames += fusion.push(reading, time)
    ages = {frame.stamp: frame.ages for frame in frames}
    for time in (*TIMES[1:10], *TIMES[13:20], *TIMES[23:]):
        assert ages[time] == {"lidar": 0, "gnss": 0}


def test_one_message_that_was_held_up_does_not_move_another_sensors_stamps():
    aligner = ClockAligner()
    for sensor in ("gnss", "radio"):
        aligner.align(sensor, SECOND, SECOND)
    aligner.align("gnss", 2 * SECOND, 11 * SECOND)
    assert aligner.align("radio", 12 * SECOND, 12 * SECOND) == 12 * SECOND
