import csv
import json
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from synthetic import street_drive, street_site, write_street_bag

from beam_tracking_ros import api
from beam_tracking_ros.common.errors import InputError
from beam_tracking_ros.drives.drives import read_drives
from beam_tracking_ros.drives.splits import Selection, hold_out
from beam_tracking_ros.sensing.readings import SECOND, Report

ROOT = Path(__file__).resolve().parents[2]


def beamtrack(*arguments):
    command = [sys.executable, "-m", "beam_tracking_ros.cli.main", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True)


def true_powers(number):
    return np.array([readings[-1].powers for readings in street_drive(number, lidar=True)])


@pytest.mark.parametrize("feedback", ["none", "best", "probe:2", "adaptive"])
def test_evaluate_equals_scoring_the_predicted_csv_by_hand(tmp_path, street_bag, street_model, feedback):
    path = api.predict(street_bag, street_model, feedback, tmp_path / "p.csv", fold="0/4")
    rows = list(csv.DictReader(path.read_text().splitlines()))
    assert len(rows) == 3 * 30 * 5
    scores = api.evaluate(street_bag, street_model, feedback, radio="ideal", fold="0/4").scores()
    powers = {number: true_powers(number) for number in (0, 4, 8)}
    for horizon in (0, 4):
        losses, in_three, dba, probes = [], [], [], []
        for row in rows:
            frame, beams = int(row["frame"]), [int(beam) for beam in row["beams"].split()]
            if int(row["horizon"]) != horizon or frame + horizon >= 30:
                continue
            truth, informed = powers[int(row["drive"])][frame + horizon], frame or feedback == "none"
            if informed or row["served"]:
                losses.append(truth.max() - truth[int(row["served"] or beams[0])])
            if informed:
                in_three.append(truth.argmax() in beams[:3])
                dba += [1 - min(min(abs(b - truth.argmax()) / 5, 1) for b in beams[:k]) for k in (1, 2, 3)]
                probes.append(len(row["probes"].split()))
        own = scores["horizons"][horizon]
        assert own["frames"] == len(losses)
        assert [own["loss_db"], own["top_k"][2], own["dba"]] == pytest.approx(
            [np.mean(losses), np.mean(in_three), np.mean(dba)], abs=1e-5
        )
        assert own["loss_db_interval"][0] <= own["loss_db"] + 1e-6 <= own["loss_db_interval"][1] + 2e-6
        if horizon == 0 and feedback not in ("none", "best"):
            assert scores["link"]["probes_per_frame"] == pytest.approx(np.mean(probes))
            assert scores["link"]["within_1_db"] == pytest.approx(np.mean(np.array(losses) <= 1))


def test_repeat_last_beam_is_what_its_name_says_also_at_delivery_time(street_bag):
    powers = true_powers(3)
    for lag in (0, 2):
        late = api.Impairments(latency=0.1 * lag)
        scores = api.evaluate(street_bag, "none", drives="3", impairments=late).scores("repeat-last-beam")
        by_hand = [
            now.max() - now[last.argmax()] for last, now in zip(powers, powers[1 + lag :], strict=False)
        ]
        assert scores["horizons"][0]["loss_db"] == pytest.approx(np.mean(by_hand), abs=1e-5)


def test_outage_recovery_switches_and_throughput_of_a_known_predictor(tmp_path):
    def two_paths(number, frame, reading):
        powers = np.where(np.arange(32) == (9 if 10 <= frame < 14 else 5), 0, -10).astype(np.float32)
        return replace(reading, powers=powers) if isinstance(reading, Report) else reading

    stubborn = api.own_model("five", lambda inputs: np.tile(np.eye(32)[5] * 50, (len(inputs.powers), 1)))
    bag = write_street_bag(tmp_path / "bag", 1, change=two_paths, frames=21)
    link = api.evaluate(bag, stubborn, "probe:1").scores()["link"]
    assert [link["outage"], link["recovery_seconds"], link["switches_per_frame"]] == pytest.approx(
        [4 / 21, 0.4, 0]
    )
    assert [link["candidate_coverage"], link["calibration_error"]] == pytest.approx([0.8, 0.2])
    probe = 5e-3 / 64 / 0.1  # share of a slot
    rates = (1 - 32 * probe) + (16 + 4 * np.log2(11) / np.log2(101)) * (1 - probe)
    assert link["throughput"] == pytest.approx(rates / 21)


def test_learnt_drives_are_left_out_even_from_a_renamed_bag(tmp_path, street_bag, street_model):
    copy = shutil.copytree(street_bag, tmp_path / "renamed")
    evaluation = api.evaluate(copy, street_model)
    assert [drive.number for drive in evaluation.comparison.drives] == [0, 4, 8]
    assert evaluation.results["drives_left_out"] == 9
    with pytest.raises(InputError, match="learnt from all"):
        api.evaluate(copy, street_model, fold="1/4")


def test_splits_keep_episodes_whole(street_bag):
    drives = [replace(drive, episode=drive.number // 2) for drive in read_drives(street_bag)]
    selection = Selection.parse(fold="1/3")
    assert [drive.number for drive in selection.for_testing(drives)] == [2, 3, 8, 9]
    training, validation = hold_out(selection.for_learning(drives))
    assert len(training) + len(validation) == 8
    assert not {drive.episode for drive in training} & {drive.episode for drive in validation}


def test_one_long_recording_is_split_into_blocks_with_guard_gaps(tmp_path):
    drives = read_drives(write_street_bag(tmp_path / "bag", 1, frames=900))
    selection = Selection.parse(fold="0/3")
    test, rest = (
        np.concatenate([d.stamps for d in pick(drives)])
        for pick in (selection.for_testing, selection.for_learning)
    )
    assert 200 < len(test) < 300 < len(rest)
    assert np.abs(test[:, None] - rest).min() >= 2 * SECOND


def test_reports_go_to_the_nearest_frame_and_merge(tmp_path):
    def early_halves(number, frame, reading):
        return replace(reading, stamp=reading.stamp + 60_000_000) if isinstance(reading, Report) else reading

    (drive,) = read_drives(write_street_bag(tmp_path / "bag", 1, street_site(), early_halves, lidar=True))
    assert np.isnan(drive.powers[0]).all()
    np.testing.assert_array_equal(drive.powers[1:], true_powers(0)[:-1])


def test_the_command_writes_json_a_plot_and_a_page_in_which_names_stay_text(
    tmp_path, street_bag, street_model
):
    model = shutil.copy(street_model, tmp_path / "<b>$x^$[red].beam")
    outputs = ["--json", tmp_path / "r.json", "--report", tmp_path / "r.html", "--plot", tmp_path / "r.png"]
    result = beamtrack(
        "evaluate",
        street_bag,
        "--model",
        model,
        "--model",
        "none",
        "--feedback",
        "adaptive",
        "--drives",
        "0,1",
        *outputs,
    )
    assert result.returncode == 0, result.stderr
    assert "Left out 1 of 2 drives" in result.stderr
    assert "[red].beam" in result.stdout
    assert "their own noise counts as truth" in result.stdout
    results = json.loads((tmp_path / "r.json").read_text())
    assert list(results["radios"]) == ["ideal", "typical"]
    assert results["models"] == results["radios"]["ideal"]["models"] != results["radios"]["typical"]["models"]
    assert set(results["baselines"]) == {
        "repeat-last-beam",
        "nearest-position",
        "periodic-sweep",
        "neighbours",
        "alpha-beta",
        "sweep-every-slot",
    }
    page = (tmp_path / "r.html").read_text()
    assert "<b>" not in page and "&lt;b&gt;" in page
    rivals = results["radios"]["typical"]["baselines"]
    strongest = min(rivals, key=lambda name: rivals[name]["horizons"][0]["loss_db"])
    opening = page.split("<table")[0].split("On the typical radio")[1]
    assert f"{strongest}, the strongest baseline (" in opening and "This rests on 1 episode" in opening
    assert page.rindex("<table") < page.index("<img")
    assert {source[:5] for source in re.findall(r'(?:src|href)="([^"]*)', page)} == {"data:"}
    assert (tmp_path / "r.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--model", "canyon"], "64 beams, but this radio has 32"),
        (["--model", "none", "--feedback", "probe:0"], "probe:K"),
        (["--radio", "perfect"], "ideal, typical, slow"),
        (["--model", "none", "--drives", "99"], "no drive 99"),
    ],
)
def test_bad_input_exits_with_2_and_one_line(tmp_path, street_bag, options, cause):
    result = beamtrack("predict", street_bag, "--out", tmp_path / "p.csv", *options)
    assert (result.returncode, len(result.stderr.splitlines())) == (2, 1)
    assert cause in result.stderr
    assert not list(tmp_path.iterdir())


def test_nothing_is_overwritten_unasked(tmp_path, street_bag):
    (out := tmp_path / "p.csv").write_text("mine")
    with pytest.raises(InputError, match="--overwrite"):
        api.predict(street_bag, "none", "best", out)
    assert out.read_text() == "mine"


def test_a_file_never_replaces_a_bag(tmp_path):
    bag = write_street_bag(tmp_path / "bag", 1, frames=3)
    with pytest.raises(InputError, match="is a folder"):
        api.predict(bag, "none", "best", bag, overwrite=True)
    assert len(read_drives(bag)) == 1


def test_a_model_scores_the_same_beside_another_as_alone(tmp_path, street_model):
    """The bag states no base station and no grid, so each model brings its own."""
    bag = write_street_bag(tmp_path / "bag", 2, street_site(base_station=None), lidar=True, seed=7)
    alone = api.evaluate(bag, street_model, "none").scores()
    beside = api.evaluate(iter([bag]), ("none", street_model), "none").scores(str(street_model))
    assert beside == alone and alone["horizons"][0]["loss_db"] < 1


def test_an_untrained_model_keeps_its_own_horizons_beside_a_trained_one(tmp_path, street_model):
    def twice_as_fast(number, frame, reading):
        return replace(reading, stamp=reading.stamp - frame * SECOND // 20)

    bag = write_street_bag(tmp_path / "bag", 1, change=twice_as_fast, seed=7)
    beside = api.evaluate(bag, ["none", street_model], radio="ideal")
    assert beside.scores() == api.evaluate(bag, "none", radio="ideal").scores()
    slots = [each["horizons"][4]["frames"] for each in beside.results["models"].values()]
    assert slots[0] == 29 - 4 and slots[1] in (29 - 8, 29 - 7)


def test_bags_of_different_radios_are_not_scored_together(tmp_path, street_bag):
    def halved(number, frame, reading):
        return replace(reading, powers=reading.powers[::2]) if isinstance(reading, Report) else reading

    other = write_street_bag(tmp_path / "bag", 1, street_site(codebook=None), halved)
    with pytest.raises(InputError, match=r"\[16, 32\] beams"):
        api.evaluate([street_bag, other], "none")


def test_help_imports_no_heavy_library_and_tracking_no_torch(street_bag, street_model):
    code = f"""import sys, beam_tracking_ros.cli.main
assert not {{"numpy", "onnxruntime"}} & set(sys.modules)
from beam_tracking_ros import api
api.evaluate({str(street_bag)!r}, {str(street_model)!r}, "adaptive")
assert not {{"torch", "rclpy"}} & set(sys.modules)"""
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_the_example_of_a_users_own_torch_module_beats_repeating(tmp_path, street_bag):
    command = [sys.executable, ROOT / "examples/own_model.py", street_bag, tmp_path / "r.html"]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    losses = {name: float(loss) for name, loss in re.findall(r"(\S+): ([\d.]+) dB", printed)}
    assert losses["mine"] < losses["repeat-last-beam"]
    assert "mine loses" in (tmp_path / "r.html").read_text()


def test_another_drive_through_the_same_beams_is_not_taken_for_a_learnt_one(tmp_path, street_model):
    def weaker(number, frame, reading):
        return replace(reading, powers=reading.powers - 3) if isinstance(reading, Report) else reading

    bag = write_street_bag(tmp_path / "bag", 3, change=weaker, lidar=True)
    assert api.evaluate(bag, street_model).results["drives_left_out"] == 0
