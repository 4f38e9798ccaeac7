"""A drive's rows follow the faster of the radio and the sensors."""

from dataclasses import replace

import numpy as np
import pytest
import rig
from synthetic import STEP, street_drive, street_site, write_street_bag

from beam_tracking_ros.drives.drives import fused, read_drives
from beam_tracking_ros.drives.splits import in_parts, unlearnt
from beam_tracking_ros.recordings.reader import Bag
from beam_tracking_ros.recordings.writer import BagWriter
from beam_tracking_ros.sensing.frame import Frame
from beam_tracking_ros.sensing.fusion import Fusion
from beam_tracking_ros.sensing.readings import SECOND, Report

SCENE = rig.mixed_drive(seed=1, seconds=6, beams=16, gnss_rate=2, gnss_drift=0)


@pytest.fixture(scope="module")
def slow_gnss(tmp_path_factory):
    return SCENE.write(tmp_path_factory.mktemp("slots") / "bag")


def test_a_faster_radio_sets_the_slots_and_each_frame_is_seen_once(slow_gnss):
    (drive,) = read_drives(slow_gnss)
    np.testing.assert_allclose(drive.stamps / SECOND, SCENE.times)
    np.testing.assert_array_equal(drive.powers, SCENE.powers.astype("f4"))
    assert drive.frame_of.tolist() == [slot // 10 for slot in range(120)]
    with Bag(slow_gnss) as bag:
        frames = [each for each in fused(bag, Fusion()) if isinstance(each, Frame)]
    observations = list(drive.observations())
    assert [each.stamp for each in observations] == [each.stamp for each in frames]
    np.testing.assert_allclose([each.motion[:3] for each in observations], [each.position for each in frames])
    held = drive.motion[10 * drive.frame_of, :2]
    carried, stale = (
        np.linalg.norm(each - SCENE.positions, axis=1)[10:] for each in (drive.motion[:, :2], held)
    )
    assert carried.mean() < stale.mean() / 2


def test_spans_count_frames_and_blocks_share_none(slow_gnss):
    (drive,) = read_drives(slow_gnss)
    assert drive.span == ("14fd692ad622de7a", 0, 12)  # as the release before slots read this bag
    blocks = in_parts([drive], 2)
    assert unlearnt(blocks, [blocks[2].span]) == [*blocks[:2], *blocks[3:]]


def test_frames_go_on_as_slots_when_the_radio_dies(tmp_path):
    (drive,) = read_drives(SCENE.write(tmp_path / "bag", rig.Radio(dies_after=3)))
    np.testing.assert_allclose(
        drive.stamps / SECOND - rig.START, [*np.arange(60) / 20, *np.arange(3, 6, 0.5)]
    )


def test_turns_go_on_as_slots_where_frames_are_missing(tmp_path):
    pairs, missing = list(street_drive(0, frames=12)), (4, 5, 10, 11)
    with BagWriter(tmp_path / "bag") as writer:
        writer.start_drive(0, street_site())
        for frame, (fix, sweep) in enumerate(pairs):
            for reading in [sweep] if frame in missing else [fix, sweep]:
                writer.write(reading)
    (drive,) = read_drives(tmp_path / "bag")
    np.testing.assert_array_equal(drive.powers, [sweep.powers for _, sweep in pairs])
    assert np.flatnonzero(~drive.new_frame).tolist() == list(missing)


def test_a_sweep_that_comes_in_parts_is_one_slot(tmp_path):
    with BagWriter(tmp_path / "bag") as writer:
        writer.start_drive(0, street_site())
        for fix, sweep in street_drive(0, frames=10):
            writer.write(fix)
            for part in range(4):
                powers = np.where(np.arange(32) // 8 == part, sweep.powers, np.float32("nan"))
                writer.write(Report(sweep.stamp + part * STEP // 10, powers))
    (drive,) = read_drives(tmp_path / "bag")
    assert drive.measured_count.tolist() == [32] * 10


def test_a_jittery_radio_of_the_same_rate_leaves_the_frames_as_slots(tmp_path):
    def jitter(number, frame, reading):
        shift = (-1) ** frame * STEP // 5
        return replace(reading, stamp=reading.stamp + shift) if isinstance(reading, Report) else reading

    (drive,) = read_drives(write_street_bag(tmp_path / "bag", 1, change=jitter))
    assert set(np.diff(drive.stamps)) == {STEP} and drive.swept.all()


@pytest.mark.parametrize(("delay", "seconds"), [(0, 0), (1, 0.025), (3, 0.125)])
def test_the_bag_shows_the_radios_delay(tmp_path, delay, seconds):
    (drive,) = read_drives(SCENE.write(tmp_path / "bag", rig.Radio(delay=delay)))
    assert drive.report_delay == pytest.approx(seconds, abs=1e-6)
