"""The nodes on live topics, fed by ordinary rclpy publishers."""

import os
import runpy
import signal
import subprocess
import sys
import time
from dataclasses import replace
from functools import partial
from itertools import count
from pathlib import Path

import numpy as np
import pytest
from diagnostic_msgs.msg import DiagnosticStatus
from nodes.harness import ranked, recorded, rows_of, stamp_of
from rclpy.event_handler import PublisherEventCallbacks
from rclpy.qos import ReliabilityPolicy, qos_profile_sensor_data
from sensor_msgs.msg import Image, LaserScan, NavSatFix, PointCloud2
from std_msgs.msg import Int32
from synthetic import ANGLES, GRID, STEP, street_drive, street_site
from visualization_msgs.msg import MarkerArray

from beam_tracking_ros.recordings.codecs import decode, encode
from beam_tracking_ros.recordings.reader import Bag
from beam_tracking_ros.recordings.scans import read_scan
from beam_tracking_ros.sensing.readings import SECOND, Cloud, Report

ROOT = Path(__file__).parents[2]
SITE = street_site(grid=GRID).model_dump(exclude_none=True)
START = 1_700_000_000 * SECOND


def heard_at(messages, stamp):
    return next((message for message in reversed(messages) if stamp_of(message) == stamp), None)


def repeat_until(rig, condition, *readings, stamps=None):
    """Send the same readings frame after frame."""
    stamps = stamps or count(START, STEP)

    def send():
        stamp = next(stamps)
        rig.send(*(replace(reading, stamp=stamp) for reading in readings))

    return rig.until(condition, send)


def test_diagnostics_say_why_no_beam_comes_out(rig):
    rig.start(model="none")
    rig.node.create_publisher(PointCloud2, "os1/points", 1)
    rig.until(lambda: "os1/points" in rig.status("fusion")["message"])
    assert f"waiting for any of /{rig.namespace}/lidar/points" in rig.log

    fix, cloud, sweep = next(street_drive(0, lidar=True))
    stamps = count(START, STEP)

    def both_explained():
        return (
            "unknown frame 'roof'" in rig.status("fusion")["message"]
            and "number of beams" in rig.status("tracker")["message"]
        )

    repeat_until(rig, both_explained, fix, replace(cloud, frame_id="/roof"), stamps=stamps)
    assert "no base station" in rig.status("fusion")["message"]
    assert rig.status("tracker")["level"] == DiagnosticStatus.ERROR
    assert rig.log.count("unknown frame") <= 2

    forecasts = rig.listen("beam_forecast")
    repeat_until(rig, lambda: "probes a slot" in rig.status("tracker"), fix, sweep, stamps=stamps)
    assert abs(ranked(forecasts[-1])[0] - sweep.powers.argmax()) <= 1
    repeat_until(
        rig,
        lambda: "values, not 32" in rig.status("tracker")["message"],
        fix,
        Report(0, sweep.powers[:5]),
        stamps=stamps,
    )

    # The LIDAR is silent, but its publisher is still there.
    rig.until(lambda: "fastdds.xml" in rig.status("fusion")["message"])


def test_subscriptions_follow_a_driver_that_restarts_with_another_qos_or_type(rig):
    rig.start(model="none", site=SITE, topics={"lidar/points": "scan"})
    forecasts, stamps = rig.listen("beam_forecast"), count(START, STEP)
    for kind, qos in (
        (PointCloud2, qos_profile_sensor_data),
        (PointCloud2, 10),
        (LaserScan, qos_profile_sensor_data),
    ):
        publisher, first = rig.advertise("scan", kind, qos), next(stamps)

        def send(publisher=publisher, kind=kind):
            message = kind()
            message.header.stamp.sec, message.header.stamp.nanosec = divmod(next(stamps), SECOND)
            publisher.publish(message)

        assert rig.until(lambda first=first: forecasts and stamp_of(forecasts[-1]) > first, send)


def test_both_matrices_are_published_and_never_taken_back_in(rig):
    rig.start(model="none", site=SITE)
    voxels, coordinates = rig.listen("fusion/voxels", Image), rig.listen("fusion/coordinates", Image)
    fix, _, _ = next(street_drive(0, lidar=True))
    stamps = count(START, STEP)
    for cell in ((20, 7, 2), (3, 9, 1)):
        cloud = Cloud(0, "site", np.float32([np.add(GRID.origin, cell)]))

        def occupied():
            cells = (
                np.frombuffer(voxels[-1].data, np.int8).reshape(GRID.shape)
                if voxels
                else np.zeros(GRID.shape)
            )
            return np.argwhere(cells == -1).tolist(), sorted(cells[cells < 0].tolist())

        repeat_until(
            rig,
            lambda cell=cell: coordinates and occupied() == ([list(cell)], [-3, -2, -1]),
            fix,
            cloud,
            stamps=stamps,
        )
    assert (voxels[-1].encoding, coordinates[-1].encoding) == ("8SC5", "8SC1")
    assert np.frombuffer(coordinates[-1].data, np.int8).reshape(GRID.shape[:2])[16, 2] == 10
    assert rig.node.count_subscribers(f"/{rig.namespace}/fusion/voxels") == 1


def test_the_beam_follows_the_forecast_where_slots_are_further_apart_than_the_models_step(rig, street_model):
    rig.start(model=str(street_model), feedback="sweep")
    forecasts, beams = rig.listen("beam_forecast"), rig.listen("beam", Int32)
    rig.advertise("radio/powers", Image)
    for fix, sweep in list(street_drive(0))[:16:3]:
        rig.send(fix)
        forecast = rig.until(lambda stamp=fix.stamp: heard_at(forecasts, stamp))
        rig.send(sweep)
    now, last = ranked(forecast, 0)[0], ranked(forecast, 4)[0]
    assert abs(last - now) > 3
    rig.until(lambda: beams and abs(beams[-1].data - last) <= 1)
    for row in rows_of(forecast):
        assert (row["x"], row["y"]) == pytest.approx(
            (np.cos(ANGLES[row["beam"]]), np.sin(ANGLES[row["beam"]]))
        )
        assert row["ahead"] == pytest.approx(row["horizon"] * STEP / SECOND)


def test_under_overload_the_newest_frame_wins_and_the_others_are_counted(rig):
    rig.start(model="none", site=SITE, max_delay=1e-6)
    forecasts = rig.listen("beam_forecast")
    fixes = [fix for fix, _ in street_drive(0, frames=100)]
    rig.send(fixes[0])
    rig.until(lambda: forecasts)
    rig.processes[0].send_signal(signal.SIGSTOP)
    os.waitpid(rig.processes[0].pid, os.WUNTRACED)
    rig.send(*fixes[1:])
    rig.processes[0].send_signal(signal.SIGCONT)
    rig.until(lambda: heard_at(forecasts, fixes[-1].stamp))
    assert len(forecasts) < 50
    rig.until(lambda: rig.status("fusion").get("frames skipped under overload") == str(100 - len(forecasts)))


def test_links_are_found_keep_their_own_beams_when_they_cross_and_expire(rig, street_model):
    rig.start(model=str(street_model), links="cars/*", feedback="sweep", link_timeout=4.0, max_delay=60)
    rig.announce(street_site(grid=GRID))
    drives = {"cars/a/": list(street_drive(0, lidar=True))}
    drives["cars/b/"] = [
        [replace(r, stamp=own[0].stamp) for r in other]
        for own, other in zip(drives["cars/a/"], drives["cars/a/"][::-1], strict=True)
    ]
    heard = {link: rig.listen(f"{link}beam_forecast", matched=False) for link in drives}
    for link in drives:
        rig.advertise(f"{link}gnss/fix", NavSatFix), rig.advertise(f"{link}radio/powers", Image)
    for index in range(30):
        points = np.concatenate([drive[index][1].points for drive in drives.values()])
        rig.send(replace(drives["cars/a/"][index][1], points=points))
        for link, drive in drives.items():
            rig.send(drive[index][0], drive[index][2], link=link)
        stamp = drives["cars/a/"][index][0].stamp
        if index == 0:  # a link's publishers are made at its first frame
            rig.until(lambda: all(each.get_publisher_count() for each in rig.node.subscriptions))
        else:
            rig.until(lambda stamp=stamp: all(heard_at(each, stamp) for each in heard.values()))
    for link, drive in drives.items():
        errors = [abs(ranked(heard_at(heard[link], r.stamp))[0] - r.powers.argmax()) for *_, r in drive[2:]]
        assert np.mean(errors) < 1.5
    # An earlier status may be of the first frame, whose cloud came before the link.
    rig.until(lambda: rig.status("tracker: cars/b").get("forecasts") == "30")
    assert "lidar" not in rig.status("tracker: cars/b")["message"]
    rig.until(lambda: not rig.node.count_publishers(f"/{rig.namespace}/cars/b/beam"))


def test_a_fusion_node_that_was_given_another_model_follows_the_trackers(rig, street_model):
    rig.start_executable("fusion_node", model="none")
    rig.start_executable("tracker_node", model=street_model)
    fix, cloud, _ = next(street_drive(0, lidar=True))
    repeat_until(rig, lambda: int(rig.status("tracker").get("forecasts", 0)), fix, cloud)


def test_markers_point_at_the_vehicle_and_cost_nothing_unwatched(rig):
    rig.start(model="none", site=SITE, markers=True)
    rig.until(lambda: rig.node.count_publishers(f"/{rig.namespace}/markers"))
    assert not rig.node.count_subscribers(f"/{rig.namespace}/beam_forecast")
    arrays = rig.listen("markers", MarkerArray)
    assert "waiting for frames" in [marker.text for marker in rig.until(lambda: arrays)[0].markers]

    fix, sweep = next(street_drive(0))

    def drawn():
        markers = {marker.ns: marker for marker in arrays[-1].markers if marker.action == 0}
        return (
            markers
            if {"served", "measured", "lobes", "vehicle"} <= markers.keys()
            and "beam " in markers["status"].text
            else None
        )

    repeat_until(
        rig, lambda: drawn() and f"beam {sweep.powers.argmax()}," in drawn()["status"].text, fix, sweep
    )
    car, tip = drawn()["vehicle"].pose.position, drawn()["served"].points[1]
    assert np.hypot(tip.x - car.x, tip.y - car.y) < 1
    assert {marker.header.frame_id for marker in arrays[-1].markers} == {"site"}
    rig.until(lambda: "no_reports" in drawn()["status"].text)


def test_the_example_radio_is_steered_along_with_few_probes(rig):
    example = runpy.run_path(str(ROOT / "examples" / "radio_bridge.py"))
    array = example["Array"]()
    bridge = example["RadioBridge"](array, namespace=rig.namespace)
    rig.start()
    rig.executor.add_node(bridge)
    try:
        for low, high in ((0, 28), (36, 64)):
            rig.until(
                lambda low=low, high=high: (
                    low < array.best < high
                    and abs(array.steered - array.best) < 1
                    and len(bridge.probes) < 10
                )
            )
    finally:
        rig.executor.remove_node(bridge)
        bridge.destroy_node()


@pytest.mark.parametrize(("sync", "offset"), [("exact", 0), ("approximate", 20_000_000)])
def test_message_filters_makes_frames_only_of_matches_also_after_a_loop(rig, sync, offset):
    pytest.importorskip("message_filters", reason="it comes only with a ROS installation")
    rig.start(model="none", site=SITE, sync=sync, max_delay=60)
    forecasts, expected = rig.listen("beam_forecast"), []
    for _ in range(2):
        for index, (fix, cloud, _) in enumerate(street_drive(0, frames=70, lidar=True)):
            rig.send(cloud, *[replace(fix, stamp=fix.stamp + offset)] * (index % 3 > 0))
            expected += [cloud.stamp] * (index % 3 > 0)
            rig.until(lambda wanted=expected: len(forecasts) >= len(wanted))
    assert list(map(stamp_of, forecasts)) == expected


def real_clouds(folder):
    """As CDR bytes."""
    for name in ("luminar_lidar.bag", "ouster_os1_ros1.mcap"):
        with Bag(folder / name, only=["lidar/points"]) as bag:
            yield from (message.raw for message in bag.messages())
    yield (folder / "hesai_layout_cloud.cdr").read_bytes()
    for scan in sorted(folder.glob("*.pcd")):
        yield encode(Cloud(START, "scan", read_scan(scan)))[2]


def test_real_clouds_go_through_the_fusion_node(rig, real_data):
    frames = ("luminar_lidar", "os1_lidar", "lidar_link", "scan")
    grid = {"origin": [-100, -100, -8], "step": [1, 1, 2], "shape": [201, 201, 9]}
    rig.start(
        model="none",
        site={
            "grid": grid,
            "codebook": {"beams": 8},
            "mounts": {name: {"parent": "site"} for name in frames},
        },
    )
    voxels, publisher = rig.listen("fusion/voxels", Image), rig.advertise("lidar/points", PointCloud2)
    clouds = list(real_clouds(real_data / "recordings"))
    assert len(clouds) == 5 + 2 + 1 + 4
    for index, raw in enumerate(clouds):
        stamp = START + index * SECOND
        publisher.publish(raw[:4] + np.array(divmod(stamp, SECOND), "<i4").tobytes() + raw[12:])
        matrix = rig.until(lambda stamp=stamp: heard_at(voxels, stamp))
        cells = np.frombuffer(matrix.data, np.int8).reshape(grid["shape"])
        points = decode("lidar/points", "sensor_msgs/msg/PointCloud2", raw).points.astype(float)
        points = points[np.isfinite(points).all(axis=1)]
        places = np.rint((points - grid["origin"]) / grid["step"]).astype(int)
        inside = places[((places >= 0) & (places < grid["shape"])).all(axis=1)]
        expected = set(map(tuple, np.unique(inside, axis=0).tolist())) - {(100, 100, 4)}
        found = set(map(tuple, np.argwhere(cells == -1).tolist()))
        assert expected and len(found ^ expected) <= len(expected) / 200  # float32 moves points on an edge


def test_the_pipeline_survives_every_kind_of_fault(street_bag, street_model):
    options = ["--bag", street_bag, "--model", street_model, "--messages", "1"]
    result = subprocess.run(
        [sys.executable, ROOT / "benchmarks" / "fault_run.py", *options], capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.parametrize("qos", [qos_profile_sensor_data, 100], ids=["best effort", "reliable"])
def test_a_driver_that_starts_late_meets_no_incompatible_qos_and_loses_no_message(rig, tmp_path, qos):
    rig.start(model="none", site=SITE, record=str(tmp_path / "bag"))
    forecasts, refusals = rig.listen("beam_forecast"), []
    events = PublisherEventCallbacks(incompatible_qos=refusals.append)
    driver = rig.publishers["gnss/fix"] = rig.node.create_publisher(
        NavSatFix, "gnss/fix", qos, event_callbacks=events
    )
    rig.until(driver.get_subscription_count)
    rig.meet()
    fixes = [fix for fix, _ in street_drive(0, frames=40)]
    for fix in fixes:
        rig.send(fix)
        rig.until(lambda fix=fix: forecasts and stamp_of(forecasts[-1]) >= fix.stamp)
        time.sleep(0.02)  # so that the fixes span the node's next look at the graph
    wanted = ReliabilityPolicy.RELIABLE if qos == 100 else ReliabilityPolicy.BEST_EFFORT
    listeners = partial(rig.node.get_subscriptions_info_by_topic, driver.topic_name)
    rig.until(lambda: [each.qos_profile.reliability for each in listeners()] == [wanted])
    rig.processes[0].terminate()
    rig.processes[0].wait()
    assert not refusals
    stamps = [stamp_of(each) for each in recorded(tmp_path / "bag", "/gnss/fix", NavSatFix)]
    assert stamps == [fix.stamp for fix in fixes]
