"""Parameters, the files that ship, and the one message that bad input gets."""

import os
import re
import subprocess
import sys
import xml.etree.ElementTree as ElementTree
from pathlib import Path

import numpy as np
import pytest
import yaml
from nodes.harness import EXECUTABLE, beamtrack
from rcl_interfaces.srv import DescribeParameters, GetParameters

from beam_tracking_ros.common.errors import InputError
from beam_tracking_ros.nodes.fusion.displays import DISPLAYS
from beam_tracking_ros.nodes.process.graph import plan
from beam_tracking_ros.nodes.process.main import EXECUTABLES
from beam_tracking_ros.nodes.ros import messages
from beam_tracking_ros.nodes.ros.parameters import Parameters, parameters_from
from beam_tracking_ros.recordings.topics import INPUT_TOPICS
from beam_tracking_ros.sensing.site import Site

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize(
    "text",
    [
        "/**:\n  ros__parameters:\n    lead_time: 1e-2\n    site:\n      base_station: [48, 11.5, 0]\n",
        "\ufefflead_time: 0.01\r\nsite.base_station: [48, 11.5, 0]\r\n",
        "car1:\n  tracker:\n    ros__parameters: {lead_time: 0.01}\n"
        "/car1/fusion:\n  ros__parameters: {site.base_station: [48, 11.5, 0]}\n"
        "lidar_driver:\n  ros__parameters: {rpm: 600}\n",
    ],
)
def test_parameter_files_as_people_write_them(text, tmp_path):
    (tmp_path / "rig.yaml").write_text(text, encoding="utf-8")
    settings = parameters_from({"params": str(tmp_path / "rig.yaml")})
    assert (settings.lead_time, settings.site.base_station) == (0.01, (48, 11.5, 0))
    assert parameters_from({"params": str(tmp_path / "rig.yaml"), "lead_time": 0.5}).lead_time == 0.5


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"feedbak": "best"}, "did you mean 'feedback'"),
        ({"site.gird.step": [1, 1, 1]}, "did you mean 'grid'"),
        ({"rate": -1}, "rate"),
        ({"packed_0": "rate"}, "not a JSON object"),
        ({"rate": 0, "sync": "exact"}, "lockstep"),
        ({"topics.lidar": "/points"}, "not an input"),
        ({"params": "missing.yaml"}, "missing.yaml"),
        ({"bag": "missing", "model": "none"}, "missing does not exist"),
        ({"bag": "demo", "model": "missing.beam"}, "missing.beam"),
    ],
)
def test_bad_parameters_are_refused_before_anything_starts(given, cause):
    with pytest.raises(InputError, match=cause):
        plan(given)


def test_a_model_that_does_not_fit_the_bag_gets_one_message(short_bag, street_model):
    result = beamtrack(
        "run", "--bag", short_bag, "--model", street_model, "--split", "--set", "site.codebook.beams=8"
    )
    assert (result.returncode, len(result.stderr.splitlines())) == (2, 1)
    assert "32 beams" in result.stderr


def test_a_recording_never_replaces_the_bag_that_is_played(short_bag):
    with pytest.raises(InputError, match="at once"):
        plan({"bag": str(short_bag), "record": str(short_bag), "overwrite": True, "model": "none"})


def test_a_node_on_its_own_names_a_misspelt_parameter():
    command = [*EXECUTABLE, "pipeline", "--ros-args", "-p", "modle:=none"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=100)
    assert (result.returncode, result.stderr) == (
        2,
        "error: parameters: unknown setting 'modle'; did you mean 'model'?\n",
    )


def test_ros_tools_see_the_values_and_descriptions_of_a_shipped_config(rig):
    rig.start(params=str(ROOT / "config" / "vehicle.yaml"), lead_time=0.25)
    (shape,) = rig.call(GetParameters, "fusion/get_parameters", names=["site.grid.shape"]).values
    (lead_time,) = rig.call(GetParameters, "tracker/get_parameters", names=["lead_time"]).values
    (described,) = rig.call(
        DescribeParameters, "tracker/describe_parameters", names=["lead_time"]
    ).descriptors
    assert list(shape.integer_array_value) == [121, 121, 6]
    assert lead_time.double_value == 0.25 and "radio" in described.description


@pytest.mark.parametrize("name", ["vehicle", "roadside"])
def test_the_shipped_configs_are_valid_with_their_examples_switched_on(name, tmp_path):
    text = re.sub(r"(?m)^( +)# ", r"\1", (ROOT / "config" / f"{name}.yaml").read_text())
    (tmp_path / "rig.yaml").write_text(text)
    site = parameters_from({"params": str(tmp_path / "rig.yaml")}).site
    assert site.base_station and "lidar" in site.mounts


def test_rviz_shows_only_topics_that_we_publish():
    displays = yaml.safe_load((ROOT / "rviz" / "tracker.rviz").read_text())["Visualization Manager"][
        "Displays"
    ]
    types = {topic: msgtype for topic, (msgtype, _) in DISPLAYS.items()} | {"markers": "MarkerArray"}
    shown = {each["Topic"]["Value"]: each["Class"].rpartition("/")[2] for each in displays if "Topic" in each}
    assert len(shown) == 6 and all(types[topic].endswith(kind) for topic, kind in shown.items())


def test_the_manual_lists_every_topic_parameter_and_executable():
    rows = dict(re.findall(r"(?m)^\| `([^`]+)` \| (.*) \|$", (ROOT / "docs" / "ros.md").read_text()))
    ours = [
        getattr(messages, name)
        for name in ("BEAM", "FORECAST", "MARKERS", "FRAME", "LINK_STATE", "SCENE", "CUE", "RECEIPT")
    ]
    names = {*INPUT_TOPICS, *DISPLAYS, *ours, *EXECUTABLES, *(f"site.{name}" for name in Site.model_fields)}
    assert names - {"tf_static"} <= rows.keys()
    for name, field in Parameters.model_fields.items():
        if isinstance(field.default, str | int | float):
            assert rows[name] == f"{str(field.default).lower() or '(empty)'} | {field.description}", name


def test_package_xml_and_setup_py_agree():
    package, setup = ElementTree.parse(ROOT / "package.xml"), (ROOT / "setup.py").read_text()
    assert f'version="{package.findtext("version")}"' in setup
    assert all(f'"{name.removesuffix("_node")}"' in setup for name in EXECUTABLES)


@pytest.mark.parametrize("profile", ["", "/home/me/profile.xml"])
def test_the_users_own_dds_profile_and_discovery_range_stay(profile):
    code = (
        "import os; from beam_tracking_ros.nodes.ros.transport import tune_process; tune_process();"
        "print(os.environ['ROS_AUTOMATIC_DISCOVERY_RANGE'], os.environ['FASTRTPS_DEFAULT_PROFILES_FILE'])"
    )
    environment = os.environ | {"FASTRTPS_DEFAULT_PROFILES_FILE": profile}
    output = subprocess.check_output([sys.executable, "-c", code], env=environment, text=True)
    assert output.startswith(f"LOCALHOST {profile}")
    kinds = ElementTree.parse(ROOT / "beam_tracking_ros" / "nodes" / "ros" / "fastdds.xml").iterfind(
        ".//{*}type"
    )
    assert [kind.text for kind in kinds] == ["SHM"]


def test_a_node_gets_names_and_values_that_the_ros_command_line_refuses(rig, tmp_path):
    def arrays(*names):
        return [{"name": name, "codebook": {"kind": "dft", "beams": 8}} for name in names]

    (tmp_path / "rig.yaml").write_text(yaml.dump({"site": {"codebook": {"arrays": arrays("a", "b", "c")}}}))
    site = {
        "codebook": {"arrays": arrays("south", 'n\u00f6rd: "1" \\')},
        "mounts": {"2d-lidar": {"parent": "site", "xyz": np.arange(3)}},
    }
    rig.start(model="none", params=str(tmp_path / "rig.yaml"), site=site)
    names = ["site.codebook.arrays.1.name", "site.codebook.beams", "site.mounts.2d-lidar.xyz"]
    name, beams, place = rig.call(GetParameters, "fusion/get_parameters", names=names).values
    assert (name.string_value, beams.integer_value) == ('n\u00f6rd: "1" \\', 16)
    assert list(place.double_array_value) == [0, 1, 2]
