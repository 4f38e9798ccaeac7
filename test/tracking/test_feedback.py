"""What the tracker may and may not know, and what it asks of the radio."""

from dataclasses import replace

import numpy as np
import pytest
from synthetic import BEAMS, street_site, write_street_bag

from beam_tracking_ros import api
from beam_tracking_ros.sensing.readings import Report

MODES = ["best", "sweep", "probe:2", "adaptive"]


def forecasts(folder, name, model, feedback, change=None, **bag):
    def on_reports(number, frame, reading):
        if change is None or not isinstance(reading, Report):
            return reading
        return replace(reading, powers=change(frame, reading.powers).astype(np.float32))

    path = write_street_bag(folder / name, drives=1, change=on_reports, seed=9, **bag)
    return [forecast for forecast, _ in api.forecasts(path, model, feedback)]


def probabilities_of(run):
    return np.array([forecast.probabilities for forecast in run])


@pytest.mark.parametrize("feedback", MODES)
def test_no_forecast_depends_on_the_measurements_of_its_own_or_later_frames(tmp_path, street_model, feedback):
    plain = forecasts(tmp_path, "plain", street_model, feedback)
    changed = forecasts(
        tmp_path, "changed", street_model, feedback, lambda i, p: np.roll(p, 7) if i >= 12 else p
    )
    np.testing.assert_array_equal(probabilities_of(plain[:13]), probabilities_of(changed[:13]))
    assert all(np.array_equal(a.probes, b.probes) for a, b in zip(plain[:13], changed, strict=False))
    assert not np.allclose(probabilities_of(plain[13:]), probabilities_of(changed[13:]), atol=0.01)


def test_without_feedback_no_measurement_matters(tmp_path, street_model):
    plain = forecasts(tmp_path, "plain", street_model, "none")
    changed = forecasts(tmp_path, "changed", street_model, "none", lambda i, p: p[::-1])
    np.testing.assert_array_equal(probabilities_of(plain), probabilities_of(changed))


@pytest.mark.parametrize("feedback", ["probe:2", "adaptive"])
def test_beams_that_were_not_probed_change_nothing(tmp_path, street_model, feedback):
    plain = forecasts(tmp_path, "plain", street_model, feedback)
    assert np.median([each.probes.sum() for each in plain]) < 5
    changed = forecasts(
        tmp_path, "loud", street_model, feedback, lambda i, p: np.where(plain[i].probes, p, 30)
    )
    np.testing.assert_array_equal(probabilities_of(plain), probabilities_of(changed))


@pytest.mark.parametrize("feedback", MODES)
def test_the_absolute_power_level_does_not_matter(tmp_path, street_model, feedback):
    plain = forecasts(tmp_path, "plain", street_model, feedback)
    louder = forecasts(tmp_path, "louder", street_model, feedback, lambda i, p: p + 64)
    np.testing.assert_allclose(probabilities_of(plain), probabilities_of(louder), atol=2e-3)


def test_a_sweep_is_asked_for_until_one_is_answered(tmp_path, street_model):
    run = forecasts(tmp_path, "late", street_model, "probe:3", lambda i, p: p * np.nan if i < 3 else p)
    counts = [int(each.probes.sum()) for each in run]
    assert counts[0] == BEAMS and counts[1:8].count(BEAMS) == 1  # once the first is given up
    assert set(counts[8:]) == {3}


@pytest.mark.parametrize("untrained", [False, True])
def test_adaptive_finds_a_link_that_has_jumped_and_narrows_again(tmp_path, street_model, untrained):
    model = "none" if untrained else street_model
    run = forecasts(tmp_path, "jump", model, "adaptive", lambda i, p: np.roll(p, 16) if i >= 8 else p)
    counts = [each.probes.sum() for each in run]
    assert np.median(counts[1:9]) < 5 < max(counts[9:12])
    assert np.median(counts[-8:]) < 5


def test_at_an_unknown_site_a_model_says_so_and_is_no_worse_than_general(tmp_path, street_model):
    def mirror(number, frame, reading):
        return (
            replace(reading, powers=reading.powers[::-1].copy()) if isinstance(reading, Report) else reading
        )

    elsewhere = street_site(name="elsewhere", base_station=(48.1006, 11.5, 500.0), array_yaw=None)
    bag = write_street_bag(tmp_path / "away", 3, elsewhere, mirror)
    away, general = (
        api.evaluate(bag, each, "adaptive", radio="typical") for each in (street_model, "general")
    )
    home = api.evaluate(
        write_street_bag(tmp_path / "home", 3, seed=5), street_model, "adaptive", radio="typical"
    )
    assert away.scores()["link"]["mismatch_share"] == 1
    assert home.scores()["link"]["mismatch_share"] < 0.1
    assert away.scores()["link"]["loss_db"] <= 1.05 * general.scores()["link"]["loss_db"]


@pytest.mark.parametrize("budget", [1.5, 4.0])
def test_a_probe_budget_is_kept(tmp_path, street_model, budget):
    bag = write_street_bag(tmp_path / "bag", 2, frames=150, seed=5)
    link = api.evaluate(bag, street_model, api.Policy(probe_budget=budget), radio="typical").scores()["link"]
    assert 0.5 * budget < link["probes_per_frame"] < 1.15 * budget


def test_another_array_on_the_same_mast_is_an_unknown_site(street_model):
    card = api.load_model(street_model).card
    assert [card.site_index(street_site(name=name)) for name in ("street", None, "backyard")] == [0, 0, None]
