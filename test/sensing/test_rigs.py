"""Real drivers' habits, in the bags of test/cases: a car drives north at 10 m/s, with a pole 10 m ahead."""

import math
from pathlib import Path

import numpy as np
import pytest
from recordings.made_up import header, new, write_bag, xyz_cloud
from rosbags.highlevel import AnyReader

from beam_tracking_ros import api
from beam_tracking_ros.drives.drives import fused
from beam_tracking_ros.nodes.fusion.links import Intake
from beam_tracking_ros.nodes.ros.parameters import parameters_from
from beam_tracking_ros.recordings.codecs import decode
from beam_tracking_ros.recordings.reader import Bag
from beam_tracking_ros.sensing.frame import Frame
from beam_tracking_ros.sensing.fusion import Fusion
from beam_tracking_ros.sensing.navigation.poses import FrameTree
from beam_tracking_ros.sensing.readings import Transform
from beam_tracking_ros.sensing.site import Mount

CASES = Path(__file__).parents[1] / "cases"


def settings_of(name):
    return parameters_from({"params": str(CASES / f"params/{name}.yaml")} if name else {})


def frames_of(case, params=None):
    settings = settings_of(params)
    with Bag(CASES / case, dict(settings.topics)) as bag:
        return [each for each in fused(bag, Fusion(settings.full_site())) if isinstance(each, Frame)]


@pytest.mark.parametrize(
    ("case", "params", "pole"),
    [
        ("heading/control", None, (12, 24, 1)),
        ("heading/identity_imu", None, (12, 24, 1)),
        ("heading/turned_imu", None, (12, 24, 1)),
        ("heading/wheel_odometry", None, (12, 24, 1)),
        ("gnss_timing/control", None, (12, 54, 1)),
        ("gnss_timing/each_fix_twice", None, (12, 54, 1)),
        ("gnss_timing/fixes_in_bursts", None, (12, 54, 1)),
        ("tf_static/sibling_of_base_link", None, (12, 25, 2.6)),
        ("tf_static/parent_of_base_link", None, (12, 25, 2.6)),
        ("tf_static/mount_on_tf", None, (12, 25, 2.6)),
        ("tf_static/parent_of_base_link", "frame_with_slash", (12, 25, 2.6)),
    ],
)
def test_the_pole_is_where_it_stands(case, params, pole):
    frames = frames_of(case, params)
    last = frames[-1]
    assert sum(frame.position is None for frame in frames) <= (2 if "bursts" in case else 0)
    assert math.degrees(last.heading) == pytest.approx(90, abs=0.5)
    np.testing.assert_allclose(last.velocity, (0, 10), atol=0.05)
    placed = last.poses["lidar"] @ np.r_[last.readings["lidar"].points[0], 1]
    np.testing.assert_allclose(placed[:3], pole, atol=0.1)
    assert bool(last.problems) == ("identity" in case)


def test_a_turned_imu_is_right_before_the_vehicle_has_moved():
    assert frames_of("heading/turned_imu")[0].heading == pytest.approx(math.pi / 2)


def test_an_imu_without_orientation_is_named_and_can_be_left_out():
    assert "no orientation" in frames_of("heading/identity_imu")[-1].problems[0]
    assert "no orientation" in api.inspect(CASES / "heading/identity_imu")["problems"][0]
    assert "heading" not in frames_of("heading/identity_imu", "topic_left_empty")[-1].readings


@pytest.mark.parametrize(("name", "radians"), [("yaw_in_degrees", "1.5708"), ("mount_in_degrees", "3.1416")])
def test_degrees_are_refused(name, radians):
    with pytest.raises(api.InputError, match=f"{name}.yaml.*degrees.*{radians}"):
        settings_of(name)


def test_a_parameter_dump_is_read(tmp_path):
    assert settings_of("dumped").feedback == "sweep"
    qos = "{/tf: {publisher: {depth: 100}}}"
    (tmp_path / "dump.yaml").write_text(
        f"/fusion: {{ros__parameters: {{model: none, qos_overrides: {qos}}}}}"
    )
    assert parameters_from({"params": str(tmp_path / "dump.yaml")}).model == "none"


def test_a_mount_is_found_without_its_slash():
    assert list(settings_of("frame_with_slash").site.mounts) == ["roof_lidar"]
    assert list(api.Site(mounts={"/roof": {"parent": "vehicle"}}).mounts) == ["roof"]


def test_a_depth_topic_is_not_the_camera():
    assert "camera/image" not in [
        each["input"] for each in api.inspect(CASES / "camera/depth_only")["topics"].values()
    ]


def test_tf_gives_its_mounts_once_and_not_the_vehicles_pose(tmp_path):
    def transform(parent, child, x):
        pose = new("geometry_msgs/Vector3", x, 0, 0), new("geometry_msgs/Quaternion", 0, 0, 0, 1)
        return new(
            "geometry_msgs/TransformStamped",
            header(frame=parent),
            child,
            new("geometry_msgs/Transform", *pose),
        )

    messages = [("/points", xyz_cloud(), 0)]
    for step in range(5):
        moving = [transform("map", "car/odom", step), transform("car/odom", "base_link", step)]
        messages.append(
            ("/tf", new("tf2_msgs/TFMessage", [*moving, transform("base_link", "roof", 1)]), step)
        )
    with Bag(write_bag(tmp_path / "bag", messages)) as bag:
        _, (mounts, _) = bag.readings()
    assert [each.child for each in mounts.transforms] == ["roof"]


def test_a_mount_that_changes_is_followed():
    tree, level = FrameTree(), (0.0, 0.0, 0.0, 1.0)
    assert tree.resolve("roof", {}) is None
    for height in (1.0, 2.0):
        tree.add(Transform("base_link", "roof", (0.0, 0.0, height), level))
        assert tree.resolve("roof", {})[1][2, 3] == height
    assert tree.resolve("roof", {"roof": Mount(parent="site")})[0] == "site"


def test_the_node_takes_a_mount_from_tf():
    intake, frames = Intake(parameters_from({}), api.Site()), []
    with AnyReader([CASES / "tf_static/mount_on_tf"]) as reader:
        for connection, time, raw in reader.messages():
            topic = connection.topic.lstrip("/")
            frames += intake.push("", topic, decode(topic, connection.msgtype, bytes(raw)), time, time)
    last = [each.item for each in frames if isinstance(each.item, Frame)][-1]
    np.testing.assert_allclose(last.poses["lidar"][:3, 3], (12, 15, 1.6), atol=0.1)
