"""Starts that fail and processes that are ended: what they say, and what is left of the recordings."""

import signal
import sys

import pytest
from nodes.harness import EXECUTABLE, beamtrack, recorded_beams, replay
from synthetic import street_drive, street_site, write_street_bag

from beam_tracking_ros.common.errors import InputError
from beam_tracking_ros.nodes.fusion.writer_thread import QUEUED_JOBS, WriterThread
from beam_tracking_ros.nodes.process.graph import Process, plan
from beam_tracking_ros.nodes.process.supervisor import run_processes
from beam_tracking_ros.recordings.reader import Bag

SITE = street_site().model_dump(exclude_none=True)


def files_of(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


@pytest.fixture
def old_bag(tmp_path):
    return write_street_bag(tmp_path / "bags" / "day1", 1, frames=3)


@pytest.mark.parametrize("split", [False, True])
@pytest.mark.parametrize("missing", ["codebook_file", "public_key", "model"])
def test_a_plan_reads_every_file_that_the_nodes_will(missing, split):
    store = {"store": "store"} if missing == "public_key" else {}
    with pytest.raises(InputError, match="nowhere"):
        plan({"model": "none", missing: "nowhere.csv", **store}, split=split)


def test_a_fusion_node_whose_tracker_never_starts_keeps_the_old_bag(rig, old_bag):
    before = files_of(old_bag)
    fusion = rig.start_executable("fusion_node", model="none", record=old_bag, overwrite="true")
    rig.send(next(street_drive(0))[0])
    rig.until(lambda: "gnss/fix rate (Hz)" in rig.status("fusion"))
    assert "being recorded" in beamtrack("run", "--record", old_bag, "--overwrite").stderr
    fusion.terminate()
    assert fusion.wait() == 0
    (new,) = old_bag.parent.glob("day1.new-*/day1")
    assert files_of(old_bag) == before and str(new) in rig.log
    with Bag(new) as bag:
        assert len(list(bag.readings())) == 1


@pytest.mark.parametrize("options", [[], ["--split"]])
def test_a_graph_that_runs_replaces_the_old_bag(short_bag, old_bag, options):
    replay(short_bag, old_bag, "--model", "none", "--rate", 0, "--overwrite", *options)
    assert len(recorded_beams(old_bag)) >= 40
    assert list(old_bag.parent.iterdir()) == [old_bag]


def test_the_main_bag_is_whole_even_if_the_node_is_killed_while_it_closes_the_others(rig, tmp_path):
    script = (
        "import os, sys; from beam_tracking_ros.nodes.process.main import main, tune_process; tune_process();"
        "from beam_tracking_ros.nodes.fusion.labelled_recording import LabelledRecorder;"
        "LabelledRecorder.close = lambda _: os.kill(os.getpid(), 9); main(sys.argv[1:])"
    )
    given = {"record": str(tmp_path / "main"), "record_labelled": str(tmp_path / "labelled")}
    (process,) = plan({"model": "none", "site": SITE, "links": "cars/*"} | given, rig.namespace)
    assert process.command[:-1] == EXECUTABLE
    node = rig.spawn([sys.executable, "-c", script, "pipeline", "--ros-args", *process.ros_arguments])
    for car in range(3):
        rig.send(next(street_drive(car))[0], link=f"cars/car{car}/")
    node.terminate()
    assert node.wait() == -signal.SIGKILL
    assert (tmp_path / "main" / "metadata.yaml").is_file()


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_a_killed_node_is_named(number, caplog):
    waits = Process("fusion_node", [sys.executable, "-c", "import signal; signal.pause()"], [])
    dies = Process("tracker_node", [sys.executable, "-c", f"import os; os.kill(os.getpid(), {number:d})"], [])
    assert run_processes([waits, dies]) == 128 + number
    assert f"tracker_node ended on signal {number:d}" in caplog.text and "fusion_node" not in caplog.text


def test_a_writer_thread_outlives_any_error():
    writer, done = WriterThread("test"), []
    for _ in range(3 * QUEUED_JOBS):
        writer.submit(lambda: 1 / 0)
    writer.close(lambda: done.append(True))
    assert done and isinstance(writer.failure, ZeroDivisionError)
