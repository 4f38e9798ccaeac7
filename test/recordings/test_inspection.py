import json
import subprocess
import sys

import numpy as np
import pytest
from recordings import made_up
from recordings.made_up import SECOND, fix, write_bag, write_pcd, write_ply, xyz_cloud

from beam_tracking_ros.api.conversion import inspect
from beam_tracking_ros.common.errors import InputError
from beam_tracking_ros.recordings.reader import Bag
from beam_tracking_ros.recordings.scans import read_scan

DAY = 86_400 * SECOND
SPOT = ["camera/frontleft", "camera/hand_color", "camera/hand_mono", "depth/frontleft"]
# These figures were measured with rosbags, mcap and pypcd4.
COUNTS = {
    "husky_gnss.bag": {"/fix": 989, "/husky_velocity_controller/odom": 3952, "/imu/data": 11865},
    "luminar_lidar.bag": {"/luminar_pointcloud": 5, "/base_scan": 5, "/base_pose_ground_truth": 5},
    "ouster_os1_ros1.mcap": {
        "/os1_cloud_node/points": 2,
        "/os1_cloud_node/imu": 17,
        **{f"/img_node/{name}_image": 2 for name in ("range", "noise", "intensity")},
        "/os1_node/lidar_packets": 206,
        "/os1_node/imu_packets": 17,
        "/tf_static": 1,
        "/rosout": 12,
        "/rosout_agg": 12,
    },
    "spot_images_raw.bag": {f"/spot/{name}/image": 1 for name in SPOT},
    "spot_images_compressed.bag": {f"/spot/{name}/image/compressed": 1 for name in SPOT},
    "ars548_radar": {"/sensing/radar/front_center/nebula_packets": 2},
}
CLOUDS = {  # finite points, of which at the origin, minimum, maximum
    "luminar_lidar.bag": (35707, 0, (-200.435, 4.552, -17.019), (192.974, 250.787, 6.450)),
    "ouster_os1_ros1.mcap": (131072, 85356, (-10.640, -2.415, -1.792), (13.721, 14.152, 2.697)),
    "hesai_layout_cloud.cdr": (64000, 4578, (-77.489, -14.607, -7.218), (9.913, 97.826, 4.448)),
    "lamppost_ascii.pcd": (1771, 0, (-11.172, -0.375, -5.448), (-9.766, 0.594, 0.467)),
    "vlp16_binary.pcd": (14831, 0, (-8.111, -12.551, -0.708), (2.483, 8.116, 2.201)),
    "car_binary_compressed.pcd": (10031, 0, (-40.169, -68.560, -6.990), (-33.950, -61.880, -5.430)),
    "stereo_organised_nan.pcd": (209280, 0, (-0.456, -0.511, 0.690), (0.715, 0.179, 2.593)),
}


@pytest.mark.parametrize("name", COUNTS)
def test_a_real_bag_gives_its_counts_and_every_message_decodes(real_data, name):
    facts = inspect(real_data / "recordings" / name)
    assert {topic: values["count"] for topic, values in facts["topics"].items()} == COUNTS[name]
    assert not [problem for problem in facts["problems"] if "cannot be read" in problem]
    if name.startswith("spot"):
        sizes = [(topic["width"], topic["height"]) for topic in facts["topics"].values()]
        assert sizes == [(640, 480), (640, 480), (224, 171), (424, 240)]


@pytest.mark.parametrize("name", CLOUDS)
def test_a_real_cloud_gives_its_bounds(real_data, name):
    topics = inspect(real_data / "recordings" / name)["topics"].values()
    (cloud,) = (topic for topic in topics if topic["type"].endswith("PointCloud2"))
    finite, at_origin, low, high = CLOUDS[name]
    assert (cloud["finite_points"], cloud["valid_points"]) == (finite, finite - at_origin)
    np.testing.assert_allclose([cloud["min"], cloud["max"]], [low, high], atol=1.1e-3)


def test_a_real_ros1_bag_gives_its_fixes_and_prefers_the_imu_to_wheel_odometry(real_data):
    with Bag(real_data / "recordings/husky_gnss.bag") as bag:
        assert {name: topic.name for name, topic in bag.topics.items()} == {
            "gnss/fix": "/fix",
            "imu": "/imu/data",
        }
        first, _ = next(bag.readings(["gnss/fix"]))
    assert (first.stamp, first.frame_id) == (1432235498039089918, "gps")
    assert (first.latitude, first.longitude, first.altitude) == pytest.approx(
        (42.375812, -71.14739466666667, 7.3)
    )


def test_rates_gaps_clocks_and_faults_are_reported(tmp_path):
    start, step = 100 * DAY, SECOND // 10
    times = [start + n * step for n in (*range(10), *range(50, 60))]
    messages = [("/fix", fix(status=-(time == start), stamp=time), time) for time in times]
    messages += [("/points", xyz_cloud([(1, 2, 3), (0, 0, 0), (np.nan,) * 3], t - 3 * DAY), t) for t in times]
    messages += [("/fix", fix(stamp=0), times[-1]), ("/fix", fix(stamp=times[-1]), times[-1])]
    facts = inspect(write_bag(tmp_path / "bag", messages))
    cloud = facts["topics"]["/points"]
    assert (cloud["rate"], cloud["gaps"], cloud["longest_gap"], cloud["valid_points"]) == (10, 1, 4.1, 1)
    assert (cloud["clock_offset"], facts["topics"]["/fix"]["clock_offset"], facts["drives"]) == (
        -259_200,
        0,
        2,
    )
    for problem in (
        "/points: its clock is 3.0 days behind",
        "/points: frame 'sensor' has no known pose",
        "/fix: 1 of 22 messages have no fix",
        "/fix: 1 of 22 messages have a stamp of zero",
        "/fix: 1 of 22 messages repeat the stamp",
        "there is no radio/powers",
    ):
        assert any(found.startswith(problem) for found in facts["problems"]), problem


def test_reports_that_do_not_fit_the_codebook_are_a_problem(tmp_path):
    site = made_up.new("std_msgs/String", '{"codebook": {"beams": 64}}')
    report = made_up.image(np.zeros((1, 8), np.float32), "32FC1")
    facts = inspect(write_bag(tmp_path / "bag", [("/site", site, SECOND), ("/radio/powers", report, SECOND)]))
    assert facts["problems"] == ["/radio/powers: reports of [8] beams do not fit the site's codebook of [64]"]


@pytest.mark.parametrize(("name", "write"), [("scan.pcd", write_pcd), ("scan.PLY", write_ply)])
def test_a_scan_is_read_whole_or_refused(tmp_path, name, write):
    points = np.arange(30).reshape(10, 3) / 4
    path = write(tmp_path / name, points)
    np.testing.assert_array_equal(read_scan(path), points)
    whole = path.read_bytes()
    path.write_bytes(whole[:-9])
    with pytest.raises(InputError, match="cut off"):
        read_scan(path)
    path.write_bytes(whole.replace(b" 10\n", b" 2000000000\n"))
    with pytest.raises(InputError, match="over the limit"):
        read_scan(path)
    path.write_bytes(whole.replace(b" 10\n", b" " + b"9" * 400 + b"\n"))
    with pytest.raises(InputError, match=name):
        read_scan(path)
    assert read_scan(write(path, [])).shape == (0, 3)


def test_the_command_prints_json_or_text_and_exits_with_2_on_bad_input(tmp_path):
    def beamtrack(*arguments):
        command = [sys.executable, "-m", "beam_tracking_ros.cli.main", "inspect", *arguments]
        return subprocess.run(command, capture_output=True, text=True)

    path = write_bag(tmp_path / "bag", [("/a", fix(), SECOND), ("/b", fix(), SECOND)])
    topics = json.loads(beamtrack(path, "--json", "--topic", "gnss/fix=/b").stdout)["topics"]
    assert (topics["/a"]["input"], topics["/b"]["input"]) == (None, "gnss/fix")
    assert "  - several topics could be gnss/fix" in beamtrack(path).stdout
    missing = beamtrack(tmp_path / "none.mcap")
    assert (missing.returncode, missing.stderr) == (2, f"error: {tmp_path}/none.mcap does not exist\n")
