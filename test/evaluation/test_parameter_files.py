"""Every command that takes a parameter file reads the topics that it names."""

import json

import numpy as np
import pytest
from synthetic import street_drive, street_site
from typer.testing import CliRunner

from beam_tracking_ros import api
from beam_tracking_ros.api.options import as_site
from beam_tracking_ros.cli.main import app
from beam_tracking_ros.recordings.codecs import encode
from beam_tracking_ros.recordings.writer import BagWriter
from beam_tracking_ros.sensing.fusion import Fusion
from beam_tracking_ros.sensing.readings import Cloud, StaticTransforms, Transform


@pytest.fixture(scope="module")
def rig_folder(tmp_path_factory):
    """A bag with two receivers, which cannot be read without the file that picks one."""
    folder = tmp_path_factory.mktemp("receivers")
    with BagWriter(folder / "bag") as writer:
        writer.start_drive(0, street_site())
        for fix, report in street_drive(0, frames=4):
            for topic in ("front/fix", "rear/fix"):
                writer.write_raw(topic, *encode(fix)[1:], fix.stamp)
            writer.write(report)
    (folder / "rig.yaml").write_text("topics: {gnss/fix: /rear/fix}")
    return folder


def beamtrack(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


@pytest.mark.parametrize("command", ["adapt --out", "animate --out", "predict --out", "evaluate --json"])
def test_a_command_takes_its_topics_from_the_file(rig_folder, street_model, tmp_path, command):
    arguments = [*command.split(), tmp_path / "out", rig_folder / "bag", "--model", street_model]
    with pytest.raises(api.InputError, match="several topics"):
        beamtrack(*arguments)
    beamtrack(*arguments, "--params", rig_folder / "rig.yaml")
    assert (tmp_path / "out").exists()


def test_so_do_the_few_shot_experiment_and_the_examples(rig_folder, tmp_path):
    bag, params = rig_folder / "bag", rig_folder / "rig.yaml"
    assert len(api.examples(bag, site=params).best) == 4
    with pytest.raises(api.InputError, match="holds no camera"):
        beamtrack("experiment", "few-shot", bag, "--out", tmp_path, "--params", params)


def test_run_joins_the_topics_of_set_and_topic():
    pytest.importorskip("rclpy", reason="the nodes need the 'ros' extra or a ROS installation")
    from nodes.harness import parameters_of

    result = beamtrack("run", "--dry-run", "--set", "topics={gnss/fix: /rear/fix}", "--topic", "imu=/xsens")
    arguments = json.loads(result.output)[0]["ros_arguments"]
    assert parameters_of(arguments).topics == {"gnss/fix": "/rear/fix", "imu": "/xsens"}


def test_renamed_root_frames_place_a_sensor_offline_as_they_do_live(tmp_path):
    (tmp_path / "rig.yaml").write_text("site_frame: map")
    fusion = Fusion(as_site(tmp_path / "rig.yaml"))
    fusion.push(StaticTransforms((Transform("map", "pole", (1.0, 2.0, 3.0), (0.0, 0.0, 0.0, 1.0)),)), 0)
    fusion.push(Cloud(1, "pole", np.ones((1, 3), np.float32)), 1)
    (frame,) = fusion.flush()
    assert frame.poses["lidar"][:3, 3].tolist() == [1, 2, 3]
