import numpy as np
import pytest
from rig import Radio, mixed_drive

from beam_tracking_ros.drives.drives import read_drives
from beam_tracking_ros.drives.labelling import Labeller
from beam_tracking_ros.sensing.clocks import ClockAligner
from beam_tracking_ros.sensing.fusion import Fusion
from beam_tracking_ros.sensing.readings import SECOND, Cloud, Fix, Report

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


@pytest.mark.parametrize("early", ["lidar", "radio"])
@pytest.mark.parametrize("offset", [SECOND // 5, SECOND * 4 // 5])
def test_stamps_from_the_near_future_are_pulled_back_by_a_constant(early, offset):
    aligner, random, errors = ClockAligner(), np.random.default_rng(0), set()
    for time in TIMES:
        for sensor in ("gnss", "lidar", "radio"):
            arrival = time + int(random.integers(SECOND // 50))
            aligned = aligner.align(sensor, time + offset * (sensor == early), arrival)
            assert aligned == time or sensor == early
            errors |= {aligned - time} - {0}
    assert len(errors) == 1 and 0 < errors.pop() < SECOND / 50
    assert aligner.corrections == {early: pytest.approx(-offset / SECOND, abs=0.02)}


@pytest.mark.parametrize("recorder", [0, -SECOND // 2, 238 * DAY])
def test_stamps_in_the_past_are_a_delay_whatever_the_recorders_clock(recorder):
    aligner = ClockAligner()
    for time in TIMES:
        for sensor, delay in (("gnss", 0), ("radio", SECOND * 3 // 10)):
            assert aligner.align(sensor, time, time + delay + recorder) == time
    assert aligner.delays == {"gnss": 0, "radio": 0.3} and aligner.corrections == {}


def test_one_stamp_from_the_future_moves_no_other():
    aligner = ClockAligner()
    for index, time in enumerate(TIMES):
        aligner.align("gnss", time, time)
        stamp = time + SECOND * (index == 10)
        assert aligner.align("radio", stamp, time) == stamp


@pytest.mark.parametrize("offset", [0.2, 0.5, 0.8])
def test_a_bag_whose_radio_clock_is_ahead_pairs_each_sweep_with_its_own_slot(offset, tmp_path):
    scene = mixed_drive(seconds=3)
    (drive,) = read_drives(scene.write(tmp_path / "bag", Radio(stamp_offset=offset)))
    assert np.allclose(drive.stamps / SECOND, scene.times, atol=1e-3, rtol=0)
    assert np.allclose(drive.powers, scene.powers)


@pytest.mark.parametrize("offset", [0, -SECOND * 4 // 5, SECOND * 4 // 5])
@pytest.mark.parametrize("fix_every", [10, 25])
def test_a_slow_gnss_and_a_wrong_radio_clock_break_no_drive_and_hold_up_no_report(fix_every, offset):
    fusion, frames = Fusion(), []
    for index, time in enumerate(range(NOW, NOW + 100 * STEP, STEP)):
        if index % fix_every == 0:
            frames += fusion.push(Fix(time, 48.0, 11.0, 0.0), time)
        *completed, report = fusion.push(Report(time + offset, np.zeros(4, np.float32)), time)
        frames += completed
        assert isinstance(report, Report)
    assert {frame.drive for frame in frames} == {0} and len(frames) >= 100 // fix_every


def test_a_clock_of_arrivals_that_stalls_moves_no_stamp():
    """A simulated clock does, when its messages queue."""
    aligner = ClockAligner()
    for index, time in enumerate(TIMES):
        for sensor in ("gnss", "radio"):
            assert aligner.align(sensor, time, TIMES[10] if 10 < index < 20 else time) == time


def test_a_slow_sensors_frame_is_not_labelled_by_a_sweep_of_another_moment():
    labeller, probes = Labeller(0), np.float32([np.nan, -3, np.nan, np.nan])
    labeller.add_report(Report(NOW - 4 * STEP, np.zeros(4, np.float32)))
    labeller.add_report(Report(NOW, probes))
    ((_, powers),) = labeller.add_frame(NOW, "frame", starts_drive=False)
    assert np.array_equal(powers, probes, equal_nan=True)


def test_a_clock_that_is_set_right_is_believed_from_its_first_stamp():
    aligner = ClockAligner()
    for index, time in enumerate(TIMES):
        aligner.align("gnss", time, time)
        assert aligner.align("radio", time - 10 * SECOND * (index < 10), time) == time
