"""The loop that scores is the loop that runs live, and it tells no rule the future."""

import csv
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import rig
from synthetic import write_street_bag

from beam_tracking_ros import api
from beam_tracking_ros.drives.drives import read_drives
from beam_tracking_ros.evaluation.alpha_beta import AlphaBeta
from beam_tracking_ros.evaluation.baselines import Baseline, RepeatLast
from beam_tracking_ros.evaluation.comparison import Comparison
from beam_tracking_ros.evaluation.radios import Conditions
from beam_tracking_ros.evaluation.replay import ModelSystem, replay
from beam_tracking_ros.radio.measuring import RADIOS
from beam_tracking_ros.recordings.codecs import encode
from beam_tracking_ros.recordings.topics import TRUE_POWERS
from beam_tracking_ros.recordings.writer import BagWriter
from beam_tracking_ros.sensing.readings import SECOND, Report

RULES = {
    "alpha-beta": AlphaBeta,
    "neighbours": RepeatLast,
    "periodic-sweep": partial(RepeatLast, sweep_period=4),
    "sweep-every-slot": partial(RepeatLast, sweep_period=1),
}


@pytest.fixture(scope="module")
def short_bag(tmp_path_factory):
    return write_street_bag(tmp_path_factory.mktemp("short") / "bag", 2, frames=20)


def latest_powers(inputs):
    return np.nan_to_num(inputs.powers, nan=-30).mean(axis=1) / 10


def system_named(name):
    if name in RULES:
        return Baseline(name, RULES[name], api.load_model("none"), 0.1)
    return api.own_model(name, latest_powers) if name == "own" else ModelSystem(api.load_model(name))


@pytest.mark.parametrize(
    ("radio", "lag", "first_forecast", "first_beam"),
    [("ideal", 0, 1, 0), ("typical", 0, 1, 1), ("slow", 0, 2, 2), ("ideal", 2, 3, 3)],
)
@pytest.mark.parametrize("feedback", ["adaptive", "sweep"])
@pytest.mark.parametrize("name", ["general", "own", *RULES])
def test_no_decision_depends_on_a_report_before_it_arrives(
    short_bag, name, feedback, radio, lag, first_forecast, first_beam
):
    drive, change = read_drives(short_bag)[0].block(slice(0, 13), 0), 8
    # From `change` on the power rises steeply towards one end of the codebook, which any probe shows.
    tilt = (np.arange(13) >= change)[:, None] * np.arange(32, dtype="f4") * 20
    tilted = (replace(drive, powers=drive.powers + sign * tilt) for sign in (1, -1))
    play = partial(replay, system_named(name), policy=api.Policy(feedback=feedback), keep=True)
    one, two = (play([each], conditions=Conditions(RADIOS[radio], lag))[0] for each in tilted)
    forecasts_differ = (one.probabilities != two.probabilities).any(axis=(1, 2))
    assert np.flatnonzero(forecasts_differ)[0] == change + first_forecast
    np.testing.assert_array_equal(
        *(np.isfinite(run.measured[: change + first_forecast]) for run in (one, two))
    )
    same = change + (first_beam if feedback == "adaptive" else first_forecast)
    assert one.served[:same].tolist() == two.served[:same].tolist()


@pytest.mark.parametrize(("radio", "gnss_rate"), [("typical", 20), ("slow", 4)])
def test_evaluate_equals_driving_a_live_link_by_hand(tmp_path, radio, gnss_rate):
    """The bag holds the rig's noise and shows its delay, so `evaluate` meets the same radio unasked."""
    scene, radio = rig.mixed_drive(seed=2, seconds=4, beams=32, gnss_rate=gnss_rate), rig.RADIOS[radio]
    evaluation = api.evaluate(scene.write(tmp_path / "bag", radio), feedback="adaptive")
    assert list(evaluation.results["radios"]) == ["ideal", "recorded"]
    live = rig.drive(api.LiveLink(site=scene.site), scene, radio)
    (run,) = evaluation.runs_by_radio["recorded"]["general"]
    assert (run.served.tolist(), run.probes.tolist()) == (live.beam.tolist(), live.probes.tolist())
    assert run.in_hand.tolist() == np.isfinite(live.loss).tolist()
    assert evaluation.scores(radio="recorded")["link"]["probes_per_frame"] == pytest.approx(live.mean_probes)


@pytest.mark.parametrize("radio", ["ideal", "typical", "slow"])
def test_loss_is_against_the_true_powers_where_the_bag_has_them(tmp_path, radio):
    scene, radio = rig.mixed_drive(seed=3, seconds=3, beams=32, gnss_rate=0), rig.RADIOS[radio]
    with BagWriter(tmp_path / "bag") as writer:
        for time, true, read in zip(scene.times, scene.powers, radio.readings(scene), strict=True):
            stamp = round(time * SECOND)
            writer.write_raw(TRUE_POWERS, *encode(Report(stamp, true.astype("f4")))[1:], stamp)
            writer.write(Report(stamp, read.astype("f4")))
    (drive,) = read_drives(tmp_path / "bag")
    conditions = Conditions(RADIOS["ideal"].model_copy(update={"delay": radio.delay}))
    comparison = Comparison(api.load_model("none"), 0.05, [drive], conditions=conditions)
    scores = comparison.baselines(api.Policy())["sweep-every-slot"]
    assert scores["link"]["loss_db"] == pytest.approx(rig.sweep_every_slot(scene, radio).mean_loss, abs=1e-4)
    with pytest.raises(api.InputError, match="holds no"):  # they never stand in for the reports
        read_drives(tmp_path / "bag", topics={"radio/powers": ""})


def test_every_rule_meets_the_same_noise_which_is_not_the_truth(short_bag):
    drives, typical = read_drives(short_bag), Conditions(RADIOS["typical"])
    swept, probed = (
        replay(system_named(name), drives, api.Policy(feedback="probe:3"), typical, keep=True)[1].measured
        for name in ("sweep-every-slot", "alpha-beta")
    )
    np.testing.assert_array_equal(probed[np.isfinite(probed)], swept[np.isfinite(probed)])
    assert (swept == swept.round()).all()
    assert (swept - drives[1].powers).std() == pytest.approx(np.sqrt(0.5**2 + 1 / 12), rel=0.1)
    noisy = api.evaluate(short_bag, "none", impairments=api.Impairments(probe_noise=3))
    assert noisy.scores("sweep-every-slot")["link"]["loss_db"] > 0.3


def test_the_single_options_delay_reports_and_serve_no_probe_early(short_bag):
    best = read_drives(short_bag)[0].best
    for impairments, behind in (({"probe_delay": 2}, 3), ({"latency": 0.2}, 3), ({"probe_delay": 1}, 2)):
        evaluation = api.evaluate(
            short_bag, "none", drives="0", radio="ideal", impairments=api.Impairments(**impairments)
        )
        (run,) = evaluation.comparison.run(system_named("sweep-every-slot"), api.Policy())
        assert run.served[behind:].tolist() == best[:-behind].tolist()
        assert evaluation.scores()["horizons"][0]["frames"] == 20 - behind


def test_a_site_memory_lasts_from_drive_to_drive(short_bag):
    drives = read_drives(short_bag)
    for name, remembers in (("general", True), ("none", False)):
        after, alone = (
            replay(system_named(name), each, api.Policy(), keep=True)[-1] for each in (drives, drives[1:])
        )
        assert np.allclose(after.probabilities, alone.probabilities, atol=1e-4) != remembers


def test_predict_and_evaluate_agree_on_a_late_radio(short_bag, tmp_path):
    path = api.predict(short_bag, "general", "adaptive", tmp_path / "p.csv", radio="slow", horizons=1)
    served = [int(row["served"]) for row in csv.DictReader(path.read_text().splitlines())]
    powers = np.concatenate([drive.powers for drive in read_drives(short_bag)])
    losses = (powers.max(axis=1) - powers[range(40), served]).reshape(2, 20)[:, 2:]
    evaluation = api.evaluate(short_bag, feedback="adaptive", radio=["slow", "ideal"])
    assert evaluation.results["models"]["general"]["horizons"][0]["loss_db"] == pytest.approx(losses.mean())
    with pytest.raises(api.InputError, match="was not evaluated"):
        evaluation.scores(radio="typical")


def test_reports_that_the_link_cannot_use_are_counted_and_shown(short_bag, capsys, monkeypatch):
    from beam_tracking_ros.cli.tables import print_results
    from beam_tracking_ros.tracking import link

    def twice(self, report, once=link.Link.report):
        once(self, report)
        once(self, report)

    monkeypatch.setattr(link, "MAX_REPORTS", 1)
    monkeypatch.setattr(link.Link, "report", twice)
    print_results(api.evaluate(short_bag, "none", "sweep", radio="typical").results)
    assert "none left 38 reports unused (too many: 38)" in capsys.readouterr().out


def test_alpha_beta_follows_a_steady_turn_through_a_late_radio(tmp_path):
    def turning(number, frame, reading):
        powers = -40 - 0.3 * (np.arange(32, dtype="f4") - 0.8 * frame - 2) ** 2
        return replace(reading, powers=powers) if isinstance(reading, Report) else None

    drives = read_drives(write_street_bag(tmp_path / "bag", 1, change=turning))
    late = Conditions(RADIOS["ideal"].model_copy(update={"delay": 2}))
    (run,) = replay(system_named("alpha-beta"), drives, api.Policy(feedback="sweep"), late)
    assert run.beams[15:26, 4, 0].tolist() == drives[0].best[19:].tolist()


def test_curves_are_measured_on_a_bounded_sample(street_bag):
    comparison = Comparison(api.load_model("none"), 0.1, read_drives(street_bag))
    sample = comparison.thinned(80).drives
    assert [len(drive) for drive in sample] == [10] * 8
    assert (sample[0].number, sample[-1].number) == (0, 11)
