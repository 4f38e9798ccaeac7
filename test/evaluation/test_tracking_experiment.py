import json
from dataclasses import replace

import numpy as np
import pytest

from beam_tracking_ros.drives.drives import read_drives
from beam_tracking_ros.evaluation.comparison import BEST
from beam_tracking_ros.evaluation.replay import ModelSystem, replay
from beam_tracking_ros.experiments.tracking import experiment
from beam_tracking_ros.experiments.tracking.own_outputs import OwnOutputs
from beam_tracking_ros.experiments.tracking.race import Race, gain_over
from beam_tracking_ros.experiments.tracking.report import tables, verdict
from beam_tracking_ros.experiments.tracking.terms import Size, paper_split
from beam_tracking_ros.sensing.site import Grid
from beam_tracking_ros.tracking.model.model import UNTRAINED, load_model


@pytest.mark.parametrize(
    ("count", "parts"),
    [(10, [7, 2, 1]), (170, [119, 31, 20]), (250, [175, 50, 25]), (5000, [3500, 1000, 500])],
)
def test_the_split_is_the_papers_with_twenty_test_episodes_where_there_are_enough(street_bag, count, parts):
    drive = read_drives(street_bag)[0]
    split = paper_split([replace(drive, episode=episode) for episode in range(count)])
    assert list(map(len, split)) == parts
    assert [drive.episode for part in split for drive in part] == list(range(count))


@pytest.mark.parametrize(
    ("size", "shape"), [(Size(cells=40), (40, 20, 10)), (Size(grid=(348, 320)), (348, 320, 10))]
)
def test_another_grid_covers_the_same_volume(size, shape):
    grid = size.cells_over(Grid(origin=(0.25, 10.25, 1), step=(0.5, 0.5, 0.5), shape=(100, 50, 10)))
    corner = np.array(grid.origin) - np.array(grid.step) / 2
    assert grid.shape == shape
    assert corner == pytest.approx([0, 10, 0.75])
    assert np.multiply(grid.step, grid.shape) == pytest.approx([50, 25, 5])


def test_a_gain_is_paired_by_episode():
    random = np.random.default_rng(0)
    losses, hits = (
        random.uniform(0, 10, 20),
        random.uniform(0.5, 0.9, 20),
    )  # episodes differ far more than rules

    def scores(loss, top_1):
        shares = {"loss_db": loss / 20, "served_top_1": top_1 / 20}
        return {"link": {"by_episode": shares, "loss_db": loss.mean(), "served_top_1": top_1.mean()}}

    ours, either_way = scores(losses, hits), np.tile([0.05, -0.04], 10)
    gains = gain_over(scores(losses + 0.2 + either_way, hits - either_way), ours)
    assert gains["loss_db"]["mean"] == pytest.approx(0.205)
    assert np.ptp(gains["loss_db"]["interval"]) == pytest.approx(2 * 1.96 * 0.045 / 20**0.5, rel=0.2)
    assert verdict(gains, 20) == "in loss only"
    assert verdict(gains, 5) == "too few episodes"
    assert verdict(gain_over(scores(losses + 0.2, hits - 0.01), ours), 20) == "yes"
    assert verdict(gain_over(scores(losses - 0.2, hits - either_way), ours), 20) == "no; behind in loss"


def test_a_model_fed_its_own_outputs_hears_only_the_first_sweeps(street_bag):
    drive, model = read_drives(street_bag)[0], load_model(UNTRAINED)

    def served(system, first_changed):
        powers = drive.powers.copy()
        powers[first_changed:] = np.roll(powers[first_changed:], 9, axis=1)
        return replay(system, [replace(drive, powers=powers)], BEST)[0].served.tolist()

    own, told = OwnOutputs(model, sweeps=3), ModelSystem(model)
    assert served(own, 3) == served(own, len(drive)) != served(own, 1)
    assert served(told, 3) != served(told, len(drive))


def test_every_network_is_scored_and_timed_on_both_matrices_and_a_run_resumes(
    tmp_path, street_bag, monkeypatch
):
    monkeypatch.setattr("beam_tracking_ros.experiments.tracking.race.CURVE_SHARES", (0.5, 1))
    monkeypatch.setattr("beam_tracking_ros.experiments.tracking.speed.FRAMES", 3)
    size = Size(cells=24, steps=2)
    results = experiment.run([street_bag], tmp_path, size)
    cells = json.loads((tmp_path / "tracking.json").read_text())[str(street_bag)]["matrices"]
    assert [cell["shape"] for cell in cells.values()] == [[24, 16, 5], [24, 16, 1]]
    for cell in cells.values():
        assert cell["frames"] == [240, 60, 60]
        assert {feedback: list(group) for feedback, group in cell["scores"].items()} == {
            "best": ["tracker", "paper-tracker", "repeat-last-beam", "alpha-beta"],
            "none": [
                "tracker",
                "paper-selection",
                "salehi",
                "paper-tracker, own outputs",
                "nearest-position",
            ],
        }
        for group in cell["scores"].values():
            for name, scores in group.items():
                now, ours = scores["horizons"][0], group["tracker"]["horizons"][0]
                assert now["frames"] == 58
                if name != "tracker":
                    gain = scores["gain"]["loss_db"]["mean"]
                    assert gain == pytest.approx(now["loss_db"] - ours["loss_db"], abs=1e-4)
        assert set(cell["ms"]) == {"tracker", "paper-tracker", "paper-selection", "salehi"}
    for path in tmp_path.glob("*.beam"):
        assert "place" in load_model(path).graphs["encoder"].shapes
    assert [len(table.rows) for table in tables(results)] == [9, 1, 9]
    assert list(cells["voxels"]["learning_curve"]) == ["4", "8"]
    assert (tmp_path / "tracking.png").read_bytes().startswith(b"\x89PNG")

    monkeypatch.delattr(Race, "scores")
    again = experiment.run([street_bag], tmp_path, size)[str(street_bag)]["matrices"]
    assert [cell["scores"] for cell in again.values()] == [cell["scores"] for cell in cells.values()]
