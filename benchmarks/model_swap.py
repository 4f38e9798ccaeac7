"""How long frames wait while a running tracker takes new models from a store.

    python benchmarks/model_swap.py MODEL BAG [--swaps 10] [--store URL]

It publishes the bag's first drives at 50 Hz to the nodes in another process. A frame's delay runs from
its first message to its forecast. MODEL must fit BAG.
"""

import argparse
import itertools
import os
import subprocess
import sys
import tempfile
import threading
import time
from dataclasses import replace
from pathlib import Path

from beam_tracking_ros.nodes.ros.transport import local_environment, tune_process

tune_process()
environment = local_environment()
os.environ.clear()
os.environ.update(environment)

import numpy as np  # noqa: E402
import rclpy  # noqa: E402

from beam_tracking_ros.api import (  # noqa: E402
    fleet,
    load_model,
)
from beam_tracking_ros.drives.drives import fused  # noqa: E402
from beam_tracking_ros.nodes.process.graph import plan  # noqa: E402
from beam_tracking_ros.nodes.ros.base import message_class  # noqa: E402
from beam_tracking_ros.nodes.ros.messages import FORECAST, RESULT_TYPES, read_forecast  # noqa: E402
from beam_tracking_ros.recordings.codecs import encode  # noqa: E402
from beam_tracking_ros.recordings.reader import Bag  # noqa: E402
from beam_tracking_ros.sensing.frame import Frame  # noqa: E402
from beam_tracking_ros.sensing.fusion import Fusion  # noqa: E402

PERIOD = 0.02  # s
LIMIT = 20.0  # ms
FRAMES = 100  # of the bag, played in a loop
PHASE = 100  # frames without a swap, and at least as many with each


def frames_of(bag):
    """The site, and each frame's readings followed by its reports."""
    site, frames = None, []
    with Bag(bag) as opened:
        for event in itertools.takewhile(lambda _: len(frames) <= FRAMES, fused(opened, Fusion())):
            if isinstance(event, Frame):
                site = event.site
                frames.append(list(event.readings.values()))
            elif frames:
                frames[-1].append(event)
    return site, frames[:FRAMES]


class Load:
    def __init__(self, namespace, frames):
        self._node = rclpy.create_node("load", namespace=namespace)
        self._executor = rclpy.executors.SingleThreadedExecutor()
        self._executor.add_node(self._node)
        self._frames, self._stamps = (
            itertools.cycle(frames),
            itertools.count(time.time_ns(), int(PERIOD * 1e9)),
        )
        self._sent, self._heard = {}, {}
        kinds = {encode(reading)[:2] for frame in frames for reading in frame}
        self._publishers = {
            name: self._node.create_publisher(message_class(kind), name, 50) for name, kind in kinds
        }
        kind = message_class(RESULT_TYPES[FORECAST])
        forecasts = self._node.create_subscription(kind, FORECAST, self._on_forecast, 500, raw=True)
        matches = [
            forecasts.get_publisher_count,
            *(p.get_subscription_count for p in self._publishers.values()),
        ]
        deadline = time.monotonic() + 60
        while not all(match() for match in matches):
            if time.monotonic() > deadline:
                sys.exit("the nodes did not start")
            self._executor.spin_once(0.1)

    def _on_forecast(self, raw):
        now = time.perf_counter()
        self._heard[read_forecast(raw).stamp] = now

    def play(self, done=lambda: True):
        """The stamps of at least PHASE frames, sent until `done()`."""
        stamps = []
        while len(stamps) < PHASE or not done():
            if len(stamps) > 30 * PHASE:
                sys.exit("the tracker did not take the new model")
            stamps.append(stamp := next(self._stamps))
            due = time.perf_counter() + PERIOD
            messages = [encode(replace(reading, stamp=stamp)) for reading in next(self._frames)]
            self._sent[stamp] = time.perf_counter()
            for name, _, raw in messages:
                self._publishers[name].publish(raw)
            while (left := due - time.perf_counter()) > 0:
                self._executor.spin_once(left)
        return stamps

    def delays(self, stamps):
        """ms; NaN for a frame that got no forecast."""
        return np.array([1e3 * (self._heard.get(each, np.nan) - self._sent[each]) for each in stamps])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("bag")
    parser.add_argument("--swaps", type=int, default=10)
    parser.add_argument("--store", help="a store to write to; default: a temporary folder")
    options = parser.parse_args()
    (site, frames), file = frames_of(options.bag), load_model(options.model).file
    namespace = f"swap_{os.getpid()}"
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        store, key = options.store or str(folder / "store"), folder / "key"
        parameters = {"model": options.model, "store": store, "public_key": str(fleet.keygen(key))}
        parameters |= {"channel": namespace, "cache": name, "poll_period": 0.5, "feedback": "sweep"}
        (process,) = plan(parameters | {"site": site.model_dump(exclude_none=True)}, namespace)
        command = [*process.command, "--ros-args", *process.ros_arguments]

        def publish(number):
            card = file.card.model_copy(update={"training": {"copy": number}})
            replace(file, card=card).write(folder / "next.beam", overwrite=True)
            fleet.publish(folder / "next.beam", store, key, channel=namespace)

        publish(-1)
        rclpy.init()
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as nodes:
            log = []
            threading.Thread(target=lambda: log.extend(nodes.stderr), daemon=True).start()

            def serves(count):
                return lambda: sum("now serving" in line for line in log) >= count

            try:
                load, quiet, swapping = Load(namespace, frames), [], []
                load.play(serves(1))
                for number in range(options.swaps):
                    quiet += load.play()
                    # The load rests meanwhile, so that only the vehicle's work is timed.
                    publish(number)
                    swapping += load.play(serves(number + 2))
                load.play()
            finally:
                nodes.terminate()
                rclpy.shutdown()

    print(f"{'frames at 50 Hz':16}{'count':>7}{'missed':>8}{'median':>8}{'p99':>8}{'worst':>8}  (ms)")
    for title, delays in (
        ("without a swap", load.delays(quiet)),
        (f"{options.swaps} swaps", load.delays(swapping)),
    ):
        figures = "".join(f"{each:8.1f}" for each in np.nanpercentile(delays, [50, 99, 100]))
        print(f"{title:16}{len(delays):7}{np.isnan(delays).sum():8}{figures}")
    added = np.nanmax(load.delays(swapping)) - np.nanmedian(load.delays(quiet))
    print(f"Worst delay by a swap: {added:.1f} ms over the usual (limit: {LIMIT:.0f} ms)")
    return int(added > LIMIT or np.isnan(load.delays(swapping)).any())


if __name__ == "__main__":
    sys.exit(main())
