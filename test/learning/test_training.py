from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

pytest.importorskip("torch", reason="training needs the 'train' extra")
import torch
from synthetic import BASE_STATION, street_drive, street_site, write_street_bag

from beam_tracking_ros import api
from beam_tracking_ros.common.errors import InputError
from beam_tracking_ros.learning import export, loop, training
from beam_tracking_ros.networks.papers.tracking import HistoryCore, resnet_selection, salehi
from beam_tracking_ros.networks.tracker.encoder import FrameEncoder
from beam_tracking_ros.radio.codebook import Codebook
from beam_tracking_ros.recordings.writer import BagWriter
from beam_tracking_ros.sensing.readings import Cloud, Fix, Report
from beam_tracking_ros.tracking.model.card import Calibration
from beam_tracking_ros.tracking.model.onnx import Graph

RELEASED = Path(__file__).parents[1] / "released"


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
    for horizon, share in ((0, 0.5), (4, 0.8)):  # the fixture's 32 small steps teach little of the future
        rivals = (loss(evaluation, name, horizon) for name in ("repeat-last-beam", "nearest-position"))
        assert loss(evaluation, None, horizon) < share * min(rivals)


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
        return api.train(plain_bag, tmp_path / name, steps=32, **settings).read_bytes()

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


def test_the_tuned_filter_serves_only_where_it_learnt(tmp_path, street_model):
    def beams(model, site):
        """Without a position or a scan no prior speaks, so only the filter and its memory can differ."""
        bag = tmp_path / site.name
        if not bag.exists():
            write_street_bag(
                bag, 1, site, lambda _, __, each: each if isinstance(each, Report) else None, seed=5
            )
        return np.array([each.probabilities[0] for each, _ in api.forecasts(bag, model, "sweep")])

    home, away = street_site(), street_site(name="avenue")
    np.testing.assert_allclose(beams(street_model, away), beams("general", away), atol=1e-5)
    assert not np.allclose(beams(street_model, home), beams("general", home), atol=1e-2)


def test_adapting_general_teaches_it_the_site(tmp_path):
    site = street_site(array_yaw=None)
    bag = write_street_bag(tmp_path / "bag", 8, site)
    adapted = api.load_model(api.adapt(bag, "general", tmp_path / "m", drives="0-5"))
    assert (adapted.card.codebook, adapted.card.step) == (site.codebook, pytest.approx(0.1))
    # The cars cross the sector, so the memory's bearings hold a beam for most of its 80 degrees.
    assert (adapted.file.arrays["sites/0/memory/places"].sum(axis=1) > 0).sum() > 60
    evaluation = api.evaluate(bag, [adapted, "general"], "none", radio="ideal")
    assert loss(evaluation) < 0.25 * loss(evaluation, "general")


def test_a_frozen_model_of_format_1_keeps_its_encoder_and_gets_a_filter(tmp_path):
    old = api.load_model(RELEASED / "lidar.beam")
    bag = write_street_bag(tmp_path / "bag", 4, lidar=True, seed=6)
    for source, name in [(RELEASED / "lidar.beam", "first"), (tmp_path / "first", "again")]:
        new = api.load_model(api.train(bag, tmp_path / name, start_from=source, frozen=True, steps=2))
    assert new.card.format == 2
    assert set(new.graphs) == {"encoder", "update", "outlook"}
    assert new.file.graphs["encoder"] == old.file.graphs["encoder"]
    assert np.array_equal(new.file.arrays["sites/0/losses"], old.file.arrays["sites/0/losses"])
    assert set(old.card.learnt_from) < set(new.card.learnt_from)
    elsewhere = write_street_bag(tmp_path / "away", 4, street_site(name="avenue"), lidar=True, seed=7)
    with pytest.raises(InputError, match="does not know"):
        api.train(elsewhere, tmp_path / "m", start_from=old, frozen=True)


def test_a_frozen_model_refuses_the_drives_behind_its_supports(tmp_path, street_bag, street_model):
    with pytest.raises(InputError, match="only new ones"):
        api.train(street_bag, tmp_path / "m", start_from=street_model, frozen=True)


@pytest.mark.parametrize("kind", ["labels", "top-4 with empty reports"])
def test_it_learns_from_what_real_radios_report(tmp_path, kind):
    def thinned(number, frame, reading):
        if not isinstance(reading, Report):
            return reading
        count = 1 if kind == "labels" else 4 * (frame % 3 > 0)
        kept = np.isin(np.arange(32), np.argsort(-reading.powers)[:count])
        return replace(reading, powers=np.where(kept, reading.powers, np.float32("nan")))

    model = api.train(write_street_bag(tmp_path / "bag", 6, change=thinned), tmp_path / "m", steps=8)
    evaluation = api.evaluate(write_street_bag(tmp_path / "test", 2, seed=4), model, "best", radio="ideal")
    assert loss(evaluation) < 0.5 * loss(evaluation, "repeat-last-beam")


def test_single_frames_with_only_a_position_give_a_selector(tmp_path):
    def single_frames(path, count, seed):
        with BagWriter(path) as writer:
            for number in range(count):
                writer.start_drive(number, street_site())
                for reading in list(street_drive(number, seed=seed))[number % 30]:
                    writer.write(reading)
        return path

    model = api.train(single_frames(tmp_path / "bag", 120, 0), tmp_path / "m", steps=100)
    assert set(api.load_model(model).graphs) == {"encoder", "core"}
    assert loss(api.evaluate(single_frames(tmp_path / "test", 30, 1), model, "none", radio="ideal")) < 0.3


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
        ({"frozen": True}, "give such a model with --start-from"),
        ({"start_from": RELEASED / "lidar.beam"}, "other sensors"),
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


def test_the_model_that_is_calibrated_has_no_loss_table_from_the_validation_drives(tmp_path, monkeypatch):
    def deeper_in_validation(number, frame, reading):
        deeper = isinstance(reading, Report) and number == 2
        return replace(reading, powers=3 * reading.powers) if deeper else reading

    drafts = []
    monkeypatch.setattr(training, "calibrate", lambda model, _: drafts.append(model) or Calibration())
    bag = write_street_bag(tmp_path / "bag", 3, change=deeper_in_validation, frames=12, lidar=True)
    finished = api.train(bag, tmp_path / "m.beam", preset="salehi", steps=1, val_drives="2")
    draft, finished = (m.file.arrays["sites/0/loss_table"] for m in (*drafts, api.load_model(finished)))
    assert draft.max() < 18.5 < finished.max()  # the street's floor is 18 dB below its peak
