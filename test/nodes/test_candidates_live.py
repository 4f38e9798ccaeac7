"""Candidates and the user's own prior, through running nodes in two processes."""

import runpy
from itertools import count
from pathlib import Path

import numpy as np
import pytest
import rig as scenes
import roadside_sensors as street
from nodes.harness import probes_of, recorded, replay
from sensor_msgs.msg import PointCloud2
from std_msgs.msg import Int32
from visualization_msgs.msg import Marker, MarkerArray

from beam_tracking_ros import api
from beam_tracking_ros.recordings.codecs import encode
from beam_tracking_ros.recordings.writer import BagWriter
from beam_tracking_ros.sensing.readings import SECOND, Cloud, Report

SCENE = street.passing(3)
SITE = SCENE.site | {"array_yaw": np.pi / 2, "mounts": street.MOUNTS}
STEP = SECOND // 10


def readings(slot, stamp):
    points = street.cloud(SCENE.positions[slot, None]).astype(np.float32)
    return Cloud(stamp, "lidar", points), Report(stamp, SCENE.powers[slot].astype(np.float32))


def test_the_nodes_probe_with_a_roadside_lidar_as_predict_does(tmp_path):
    with BagWriter(bag := tmp_path / "bag") as writer:
        writer.start_drive(0, api.Site(**SITE))
        for slot in range(len(SCENE.times)):
            for reading in readings(slot, (slot + 100) * STEP):
                writer.write_raw(*encode(reading), reading.stamp)
    replay(bag, tmp_path / "run", "--feedback", "adaptive", "--radio", "slow", "--rate", "0", "--split")
    seeing, blind = (
        [
            each.probed.tolist()
            for each, _ in api.forecasts(bag, "general", "adaptive", radio="slow", topics=topics)
        ]
        for topics in ({}, {"lidar/points": ""})
    )
    assert list(map(probes_of, recorded(tmp_path / "run", "/beam_forecast", PointCloud2))) == seeing != blind


def test_rviz_shows_the_candidates_and_marks_the_link(rig):
    rig.start(site=SITE, feedback="sweep", markers=True)
    arrays, stamps = rig.listen("markers", MarkerArray), count(scenes.START * SECOND, STEP)

    def drawn():
        shown = {
            each.ns: each.points
            for each in (arrays[-1].markers if arrays else [])
            if each.action == Marker.ADD
        }
        # The first choice may be drawn before the reports have told the vehicles apart.
        places = [(each.x, each.y) for each in shown.get("chosen", [])]
        return places == [pytest.approx(tuple(SCENE.positions[12]), abs=1)] and shown

    shown = rig.until(drawn, lambda: rig.send(*readings(12, int(next(stamps)))))
    (chosen,) = shown["chosen"]
    assert chosen in shown["candidates"]


def test_the_examples_prior_steers_a_tracker_that_takes_no_reports(rig):
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples/own_prior.py"))
    rig.start(site=SCENE.site, feedback="none", split=True)
    beams, stamps = rig.listen("beam", Int32), count(100 * STEP, STEP)
    rig.executor.add_node(node := example["OwnPriorNode"](namespace=rig.namespace))
    best = SCENE.powers[25].argmax()
    try:
        rig.until(
            lambda: beams and abs(beams[-1].data - best) <= 1, lambda: rig.send(readings(25, next(stamps))[1])
        )
    finally:
        node.destroy_node()
    assert abs(api.LiveLink(site=SCENE.site, feedback="none").decide(1.0).beam - best) > 5
