import logging
import shutil
import tempfile

import numpy as np
import pytest
from mcap.writer import CompressionType
from mcap.writer import Writer as McapWriter
from recordings import made_up
from recordings.made_up import SECOND, fix, new, write_bag, xyz_cloud
from rosbags.rosbag1 import Writer as Ros1Writer
from rosbags.typesys import Stores, get_typestore

from beam_tracking_ros.cli.options import chosen_topics
from beam_tracking_ros.common.errors import InputError
from beam_tracking_ros.recordings.reader import Bag
from beam_tracking_ros.recordings.storage import recording, ros1_file

REPORT = made_up.image(np.zeros((1, 8), np.float32), "32FC1")
PICTURE = made_up.image(np.zeros((2, 2), np.uint8), "mono8")
MARKERS = new("visualization_msgs/MarkerArray", [])
MATRIX = made_up.image(np.zeros((2, 2), np.int8), "8SC1")


def fixes(numbers):
    return [("/fix", fix(latitude=float(number)), number * SECOND) for number in numbers]


def latitudes(path):
    with Bag(path) as bag:
        return [reading.latitude for reading, _ in bag.readings()]


def write_mcap(path, messages, **options):
    """With the mcap library, beside a vendor's topic that is not even CDR."""
    with path.open("wb") as file:
        writer = McapWriter(file, **options)
        writer.start("ros2")
        vendor = writer.register_channel("/vendor", "json", writer.register_schema("acme.Packet", "", b""))
        ours = writer.register_channel(
            "/fix", "cdr", writer.register_schema("sensor_msgs/msg/NavSatFix", "", b"")
        )
        for _, message, time in messages:
            writer.add_message(ours, time, made_up.packed(message)[1], time)
            writer.add_message(vendor, time, b"{}", time)
        writer.finish()
    return path


def matched(tmp_path, messages, **chosen):
    shutil.rmtree(tmp_path / "bag", ignore_errors=True)
    path = write_bag(tmp_path / "bag", [(topic, message, SECOND) for topic, message in messages.items()])
    with Bag(path, {name.replace("_", "/"): topic for name, topic in chosen.items()}) as bag:
        return {name: topic.name for name, topic in bag.topics.items()}


@pytest.mark.parametrize("storage", ["mcap", "sqlite3"])
@pytest.mark.parametrize("compression", ["none", "file", "message"])
def test_every_storage_opens_as_a_folder_as_a_bare_file_and_without_metadata(tmp_path, storage, compression):
    path = write_bag(tmp_path / "a bag", fixes([1, 2, 3]), storage, compression)
    (storage_file,) = path.glob("a bag.*")
    assert latitudes(path) == latitudes(storage_file) == latitudes(path / "metadata.yaml") == [1, 2, 3]
    (path / "metadata.yaml").unlink()
    assert latitudes(path) == [1, 2, 3]


def test_a_split_bag_is_read_in_order_and_a_missing_part_is_named(tmp_path, caplog):
    for number in range(1, 13):
        write_mcap(tmp_path / f"run_{number}.mcap", fixes([number]))
    assert latitudes(tmp_path) == list(range(1, 13))
    files = "run/run_1.mcap, run_2.mcap, run_13.mcap"
    (tmp_path / "metadata.yaml").write_text(
        f"rosbag2_bagfile_information: {{relative_file_paths: [{files}]}}"
    )
    assert latitudes(tmp_path) == [1, 2]
    assert "run_13.mcap is missing" in caplog.text


@pytest.mark.parametrize(
    "options",
    [
        {"chunk_size": 500},
        {"chunk_size": 500, "compression": CompressionType.LZ4},
        {"use_chunking": False},
        {"chunk_size": 500, "repeat_channels": False, "repeat_schemas": False, "use_statistics": False},
        None,
    ],
)
def test_messages_come_by_time_and_equal_times_as_written(tmp_path, options):
    times = np.random.default_rng(0).integers(1, 12, 80).tolist()
    messages = [("/fix", fix(latitude=float(place)), time) for place, time in enumerate(times)]
    if options is None:
        path = write_bag(tmp_path / "bag", messages, "sqlite3")
    else:
        path = write_mcap(tmp_path / "bag.mcap", messages, **options)
    assert latitudes(path) == sorted(range(80), key=times.__getitem__)
    with Bag(path) as bag:
        assert bag.topics["gnss/fix"].count == 80


@pytest.mark.parametrize("compression", list(CompressionType))
def test_a_file_cut_anywhere_gives_what_came_before_the_cut(tmp_path, compression):
    whole = write_mcap(tmp_path / "bag.mcap", fixes(range(1, 21)), chunk_size=600, compression=compression)
    data, counts = whole.read_bytes(), []
    for length in range(1, len(data), 23):
        whole.write_bytes(data[:length])
        found = latitudes(whole)
        assert found == list(range(1, len(found) + 1))
        counts.append(len(found))
    assert counts == sorted(counts)
    assert counts[-1] == 20
    assert len(set(counts)) >= 6


def test_a_damaged_chunk_is_left_out_and_reported(tmp_path, caplog):
    path = write_mcap(
        tmp_path / "bag.mcap", fixes(range(1, 21)), chunk_size=600, compression=CompressionType.NONE
    )
    path.write_bytes(path.read_bytes().replace(np.float64(10).tobytes(), np.float64(77).tobytes()))
    found = latitudes(path)
    assert {1, 20} < set(found) < set(range(1, 21)) - {10}
    assert "checksum is wrong" in caplog.text


def test_undecodable_messages_are_counted_and_logged_once(tmp_path, caplog):
    clouds = [xyz_cloud() for _ in range(4)]
    clouds[1].width, clouds[2].width = 5, 6
    path = write_bag(tmp_path / "bag", [("/points", cloud, SECOND) for cloud in clouds])
    with caplog.at_level(logging.WARNING), Bag(path) as bag:
        assert len(list(bag.readings())) == 2
        assert bag.skipped == {"lidar/points": 2}
    assert len(caplog.records) == 1


def test_ros1_markers_become_boxes(tmp_path):
    store = get_typestore(Stores.ROS1_NOETIC)

    def old(msgtype, *values):
        return store.types[msgtype.replace("/", "/msg/")](*values)

    header = old("std_msgs/Header", 0, old("builtin_interfaces/Time", 5, 0), "/map")
    pose = old(
        "geometry_msgs/Pose", old("geometry_msgs/Point", 1, 2, 3), old("geometry_msgs/Quaternion", 0, 0, 0, 1)
    )
    size, colour = old("geometry_msgs/Vector3", 4, 5, 6), old("std_msgs/ColorRGBA", 0, 0, 0, 0)
    rest = (old("builtin_interfaces/Duration", 0, 0), False, [], [], "", "", False)
    markers = old(
        "visualization_msgs/MarkerArray",
        [old("visualization_msgs/Marker", header, "", 0, 1, 0, pose, size, colour, *rest)],
    )
    with Ros1Writer(tmp_path / "old.bag") as writer:
        connection = writer.add_connection("/detections", markers.__msgtype__, typestore=store)
        writer.write(connection, SECOND, store.serialize_ros1(markers, markers.__msgtype__))
    with Bag(tmp_path / "old.bag") as bag:
        ((boxes, _),) = bag.readings()
    assert (boxes.stamp, boxes.frame_id) == (5 * SECOND, "map")
    assert (boxes.centres.tolist(), boxes.sizes.tolist()) == ([[1, 2, 3]], [[4, 5, 6]])


def test_topics_are_matched_by_type_and_images_by_encoding(tmp_path):
    messages = {
        "/os1/points": xyz_cloud(),
        "/front_radar/targets": xyz_cloud(),
        "/ublox/fix": fix(),
        "/sdr/rsrp": REPORT,
        "/cam/raw": PICTURE,
        "/motor/drive": new("std_msgs/Int32", 1),
    }
    assert matched(tmp_path, messages) == {
        "lidar/points": "/os1/points",
        "radar/points": "/front_radar/targets",
        "gnss/fix": "/ublox/fix",
        "radio/powers": "/sdr/rsrp",
        "camera/image": "/cam/raw",
    }


def test_several_candidates_are_listed_with_the_option_that_picks_one(tmp_path):
    messages = {"/left": xyz_cloud(), "/right": xyz_cloud()}
    with pytest.raises(InputError, match=r"/left, /right. Pick one with --topic lidar/points=/left"):
        matched(tmp_path, messages)
    assert matched(tmp_path, messages, lidar_points="right") == {"lidar/points": "/right"}
    assert matched(tmp_path, messages, lidar_points="") == {}
    with Bag(tmp_path / "bag", only=["gnss/fix"]) as bag:
        assert bag.topics == {}
    with pytest.raises(InputError, match=r"topic '/middle' for lidar/points.*/left, /right"):
        matched(tmp_path, messages, lidar_points="/middle")
    with pytest.raises(InputError, match="'lidar' is not an input"):
        matched(tmp_path, messages, lidar="/left")


def test_our_own_outputs_are_never_inputs(tmp_path):
    outputs = {
        "/car/beam_forecast": xyz_cloud(),
        "/car/beam": new("std_msgs/Int32", 1),
        "/car/markers": MARKERS,
        "/car/fusion/frame": PICTURE,
        "/car/fusion/radar": PICTURE,
    }
    assert matched(tmp_path, outputs) == {}
    outputs["/car/fusion/voxels"] = MATRIX
    assert matched(tmp_path, outputs) == {"fusion/voxels": "/car/fusion/voxels"}
    assert matched(tmp_path, outputs | {"/points": xyz_cloud()}) == {"lidar/points": "/points"}


def test_one_link_opens_without_options_and_one_option_picks_among_links(tmp_path):
    link = {
        "gnss/fix": fix(),
        "base_station/fix": fix(),
        "radio/powers": REPORT,
        "drive": new("std_msgs/Int32", 1),
    }
    first, second = ({f"/{car}/{name}": message for name, message in link.items()} for car in ("a", "b"))
    assert matched(tmp_path, first) == {name: f"/a/{name}" for name in link}
    with pytest.raises(InputError, match="/a/gnss/fix, /b/gnss/fix"):
        matched(tmp_path, first | second)
    assert matched(tmp_path, first | second, gnss_fix="/b/gnss/fix") == {name: f"/b/{name}" for name in link}


def test_topic_options():
    assert chosen_topics(["/lidar/points:=/a", "imu="]) == {"lidar/points": "/a", "imu": ""}
    with pytest.raises(InputError, match="INPUT=TOPIC"):
        chosen_topics(["/a"])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "not a recording"),
        (b"hello", "not a recording"),
        (b"#ROSBAG V2.0\n", "rosbag reindex"),
        (b"SQLite format 3\0" + bytes(200), "copy the file again"),
    ],
)
def test_a_file_that_is_no_recording_is_named(tmp_path, content, cause):
    (tmp_path / "file").write_bytes(content)
    with pytest.raises(InputError, match=f"file: .*{cause}"):
        Bag(tmp_path / "file")


def test_a_drivers_topic_gives_way_to_the_name_that_our_nodes_recorded_it_under(tmp_path):
    ours = {"/lidar/points": xyz_cloud(), "/beam_forecast": xyz_cloud()}
    assert matched(tmp_path, ours, lidar_points="/os1/points") == {"lidar/points": "/lidar/points"}
    with pytest.raises(InputError, match="topic '/os1/pionts'"):
        matched(tmp_path, ours | {"/os1/points": xyz_cloud()}, lidar_points="/os1/pionts")
    with pytest.raises(InputError, match="topic '/ublox/fix'"):
        matched(tmp_path, ours, gnss_fix="/ublox/fix")


@pytest.mark.parametrize("compression", list(Ros1Writer.CompressionFormat))
def test_a_ros1_chunk_is_unpacked_up_to_the_limit(tmp_path, compression, monkeypatch):
    writer = Ros1Writer(tmp_path / "old.bag")
    writer.set_compression(compression)
    with writer:
        store = get_typestore(Stores.ROS1_NOETIC)
        connection = writer.add_connection("/drive", "std_msgs/msg/Int32", typestore=store)
        for number in range(1000):
            writer.write(connection, SECOND + number, number.to_bytes(4, "little"))
    with Bag(tmp_path / "old.bag") as bag:
        assert [reading.number for reading, _ in bag.readings()] == list(range(1000))
        monkeypatch.setattr(ros1_file, "MAX_MESSAGE_BYTES", 40_000)
        with pytest.raises(InputError, match=r"old\.bag: \w+ data unpacks to over the limit of 40,000"):
            list(bag.readings())


def test_a_bag_compressed_by_file_is_unpacked_up_to_the_limit_and_the_free_space(tmp_path, monkeypatch):
    path = write_bag(tmp_path / "bag", fixes(range(1, 80)), "mcap", "file")
    (scratch := tmp_path / "tmp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    usage = shutil.disk_usage(scratch)._replace(free=5000)
    for module, name, value, cause in [
        (shutil, "disk_usage", lambda _: usage, "set TMPDIR"),
        (recording, "MAX_UNPACKED_BYTES", 5000, "over the limit of 5,000"),
    ]:
        monkeypatch.setattr(module, name, value)
        with pytest.raises(InputError, match=cause):
            Bag(path)
        assert not list(scratch.iterdir())
