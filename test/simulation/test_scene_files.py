"""Scene files, overrides, and their manual."""

import re
from pathlib import Path

import pytest

from beam_tracking_ros.common.errors import InputError
from beam_tracking_ros.simulation import scene as definitions
from beam_tracking_ros.simulation.scene_files import load_layouts

MANUAL = Path(__file__).parents[2] / "docs" / "simulation.md"


def test_overrides_win_over_layouts_which_win_over_the_extended_scene(tmp_path):
    (tmp_path / "yard.yaml").write_text(
        "extends: canyon\nradio: {carrier: 39e9}\n"
        "layouts:\n  calm:\n  busy: {traffic: {stops: 3, gap: [2, 4]}}"
    )
    overrides = {
        "traffic.stops": 1,
        "base_stations.1.yaw": 0,
        "sensors.lidar": None,
        "sensors.radar.chirps": 8,
    }
    calm, busy = load_layouts(tmp_path / "yard.yaml", overrides)

    assert (calm.name, busy.name) == ("yard-calm", "yard-busy")
    assert (busy.radio.carrier, busy.radio.codebook.beams) == (39e9, 64)
    assert (calm.traffic.gap, busy.traffic.gap, busy.traffic.stops) == ((6, 24), (2, 4), 1)
    assert (busy.base_stations[1].yaw, busy.sensors.lidar, busy.sensors.radar.chirps) == (0, None, 8)


def test_paths_start_at_the_scene_file_and_in_overrides_at_the_working_folder(tmp_path, monkeypatch):
    (tmp_path / "site").mkdir()
    (tmp_path / "site" / "yard.yaml").write_text("extends: canyon\nmeshes: [{path: yard.ply}]")
    (tmp_path / "site" / "yard.ply").touch()
    (tmp_path / "trace.xml").touch()
    monkeypatch.chdir(tmp_path)

    (scene,) = load_layouts("site/yard.yaml", {"traffic.sumo": "trace.xml"})
    assert scene.files == [tmp_path / "site" / "yard.ply", tmp_path / "trace.xml"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "name: value"),
        ("extends: canion", "choose from canyon"),
        ("extends: canyon\ntrafic: {}", "did you mean 'traffic'"),
        ("extends: canyon\ntraffic: {speed: [9, 3]}", "traffic.speed: give the lower bound first"),
        ("extends: canyon\nradio: {carrier: 28}", "radio.carrier"),
        ("extends: canyon\nradio: {codebook: {kind: indexed}}", "needs angles"),
        ("extends: canyon\nbase_stations: [{position: [0, 0, 4], yaw: 90}]", "base_stations.0.yaw"),
        ("extends: canyon\nbase_stations: [{position: [0, 15, 4], yaw: 0}]", "inside a building"),
        ("extends: canyon\nlanes: []", "no traffic"),
        ("extends: canyon\nlanes: [{points: [[0, 0], [9, 0], [0, 0]]}]", "closed: true"),
        ("extends: canyon\nsteps: null", "follows one car"),
        ("extends: canyon\narea: {x: [-9000, 9000], y: [-9000, 9000]}", "grid cells"),
        ("extends: canyon\nlayouts: {wet: {step: 0}}", "layout wet: step"),
    ],
)
def test_a_bad_scene_names_the_file_and_the_cause(tmp_path, text, message):
    (tmp_path / "bad.yaml").write_text(text)
    with pytest.raises(InputError, match=rf"bad\.yaml.*{re.escape(message)}"):
        load_layouts(tmp_path / "bad.yaml")


def test_the_manuals_example_is_a_scene(tmp_path):
    (tmp_path / "site.yaml").write_text(re.search(r"```yaml\n(.*?)```", MANUAL.read_text(), re.S)[1])
    (scene,) = load_layouts(tmp_path / "site.yaml")
    assert scene.sensors.lidar.mount == "vehicle"


def test_the_manual_names_every_setting():
    groups = [kind for kind in vars(definitions).values() if hasattr(kind, "model_fields")]
    names = {name for kind in groups if kind.__module__ == definitions.__name__ for name in kind.model_fields}
    assert names <= set(re.findall(r"\w+", " ".join(re.findall(r"`([^`\n]+)`", MANUAL.read_text()))))
