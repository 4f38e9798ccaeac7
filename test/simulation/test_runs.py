"""Whole runs: the same bag however it is made, and a clear end when it cannot be."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from simulation.staged import line_of_sight, messages, needs_sionna, powers, read_drives
from typer.testing import CliRunner

from beam_tracking_ros.api.simulation import simulate
from beam_tracking_ros.cli.commands.simulate import app
from beam_tracking_ros.common.errors import InputError
from beam_tracking_ros.simulation.episode import EpisodeWriter
from beam_tracking_ros.simulation.estimate import episode_bytes
from beam_tracking_ros.simulation.scene_files import load_layouts

pytestmark = needs_sionna

SHORT = {"steps": 3}


def canyon(bag, **options):
    return simulate("canyon", bag, **{"episodes": 3, "seed": 5, "settings": SHORT} | options)


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    bag = tmp_path_factory.mktemp("reference") / "bag"
    return bag, canyon(bag, clean_twin=bag.with_name("twin"))


@pytest.fixture
def interrupted(tmp_path, monkeypatch):
    """The bag of a run that was stopped in its third episode, and the episodes begun since."""
    write, begun = EpisodeWriter.write, []

    def write_or_stop(self, episode, folder):
        begun.append(episode)
        if begun == [0, 1, 2]:
            (folder / "draft-2").mkdir()
            raise KeyboardInterrupt
        write(self, episode, folder)

    monkeypatch.setattr(EpisodeWriter, "write", write_or_stop)
    with pytest.raises(KeyboardInterrupt):
        canyon(tmp_path / "bag")
    begun.clear()
    return tmp_path / "bag", begun


def test_each_link_is_a_drive_with_its_own_site(reference):
    bag, summary = reference
    drives = read_drives(bag)

    assert [drive["number"] for drive in drives] == list(range(12))
    assert [drive["site"].episode for drive in drives] == [0] * 4 + [1] * 4 + [2] * 4
    assert (summary.scenes, summary.drives, summary.frames) == (9, 12, 36)
    assert summary.blocked_frames == line_of_sight(bag).count(False)
    for sensor in ("lidar", "gnss", "heading", "objects", "radio"):
        stamps = np.array([[reading.stamp for reading in drive[sensor]] for drive in drives])
        assert (np.diff(stamps) == 20_000_000).all()
        assert (stamps[1:, 0] - stamps[:-1, -1] > 2e9).all()
    south, north = (drive["site"] for drive in drives[:2])
    far_corner = np.add(north.grid.origin, np.multiply(north.grid.step, np.subtract(north.grid.shape, 1)))
    np.testing.assert_allclose(far_corner[:2], np.negative(south.grid.origin[:2]))  # a half turn apart
    assert south.simulated and south.array_yaw == -north.array_yaw
    assert [path.name for path in sorted(bag.parent.iterdir())] == ["bag", "twin"]


def test_the_size_estimate_is_close(tmp_path):
    summary = simulate("roadside", tmp_path / "bag", episodes=1, settings=SHORT)
    assert episode_bytes(load_layouts("roadside", SHORT)[0]) == pytest.approx(summary.size, rel=0.25)


def test_two_processes_write_the_same_bag_as_one(reference, tmp_path):
    canyon(tmp_path / "bag", jobs=2)
    assert messages(tmp_path / "bag") == messages(reference[0])


def test_shards_add_up_to_the_whole(reference, tmp_path):
    for index in range(2):
        canyon(tmp_path / str(index), shard=(index, 2))
    joined = sorted(messages(tmp_path / "0") + messages(tmp_path / "1"), key=lambda message: message[1])
    assert joined == messages(reference[0])


def test_the_twin_is_the_run_without_noise(reference, tmp_path):
    canyon(tmp_path / "bag", noise=False)
    clean = messages(tmp_path / "bag")
    assert clean == messages(reference[0].with_name("twin"))
    same = {exact[0] for exact, noisy in zip(clean, messages(reference[0]), strict=True) if exact == noisy}
    assert same == {"/drive", "/truth/line_of_sight", "/truth/vehicle", "/radio/true_powers"}


def test_another_seed_gives_other_traffic(reference, tmp_path):
    canyon(tmp_path / "bag", seed=6, episodes=1, noise=False)
    first, second = (read_drives(bag)[0] for bag in (tmp_path / "bag", reference[0].with_name("twin")))
    assert first["gnss"][0].longitude != second["gnss"][0].longitude


def test_an_interrupted_run_goes_on_where_it_stopped(reference, interrupted):
    bag, begun = interrupted
    assert not bag.exists()
    canyon(bag)
    assert begun == [2]
    assert messages(bag) == messages(reference[0])
    assert list(bag.parent.iterdir()) == [bag]


def test_episodes_of_other_settings_are_never_mixed_in(interrupted):
    bag, begun = interrupted
    with pytest.raises(InputError, match=r"other settings.*--overwrite"):
        canyon(bag, seed=6, episodes=1)
    canyon(bag, seed=6, episodes=1, overwrite=True)
    assert begun == [0]


def test_a_damaged_episode_is_named(interrupted):
    bag, _ = interrupted
    spool = bag.with_name("bag.unfinished") / "1" / "0-0.mcap"
    spool.write_bytes(spool.read_bytes()[:5000])
    with pytest.raises(InputError, match=r"damaged: delete .*unfinished/1,"):
        canyon(bag)
    assert not bag.exists()


def test_two_stations_are_the_canyons_links_side_by_side(reference, tmp_path):
    simulate("two_stations", tmp_path / "bag", episodes=1, seed=5, settings=SHORT | {"noise": False})
    apart, joined = read_drives(reference[0].with_name("twin"))[:4], read_drives(tmp_path / "bag")

    for drive, south, north in zip(joined, apart[::2], apart[1::2], strict=True):
        np.testing.assert_array_equal(powers(drive), np.c_[powers(south), powers(north)])
        arrays = drive["site"].codebook.arrays
        assert [array.position for array in arrays] == [(0, 0, 0), (0, 20, 0)]
        assert [array.yaw for array in arrays] == [south["site"].array_yaw, north["site"].array_yaw]


def test_the_rig_keeps_each_sensors_own_time(tmp_path):
    simulate("rig", tmp_path / "bag", settings={"steps": 10})
    (drive,) = read_drives(tmp_path / "bag")

    assert [len(drive[sensor]) for sensor in ("radio", "lidar", "gnss")] == [37, 10, 5]
    periods = np.diff([report.stamp for report in drive["radio"]]) * 37e-9
    assert periods.std() > 0.05 and periods.min() >= 0.6 and periods.max() <= 1.4
    ranks = drive["site"].codebook.ranks
    assert len(ranks) == 36 and np.abs(np.diff(ranks)).mean() > 5
    assert np.abs(np.diff([ranks[report.powers.argmax()] for report in drive["radio"]])).mean() < 1


def test_the_command_takes_layouts_in_turn_by_day_and_night(tmp_path):
    options = "--episodes 4 --jobs 1 --layout street --layout bend --no-noise --set steps=1"
    result = CliRunner().invoke(app, ["roadside", str(tmp_path / "bag"), *options.split()])

    assert "4 simulated episodes" in result.output
    drives = read_drives(tmp_path / "bag")
    assert [drive["site"].name for drive in drives] == ["roadside-street", "roadside-bend"] * 2
    assert [drive["site"].note.split(",")[0] for drive in drives] == ["day", "day", "night", "night"]
    assert all(drive["camera"] and drive["radar"] and drive["lidar"] for drive in drives)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--shard 2", "write I/N"),
        ("--shard 2/2", "count from 0"),
        ("--set steps", "KEY=VALUE"),
        ("--set lanes.9.width=3", "no such place"),
        ("--set traffic.sumo=missing.xml", "no such file"),
        ("--layout street", "no layout"),
        ("--episodes 0", "episodes"),
        ("--episodes 999999999", "outlast"),
        ("--seed -1", "counts from 0"),
        ("--clean-twin BAG", "name of its own"),
    ],
)
def test_a_bad_option_is_refused_before_any_work(tmp_path, options, message):
    arguments = [word.replace("BAG", str(tmp_path / "bag")) for word in f"canyon BAG {options}".split()]
    with pytest.raises(InputError, match=message):
        CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert not list(tmp_path.iterdir())


def test_a_bag_is_not_overwritten_unasked(reference):
    with pytest.raises(InputError, match="--overwrite"):
        canyon(reference[0])


def test_a_run_that_cannot_fit_does_not_start(tmp_path, monkeypatch):
    usage = shutil.disk_usage(tmp_path)._replace(free=1000)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    with pytest.raises(InputError, match=r"1\.0 kB is free"):
        canyon(tmp_path / "bag")
    assert not list(tmp_path.iterdir())


def test_two_runs_cannot_write_one_bag(tmp_path, monkeypatch):
    monkeypatch.setattr(EpisodeWriter, "write", lambda *_: canyon(tmp_path / "bag"))
    with pytest.raises(InputError, match="another simulation is writing it"):
        canyon(tmp_path / "bag")


def test_a_missing_extra_is_named(tmp_path, monkeypatch):
    for module in ("sionna", "sionna.rt"):
        monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(InputError, match="'sim' extra"):
        canyon(tmp_path / "bag")


OLD_LLVM = sorted(Path("/usr/lib").glob("*/libLLVM-1[0-7].so.1"))[-1:]


@pytest.mark.parametrize("library", ["missing.so", "libm.so.6", *OLD_LLVM])
def test_a_missing_or_old_llvm_gets_a_message(tmp_path, library):
    result = subprocess.run(
        [sys.executable, "-m", "beam_tracking_ros.cli.main", "simulate", "canyon", tmp_path / "bag"],
        env=os.environ | {"DRJIT_LIBLLVM_PATH": str(library)},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 2
    assert str(library) in result.stderr and "apt install libllvm19" in result.stderr
    assert not list(tmp_path.iterdir())
