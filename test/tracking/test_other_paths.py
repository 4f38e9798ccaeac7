"""Blockages on the test rig: the reflection is ready when one begins, and the end is not missed."""

import array_rigs
import numpy as np
import pytest
import rig

from beam_tracking_ros import api
from beam_tracking_ros.tracking.inputs.geometry import Course, link_place
from beam_tracking_ros.tracking.lines.neighbours import Neighbours


@pytest.mark.parametrize("make", [rig.mixed_drive, array_rigs.planar])
def test_both_ends_of_a_blockage_cost_little_more_than_with_a_sweep_in_every_slot(make):
    scene = make(1, 7)
    ours = rig.drive(api.LiveLink(site=scene.site), scene, rig.SLOW)
    first, *_, last = np.flatnonzero(scene.blocked)
    swept = rig.sweep_every_slot(scene, rig.SLOW)
    bad, unavoidable = (np.count_nonzero(each.loss[first : last + 10] > 3) for each in (ours, swept))
    assert 0 < unavoidable <= bad <= unavoidable + 3


def test_the_course_from_another_array_is_that_of_a_site_moved_there():
    motion = np.array([[3.0, 12.0, -2.0, 8.0, 1.0, 0.0, 0.0]])
    moved = motion - [7, 2, 0, 0, 0, 0, 0]
    seen = Course.of(link_place(motion, 0.0, False)).seen_from(7 + 2j)
    np.testing.assert_allclose(seen, Course.of(link_place(moved, 0.0, False)), atol=1e-5)


def sweeps_across(beams, order):
    """Noisy dB, as a car passes the whole sector. Column k is the true beam `order[k]`."""
    random, angles = np.random.default_rng(0), np.linspace(-1, 1, beams)
    gains = rig.beam_gains(np.sin(np.linspace(-0.95, 0.95, 24)), angles, beams // 4, random)
    return (10 * np.log10(gains + 1e-3) + random.normal(0, 0.5, gains.shape))[:, order]


def test_shuffled_beams_are_put_back_in_the_order_of_their_angles():
    shuffled, neighbours = np.random.default_rng(1).permutation(48), Neighbours(48)
    for sweep in sweeps_across(48, shuffled):
        neighbours.hear(sweep)
    assert abs(np.corrcoef(shuffled[neighbours.order], np.arange(48))[0, 1]) > 0.99


@pytest.mark.parametrize(
    "sweeps", [sweeps_across(48, ...), np.random.default_rng(0).normal(0, 2.5, (60, 48))]
)
def test_neither_a_true_order_nor_noise_is_sorted(sweeps):
    neighbours = Neighbours(48)
    assert not any(neighbours.hear(sweep) for sweep in sweeps)


def test_the_order_is_learnt_while_driving_and_kept_in_the_memory_file(tmp_path):
    first, second, file = array_rigs.shuffled(1, 12), array_rigs.shuffled(2, 8), tmp_path / "site.memory"
    with api.LiveLink(site=first.site, memory_file=file) as link:
        rig.drive(link, first)
    known, new = (
        rig.drive(api.LiveLink(site=second.site, **kept), second) for kept in ({"memory_file": file}, {})
    )
    assert known.mean_probes < 0.7 * new.mean_probes
    assert known.mean_loss < new.mean_loss


def test_a_stored_order_that_repeats_a_beam_is_refused():
    with pytest.raises(ValueError, match="malformed"):
        Neighbours(3).fill({"sweeps": np.zeros((3, 3)), "order": np.array([0, 1, 1])})


def test_looking_for_other_paths_never_starves_the_lobe_of_a_small_budget():
    scene = rig.mixed_drive(1, 8)
    outcome = rig.drive(api.LiveLink(site=scene.site, probe_budget=2.1), scene, rig.IDEAL)
    assert outcome.mean_probes < 2.3
    assert np.mean(outcome.loss[~scene.blocked] > 3) < 0.05
