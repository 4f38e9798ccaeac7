"""The rig judges the tracker, so its physics and its counting are held to what can be worked out by hand."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import rig
from pymap3d import geodetic2enu

from beam_tracking_ros import api
from beam_tracking_ros.recordings.reader import Bag


@pytest.mark.parametrize(("beams", "elements"), [(16, 16), (64, 16), (256, 64)])
def test_the_best_beam_points_at_the_car_unless_a_truck_hides_it(beams, elements):
    scene = rig.mixed_drive(beams=beams, elements=elements)
    x, y = scene.positions.T
    best = np.array(scene.site["codebook"]["angles"])[scene.powers.argmax(axis=1)]
    to_car, to_image = np.arctan2(-x, y), np.arctan2(-x, 2 * rig.WALL - y)
    assert 0.05 < scene.blocked.mean() < 0.3
    assert np.quantile(np.abs(best - to_car)[~scene.blocked], 0.95) < np.radians(5)
    assert np.quantile(np.abs(best - to_image)[scene.blocked], 0.8) < np.radians(5)


def test_a_beam_has_the_side_lobes_of_a_uniform_array():
    sines = np.linspace(-0.9, 0.9, 721)
    gains = 10 * np.log10(rig.beam_gains(sines, np.zeros(50), 16, np.random.default_rng(0)).mean(axis=1))
    assert gains[np.abs(sines) > 2 / 16].max() == pytest.approx(-13.2, abs=0.5)


def test_the_mixed_drive_stops_and_turns_and_is_the_same_at_any_rate():
    slow, fast = rig.mixed_drive(3, rate=5), rig.mixed_drive(3, rate=200)
    np.testing.assert_allclose(slow.powers, fast.powers[::40])
    velocity = np.diff(fast.positions, axis=0) * 200
    speed = np.linalg.norm(velocity, axis=1)
    assert 0.05 < (speed == 0).mean() < 0.4 and 6 < speed.max() < 12.1
    assert np.count_nonzero(np.diff(np.sign(velocity[speed > 0, 0]))) >= 3


def test_fixes_drift_slowly_at_their_own_rate():
    scene = rig.standing_still(seconds=120, gnss_rate=1)
    errors = np.array(geodetic2enu(*scene.fixes.T[1:], *rig.BASE_STATION)).T[:, :2] - scene.positions[0]
    assert len(errors) == 120 and 0.5 < errors.std() < 2 and np.diff(errors, axis=0).std() < 0.3
    assert not len(rig.standing_still(gnss_rate=0).fixes)


def test_a_truck_leaves_the_parked_car_its_reflection_and_a_far_car_only_noise():
    parked, leaving = rig.parked_behind_a_truck(), rig.leaving_range()
    strongest = parked.powers.max(axis=1)
    assert parked.blocked.sum() == pytest.approx(3 * 20, abs=4) and not parked.blocked[-100:].any()
    assert strongest[0] - np.median(strongest[parked.blocked]) == pytest.approx(6, abs=3)
    assert leaving.in_range[:100].all() and not leaving.in_range[160:].any()
    assert np.ptp(leaving.powers[-1]) < 0.01


class Listener:
    """Always serves beam 0 and probes beams 1 to 5, and notes what it had been told at each decision."""

    def __init__(self):
        self.fixes, self.reports, self.known = [], [], []

    def fix(self, time, *_):
        self.fixes.append(time)

    def report(self, time, powers):
        self.reports.append((time, powers))

    def decide(self, time):
        assert max(self.fixes) <= time
        self.known.append(len(self.reports))
        return SimpleNamespace(beam=0, probes=range(1, 6), state="tracking", power=0.0)


@pytest.mark.parametrize(
    ("name", "known", "uncounted"),
    [("ideal", [0, 1, 2], 0), ("typical", [0, 1, 2], 1), ("slow", [0, 0, 1], 2)],
)
def test_a_link_hears_of_a_report_only_once_it_has_arrived(name, known, uncounted):
    scene, link = rig.mixed_drive(seconds=2), Listener()
    outcome = rig.drive(link, scene, rig.RADIOS[name])
    assert (link.known[:3], np.isnan(outcome.loss).sum(), outcome.mean_probes) == (known, uncounted, 5)
    served = scene.powers[:, 1:6].max(axis=1) if name == "ideal" else scene.powers[:, 0]
    np.testing.assert_allclose(outcome.loss[2:], (scene.powers.max(axis=1) - served)[2:])


def test_a_radio_may_report_little_on_another_clock_and_die():
    scene, link = rig.standing_still(seconds=2), Listener()
    rig.drive(link, scene, rig.Radio(top=2, stamp_offset=-0.5, dies_after=1.0))
    assert (len(link.reports), link.reports[0][0]) == (20, rig.START - 0.5)
    assert set(link.reports[0][1]) == set(1 + np.argsort(scene.powers[0, 1:6])[-2:])
    assert rig.Radio(floor=-60).report(np.array([-61.0, -59.0]), [0, 1]) == {1: -59.0}


def test_sweeping_every_slot_loses_only_to_noise_and_delay():
    scene = rig.mixed_drive()
    ideal, typical, slow = (rig.sweep_every_slot(scene, radio) for radio in rig.RADIOS.values())
    assert 0 == ideal.mean_loss < typical.mean_loss < slow.mean_loss
    assert (ideal.switches, slow.mean_probes) == (scene.best_switches, 64)


def test_a_scene_is_a_sound_bag(tmp_path):
    scene = rig.mixed_drive(seconds=5, gnss_rate=1)
    described = api.inspect(scene.write(tmp_path / "exact"))
    assert (described["problems"], described["drives"]) == ([], 1)
    assert [described["topics"][name]["rate"] for name in ("/gnss/fix", "/radio/powers")] == [1, 20]
    with Bag(scene.write(tmp_path / "slow", replace(rig.SLOW, top=4))) as bag:
        report, recorded = next(bag.readings(["radio/powers"]))
    assert (recorded - report.stamp, np.isfinite(report.powers).sum()) == (75_000_000, 4)
