"""The paper's preset, its episodes and baselines, and the experiment."""

import json

import numpy as np
import pytest

pytest.importorskip("torch", reason="training needs the 'train' extra")
import torch

from beam_tracking_ros import api
from beam_tracking_ros.common.errors import InputError
from beam_tracking_ros.drives.drives import read_drives
from beam_tracking_ros.experiments.few_shot.experiment import run
from beam_tracking_ros.experiments.few_shot.meta_learners import INNER_STEPS, EncodedTask, tuned_learner
from beam_tracking_ros.experiments.few_shot.methods import train_ours
from beam_tracking_ros.experiments.few_shot.protocol import Protocol
from beam_tracking_ros.experiments.few_shot.report import tables
from beam_tracking_ros.learning.settings import TrainingSettings
from beam_tracking_ros.learning.tracker import few_shot
from beam_tracking_ros.learning.workers import joined_workers
from beam_tracking_ros.networks.papers.few_shot import CrossModal, RelationNetwork, WindowEncoder
from beam_tracking_ros.tracking.model.relation import RelationCore


def test_the_layers_have_the_sizes_of_table_1():
    with torch.device("meta"):
        encoder, relation = WindowEncoder([3, 1, 2], 256, 64, 3, 2).eval(), RelationNetwork(512)
        shapes = []
        for stage in encoder.stages:
            stage.register_forward_hook(lambda _, __, maps: shapes.append(tuple(maps[0].shape[1:])))
        feature = encoder({"window": torch.zeros(1, 5, 6, 256, 256)})["feature"]
    sizes = [(64, 128), (64, 64), (128, 32), (128, 32), (256, 16), (256, 16), (512, 8)]
    assert shapes == [(channels, 5, side, side) for channels, side in sizes]
    assert feature.shape == (1, 512)
    assert [layer.in_features for layer in relation.layers[::2]] == [1024, 512, 256, 128, 32]


@pytest.mark.parametrize(("convolutions", "transformers"), [(2, 2), (4, 2), (3, 4), (1, 0)])
def test_module_counts_are_settings(convolutions, transformers):
    encoder = WindowEncoder([3], 32, 4, convolutions, transformers)
    assert sum(isinstance(each, CrossModal) for each in encoder.modules()) == transformers
    assert sum(getattr(each, "kernel_size", 0) == (3, 3, 3) for each in encoder.modules()) == convolutions
    assert encoder({"window": torch.zeros(2, 5, 3, 32, 32)})["feature"].shape == (2, 32)


def test_the_running_network_sees_the_last_five_frames_and_takes_the_best_support():
    windows = []

    def window(inputs):
        windows.append(inputs["window"].ravel().tolist())
        return {"feature": inputs["window"][:, -1, 0, 0].astype(np.float32)}

    def relation(pairs):
        return {"logit": -np.abs(pairs["query"] - pairs["support"])[:, 0]}

    core = RelationCore(window, relation, np.float32([[1], [9], [6]]), np.array([2, 0, 2]), 4)
    memory = np.zeros((1, 5), np.float32)
    for level in range(1, 8):
        outputs = core({"maps": np.full((1, 1, 1, 1), level, np.uint8), "memory": memory})
        memory = outputs["next_memory"]
    assert (windows[1], windows[-1]) == ([1, 1, 1, 1, 2], [3, 4, 5, 6, 7])
    assert outputs["logits"][0, 0].tolist() == [-2, -30, -1, -30]


@pytest.mark.parametrize("objective", ["mse", "cross-entropy"])
def test_the_preset_learns_and_runs_as_any_model(home_bag, tmp_path, objective):
    size = {"side": 32, "width": 4, "ways": 4, "queries": 8, "convolutions": 2, "objective": objective}
    model = api.train(
        home_bag, tmp_path / "paper.beam", preset="paper-few-shot", drives="0-6", steps=160,
        sensors=["lidar"], paper_few_shot=size,
    )  # fmt: skip
    adapted = api.adapt(home_bag, model, tmp_path / "adapted.beam", drives="0,1")
    chosen = np.array([each.beams[0, 0] for each, _ in api.forecasts(home_bag, adapted, "none", drives="7")])
    best = read_drives(home_bag)[7].best
    assert np.abs(chosen - best).mean() < 6  # no constant guess is within 8
    scored = api.evaluate(home_bag, adapted, "none").scores()["horizons"][0]
    assert scored["top_k"][0] == pytest.approx(np.mean(chosen == best))


def test_the_protocol_keeps_codewords_and_episodes_apart(home_bag):
    protocol = Protocol(read_drives(home_bag), 0.6, seed=0)
    corpus, taught = protocol.corpus, np.flatnonzero(protocol.lesson.labelled)
    assert set(corpus.best[taught] % 2) == {0} and set(corpus.best[protocol.test] % 2) == {1}
    assert set(corpus.episode_of[np.r_[taught, protocol.tuning]]).isdisjoint(corpus.episode_of[protocol.test])
    for episode in protocol.test_episodes[5]:
        assert set(corpus.episode_of[episode.queries]).isdisjoint(corpus.episode_of[episode.supports].ravel())
        assert np.array_equal(corpus.best[episode.supports], episode.beams[:, None].repeat(5, axis=1))
        assert np.array_equal(corpus.best[episode.queries], episode.beams[episode.answers])


def test_training_never_aims_at_a_test_beams_direction(home_bag, monkeypatch):
    protocol, aims = Protocol(read_drives(home_bag, ["birds_eye"]), 0.6, seed=0), []
    relate, objective = few_shot.relate, few_shot.beam_objective

    def noting_directions(located, pointing):
        noting_directions.last = pointing.detach()
        return relate(located, pointing)

    def noting_aims(evidence, losses, weight):
        aims.extend(noting_directions.last[torch.arange(len(losses)), losses.argmin(1)].tolist())
        return objective(evidence, losses, weight)

    monkeypatch.setattr(few_shot, "relate", noting_directions)
    monkeypatch.setattr(few_shot, "beam_objective", noting_aims)
    with joined_workers() as workers:
        train_ours(protocol, ["birds_eye"], TrainingSettings(steps=2), workers)
    sines = np.sin(protocol.corpus.ranked.beam_angles)
    assert set(np.abs(np.subtract.outer(aims, sines)).argmin(axis=1) % 2) == {0}


@pytest.mark.parametrize("method", INNER_STEPS)
def test_each_baseline_solves_separable_tasks(method):
    torch.manual_seed(0)

    def draw():
        centres = torch.eye(16)[torch.randperm(16)[:5]]
        return EncodedTask(
            centres[:, None] + 0.05 * torch.randn(5, 2, 16),
            centres + 0.05 * torch.randn(5, 16),
            torch.arange(5),
            centres.roll(1, 0),  # a head start that misleads
        )

    assert tuned_learner(method, 5, draw, [draw()], episodes=4).accuracy([draw() for _ in range(4)]) == 1


@pytest.mark.parametrize("method", INNER_STEPS)
def test_each_baseline_takes_the_head_start_where_the_supports_tell_nothing(method):
    def draw():
        centres = torch.eye(16)[torch.randperm(16)[:5]]
        return EncodedTask(torch.zeros(5, 1, 16), centres, torch.arange(5), centres)

    assert tuned_learner(method, 5, draw, [draw()], episodes=4).accuracy([draw() for _ in range(4)]) == 1


def test_the_experiment_writes_its_figures_and_plots(home_bag, away_bag, tmp_path, monkeypatch):
    monkeypatch.setattr("beam_tracking_ros.experiments.few_shot.protocol.TEST_EPISODES", 2)
    monkeypatch.setattr("beam_tracking_ros.experiments.few_shot.protocol.TUNING_EPISODES", 1)
    monkeypatch.setattr("beam_tracking_ros.experiments.few_shot.parts.TENTHS", (3, 7))
    monkeypatch.setattr("beam_tracking_ros.experiments.few_shot.parts.MODULE_COUNTS", (2,))
    monkeypatch.setattr(
        "beam_tracking_ros.experiments.few_shot.experiment.PAPER_SIZES", [(32, 4, 9), (32, 8, 9)]
    )
    results = run([home_bag, away_bag], tmp_path, steps=1, layout="street")
    assert json.loads((tmp_path / "few-shot.json").read_text()) == results
    assert len(list(tmp_path.glob("few-shot-*.png"))) == 7
    assert all(len(row) == len(header) for _, header, rows in tables(results) for row in rows)
    assert {"few-shot, zero-shot", "paper-few-shot, zero-shot"} < set(results["protocol"]["rows"])
    sizes, compared = results["protocol"]["sizes"].values(), results["protocol"]["rows"]["paper-few-shot"]
    assert len(sizes) == 2 and compared["5-shot"] == max(sizes, key=lambda each: each["validation"])["5-shot"]
    assert set(results["shares"]["3/7"]) == {"few-shot", "fine-tuning", "MAML", "Meta-SGD"}
    with pytest.raises(InputError, match="exists"):
        run([home_bag], tmp_path)
    with pytest.raises(InputError, match="holds one site"):
        run([home_bag], tmp_path / "other", parts=["layout"])
