"""What users stored with commit 42e57f0 opens whole, serves as well as it did, and is never rewritten."""

import csv
import json
import shutil
import zipfile
from itertools import islice
from pathlib import Path

import numpy as np
import pytest
from rosbags.highlevel import AnyReader

from beam_tracking_ros import api

RELEASED = Path(__file__).parent
# Each model's preset, and the bag that its CSV was predicted on.
MODELS = {
    "position": ("tracker", "recorded"),
    "adapted": ("tracker", "recorded_other"),
    "lidar": ("tracker", "street"),
    "paper-tracker": ("paper-tracker", "street"),
    "few-shot": ("few-shot", "roadside_rig"),
    "paper-few-shot": ("paper-few-shot", "roadside_rig"),
}
# dB that each lost at that commit under feedback `none`. The best fixed beam loses 12 dB or more.
BLIND_LOSSES = {
    "position": 0.103,
    "adapted": 0.078,
    "lidar": 0.012,
    "paper-tracker": 8.220,
    "few-shot": 0.011,
    "paper-few-shot": 1.477,
}
ROUNDING = 1e-3  # dB; another CPU may break a tie between two beams the other way


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def stored(tmp_path):
    """A user's copy of the files, which must be the same afterwards, with none added."""
    folder = shutil.copytree(RELEASED, tmp_path / "stored", ignore=shutil.ignore_patterns("*.py", "*.pyc"))
    before = contents(folder)
    yield folder
    after = contents(folder)
    assert [name for name in before | after if before.get(name) != after.get(name)] == []


def sweeps_of(bag):
    """dB by stamp, read with rosbags alone."""
    with AnyReader([bag]) as reader:
        messages = reader.messages([each for each in reader.connections if each.topic == "/radio/powers"])
        images = [reader.deserialize(raw, connection.msgtype) for connection, _, raw in messages]
    return {f"{i.header.stamp.sec}.{i.header.stamp.nanosec:09d}": i.data.view("<f4") for i in images}


def losses_of(table, sweeps):
    """dB by stamp, of the beams that a `predict` CSV served."""
    with table.open() as file:
        served = {row["stamp"]: int(row["served"]) for row in csv.DictReader(file) if row["horizon"] == "0"}
    return {stamp: float(sweeps[stamp].max() - sweeps[stamp][beam]) for stamp, beam in served.items()}


@pytest.mark.parametrize("name", MODELS)
def test_a_model_loses_no_more_on_its_bag_than_it_did(stored, tmp_path, name):
    bag = stored / MODELS[name][1]
    sweeps = sweeps_of(bag)
    then = losses_of(stored / f"{name}.csv", sweeps)
    now = losses_of(api.predict(bag, stored / f"{name}.beam", "adaptive", tmp_path / "now.csv"), sweeps)
    assert now.keys() == then.keys() == sweeps.keys()
    assert np.mean([*now.values()]) <= np.mean([*then.values()]) + ROUNDING


@pytest.mark.parametrize("name", MODELS)
def test_a_model_still_knows_its_site_without_any_measurement(stored, tmp_path, name):
    """Probing would hide a network or a site map that was not read."""
    bag = stored / MODELS[name][1]
    sweeps = sweeps_of(bag)
    with api.predict(bag, stored / f"{name}.beam", "none", tmp_path / "blind.csv").open() as file:
        first = {r["stamp"]: int(r["beams"].split()[0]) for r in csv.DictReader(file) if r["horizon"] == "0"}
    loss = np.mean([sweeps[stamp].max() - sweeps[stamp][beam] for stamp, beam in first.items()])
    assert loss <= BLIND_LOSSES[name] + 0.1


@pytest.mark.parametrize("stated", ["angles", "size"])
def test_a_model_whose_angles_repeat_in_runs_still_takes_its_beams_by_angle(stored, tmp_path, stated):
    """Its twin lists the same beams in the order of their angles, so both must forecast the same."""

    def blind_forecasts(angles, name):
        codebook = {"kind": "listed", "beams": len(angles), "angles": angles.tolist()}
        with zipfile.ZipFile(stored / "position.beam") as old, zipfile.ZipFile(tmp_path / name, "w") as new:
            card = json.dumps(json.loads(old.read("card.json")) | {"codebook": codebook})
            for member in old.namelist():
                new.writestr(member, card if member == "card.json" else old.read(member))
        site = api.Site(codebook=codebook if stated == "angles" else {"beams": len(angles)})
        slots = api.forecasts(stored / "recorded", tmp_path / name, "none", site=site)
        return np.array([forecast.probabilities for forecast, _ in islice(slots, 20)])

    runs = np.tile(np.linspace(-0.75, 0.75, 32), 2)
    by_angle = np.argsort(runs, kind="stable")
    twin = blind_forecasts(runs[by_angle], "twin.beam")
    assert twin.max(axis=2).mean() > 0.2
    np.testing.assert_allclose(blind_forecasts(runs, "runs.beam")[..., by_angle], twin, atol=1e-5)

    site = api.Site(codebook={"angles": runs.tolist()} if stated == "angles" else {"beams": len(runs)})
    adapted = api.adapt(stored / "recorded", tmp_path / "runs.beam", tmp_path / "adapted.beam", site=site)
    slots = api.forecasts(stored / "recorded", adapted, "none", site=site)
    sweeps = sweeps_of(stored / "recorded").values()
    losses = [sweep.max() - sweep[forecast.beam] for sweep, (forecast, _) in zip(sweeps, slots, strict=True)]
    assert np.median(losses) < 1


@pytest.mark.parametrize("name", MODELS)
def test_a_model_describes_itself_as_it_was_stored(stored, name):
    with zipfile.ZipFile(stored / f"{name}.beam") as file:
        card = json.loads(file.read("card.json"))
    described = api.inspect(stored / f"{name}.beam")
    assert described["preset"] == MODELS[name][0]
    assert described["codebook"]["beams"] == card["codebook"]["beams"]
    assert [site["name"] for site in described["sites"]] == [site["name"] for site in card["sites"]]
    assert described["training"]["frames"] == card["training"]["frames"]


@pytest.mark.parametrize("name", sorted({bag for _, bag in MODELS.values()}))
def test_a_bag_opens_with_every_message(stored, name):
    with AnyReader([stored / name]) as reader:
        counts = {topic: each.msgcount for topic, each in reader.topics.items()}
    described = api.inspect(stored / name)
    assert {topic: each["count"] for topic, each in described["topics"].items()} == counts
    assert (described["drives"], described["problems"]) == (counts["/drive"], [])


def test_the_store_verifies_and_gives_the_version_in_force(stored, tmp_path):
    store, key = stored / "store", stored / "fleet.key.pub"
    status = api.fleet.status(store, key)
    stable = status["channels"]["stable"]
    assert (status["verified"], status["bags"], stable["refused"]) == (True, 1, [])
    assert [each["version"] for each in stable["history"]] == ["d6330aa52be8", "0763a95001c9"]
    api.fleet.pull(store, key, tmp_path / "pulled.beam", cache=tmp_path / "cache")
    assert (tmp_path / "pulled.beam").read_bytes() == (stored / "position.beam").read_bytes()


def test_the_store_knows_its_bag_again(stored):
    [upload] = api.fleet.upload(stored / "recorded", stored / "store")
    assert not upload.failed  # and `stored` sees that nothing was added


def test_the_stored_bag_trains_the_version_in_force_further(stored, tmp_path):
    pytest.importorskip("torch", reason="training needs the 'train' extra")
    store, key, out = shutil.copytree(stored / "store", tmp_path / "store"), tmp_path / "key", tmp_path / "m"
    api.fleet.keygen(key)
    api.fleet.publish(stored / "position.beam", store, key, channel="next")
    api.fleet.train(store, key, channel="next", from_current=True, steps=2, out=out, cache=tmp_path / "cache")
    training = api.inspect(out)["training"]
    assert training["frames"] > 0 and "comparison" in training


@pytest.mark.parametrize("name", ["position", "few-shot"])
def test_the_tracker_node_takes_up_every_stored_support(stored, rig, name):
    """`rig` follows `stored`, so that the node has ended by the time that the files are compared."""
    with np.load(stored / f"{name}.beam.supports") as file:
        count = len(file["powers"])
    rig.start(model=str(stored / f"{name}.beam"), collect_supports=True)
    rig.until(lambda: "supports" in rig.status("tracker: supports"))
    status = rig.status("tracker: supports")
    assert (status["supports"], status["adapted"]) == (str(count), "True")
