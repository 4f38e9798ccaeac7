"""Plays a drive to the live pipeline in closed loop, with seeded faults mixed in, and checks that it copes.

    python benchmarks/fault_run.py [--bag B] [--model M] [--messages N] [--seed S] [--split] [--bridge]

It prints its findings as JSON, and exits with status 1 if the pipeline failed.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from collections import Counter
from dataclasses import replace
from itertools import groupby
from pathlib import Path

import numpy as np
import rclpy
from rclpy.qos import ReliabilityPolicy
from sensor_msgs.msg import PointCloud2
from std_msgs.msg import Int32
from support.radio_faults import RADIO_FAULTS, UdpRadio

from beam_tracking_ros.nodes.process.graph import plan
from beam_tracking_ros.nodes.ros.base import message_class, qos
from beam_tracking_ros.nodes.ros.messages import read_forecast
from beam_tracking_ros.nodes.ros.parameters import parameters_from
from beam_tracking_ros.nodes.ros.transport import local_environment, tune_process
from beam_tracking_ros.recordings import topics
from beam_tracking_ros.recordings.codecs import encode, image_bytes, point_cloud_bytes
from beam_tracking_ros.recordings.codecs.cdr import build, header, serialize
from beam_tracking_ros.recordings.reader import Bag
from beam_tracking_ros.sensing.readings import SECOND, Cloud, Fix, Report, Stamped
from beam_tracking_ros.sensing.site import Site

RECOVERY_FRAMES, CHECKED_FRAMES = 5, 5  # after a fault: allowed to be poor, then checked
PATIENCE, PATIENCE_IN_FAULT = 10.0, 0.03  # s to wait for a forecast
BRIDGE_TIME = 0.005  # s for a report to get through the bridge, before the next frame is sent
MOST_GROWTH = 10.0  # MB over the second half
MOST_WORSENING = 0.05  # of the share of checked frames within 1 dB, against the same frames without faults
DAY = 86_400 * SECOND
MOST_FRAMES = 200
EXTRA_TOPICS = (topics.CAMERA, topics.CAMERA_COMPRESSED, topics.RADAR_CUBE, topics.SITE, topics.BASE_STATION)


def moved(reading, shift):
    return replace(reading, stamp=reading.stamp + shift)


def damaged(reading, random, cut):
    topic, _, raw = encode(reading)
    if cut:
        return [(topic, raw[: 4 * random.integers(2, len(raw) // 4)])]
    raw = bytearray(raw)
    for place in random.integers(4, min(len(raw), 160), 4):
        raw[place] = random.integers(256)
    return [(topic, bytes(raw))]


def odd_layout(cloud, fields):
    points = np.zeros(len(cloud.points), fields)
    for name, column in zip("xyz", cloud.points.T, strict=True):
        if name in points.dtype.names:
            points[name] = column
    return [(topics.LIDAR, point_cloud_bytes(cloud.stamp, cloud.frame_id, points))]


def junk(reading, random):
    """Bad messages on the topics that the drive does not use, beside the good reading."""
    noise = random.integers(256, size=(8, 8), dtype=np.uint8)
    packed = build(topics.COMPRESSED_IMAGE_TYPE, header(reading.stamp, "site"), "jpeg", noise.ravel())
    bad = [
        (topics.CAMERA, image_bytes(reading.stamp, "site", noise, "rgb8")),
        (topics.CAMERA_COMPRESSED, serialize(packed)),
        (topics.RADAR_CUBE, image_bytes(reading.stamp, "site", noise)),
        (topics.SITE, serialize(build(topics.STRING_TYPE, '{"grid": 3'))),
        (topics.BASE_STATION, encode(Fix(reading.stamp, np.nan, np.nan, np.nan))[2]),
    ]
    return [reading, bad[random.integers(len(bad))]]


# By name: the kind of reading that it strikes, and what is sent in that reading's place.
FAULTS = {
    "dropout": (Stamped, lambda r, _: []),
    "duplicates": (Stamped, lambda r, _: [r, r]),
    "late": (Stamped, lambda r, _: [r, moved(r, -SECOND // 20)]),
    "zero stamps": (Stamped, lambda r, _: [replace(r, stamp=0)]),
    "clock days ahead": (Stamped, lambda r, _: [moved(r, 3 * DAY)]),
    "clock days behind": (Stamped, lambda r, _: [moved(r, -3 * DAY)]),
    "clock a second ahead": (Stamped, lambda r, _: [moved(r, SECOND)]),
    "cut off": (Stamped, lambda r, random: damaged(r, random, True)),
    "damaged bytes": (Stamped, lambda r, random: damaged(r, random, False)),
    "junk on other topics": (Fix, junk),
    "no points": (Cloud, lambda r, _: [replace(r, points=r.points[:0])]),
    "NaN points": (Cloud, lambda r, _: [replace(r, points=r.points * np.nan)]),
    "huge points": (Cloud, lambda r, _: [replace(r, points=r.points * np.float32(1e30))]),
    "zero returns": (Cloud, lambda r, _: [replace(r, points=r.points * 0)]),
    "unknown frame": (Cloud, lambda r, _: [replace(r, frame_id="/nowhere")]),
    "odd layout": (
        Cloud,
        lambda r, _: odd_layout(r, [("i", "u1"), ("z", "<f8"), ("x", "<f4"), ("y", "<f8")]),
    ),
    "missing field": (Cloud, lambda r, _: odd_layout(r, [("x", "<f4"), ("y", "<f4")])),
    "no fix": (Fix, lambda r, _: [replace(r, latitude=np.nan)]),
    "zero fix": (Fix, lambda r, _: [replace(r, latitude=0.0, longitude=0.0)]),
    "NaN altitude": (Fix, lambda r, _: [replace(r, altitude=np.nan)]),
    "fix jumps": (Fix, lambda r, random: [replace(r, latitude=r.latitude + random.uniform(0.01, 1))]),
    **{name: (Report, change) for name, change in RADIO_FAULTS.items()},
    "time jumps forward": (None, 3600 * SECOND),
    "time jumps back": (None, -1800 * SECOND),
    "time steps back": (None, -SECOND // 2),
    "driver restarts": (None, 0),
}


def spoilt_datagram(change):
    return Report, lambda r, random: [(topics.POWERS, change(UdpRadio.datagram(r, 0.02), random))]


DATAGRAM_FAULTS = {
    "datagram cut off": spoilt_datagram(lambda raw, random: raw[: random.integers(len(raw))]),
    "datagram of noise": spoilt_datagram(lambda raw, random: random.bytes(len(raw))),
    "huge datagram": spoilt_datagram(lambda raw, _: raw.ljust(65_000)),
    "misspelt key": spoilt_datagram(lambda raw, _: raw.replace(b"powers", b"power")),
    "unknown beam": spoilt_datagram(lambda raw, _: raw.partition(b"[")[0] + b'[-50], "beams": [9999]}'),
    "times in ms": (Report, lambda r, _: [replace(r, stamp=1000 * r.stamp)]),
}


def first_drive(path):
    """The site, and each frame's readings with its sweep last."""
    site, readings = Site(), []
    with Bag(path) as bag:
        for reading, _ in bag.readings((topics.SITE, topics.LIDAR, topics.GNSS, topics.IMU, topics.POWERS)):
            if (isinstance(reading, Site) and readings) or len(readings) > 4 * MOST_FRAMES:
                break
            site = reading if isinstance(reading, Site) else site
            readings += [reading] if isinstance(reading, Stamped) else []
    frames = [
        sorted(group, key=lambda r: isinstance(r, Report))
        for _, group in groupby(readings, lambda r: r.stamp)
    ]
    return site, [frame for frame in frames if len(frame) > 1 and isinstance(frame[-1], Report)]


class Rig:
    """Drivers and a radio that play one drive to and fro, so that it never ends."""

    def __init__(self, namespace, site, frames, processes, udp):
        """With `udp`, the radio speaks to the bridge."""
        self.udp, self.faults = udp, FAULTS | (DATAGRAM_FAULTS if udp else {})
        self.node, self.frames, self.processes = (
            rclpy.create_node("fault_rig", namespace=namespace),
            frames,
            processes,
        )
        self.size, self.step = len(frames[0][-1].powers), frames[1][0].stamp - frames[0][0].stamp
        self.stamp, self.index, self.sent, self.invalid = 1_700_000_000 * SECOND, 0, 0, 0
        self.forecast = None
        self.node.create_subscription(PointCloud2, "beam_forecast", self.on_forecast, 100, raw=True)
        self.node.create_subscription(Int32, "beam", self.on_beam, 100)
        self.publishers = {}
        sent = frames[0][:-1] if udp else frames[0]
        for topic in {*(encode(reading)[0] for reading in sent), *EXTRA_TOPICS}:
            self.advertise(topic, qos(100, latched=topic == topics.SITE))
        self.wait(lambda: all(each.get_subscription_count() for each in self.publishers.values()), 60)
        self.send([site])
        if not any(self.play_frame(None, 0.2 * attempt)[0] for attempt in range(1, 25)):
            sys.exit("no forecast came: the path through the nodes never connected")

    def advertise(self, topic, profile):
        self.publishers[topic] = self.node.create_publisher(
            message_class(topics.INPUT_TOPICS[topic][0]), topic, profile
        )

    def restart_driver(self, topic):
        """With the other reliability."""
        old = self.publishers[topic]
        reliable = old.qos_profile.reliability == ReliabilityPolicy.RELIABLE
        self.node.destroy_publisher(old)
        self.advertise(topic, qos(100, reliable=not reliable))
        wanted = self.publishers[topic].qos_profile.reliability

        def followed():
            listeners = self.node.get_subscriptions_info_by_topic(topic)
            matched = self.publishers[topic].get_subscription_count()
            return matched and [each.qos_profile.reliability for each in listeners] == [wanted]

        return self.wait(followed, PATIENCE)

    def on_forecast(self, raw):
        self.forecast = read_forecast(raw)
        points = self.forecast.points
        finite = all(np.isfinite(points[name]).all() for name in ("x", "y", "z", "probability", "ahead"))
        self.invalid += not (finite and 0 <= points["beam"].min() <= points["beam"].max() < self.size)

    def on_beam(self, message):
        self.invalid += not 0 <= message.data < self.size

    def wait(self, condition, seconds):
        deadline = time.monotonic() + seconds
        while not condition() and (left := deadline - time.monotonic()) > 0:
            if any(process.poll() is not None for process in self.processes):
                sys.exit("the pipeline has crashed")
            rclpy.spin_once(self.node, timeout_sec=min(left, 0.05))
        return bool(condition())

    def send(self, messages):
        for message in messages:
            self.sent += 1
            if self.udp and isinstance(message, Report):
                self.udp.send(message, self.step / SECOND)
                continue
            topic, raw = message if isinstance(message, tuple) else encode(message)[::2]
            if self.udp and topic == topics.POWERS:
                self.udp.send(raw, 0)
            else:
                self.publishers[topic].publish(raw)

    def decided(self):
        """Whether a datagram has brought a decision since the last call."""
        decisions = self.udp.receive()
        for each in decisions:
            self.invalid += not all(0 <= beam < self.size for beam in (each["beam"], *each["probes"]))
        return bool(decisions)

    def play_frame(self, spoil, patience):
        """Whether the frame got its forecast, the frame's place in the drive, and the served beam's loss."""
        self.stamp, self.index = self.stamp + self.step, self.index + 1
        last = len(self.frames) - 1
        place = last - abs(self.index % (2 * last) - last)
        *sensors, sweep = (replace(reading, stamp=self.stamp) for reading in self.frames[place])
        spoil = spoil or (lambda reading: [reading])
        if self.udp:
            self.decided()  # those of earlier slots
        self.send([message for reading in sensors for message in spoil(reading)])
        answered = self.wait(lambda: self.forecast and self.forecast.stamp == self.stamp, patience)
        if self.udp and answered:
            deadline = time.monotonic() + patience
            while not (answered := self.decided()) and time.monotonic() < deadline:
                time.sleep(0.001)
        probes = self.forecast.probes if self.forecast else np.arange(self.size)
        measured = np.where(np.isin(np.arange(self.size), probes), sweep.powers, np.nan)
        self.send(spoil(replace(sweep, powers=measured)))
        if self.udp:
            time.sleep(BRIDGE_TIME)
        served = np.nanargmax(measured) if np.isfinite(measured).any() else self.forecast.beams()[0]
        return answered, place, float(np.nanmax(sweep.powers) - sweep.powers[served])

    def play_fault(self, name, random):
        kind, change = self.faults[name]
        if name == "driver restarts":
            return self.restart_driver(topics.GNSS)
        if kind is None:
            self.stamp += change
            return True
        kinds = [type(reading) for reading in self.frames[0] if isinstance(reading, kind)] or [kind]
        struck = kinds[random.integers(len(kinds))]
        for _ in range(random.integers(1, 9)):
            self.play_frame(lambda r: change(r, random) if isinstance(r, struck) else [r], PATIENCE_IN_FAULT)
        return True


def memory(processes):
    """MB resident, shared-memory segments aside: they fill up once, to a fixed size."""
    lines = [line for each in processes for line in Path(f"/proc/{each.pid}/status").read_text().splitlines()]
    return sum(int(line.split()[1]) for line in lines if line.startswith("RssAnon")) / 1024


def fault_run(rig, messages, random):
    clean = {}
    for _ in range(2 * len(rig.frames)):
        _, place, loss = rig.play_frame(None, PATIENCE)
        clean.setdefault(place, []).append(loss <= 1)
    faults, failures, good, good_when_clean, sizes = Counter(), Counter(), [], [], []
    start = rig.sent
    while rig.sent - start < messages:
        for name in random.permutation(list(rig.faults)).tolist():
            faults[name] += 1
            recovered = rig.play_fault(name, random)
            for _ in range(RECOVERY_FRAMES - 1):
                rig.play_frame(None, PATIENCE_IN_FAULT)
            for _ in range(CHECKED_FRAMES):
                answered, place, loss = rig.play_frame(None, PATIENCE if recovered else PATIENCE_IN_FAULT)
                recovered &= answered
                good.append(loss <= 1)
                good_when_clean.append(np.mean(clean[place]))
            failures[name] += not recovered
            sizes.append(memory(rig.processes))
    return {
        "messages": rig.sent - start,
        "faults": faults.total(),
        "kinds_of_fault": len(faults),
        "not_recovered": dict(+failures),
        "invalid_outputs": rig.invalid,
        "within_1_db_after_faults": round(float(np.mean(good)), 4),
        "within_1_db_without_faults": round(float(np.mean(good_when_clean)), 4),
        "memory_mb": round(sizes[-1], 1),
        "memory_growth_mb": round(sizes[-1] - sizes[len(sizes) // 2], 1),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument(
        "--bag", default="demo", help="its first drive needs sensors and sweeps at equal stamps"
    )
    parser.add_argument("--model", default="canyon")
    parser.add_argument("--messages", type=int, default=10_000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--split", action="store_true")
    parser.add_argument("--bridge", action="store_true", help="the radio speaks UDP, through the bridge node")
    options = parser.parse_args()
    environment, namespace = local_environment(), f"faults_{os.getpid()}"
    os.environ.clear()
    os.environ.update(environment)
    tune_process()
    site, frames = first_drive(parameters_from({"bag": options.bag}).bag_path)
    udp = UdpRadio() if options.bridge else None
    commands = plan({"model": options.model} | (udp.parameters if udp else {}), namespace, options.split)
    processes = [subprocess.Popen([*each.command, "--ros-args", *each.ros_arguments]) for each in commands]
    rclpy.init()
    try:
        result = fault_run(
            Rig(namespace, site, frames, processes, udp),
            options.messages,
            np.random.default_rng(options.seed),
        )
    finally:
        for process in processes:
            process.terminate()
        statuses = [process.wait() for process in processes]
        rclpy.try_shutdown()
    print(json.dumps(result, indent=2))
    worsening = result["within_1_db_without_faults"] - result["within_1_db_after_faults"]
    leaks = result["memory_growth_mb"] > MOST_GROWTH
    sys.exit(
        int(
            bool(
                any(statuses)
                or result["not_recovered"]
                or result["invalid_outputs"]
                or leaks
                or worsening > MOST_WORSENING
            )
        )
    )


if __name__ == "__main__":
    main()
