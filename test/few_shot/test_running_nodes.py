"""The few-shot tracker in the running nodes."""

from dataclasses import replace
from itertools import cycle

import numpy as np
import pytest

pytest.importorskip("rclpy", reason="the nodes need the 'ros' extra or a ROS installation")
from few_shot.roadside import rig_site, roadside_pass
from nodes.harness import ranked, stamp_of
from rclpy.serialization import deserialize_message
from sensor_msgs.msg import Image, PointCloud2
from std_srvs.srv import Trigger
from synthetic import STEP

from beam_tracking_ros.recordings.codecs import encode

AWAY = {"road": 15.0, "turn": 0.15, "scenery": 1}


class Driver:
    """Passes of the car as one endless drive, each frame sent once the last has been answered."""

    def __init__(self, rig, **pass_settings):
        self.rig, self.forecasts = rig, rig.listen("beam_forecast")
        self.frames = cycle(
            [frame for number in range(2) for frame in roadside_pass(number, **pass_settings)]
        )
        self.stamp, self.misses = 1_700_000_000 * 10**9, []

    def send(self, without=None):
        self.stamp += STEP
        readings = [replace(each, stamp=self.stamp) for each in next(self.frames) if each.sensor != without]
        for topic, msgtype, raw in map(encode, readings):
            kind = Image if msgtype.endswith("Image") else PointCloud2
            publisher = self.rig.publishers.get(topic) or self.rig.advertise(topic, kind)
            publisher.publish(deserialize_message(bytes(raw), kind))
        return readings[-1].powers.argmax()

    def step(self, without=None):
        best = self.send(without)
        answers = self.rig.until(lambda: [each for each in self.forecasts if stamp_of(each) == self.stamp])
        self.misses.append(abs(ranked(answers[0])[0] - best))

    def beams_off(self, without=None):
        for _ in range(16):
            self.step(without)
        return np.median(self.misses[-16:])


def start(rig, model, name, **parameters):
    site = rig_site(name).model_dump(mode="json", exclude_none=True)
    rig.start(model=str(model), feedback="none", site=site, max_delay=60.0, **parameters)


def test_with_any_one_sensor_cut_it_keeps_forecasting_and_names_the_sensor(rig, sighted_model):
    start(rig, sighted_model, "street")
    driver, pictures = Driver(rig), rig.listen("fusion/birds_eye", Image)
    assert driver.beams_off() <= 1
    assert np.ptp(np.nonzero(np.frombuffer(pictures[-1].data, np.uint8).reshape(64, -1))[0]) <= 1  # no wall
    for sensor in ("camera", "lidar", "radar"):
        for _ in range(3):  # an anchor is given up only after a few of its periods
            driver.send(without=sensor)
        named = f"does without its {sensor}:"
        rig.until(
            lambda named=named: named in rig.status("tracker")["message"], lambda s=sensor: driver.step(s)
        )
        assert driver.beams_off(without=sensor) <= 1
        driver.send()


def test_it_adapts_from_its_sweeps_keeps_them_over_a_restart_and_forgets_on_request(
    rig, sighted_model, tmp_path
):
    model, kept = tmp_path / "site.beam", tmp_path / "site.beam.supports"
    model.write_bytes(sighted_model.read_bytes())
    start(rig, model, "away", collect_supports=True, adapt_period=0.5)
    driver = Driver(rig, **AWAY)
    rig.until(
        lambda: len(driver.misses) > 40 and rig.status("tracker: supports").get("adapted") == "True",
        driver.step,
    )
    assert driver.beams_off() <= 1
    assert rig.call(Trigger, "tracker/save_supports").success and kept.exists()

    rig.processes[0].terminate()
    rig.processes.pop().wait()
    listeners = [each.get_subscription_count for each in rig.publishers.values()]
    rig.until(lambda: not any(count() for count in listeners))
    start(rig, model, "away", collect_supports=True, adapt_period=3600.0)
    rig.until(lambda: all(count() for count in listeners))
    driver = Driver(rig, **AWAY)
    assert driver.beams_off() <= 1
    assert np.median(driver.misses[:10]) <= 1  # too soon for a set collected afresh
    assert rig.call(Trigger, "tracker/clear_supports").success and not kept.exists()
    assert driver.beams_off() >= 2
