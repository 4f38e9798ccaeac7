"""The loss and the switches of the `beam` topic in real time, beside what `evaluate` says of the same drive.

    python benchmarks/live_against_evaluate.py [--seconds 20] [--seed 1] [--cases typical slow ...]

The test rig's drive is played to the nodes by a radio that keeps its own time: in each slot it steers to the
newest `beam`, measures the newest forecast's probes, and reports late. It meets the same noise as `evaluate`.
The exit status is 1 if a loss is off by over 0.1 dB and 15%, or the switches by over 20%. That needs a free
core: on a busy machine decisions come late, which the table shows too.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import rclpy
from support.tables import print_table

from beam_tracking_ros import api
from beam_tracking_ros.evaluation.radios import slot_readings
from beam_tracking_ros.nodes.process.graph import plan
from beam_tracking_ros.nodes.ros.base import message_class
from beam_tracking_ros.nodes.ros.messages import BEAM, FORECAST, RESULT_TYPES, read_beam, read_forecast
from beam_tracking_ros.nodes.ros.transport import local_environment, tune_process
from beam_tracking_ros.radio.measuring import RADIOS
from beam_tracking_ros.recordings import topics
from beam_tracking_ros.recordings.codecs import encode
from beam_tracking_ros.sensing.readings import SECOND, Fix, Report

sys.path.append(str(Path(__file__).parents[1] / "test"))
import rig

SETTLING = 2.0  # s from the nodes' subscribing until they surely hear us, and we them


class Case(NamedTuple):
    radio: str
    gnss_rate: float = 10.0  # Hz
    stamp_offset: float = 0.0  # s that the radio's clock is ahead


CASES = {
    "typical": Case("typical"),
    "slow": Case("slow"),
    "typical-gnss-1hz": Case("typical", gnss_rate=1.0),
    "slow-gnss-1hz": Case("slow", gnss_rate=1.0),
    "typical-stamps-early": Case("typical", stamp_offset=-0.5),
    "typical-stamps-late": Case("typical", stamp_offset=0.5),
    "slow-stamps-early": Case("slow", stamp_offset=-0.5),
    "slow-stamps-late": Case("slow", stamp_offset=0.5),
}


class Score(NamedTuple):
    loss: float  # dB
    switches: float
    probes: float  # a slot
    stale: float = 0.0  # share of slots that began without a new forecast


class FreeRunningRadio:
    """It also publishes the fixes. It waits for nobody, and looks at its inbox only when a slot begins."""

    def __init__(self, node, scene, case):
        self._scene, self._case = scene, case
        self._outputs = {
            topic: node.create_publisher(message_class(topics.INPUT_TOPICS[topic][0]), topic, 100)
            for topic in (topics.GNSS, topics.POWERS)
        }
        self._inboxes = {
            topic: node.create_subscription(message_class(msgtype), topic, print, 100, raw=True)
            for topic, msgtype in RESULT_TYPES.items()
        }
        self._beam, self._asked = -1, np.ones(scene.powers.shape[1], bool)

    def connect(self):
        deadline = time.monotonic() + 60
        while not all(each.get_subscription_count() for each in self._outputs.values()):
            if time.monotonic() > deadline:
                sys.exit("the nodes did not subscribe within a minute")
            time.sleep(0.1)
        time.sleep(SETTLING)

    def play(self):
        scene, radio = self._scene, RADIOS[self._case.radio]
        # As in `Scene.write`, a report arrives half a slot before the first decision that is to have it.
        delay = (radio.delay - 0.5) * (scene.times[1] - scene.times[0])
        events = [(at, "fix", index) for index, at in enumerate(scene.fixes[:, 0])]
        events += [(at, "measure", slot) for slot, at in enumerate(scene.times)]
        events += [(at + delay, "report", slot) for slot, at in enumerate(scene.times)]
        shift, reports, beams, probes, fresh = time.time() + 0.1 - rig.START, [], [], [], []
        for at, event, index in sorted(events):
            time.sleep(max(at + shift - time.time(), 0))
            stamp = round((at + shift) * SECOND)
            if event == "fix":
                self._publish(Fix(stamp, *scene.fixes[index, 1:].tolist()))
            elif event == "report":
                self._publish(reports[index])
            else:
                fresh.append(self._read_decision())
                readings = slot_readings(radio, scene.powers[index].astype("f4"), self._asked, 0, index)
                reports.append(Report(stamp + round(self._case.stamp_offset * SECOND), readings))
                beams.append(self._beam)
                probes.append(self._asked.sum())
        served, powers = np.array(beams[radio.delay :]), scene.powers[radio.delay :]
        # Until a beam has come, it has none to steer to.
        received = np.where(served >= 0, powers[np.arange(len(served)), served], powers.min(axis=1))
        losses = powers.max(axis=1) - received
        stale = 1 - np.mean(fresh[radio.delay + 1 :])
        return Score(losses.mean(), np.count_nonzero(np.diff(served)), np.mean(probes[1:]), stale)

    def _publish(self, reading):
        topic, _, raw = encode(reading)
        self._outputs[topic].publish(raw)

    def _read_decision(self):
        """Whether there is a new forecast."""
        before = self._asked
        for topic, inbox in self._inboxes.items():
            while taken := inbox.handle.take_message(inbox.msg_type, True):
                if topic == BEAM:
                    self._beam = read_beam(taken[0])
                elif topic == FORECAST:
                    self._asked = np.isin(np.arange(len(self._asked)), read_forecast(taken[0]).probes)
        return self._asked is not before


def live(scene, case, model, namespace):
    (process,) = plan({"model": model, "site": scene.site}, namespace)
    node = rclpy.create_node("radio", namespace=namespace)
    with subprocess.Popen([*process.command, "--ros-args", *process.ros_arguments]) as nodes:
        try:
            radio = FreeRunningRadio(node, scene, case)
            radio.connect()
            return radio.play()
        finally:
            nodes.terminate()
            node.destroy_node()


def offline(scene, case, model):
    """With the radio's clock right: a wrong one must cost nothing."""
    with tempfile.TemporaryDirectory() as folder:
        results = api.evaluate(scene.write(Path(folder, "bag")), model, "adaptive", radio=case.radio).results
    link = results["models"][model]["link"]
    scored = len(scene.times) - RADIOS[case.radio].delay - 1
    return Score(link["loss_db"], link["switches_per_frame"] * scored, link["probes_per_frame"])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seconds", type=float, default=20)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--model", default="general")
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    options = parser.parse_args()
    environment = local_environment()
    os.environ.clear()
    os.environ.update(environment)
    tune_process()
    rclpy.init()
    rows, evaluated, agreeing = {}, {}, []
    for number, name in enumerate(options.cases):
        case = CASES[name]
        scene = rig.mixed_drive(options.seed, options.seconds, gnss_rate=case.gnss_rate)
        if (clean := case._replace(stamp_offset=0.0)) not in evaluated:
            evaluated[clean] = offline(scene, clean, options.model)
        said, got = evaluated[clean], live(scene, case, options.model, f"live_{os.getpid()}_{number}")
        same_loss = abs(got.loss - said.loss) <= max(0.1, 0.15 * said.loss)
        agreeing.append(same_loss and abs(got.switches - said.switches) <= 0.2 * said.switches)
        rows[name] = [got.loss, said.loss, f"{got.switches:.0f}", f"{said.switches:.0f}"]
        rows[name] += [got.probes, said.probes, f"{got.stale:.1%}", "yes" if agreeing[-1] else "NO"]
    rclpy.shutdown()
    columns = [f"{what}, {how}" for what in ("loss dB", "switches", "probes") for how in ("live", "evaluate")]
    columns += ["slots without a new forecast", "agree"]
    print_table(f"{options.seconds:g} s of the test rig's drive {options.seed}", columns, rows)
    return int(not all(agreeing))


if __name__ == "__main__":
    sys.exit(main())
