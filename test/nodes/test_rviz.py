"""What RViz is started with, and what it is sent."""

from dataclasses import replace
from itertools import count

import numpy as np
import pytest
from nodes.harness import parameters_of
from synthetic import GRID, STEP, street_drive, street_site
from visualization_msgs.msg import Marker, MarkerArray

from beam_tracking_ros.nodes.markers.shapes import beam_markers, status_markers
from beam_tracking_ros.nodes.process.graph import plan
from beam_tracking_ros.nodes.ros.messages import forecast_bytes, read_forecast
from beam_tracking_ros.nodes.tracker.link_reporter import LinkScene
from beam_tracking_ros.radio.codebook import Codebook
from beam_tracking_ros.tracking.forecast import Forecast
from beam_tracking_ros.tracking.monitor import State


@pytest.fixture
def planned(tmp_path, monkeypatch):
    """Each process's ROS arguments, with a stand-in for rviz2 on the PATH."""
    (tmp_path / "rviz2").touch(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    return lambda **given: {each.name: each.ros_arguments for each in plan(given, rviz=True)}


@pytest.mark.parametrize(
    ("given", "loops"),
    [({}, True), ({"loop": "false"}, False), ({"passes": 2}, False), ({"record": "out"}, False)],
)
def test_a_bag_loops_under_rviz_unless_it_is_meant_to_end(planned, given, loops):
    assert parameters_of(planned(bag="demo", **given)["replay"]).loop == loops


def test_rviz_is_on_the_nodes_clock(planned):
    assert "use_sim_time:=true" in planned(use_sim_time=True)["rviz2"]
    assert planned()["rviz2"] == []


def test_every_link_of_a_base_station_is_drawn_with_its_own_beam(rig):
    site = street_site(grid=GRID).model_dump(exclude_none=True)
    rig.start(model="none", site=site, links="cars/*", feedback="sweep", link_timeout=600, markers=True)
    arrays = rig.listen("markers", MarkerArray)
    first, *_, last = street_drive(0)  # the street's two ends
    frames = {"cars/a": first, "cars/b": last}
    lines = [f"{link}: beam {sweep.powers.argmax()}," for link, (_, sweep) in frames.items()]
    stamps = count(first[0].stamp, STEP)

    def send():
        stamp = next(stamps)
        for link, readings in frames.items():
            rig.send(*(replace(reading, stamp=stamp) for reading in readings), link=f"{link}/")

    def drawn():
        markers = arrays[-1].markers if arrays else []
        shown = {(each.ns, each.id): each for each in markers if each.action == Marker.ADD}
        whole = {("status", 0), ("lobes", 0), ("lobes", 1)} <= shown.keys()
        return whole and all(line in shown["status", 0].text for line in lines) and shown

    shown = rig.until(drawn, send)
    cars = [shown["vehicle", number].pose.position for number in (0, 1)]
    assert abs(cars[0].x - cars[1].x) > 10
    for number, car in enumerate(cars):
        tip = shown["served", number].points[1]
        assert np.hypot(tip.x - car.x, tip.y - car.y) < 1
    assert shown["status", 0].pose.position.y < 0  # behind the array, which looks north
    assert all(each.lifetime.sec for each in shown.values())  # so a link that has left disappears


def test_a_beam_is_drawn_from_its_own_array_in_its_true_direction():
    planar = {"angles": [-0.3, 0.4], "elevations": [0.1, -0.2], "ids": [70, 50]}
    arrays = [{"codebook": {"beams": 2}}, {"position": [0, 20, 1], "yaw": -1.0, "codebook": planar}]
    codebook, chances = Codebook(arrays=arrays), np.array([[0.1, 0.2, 0.3, 0.4]])
    forecast = Forecast(
        1, 0, 0, 0.1, codebook, chances, np.array([3]), chances[0] > 0.35, 3, State.TRACKING, 0
    )
    message = read_forecast(forecast_bytes(forecast, "beam_array", 1))
    assert message.points[["beam", "array"]].tolist() == [(50, 1), (70, 1), (1, 0), (0, 0)]
    assert message.points["z"][:2] == pytest.approx(np.sin([-0.2, 0.1]))

    scene = LinkScene(
        stamp=1, drive=0, position=(5, 10, -3), heading=0, array_yaw=1.5, array_on_vehicle=False, ground_z=-5,
        codebook=codebook, text="",
    )  # fmt: skip
    scene = LinkScene.from_message(scene.to_message())
    for marker in beam_markers(scene, message, 50, np.array([-9.0, -8, -7, -6]))[1:]:
        start, end = (np.array([each.x, each.y, each.z]) for each in marker.points)
        x, y, z = (end - start) / np.linalg.norm(end - start)
        assert (*start[:2], np.arctan2(y, x), np.arcsin(z)) == pytest.approx((0, 20, -1.0 + 0.4, -0.2))
    assert [each.pose.position.y for each in status_markers("", scene)[:-1]] == [0, 20]
