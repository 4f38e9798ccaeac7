"""What RViz is started with, and what it is sent."""

from dataclasses import replace
from itertools import count

import numpy as np
import pytest
from synthetic import GRID, STEP, street_drive, street_site
from visualization_msgs.msg import Marker, MarkerArray

from beam_tracking_ros.nodes.process.graph import plan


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
    assert ("loop:=true" in planned(bag="demo", **given)["replay"]) == loops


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
