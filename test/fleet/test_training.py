"""`fleet train`, and training on two workers."""

import json
import os
import signal
import subprocess
import time
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from fleet.killing import killed_at
from fleet.support import Files, card_of, torchrun, version_of
from synthetic import street_drive, street_site, write_street_bag

from beam_tracking_ros import api
from beam_tracking_ros.api import fleet
from beam_tracking_ros.common.errors import InputError
from beam_tracking_ros.drives.drives import read_drives
from beam_tracking_ros.fleet.gate import compare, split_sites
from beam_tracking_ros.radio.codebook import Codebook
from beam_tracking_ros.sensing.readings import Report
from beam_tracking_ros.sensing.site import Site
from beam_tracking_ros.tracking.model.model import Model


def in_force(store):
    return fleet.status(store)["channels"]["stable"]["version"]


def test_a_worse_candidate_is_not_published(folder_store, key, bags, good_model, tmp_path):
    fleet.upload(bags, folder_store)
    fleet.publish(good_model, folder_store, key)
    out = tmp_path / "candidate.beam"
    outcome = fleet.train(folder_store, key, steps=1, sensors=[], feedback="none", out=out)
    assert outcome.published is None and in_force(folder_store) == version_of(good_model)

    card = card_of(out)
    street = card["training"]["comparison"]["sites"]["street"]
    held_out = {fingerprint for fingerprint, _, _ in street["drives"]}
    assert len(held_out) == 3 and held_out.isdisjoint(span[0] for span in card["learnt_from"])
    for model, side in [(out, "candidate"), (good_model, "current")]:
        losses = []
        for seed, bag in enumerate(bags, 1):
            numbers = [drive.number for drive in read_drives(bag) if drive.fingerprint in held_out]
            for number in numbers:
                forecasts = (each for each, _ in api.forecasts(bag, model, "none", drives=[number]))
                for readings, forecast in zip(street_drive(number, seed=seed), forecasts, strict=True):
                    losses.append(readings[-1].powers.max() - readings[-1].powers[forecast.beam])
        assert street[side] == pytest.approx(np.mean(losses), abs=1e-3)


def test_the_topics_of_a_parameter_file_apply_to_the_stored_bags(folder_store, key, bags, tmp_path):
    fleet.upload(bags[0], folder_store)
    (tmp_path / "rig.yaml").write_text("topics: {radio/powers: ''}")
    with pytest.raises(InputError, match="no measured powers"):
        api.fleet.train(folder_store, key, site=tmp_path / "rig.yaml")


def test_one_worse_site_outweighs_a_gain_on_average(bags, good_model, weak_model, tmp_path):
    def at_any_name(path):
        file = api.load_model(path).file
        sites = tuple(site.model_copy(update={"name": None}) for site in file.card.sites)
        return Model(replace(file, card=file.card.model_copy(update={"sites": sites})), path.name)

    good, weak = at_any_name(good_model), at_any_name(weak_model)

    def flatten(number, frame, reading):
        return Report(reading.stamp, reading.powers / 50) if isinstance(reading, Report) else reading

    # Here the array's direction is right, which misleads the good model, but no beam costs over 0.4 dB.
    avenue = write_street_bag(tmp_path / "avenue", 3, street_site(name="avenue", simulated=True), flatten)
    _, trials = split_sites([*read_drives(avenue), *read_drives(bags[0])], weak)
    comparison = compare(good, weak, trials, api.Policy(feedback="none"), 0.0, Site())
    sites = comparison["sites"]
    assert sum(site["current"] - site["candidate"] for site in sites.values()) > 1
    assert (sites["street"]["no_worse"], sites["avenue"]["no_worse"]) == (True, False)
    assert not comparison["no_worse"]
    assert compare(good, weak, trials, api.Policy(feedback="none"), 0.6, Site())["no_worse"]


def test_going_on_from_the_current_model_holds_out_what_it_never_saw(
    folder_store, key, bags, tmp_path, caplog
):
    fleet.upload(bags[0], folder_store)
    with pytest.raises(InputError, match="no model to go on from"):
        fleet.train(folder_store, key, from_current=True)
    first = api.train(bags[0], tmp_path / "first.beam", steps=1, hidden=8)
    fleet.publish(first, folder_store, key)

    files = Files(folder_store)
    other_radio = street_site(codebook=Codebook(kind="dft", beams=32))
    fleet.upload([bags[1], write_street_bag(tmp_path / "other", 2, other_radio, seed=3)], folder_store)
    files[f"bags/{'0' * 64}.json"] = b"{"
    options = {"from_current": True, "steps": 32, "out": tmp_path / "second.beam", "overwrite": True}
    outcome = fleet.train(folder_store, key, **options)
    assert "Left out 2 drives of another codebook" in caplog.text and "is damaged" in caplog.text
    assert in_force(folder_store) == version_of(options["out"])
    assert card_of(options["out"])["training"]["settings"]["hidden"] == 8
    unseen = {drive.fingerprint for drive in read_drives(bags[1])}
    assert {span[0] for span in outcome.comparison["sites"]["street"]["drives"]} < unseen

    assert fleet.train(folder_store, key, **options).comparison is None
    assert len(files.pointers()) == 2


def test_training_that_was_killed_ends_as_if_it_had_not_been(folder_store, key, bags, tmp_path, caplog):
    fleet.upload(bags[0], folder_store)
    options = {"steps": 32, "hidden": 8}
    fleet.train(folder_store, key, channel="unbroken", out=tmp_path / "unbroken.beam", **options)
    assert killed_at(2, fleet.train, folder_store, key, only=".checkpoint", **options)
    assert "stable" not in fleet.status(folder_store)["channels"]

    fleet.upload(bags[1], folder_store)  # it is for the next run
    with caplog.at_level("INFO", "beam_tracking_ros"):
        fleet.train(folder_store, key, out=tmp_path / "resumed.beam", **options)
    assert "Resuming" in caplog.text
    assert (tmp_path / "resumed.beam").read_bytes() == (tmp_path / "unbroken.beam").read_bytes()


def test_two_workers_take_the_steps_of_one_and_train_a_whole_model(bags, tmp_path):
    script = Path(__file__).with_name("two_workers.py")
    result = subprocess.run(torchrun(script, bags[0], tmp_path), capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    first, second = (json.loads((tmp_path / f"{rank}.json").read_text()) for rank in range(2))
    assert first["together"] == second["together"] == pytest.approx(first["alone"], abs=1e-5)
    assert "different drives or settings" in second["refusal"]
    assert first["drives"] and second["drives"] and not set(first["drives"]) & set(second["drives"])
    assert len(first["drives"] + second["drives"]) == 5  # the sixth validates
    with zipfile.ZipFile(tmp_path / "model.beam") as model:
        assert "update.onnx" in model.namelist()


def test_torchrun_resumes_after_a_worker_dies(folder_store, key, bags, tmp_path):
    fleet.upload(bags, folder_store)
    train = ["fleet", "train", "--store", folder_store, "--key", key, "--steps", 64]
    command = torchrun("-m", "beam_tracking_ros.cli.main", *train, restarts=1)
    with (tmp_path / "log").open("w") as log, subprocess.Popen(command, stdout=log, stderr=log) as agent:
        try:
            while agent.poll() is None and not list((tmp_path / "cache").glob("*/*/*.checkpoint")):
                time.sleep(0.005)
            workers = Path(f"/proc/{agent.pid}/task/{agent.pid}/children").read_text().split()
            os.kill(int(workers[-1]), signal.SIGKILL)
            agent.wait()
        finally:
            agent.terminate()
    said = (tmp_path / "log").read_text()
    assert agent.returncode == 0 and "Resuming" in said, said
    assert said.count(f"Published {in_force(folder_store)}") == 1
