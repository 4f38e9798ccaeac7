import subprocess
import sys

import numpy as np
import pytest
import yaml
from mcap.reader import make_reader
from rosbags.highlevel import AnyReader

from beam_tracking_ros.common.errors import InputError
from beam_tracking_ros.recordings.codecs import encode
from beam_tracking_ros.recordings.reader import Bag
from beam_tracking_ros.recordings.writer import BagWriter, LiveRecorder
from beam_tracking_ros.sensing.readings import SECOND, Fix, VoxelMatrix
from beam_tracking_ros.sensing.site import Site

FIX = Fix(10 * SECOND, 48.0, 11.0, 0.0)
PRELUDE = """
import os, resource, signal, sys, time
import numpy as np
from beam_tracking_ros.recordings.codecs import encode
from beam_tracking_ros.recordings.reader import Bag
from beam_tracking_ros.recordings.writer import BagWriter, LiveRecorder
from beam_tracking_ros.sensing.readings import Cloud
path = sys.argv[1]
clouds = (Cloud(n, "lidar", np.random.default_rng(n).random((1000, 3))) for n in range(1, 500))
def fill_disk():
    resource.setrlimit(resource.RLIMIT_FSIZE, (1_500_000, 1_500_000))
"""


def run(script, path):
    return subprocess.run([sys.executable, "-c", PRELUDE + script, path], capture_output=True, text=True)


def stamps(path):
    with Bag(path) as bag:
        return [reading.stamp for reading, _ in bag.readings()]


@pytest.mark.parametrize("storage", ["mcap", "sqlite3"])
@pytest.mark.parametrize("compress", [True, False])
def test_another_reader_finds_site_and_drive_just_before_the_drive(tmp_path, storage, compress):
    with BagWriter(tmp_path / "bag", storage, compress=compress) as writer:
        writer.start_drive(4, Site(episode=2))
        writer.write(FIX)
    with AnyReader([tmp_path / "bag"]) as reader:
        found = [(c.topic, time, reader.deserialize(raw, c.msgtype)) for c, time, raw in reader.messages()]
        latched = [c.topic for c in reader.connections if c.ext.offered_qos_profiles]
    topics, times, (site, drive, fix) = zip(*found, strict=True)
    assert topics == ("/site", "/drive", "/gnss/fix")
    assert FIX.stamp - 10_000 < times[0] < times[1] < times[2] == FIX.stamp
    assert (site.data, drive.data, fix.latitude, latched) == ('{"episode":2}', 4, 48.0, ["/site"])
    metadata = yaml.safe_load((tmp_path / "bag/metadata.yaml").read_text())["rosbag2_bagfile_information"]
    assert (metadata["version"], metadata["storage_identifier"]) == (8, storage)


@pytest.mark.parametrize("storage", ["mcap", "sqlite3"])
def test_sparse_matrices_take_little_room(tmp_path, storage):
    with BagWriter(tmp_path / "bag", storage) as writer:
        for stamp in range(10):
            writer.write(VoxelMatrix(stamp, np.zeros((348, 320, 10), np.int8)))
    assert sum(file.stat().st_size for file in (tmp_path / "bag").iterdir()) < 100_000


def test_an_interrupted_write_keeps_the_old_bag_and_leaves_nothing_else(tmp_path):
    with BagWriter(tmp_path / "bag") as writer:
        writer.write(FIX)
    with pytest.raises(InputError, match="--overwrite"):
        BagWriter(tmp_path / "bag")
    with pytest.raises(KeyboardInterrupt), BagWriter(tmp_path / "bag", overwrite=True) as writer:
        writer.write(Fix(SECOND, 1.0, 1.0, 1.0))
        raise KeyboardInterrupt
    assert [path.name for path in tmp_path.iterdir()] == ["bag"]
    assert stamps(tmp_path / "bag") == [FIX.stamp]


@pytest.mark.parametrize("storage", ["mcap", "sqlite3"])
def test_a_full_disk_leaves_no_bag(tmp_path, storage):
    script = f"""
fill_disk()
with BagWriter(path, "{storage}") as writer:
    for cloud in clouds:
        writer.write(cloud)
"""
    assert run(script, tmp_path / "bag").stderr.splitlines()[-1].startswith("OSError")
    assert not list(tmp_path.iterdir())


def test_a_killed_recorder_has_flushed_by_itself_and_its_bag_can_be_replaced(tmp_path):
    script = """
recorder = LiveRecorder(path)
for _, cloud in zip(range(5), clouds):
    recorder.write_raw(*encode(cloud), cloud.stamp)
while len(list(Bag(path).messages())) < 5:
    time.sleep(0.1)
os.kill(os.getpid(), signal.SIGKILL)
"""
    assert run(script, tmp_path / "bag").returncode == -9
    assert stamps(tmp_path / "bag") == [1, 2, 3, 4, 5]
    with pytest.raises(InputError, match="exists"):
        LiveRecorder(tmp_path / "bag")
    with LiveRecorder(tmp_path / "bag", overwrite=True) as recorder:
        recorder.write_raw(*encode(FIX), FIX.stamp)
        recorder.replace_old_bag()
        recorder.flush()
    with (tmp_path / "bag/bag.mcap").open("rb") as file:
        assert [channel.topic for _, channel, _ in make_reader(file).iter_messages()] == ["/gnss/fix"]


def test_a_recording_in_progress_is_never_replaced(tmp_path):
    with LiveRecorder(tmp_path / "bag") as first:
        for second in (LiveRecorder, BagWriter):
            with pytest.raises(InputError, match="being recorded"):
                second(tmp_path / "bag", overwrite=True)
        first.write_raw(*encode(FIX), FIX.stamp)
    assert stamps(tmp_path / "bag") == [FIX.stamp]


def test_a_recorder_keeps_the_old_bag_until_it_is_told_and_loses_neither(tmp_path):
    bag = tmp_path / "bag"
    with BagWriter(bag) as writer:
        writer.write(FIX)
    LiveRecorder(bag, overwrite=True).close()
    assert list(tmp_path.iterdir()) == [bag]
    with LiveRecorder(bag, overwrite=True) as recorder:
        recorder.write_raw(*encode(Fix(1, 1.0, 1.0, 1.0)), 1)
    (beside,) = tmp_path.glob("bag.new-*/bag")
    assert (stamps(bag), stamps(beside)) == ([FIX.stamp], [1])

    with LiveRecorder(bag, overwrite=True) as recorder:
        recorder.write_raw(*encode(Fix(2, 1.0, 1.0, 1.0)), 2)
        recorder.replace_old_bag()
        recorder.write_raw(*encode(Fix(3, 1.0, 1.0, 1.0)), 3)
    assert (stamps(bag), (bag / "metadata.yaml").exists()) == ([2, 3], True)
    assert set(tmp_path.iterdir()) == {bag, beside.parent}


@pytest.mark.parametrize("listed", [False, True])
@pytest.mark.parametrize("rest", [b"", bytes(3), bytes(4096), b"\x89MC" + bytes(4096)])
@pytest.mark.parametrize("suffix", ["mcap", "db3"])
def test_a_part_that_a_power_cut_left_blank_costs_only_itself(tmp_path, caplog, suffix, rest, listed):
    with BagWriter(bag := tmp_path / "day", {"db3": "sqlite3"}.get(suffix, suffix)) as writer:
        writer.write(FIX)
    parts = [f"day_{number}.{suffix}" for number in range(2)]
    (bag / f"day.{suffix}").rename(bag / parts[0])
    (bag / parts[1]).write_bytes(rest)
    (bag / "metadata.yaml").unlink()
    if listed:
        (bag / "metadata.yaml").write_text(f"rosbag2_bagfile_information: {{relative_file_paths: {parts}}}")
    assert stamps(bag) == [FIX.stamp]
    assert f"{parts[1]} is cut off" in caplog.text


def test_a_recorder_reports_a_full_disk_once_and_keeps_what_fitted(tmp_path):
    script = """
fill_disk()
with LiveRecorder(path) as recorder:
    for cloud in clouds:
        try:
            recorder.write_raw(*encode(cloud), cloud.stamp)
        except OSError as error:
            print(error)
"""
    result = run(script, tmp_path / "bag")
    assert (result.returncode, result.stdout.count("the recording ends here")) == (0, 1)
    kept = stamps(tmp_path / "bag")
    assert kept == list(range(1, len(kept) + 1))
    assert len(kept) > 0.9 * 1_500_000 / 12_000
