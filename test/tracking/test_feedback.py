"""What the tracker may and may not know, and what it asks of the radio."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from synthetic import BEAMS, street_site, write_street_bag

from beam_tracking_ros import api
from beam_tracking_ros.drives.drives import read_drives
from beam_tracking_ros.evaluation.metrics import served_losses
from beam_tracking_ros.evaluation.replay import ModelSystem, replay
from beam_tracking_ros.radio.codebook import Codebook
from beam_tracking_ros.sensing.readings import Report
from beam_tracking_ros.evaluation.alpha_beta import AlphaBetaFilter
from beam_tracking_ros.tracking.inputs.features import CUE_SIZE
from beam_tracking_ros.tracking.probing import Allowance, choose_probes, probe_mask
from beam_tracking_ros.tracking.site.support_filter import SupportMatcher

MODES = ["best", "sweep", "probe:2", "adaptive"]


def forecasts(folder, name, model, feedback, change=None, **bag):
    def on_reports(number, frame, reading):
        if change is None or not isinstance(reading, Report):
            return reading
        return replace(reading, powers=change(frame, reading.powers).astype(np.float32))

    path = write_street_bag(folder / name, drives=1, change=on_reports, seed=9, **bag)
    return [forecast for forecast, _ in api.forecasts(path, model, feedback)]


def chances(run):
    return np.array([forecast.probabilities for forecast in run])


@pytest.mark.parametrize("feedback", MODES)
def test_no_forecast_depends_on_the_measurements_of_its_own_or_later_frames(tmp_path, street_model, feedback):
    plain = forecasts(tmp_path, "plain", street_model, feedback)
    changed = forecasts(
        tmp_path, "changed", street_model, feedback, lambda i, p: np.roll(p, 7) if i >= 12 else p
    )
    np.testing.assert_array_equal(chances(plain[:13]), chances(changed[:13]))
    assert all(np.array_equal(a.probes, b.probes) for a, b in zip(plain[:13], changed, strict=False))
    assert not np.allclose(chances(plain[13:]), chances(changed[13:]), atol=0.01)


def test_without_feedback_no_measurement_matters(tmp_path, street_model):
    plain = forecasts(tmp_path, "plain", street_model, "none")
    changed = forecasts(tmp_path, "changed", street_model, "none", lambda i, p: p[::-1])
    np.testing.assert_array_equal(chances(plain), chances(changed))


@pytest.mark.parametrize("feedback", ["probe:2", "adaptive"])
def test_beams_that_were_not_probed_change_nothing(tmp_path, street_model, feedback):
    plain = forecasts(tmp_path, "plain", street_model, feedback)
    assert np.median([each.probes.sum() for each in plain]) < 5
    changed = forecasts(
        tmp_path, "loud", street_model, feedback, lambda i, p: np.where(plain[i].probes, p, 30)
    )
    np.testing.assert_array_equal(chances(plain), chances(changed))
    one, other = (read_drives(tmp_path / name) for name in ("plain", "loud"))
    system, policy = ModelSystem(api.load_model(street_model)), api.Policy(feedback=feedback)
    np.testing.assert_array_equal(
        replay(system, one, policy)[0].beams, replay(system, other, policy)[0].beams
    )


@pytest.mark.parametrize("feedback", MODES)
def test_the_absolute_power_level_does_not_matter(tmp_path, street_model, feedback):
    plain = forecasts(tmp_path, "plain", street_model, feedback)
    louder = forecasts(tmp_path, "louder", street_model, feedback, lambda i, p: p + 64)
    np.testing.assert_allclose(chances(plain), chances(louder), atol=2e-3)


def test_a_sweep_is_asked_for_until_one_is_answered(tmp_path, street_model):
    run = forecasts(tmp_path, "late", street_model, "probe:3", lambda i, p: p * np.nan if i < 3 else p)
    assert [each.probes.sum() for each in run[:6]] == [BEAMS] * 4 + [3, 3]


@pytest.mark.parametrize("untrained", [False, True])
def test_adaptive_finds_a_link_that_has_jumped_and_narrows_again(tmp_path, street_model, untrained):
    model = "none" if untrained else street_model
    run = forecasts(tmp_path, "jump", model, "adaptive", lambda i, p: np.roll(p, 16) if i >= 8 else p)
    counts = [each.probes.sum() for each in run]
    assert max(counts[1:9]) < 10
    assert BEAMS in counts[9:12]
    assert np.median(counts[-8:]) < 8


def test_the_untrained_filter_tracks_shuffled_beams_by_their_angles(tmp_path):
    ids = np.random.default_rng(0).permutation(BEAMS)
    codebook = Codebook(
        kind="listed", beams=BEAMS, elements=16, angles=tuple(street_site().codebook.beam_angles[ids])
    )

    def shuffle(number, frame, reading):
        return replace(reading, powers=reading.powers[ids]) if isinstance(reading, Report) else reading

    bag = write_street_bag(tmp_path / "bag", 3, street_site(codebook=codebook), shuffle)
    evaluation = api.evaluate(bag, "none", "probe:3")
    assert evaluation.scores()["horizons"][0]["loss_db"] < 0.2
    assert evaluation.scores("repeat-last-beam")["horizons"][0]["loss_db"] > 0.8


def test_at_an_unknown_site_the_tracker_says_so_probes_more_and_holds_the_link(tmp_path, street_model):
    def mirror(number, frame, reading):
        return (
            replace(reading, powers=reading.powers[::-1].copy()) if isinstance(reading, Report) else reading
        )

    elsewhere = street_site(name="elsewhere", base_station=(48.1006, 11.5, 500.0), array_yaw=None)
    away = api.evaluate(write_street_bag(tmp_path / "away", 3, elsewhere, mirror), street_model, "adaptive")
    home = api.evaluate(write_street_bag(tmp_path / "home", 3, seed=5), street_model, "adaptive")
    assert away.scores()["link"]["mismatch_share"] == 1
    assert home.scores()["link"]["mismatch_share"] < 0.1
    assert away.scores()["link"]["probes_per_frame"] > home.scores()["link"]["probes_per_frame"] + 1
    assert away.scores()["horizons"][0]["loss_db"] < 0.5


@pytest.mark.parametrize("budget", [1.5, 4.0])
def test_a_probe_budget_is_kept(tmp_path, street_model, budget):
    bag = write_street_bag(tmp_path / "bag", 2, frames=150, seed=5)
    link = api.evaluate(bag, street_model, api.Policy(probe_budget=budget)).scores()["link"]
    assert 0.5 * budget < link["probes_per_frame"] < 1.15 * budget


def test_late_and_noisy_reports_cost_little(street_bag, street_model):
    drives = read_drives(street_bag, ["voxel_strip"])[::4]
    system, policy = ModelSystem(api.load_model(street_model)), api.Policy(feedback="probe:3")
    late = replay(system, drives, policy, api.Impairments(probe_delay=2, probe_noise=0.2))
    assert not np.array_equal(late[0].beams, replay(system, drives, policy)[0].beams)
    assert np.mean([served_losses(run).mean() for run in late]) < 0.5


def test_greedy_probes_come_close_to_the_best_set():
    random = np.random.default_rng(0)
    table = np.minimum(0.3 * np.subtract.outer(np.arange(10.0), np.arange(10.0)) ** 2, 8)
    probabilities = random.dirichlet(np.full(10, 0.3), 30)
    beams, left = zip(*choose_probes(probabilities, table, [Allowance(3, 3)] * 30), strict=True)
    masks = probe_mask(beams, 10)
    assert (masks.sum(axis=1) == 3).all()
    losses = [row @ table[:, mask].min(axis=1) for row, mask in zip(probabilities, masks, strict=True)]
    best = [
        min(row @ table[:, each].min(axis=1) for each in combinations(range(10), 3)) for row in probabilities
    ]
    likeliest = [row @ table[:, np.argsort(row)[-3:]].min(axis=1) for row in probabilities]
    np.testing.assert_allclose(left, losses, atol=2e-6)
    assert np.mean(losses) < min(1.5 * np.mean(best), np.mean(likeliest))


def test_another_array_on_the_same_mast_is_an_unknown_site(street_model):
    card = api.load_model(street_model).card
    assert [card.site_index(street_site(name=name)) for name in ("street", None, "backyard")] == [0, 0, None]


def test_an_array_that_was_turned_is_noticed_at_the_opening_sweep(tmp_path, street_model):
    def turned(number, frame, reading):
        return (
            replace(reading, powers=np.roll(reading.powers, 16)) if isinstance(reading, Report) else reading
        )

    drives = read_drives(write_street_bag(tmp_path / "bag", 3, change=turned, lidar=True), ["voxel_strip"])
    runs = replay(ModelSystem(api.load_model(street_model)), drives, api.Policy())
    assert all(run.doubted[1:10].all() and not run.doubted[0] for run in runs)


def test_the_end_of_a_blockage_is_noticed_although_a_reflection_goes_on_working(tmp_path):
    def two_paths(number, frame, reading):
        beams, direct = np.arange(BEAMS), -30 if 10 <= frame < 14 else 0
        powers = np.maximum(direct - (beams - 5.0) ** 2, -14 - (beams - 25.0) ** 2).clip(min=-40)
        return replace(reading, powers=powers.astype(np.float32)) if isinstance(reading, Report) else reading

    drives = read_drives(write_street_bag(tmp_path / "bag", 1, change=two_paths))
    (run,) = replay(ModelSystem(api.load_model("none")), drives, api.Policy())
    assert run.served[12:16].tolist() == [25, 25, 5, 5]
    assert set(np.flatnonzero(run.blocked)) - {10} == {11, 12, 13}


def test_supports_lead_an_adapted_model_from_a_side_lobe_to_the_main_one():
    beams = np.arange(BEAMS)
    main = [np.minimum((beams - centre) ** 2.0, 12) for centre in range(2, 12)]
    supports = np.array([np.minimum((beams - 20.0) ** 2, 12), *main], np.float32)
    matcher = SupportMatcher(AlphaBetaFilter(street_site().codebook), supports, beams)
    senses = {"cues": np.zeros((1, CUE_SIZE), np.float32), "map": np.zeros((1, 5, 2, BEAMS), np.float32)}
    chances, _ = matcher.step(matcher.start(1), senses, -40 - supports[:1], np.zeros(1, bool))
    assert chances[0, 0].argmax() == 20
    assert chances[0, 0, 2] > 0.04 > chances[0, 0, 8]
    assert chances[0, 0].sum() == pytest.approx(1, abs=1e-4)
