from dataclasses import replace

import numpy as np
import pytest

pytest.importorskip("torch", reason="training needs the 'train' extra")
import torch
from synthetic import BASE_STATION, street_site, write_street_bag

from beam_tracking_ros import api
from beam_tracking_ros.common.errors import InputError
from beam_tracking_ros.learning import export, loop
from beam_tracking_ros.networks.papers.tracking import HistoryCore, resnet_selection, salehi
from beam_tracking_ros.networks.tracker.encoder import FrameEncoder
from beam_tracking_ros.radio.codebook import Codebook
from beam_tracking_ros.sensing.readings import Cloud, Fix, Report
from beam_tracking_ros.tracking.model.onnx import Graph


@pytest.fixture(scope="module")
def plain_bag(tmp_path_factory):
    return write_street_bag(tmp_path_factory.mktemp("plain") / "bag", drives=8, frames=20)


def loss(evaluation, name=None, horizon=0):
    return evaluation.scores(name)["horizons"][horizon]["loss_db"]


def trainable(module):
    return sum(each.numel() for each in module.parameters() if each.requires_grad)


@pytest.mark.parametrize(
    ("shape", "selection", "tracking", "rival"),
    [
        ((348, 320, 10), 7_637_504, 8_052_544, 1_957_520),
        ((192, 186, 10), 2_618_624, 3_033_664, 677_392),
        ((56, 420, 1), 1_682_060, 2_097_100, 437_504),
    ],
)
def test_the_papers_networks_have_the_papers_sizes(shape, selection, tracking, rival):
    count = trainable(resnet_selection(shape, 64))
    assert (count, count + trainable(HistoryCore(64, 3)), trainable(salehi(shape, 64))) == (
        selection,
        tracking,
        rival,
    )


def test_the_default_tracker_beats_both_baselines_now_and_ahead(street_bag, street_model):
    evaluation = api.evaluate(street_bag, street_model, "best", fold="0/4")
    for horizon in (0, 4):
        rivals = (loss(evaluation, name, horizon) for name in ("repeat-last-beam", "nearest-position"))
        assert loss(evaluation, None, horizon) < 0.5 * min(rivals)


def test_training_picks_its_settings_from_the_bag(street_model):
    card = api.load_model(street_model).card
    assert (card.step, card.codebook.size, list(card.views)) == (pytest.approx(0.1), 32, ["voxel_strip"])
    assert card.site.base_station == BASE_STATION


@pytest.mark.parametrize("dead", [Cloud, Fix, (Cloud, Fix)])
def test_it_still_tracks_when_inputs_drop_out(tmp_path, street_model, dead):
    def cut(number, frame, reading):
        return None if frame >= 10 and isinstance(reading, dead) else reading

    bag = write_street_bag(tmp_path / "bag", 3, change=cut, lidar=True, seed=3)
    evaluation = api.evaluate(bag, street_model, "sweep")
    assert evaluation.scores()["horizons"][0]["frames"] >= 3 * 25
    assert loss(evaluation) < loss(evaluation, "repeat-last-beam")


def test_an_interrupted_run_resumes_to_the_same_model_and_another_seed_differs(
    tmp_path, plain_bag, monkeypatch
):
    def train(name, **settings):
        return api.train(plain_bag, tmp_path / name, steps=32, hidden=8, **settings).read_bytes()

    unbroken, save, saves = train("unbroken"), loop.Trainer._save, []

    def save_then_stop(*arguments):
        save(*arguments)
        saves.append(1)
        if len(saves) == 1:
            raise KeyboardInterrupt

    monkeypatch.setattr(loop.Trainer, "_save", save_then_stop)
    with pytest.raises(KeyboardInterrupt):
        train("broken")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["broken.checkpoint", "unbroken"]
    assert train("broken") == unbroken
    assert len(saves) == 2  # the first of two rounds was not run again
    assert not (tmp_path / "broken.checkpoint").exists()
    assert train("reseeded", seed=1) != unbroken


def test_it_learns_from_one_closed_loop_recording_that_states_nothing(tmp_path):
    def three_probes(number, frame, reading):
        if not isinstance(reading, Report) or frame == 0:
            return reading
        near = np.abs(np.arange(32) - reading.powers.argmax() - frame % 3 + 1) <= 1
        return replace(reading, powers=np.where(near, reading.powers, np.float32("nan")))

    bare = street_site(base_station=None, array_yaw=None, codebook=None, name=None)
    model = api.train(
        write_street_bag(tmp_path / "loop", 1, bare, three_probes, frames=400), tmp_path / "m", steps=64
    )
    evaluation = api.evaluate(write_street_bag(tmp_path / "test", 3, bare, seed=4), model, "probe:3")
    assert loss(evaluation) < 0.2 < loss(evaluation, "neighbours")


@pytest.mark.parametrize(
    ("preset", "matrix"),
    [("paper-tracker", "voxels"), ("paper-selection", "coordinates"), ("salehi", "voxels")],
)
def test_the_papers_presets_train_and_run(tmp_path, street_bag, preset, matrix):
    model = api.train(street_bag, tmp_path / "m", fold="0/4", preset=preset, matrix=matrix, steps=16)
    with_history, without = (
        np.array([each.probabilities for each, _ in api.forecasts(street_bag, model, feedback, drives="0")])
        for feedback in ("best", "none")
    )
    np.testing.assert_allclose(with_history.sum(axis=-1), 1, atol=1e-4)
    assert not np.array_equal(without[0], without[-1])
    assert np.array_equal(with_history, without) == (preset != "paper-tracker")


def test_an_export_that_differs_from_torch_is_caught():
    class Untraceable(torch.nn.Module):
        def forward(self, inputs):
            return {"y": inputs["x"] + float(inputs["x"].sum())}

    with pytest.raises(RuntimeError, match="differs from torch"):
        export.export_graph(Untraceable(), {"x": np.ones((8, 2), np.float32)})


def test_adapting_finds_the_new_sites_array_and_map(tmp_path, street_model):
    other = street_site(name="other", array_yaw=None)
    bag = write_street_bag(tmp_path / "bag", 6, other, road=25.0, seed=2)
    adapted = api.adapt(bag, street_model, tmp_path / "m", drives="1,2")
    assert api.load_model(adapted).card.sites[0].array_yaw == pytest.approx(np.pi / 2, abs=0.02)
    evaluation = api.evaluate(bag, [street_model, adapted], "none")
    assert evaluation.results["drives_left_out"] == 2
    assert loss(evaluation, str(adapted)) < loss(evaluation, str(street_model))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"preset": "trakcer"}, "no preset 'trakcer'"),
        ({"sead": 1}, "did you mean 'seed'"),
        ({"drives": "3-1"}, "not a list of drives"),
        ({"drives": "2,40"}, "no drive 40"),
        ({"fold": "5/5"}, "not a fold"),
        ({"val_drives": "0-7"}, "no episode to train on"),
        ({"preset": "salehi"}, "needs voxels"),
    ],
)
def test_bad_requests_name_their_cause_and_write_nothing(tmp_path, plain_bag, arguments, cause):
    with pytest.raises(InputError, match=cause):
        api.train(plain_bag, tmp_path / "m", **arguments)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("gate", [8.0, 11.0, 14.0, 30.0])
def test_an_encoder_that_is_sure_of_the_direct_path_still_exports(gate):
    torch.manual_seed(0)
    encoder = FrameEncoder({}, Codebook(kind="dft", beams=16).in_rank_order())
    with torch.no_grad():
        encoder.direct.controls.bias[0] = gate
    place = np.random.default_rng(0).uniform(-20, 20, (32, 7)).astype(np.float32)
    graph = Graph(export.export_graph(encoder, {"place": place}), "encoder")
    sines = place[:, 1] / np.linalg.norm(place[:, :3], axis=1)
    chosen = graph({"place": place})["evidence"].argmax(axis=1) / 8 - 1
    assert np.abs((chosen - sines + 1) % 2 - 1).max() < 0.08
