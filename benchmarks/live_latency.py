"""Times from a publisher in this process to the forecast's arrival back here, and prints JSON.

The radio answers each frame's forecast. Should the nodes fall behind, its reports begin the slots, and those
forecasts are timed from the report.

python benchmarks/live_latency.py ours|floor|plain|links [--seconds 600]
"""

import argparse
import json
import os
import signal
import struct
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

from beam_tracking_ros.nodes.ros.transport import local_environment, tune_process

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("subject", choices=["ours", "floor", "plain", "links"])
parser.add_argument("--seconds", type=float, default=10)
parser.add_argument("--points", type=int, default=65_536)
parser.add_argument("--rate", type=float, default=50, help="Hz")
parser.add_argument("--best-effort", action="store_true", help="publish the clouds as most drivers do")
parser.add_argument("--no-profile", action="store_true", help="publish on Fast DDS's default settings")
parser.add_argument("--links", type=int, default=32)
parser.add_argument("--model", default="canyon")
options = parser.parse_args()
local = local_environment()
os.environ.clear()
os.environ.update(local)
if options.subject != "plain" and not options.no_profile:
    tune_process()

import numpy as np  # noqa: E402
import rclpy  # noqa: E402
from sensor_msgs.msg import PointCloud2  # noqa: E402
from support.workloads import Message, demo_frames, passing_car, street_site  # noqa: E402

from beam_tracking_ros.nodes.process.graph import plan  # noqa: E402
from beam_tracking_ros.nodes.ros.base import message_class, qos  # noqa: E402
from beam_tracking_ros.nodes.ros.messages import read_forecast  # noqa: E402
from beam_tracking_ros.recordings.codecs import encode  # noqa: E402
from beam_tracking_ros.sensing.readings import Report  # noqa: E402

PERIOD = 1 / options.rate
WARM_UP = round(3 / PERIOD)  # frames that are not counted


def stamped(raw: bytes, stamp: int) -> bytes:
    return b"".join([raw[:4], struct.pack("<ii", *divmod(stamp, 10**9)), memoryview(raw)[12:]])


def resident_mb(process: subprocess.Popen) -> float:
    return int(Path(f"/proc/{process.pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6


def workload() -> tuple[list[list[str]], list[str], list[tuple[list[Message], np.ndarray | None]]]:
    """The processes to time, the links' prefixes, and each frame's messages and sweep."""
    if options.subject == "links":
        drive = passing_car(400, 64, 0)
        site, powers = street_site(64), np.array([report.powers for _, report in drive])
        frames, links = [[encode(fix)] for fix, _ in drive], [f"car{i}/" for i in range(options.links)]
    else:
        (site, frames, powers), links = demo_frames(options.points), [""]
    if options.subject in ("floor", "plain"):
        script = str(Path(__file__).parent / "support" / "reference_nodes.py")
        roles = ["floor"] if options.subject == "floor" else ["voxels", "tracker"]
        return (
            [[sys.executable, script, role] for role in roles],
            links,
            [(each[-1:], None) for each in frames],
        )
    given = {"model": options.model, "site": site.model_dump(exclude_none=True)}
    (node,) = plan(given | ({"links": "*"} if options.subject == "links" else {}))
    return [[*node.command, "--ros-args", *node.ros_arguments]], links, list(zip(frames, powers, strict=True))


def main() -> None:
    commands, links, frames = workload()
    frames += frames[-2:0:-1]  # to and fro, so that the drive never jumps
    with ExitStack() as cleanup:
        processes = [subprocess.Popen(each, env=local, stdout=subprocess.DEVNULL) for each in commands]
        for process in processes:
            cleanup.callback(process.wait, 30)
            cleanup.callback(process.send_signal, signal.SIGINT)
        rclpy.init()
        cleanup.callback(rclpy.shutdown)
        node = rclpy.create_node("bench")
        messages, sweep = frames[0]
        publishers = {
            (link, topic): node.create_publisher(
                message_class(msgtype),
                link + topic,
                qos(10, reliable=not (options.best_effort and topic == "lidar/points")),
            )
            for link in links
            for topic, msgtype, _ in messages + ([] if sweep is None else [encode(Report(0, sweep))])
        }
        inboxes = [
            node.create_subscription(PointCloud2, f"{each}beam_forecast", print, 500, raw=True)
            for each in links
        ]
        deadline = time.monotonic() + 60
        while not all(each.get_subscription_count() for each in publishers.values()):
            if time.monotonic() > deadline:
                sys.exit("the nodes did not subscribe within a minute")
            time.sleep(0.1)

        count = round(options.seconds / PERIOD)
        sent, reported, probes, delays, memory = {}, {}, {}, [], []

        def collect() -> None:
            """DDS notes each arrival's time, so this process need not compete for a core to see it."""
            for link, inbox in zip(links, inboxes, strict=True):
                while taken := inbox.handle.take_message(PointCloud2, True):
                    seconds, nanoseconds = struct.unpack_from("<ii", taken[0], 4)
                    stamp, causes = seconds * 10**9 + nanoseconds, sent
                    if sweep is not None:
                        forecast = read_forecast(taken[0])
                        probes[link], causes = forecast.probes, sent if forecast.slot == stamp else reported
                    if stamp in sent and (since := causes.get(stamp)) is not None:
                        delays.append((taken[1]["received_timestamp"] - since) / 1e6)

        started = time.monotonic()
        for index in range(WARM_UP + count):
            stamp, (messages, sweep) = time.time_ns(), frames[index % len(frames)]
            for topic, raw in [(topic, stamped(raw, stamp)) for topic, _, raw in messages]:
                if index >= WARM_UP:
                    sent[stamp] = time.time_ns()  # the anchor is the last of these
                for link in links:
                    publishers[link, topic].publish(raw)
            time.sleep(max(started + (index + 0.6) * PERIOD - time.monotonic(), 0))
            collect()
            reported[stamp] = time.time_ns()
            for link in links if sweep is not None else ():
                measured, asked = np.full_like(sweep, np.nan), probes.get(link, slice(None))
                measured[asked] = sweep[asked]
                publishers[link, "radio/powers"].publish(encode(Report(stamp, measured))[2])
            if index >= WARM_UP and index % options.rate < 1:
                memory.append(sum(map(resident_mb, processes)))
            time.sleep(max(started + (index + 1) * PERIOD - time.monotonic(), 0))
        time.sleep(0.3)
        collect()
    median, p99 = np.percentile(delays or [np.nan], [50, 99])
    figures = {"median_ms": median, "p99_ms": p99, "sent": count * len(links), "answered": len(delays)}
    print(json.dumps(figures | {"memory_mb": [memory[len(memory) // 10], memory[-1]]}))


if __name__ == "__main__":
    main()
