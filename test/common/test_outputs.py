"""Whatever the output path, no command changes an input, or a file that it did not write."""

import os
import resource
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from synthetic import write_street_bag
from typer.main import get_command
from typer.testing import CliRunner

from beam_tracking_ros import api
from beam_tracking_ros.cli.main import app
from beam_tracking_ros.common.errors import InputError
from beam_tracking_ros.recordings.writer import BagWriter
from beam_tracking_ros.tracking.model.model import SHIPPED

MODEL, PARAMS, CONFIG = "--model site.beam", "--params rig.yaml", "--config training.yaml"
RIG = "bag site.beam rig.yaml beams.csv"  # the parameter file names the codebook file
# Each command line, with {} for its output, and the files that it reads.
COMMANDS = {
    "predict": (f"predict bag {MODEL} {PARAMS} --out {{}}", RIG),
    "predict one file": ("predict one.mcap --model none --out {}", "one.mcap"),
    "adapt": (f"adapt bag {MODEL} {PARAMS} --out {{}}", RIG),
    "evaluate json": (f"evaluate bag {MODEL} {PARAMS} --json {{}}", RIG),
    "evaluate report": (f"evaluate bag {MODEL} {PARAMS} --report {{}}", RIG),
    "evaluate plot": (f"evaluate bag {MODEL} {PARAMS} --plot {{}}", RIG),
    "animate": (f"animate bag {MODEL} {PARAMS} --out {{}}", RIG),
    "train": (f"train bag --start-from site.beam {PARAMS} {CONFIG} --steps 1 --out {{}}", RIG),
    "run": (f"run --bag bag {MODEL} {PARAMS} --rate 0 --record {{}}", RIG),
    "convert": ("convert deepsense download/scenario1.csv {}", "download/scenario1.csv"),
    "simulate": ("simulate scene.yaml {}", "scene.yaml"),
    "simulate twin": ("simulate scene.yaml new --clean-twin {}", "scene.yaml"),
    "fleet train": (f"fleet train --store store --key key {PARAMS} --out {{}}", "site.beam beams.csv store"),
    "fleet pull": ("fleet pull --store store --public-key key.pub --out {}", "key.pub store"),
    "setup": ("setup bag --codebook beams.csv --out {}", "bag beams.csv"),
    "pretrain": ("pretrain --steps 1 --out {}", ""),
    "fleet keygen": ("fleet keygen {}", ""),
}
# These get a folder, and name their outputs in it themselves.
FOLDER_COMMANDS = {
    "demo": (f"demo --bag bag {MODEL} --overwrite --out {{}}", ["demo.gif", "recording"]),
    "experiment few-shot": (f"experiment few-shot bag {PARAMS} --overwrite --out {{}}", ["few-shot.json"]),
    "experiment tracking": ("experiment tracking bag --out {}", ["tracking.json", "tracking.png"]),
}
USERS_OWN = ". .. day1 day1/notes.txt day1/metadata.yaml day1/day1.mcap project project/metadata.yaml key"
USERS_OWN += " download/scenario1.csv training.yaml mine.json mine.html mine.png mine.gif mine.beam"


def contents(folder):
    return {path: path.read_bytes() if path.is_file() else None for path in folder.rglob("*")}


@pytest.fixture
def home(tmp_path, monkeypatch):
    pytest.importorskip("fsspec", reason="the fleet needs the 'fleet' extra")
    (home := tmp_path / "home").mkdir()
    monkeypatch.chdir(home)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    for name in ("bag", "day1"):
        write_street_bag(home / name, 1, frames=3)
    shutil.copy("bag/bag.mcap", "one.mcap")
    shutil.copy(SHIPPED / "roadside.beam", "site.beam")
    texts = {
        "day1/notes.txt": "It rained.",
        "project/metadata.yaml": "author: me",
        "download/scenario1.csv": "index\n1",
        "rig.yaml": "{codebook_file: beams.csv, model: site.beam}",
        "beams.csv": "beam,angle_deg\n" + "".join(f"{n},{1.4 * n - 45}\n" for n in range(64)),
        "training.yaml": "seed: 1",
        **{f"mine.{suffix}": "my own" for suffix in ("json", "html", "png", "gif", "beam")},
        "scene.yaml": "extends: canyon",
    }
    for name, text in texts.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(text)
    api.fleet.keygen("key")
    api.fleet.publish("site.beam", "store", "key")
    return home


def spellings(target, suffix, links):
    """Other names of the same file or folder. The links have the suffix that the output would have."""
    links.mkdir(parents=True)
    (links / f"soft{suffix}").symlink_to(target.absolute())
    (links / "above").symlink_to(Path.cwd())
    names = [target, target.absolute(), Path("bag/..", target), links / "above" / target]
    return [*names, links / f"soft{suffix}"]


def refusal(line):
    result = CliRunner().invoke(app, line.split())
    assert isinstance(result.exception, InputError), (line, result.exception)
    return str(result.exception)


@pytest.mark.parametrize("name", COMMANDS)
def test_an_output_is_refused_by_name_if_it_would_cost_a_file(name, home, tmp_path):
    if name == "run":
        pytest.importorskip("rclpy", reason="the nodes need the 'ros' extra or a ROS installation")
    line, inputs = COMMANDS[name]
    line += " --overwrite" * (name != "fleet keygen")
    inputs = [Path(each) for each in inputs.split()]
    inputs += [part for each in inputs if each.is_dir() for part in each.rglob("*") if part.is_file()]
    random, outputs = np.random.default_rng(0), []
    for number, target in enumerate([*inputs, *map(Path, USERS_OWN.split())]):
        suffix = random.choice([".csv", ".beam", ".json", ".html", ".png", ".gif", ""])
        outputs += spellings(target, suffix, links := tmp_path / "links" / str(number))
        if target in inputs and target.is_file() and "store" not in target.parts:
            os.link(target, links / f"hard{suffix}")
            outputs.append(links / f"hard{suffix}")
    before = contents(home)
    for output in outputs:
        assert str(output) in refusal(line.format(output))
    assert contents(home) == before


@pytest.mark.parametrize("name", FOLDER_COMMANDS)
def test_a_folder_of_results_does_not_cost_a_file(name, home, tmp_path):
    line, written = FOLDER_COMMANDS[name]
    before = contents(home)
    for output in written:
        for target in ("bag", "bag/bag.mcap", "day1", "day1/notes.txt", "site.beam", "."):
            (out := tmp_path / f"{output}-{target.replace('/', '-')}").mkdir()
            (out / output).symlink_to(home / target)
            assert str(out / output) in refusal(line.format(out))
    assert contents(home) == before


def test_every_command_that_writes_is_tried():
    def names(group, prefix=""):
        for name, command in group.commands.items():
            yield from names(command, f"{name} ") if hasattr(command, "commands") else [prefix + name]

    only_adding = {"fleet upload", "fleet publish", "fleet rollback"}  # test/fleet holds them to that
    # The bridge writes only `memory_file`, through `LiveLink`, which refuses any other kind of file.
    left = set(names(get_command(app))) - only_adding - {"inspect", "fleet status", "bridge"}
    assert not [name for name in left if not any(n.startswith(name) for n in COMMANDS | FOLDER_COMMANDS)]


def test_two_outputs_of_one_command_cannot_share_a_name(home):
    assert "both outputs" in refusal("evaluate bag --model none --json same --report bag/../same")
    assert "both outputs" in refusal("simulate canyon new --clean-twin new/twin")


@pytest.mark.parametrize("out", ["forecasts.csv", "forecasts.txt", "bag/forecasts.csv"])
def test_an_earlier_output_is_replaced_when_asked(home, out):
    api.predict("bag", "none", "best", out, horizons=2)
    api.predict("bag", "none", "best", out, horizons=1, overwrite=True)
    assert len(Path(out).read_text().splitlines()) == 1 + 3


def test_a_renamed_bag_is_replaced_but_of_a_link_only_the_link(home):
    Path("bag").rename("renamed")
    Path("latest").symlink_to("renamed")
    before = contents(home / "renamed")
    with BagWriter("latest", overwrite=True):
        pass
    assert contents(home / "renamed") == before
    with BagWriter("renamed", overwrite=True):
        pass
    assert {path.name for path in Path("renamed").iterdir()} == {"renamed.mcap", "metadata.yaml"}


@pytest.mark.parametrize(("command", "room"), [("predict --model none", 4096), ("train --steps 1", 300_000)])
def test_a_full_disk_gets_one_line_that_names_the_file(tmp_path, command, room):
    if command.startswith("train"):
        pytest.importorskip("torch", reason="training needs the 'train' extra")
    bag, out = write_street_bag(tmp_path / "bag", 4, frames=12), tmp_path / "result"
    result = subprocess.run(
        [sys.executable, "-B", "-m", "beam_tracking_ros.cli.main", *command.split(), bag, "--out", out],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room)),
        capture_output=True,
        text=True,
    )
    assert result.returncode == 2
    assert result.stderr.splitlines()[-1].startswith(f"error: {out}")
    assert [path.name for path in tmp_path.iterdir()] == ["bag"]
