"""Times from a publisher in this process to the forecast's arrival back here, and prints JSON.

python benchmarks/live_latency.py ours|floor|plain|links|radio|echo [--seconds 600] [--faults] [--bridge]

ours, floor, plain   a cloud goes in: to our nodes, to a node that only replies, to the plain pipeline
links                many links, each with GNSS and a radio
radio, echo          a report goes in, and nothing else: to our nodes, to a node that only replies

The radio measures the probes of the newest forecast. Where reports begin the slots, those forecasts are
timed from the report.
"""

import argparse
import json
import os
import struct
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

from beam_tracking_ros.nodes.ros.transport import local_environment, tune_process

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("subject", choices=["ours", "floor", "plain", "links", "radio", "echo"])
parser.add_argument("--seconds", type=float, default=10)
parser.add_argument("--points", type=int, default=65_536)
parser.add_argument("--rate", type=float, default=50, help="Hz")
parser.add_argument("--best-effort", action="store_true", help="publish the clouds as most drivers do")
parser.add_argument("--no-profile", action="store_true", help="publish on Fast DDS's default settings")
parser.add_argument("--links", type=int, default=32)
parser.add_argument("--model", help="default: canyon for clouds, else general")
parser.add_argument("--faults", action="store_true", help="every 5 s the radio has a fault for half a second")
parser.add_argument("--bridge", action="store_true", help="the radio speaks UDP, through the bridge node")
options = parser.parse_args()
if options.bridge and options.subject != "ours":
    parser.error("--bridge is for the subject ours")
local = local_environment()
os.environ.clear()
os.environ.update(local)
if options.subject != "plain" and not options.no_profile:
    tune_process()

import numpy as np  # noqa: E402
import rclpy  # noqa: E402
from sensor_msgs.msg import PointCloud2  # noqa: E402
from support.radio_faults import RADIO_FAULTS, UdpRadio  # noqa: E402
from support.workloads import Message, demo_frames, passing_car, street_site  # noqa: E402

from beam_tracking_ros.nodes.process.graph import plan  # noqa: E402
from beam_tracking_ros.nodes.ros.base import message_class, qos  # noqa: E402
from beam_tracking_ros.nodes.ros.messages import read_forecast  # noqa: E402
from beam_tracking_ros.recordings.codecs import encode  # noqa: E402
from beam_tracking_ros.recordings.topics import POWERS  # noqa: E402
from beam_tracking_ros.sensing.readings import Report  # noqa: E402

PERIOD = 1 / options.rate
WARM_UP = round(min(options.seconds, 2) / PERIOD)  # slots that are not counted
FAULT_PERIOD, FAULT_LENGTH = round(5 / PERIOD), round(0.5 / PERIOD)  # slots
REFERENCES = {"floor": ["floor"], "echo": ["echo"], "plain": ["voxels", "tracker"]}


def stamped(raw: bytes, stamp: int) -> bytes:
    return b"".join([raw[:4], struct.pack("<ii", *divmod(stamp, 10**9)), memoryview(raw)[12:]])


def resident_mb(process: subprocess.Popen) -> float:
    """Shared-memory segments aside: they fill up once, to a fixed size."""
    lines = Path(f"/proc/{process.pid}/status").read_text().splitlines()
    return sum(int(line.split()[1]) for line in lines if line.startswith("RssAnon")) / 1024


def cpu_seconds(processes: list[subprocess.Popen]) -> float:
    threads = [path for each in processes for path in Path(f"/proc/{each.pid}/task").glob("*/schedstat")]
    return sum(int(path.read_text().split()[0]) for path in threads) / 1e9


def workload(
    udp: UdpRadio | None,
) -> tuple[list[list[str]], list[str], list[tuple[list[Message], np.ndarray | None]]]:
    """The processes to time, the links' prefixes, and each slot's sensor messages and sweep."""
    links, given = [""], {"model": options.model or "general"}
    if options.subject in ("links", "radio", "echo"):
        drive = passing_car(round(8 * options.rate), 64, 0)
        site, powers = street_site(64), [report.powers for _, report in drive]
        frames = [[encode(fix)] * (options.subject == "links") for fix, _ in drive]
        if options.subject == "links":
            links, given["links"] = [f"car{i}/" for i in range(options.links)], "*"
    else:
        site, frames, powers = demo_frames(options.points)
        given["model"] = options.model or "canyon"
    if options.subject in REFERENCES:
        script = str(Path(__file__).parent / "support" / "reference_nodes.py")
        commands = [[sys.executable, script, role] for role in REFERENCES[options.subject]]
        if options.subject != "echo":
            return commands, links, [(each[-1:], None) for each in frames]
    else:
        given |= {"site": site.model_dump(exclude_none=True)} | (udp.parameters if udp else {})
        commands = [[*node.command, "--ros-args", *node.ros_arguments] for node in plan(given)]
    return commands, links, list(zip(frames, powers, strict=True))


def main() -> None:
    udp = UdpRadio() if options.bridge else None
    commands, links, frames = workload(udp)
    frames += frames[-2:0:-1]  # to and fro, so that the drive never jumps
    with ExitStack() as cleanup:
        processes = [subprocess.Popen(each, env=local, stdout=subprocess.DEVNULL) for each in commands]
        for process in processes:
            cleanup.callback(process.wait, 30)
            cleanup.callback(process.kill if options.subject in REFERENCES else process.terminate)
        rclpy.init()
        cleanup.callback(rclpy.shutdown)
        node = rclpy.create_node("bench")
        messages, sweep = frames[0]
        empty_report = [] if sweep is None or udp else [encode(Report(0, sweep))]
        publishers = {
            (link, topic): node.create_publisher(
                message_class(msgtype),
                link + topic,
                qos(10, reliable=not (options.best_effort and topic == "lidar/points")),
            )
            for link in links
            for topic, msgtype, _ in messages + empty_report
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

        count, random = round(options.seconds / PERIOD), np.random.default_rng(0)
        sent, reported, probes, delays, memory = {}, {}, {}, {}, []

        def collect() -> None:
            """DDS notes each arrival's time, so this process need not compete for a core to see it."""
            for link, inbox in zip(links, inboxes, strict=True):
                while taken := inbox.handle.take_message(PointCloud2, True):
                    seconds, nanoseconds = struct.unpack_from("<ii", taken[0], 4)
                    stamp, causes = seconds * 10**9 + nanoseconds, sent if messages else reported
                    if sweep is not None:
                        forecast = read_forecast(taken[0])
                        probes[link] = forecast.probes
                        causes = causes if forecast.slot == stamp else reported
                    if stamp in sent and (since := causes.get(stamp)) is not None:
                        delays.setdefault((link, stamp), (taken[1]["received_timestamp"] - since) / 1e6)

        def send_report(link: str, stamp: int, fault: str | None) -> None:
            measured, asked = np.full_like(sweep, np.nan), probes.get(link, slice(None))
            measured[asked] = sweep[asked]
            report = Report(stamp, measured)
            for each in RADIO_FAULTS[fault](report, random) if fault else [report]:
                if udp:
                    udp.send(each, PERIOD)
                elif fault:
                    publishers[link, POWERS].publish(encode(each)[2])
                else:  # the values end the message; encoding anew would load this process more than the nodes
                    head = stamped(empty_report[0][2][: -measured.nbytes], stamp)
                    publishers[link, POWERS].publish(head + measured.tobytes())

        started, cpu = time.monotonic(), 0.0
        for index in range(WARM_UP + count):
            stamp, (messages, sweep) = time.time_ns(), frames[index % len(frames)]
            while udp and stamp != (carried := round(stamp / 10**9 * 10**9)):  # datagrams hold float seconds
                stamp = carried
            turn, within = divmod(index + FAULT_LENGTH - WARM_UP, FAULT_PERIOD)
            is_faulty = options.faults and turn > 0
            fault = (
                list(RADIO_FAULTS)[turn % len(RADIO_FAULTS)] if is_faulty and within < FAULT_LENGTH else None
            )
            # A slot may go unanswered during a fault, and for as long again.
            counted = index >= WARM_UP and not (is_faulty and within < 2 * FAULT_LENGTH)
            if index == WARM_UP:
                cpu, began = cpu_seconds(processes), time.monotonic()
            if counted:
                sent[stamp] = stamp
            for topic, raw in [(topic, stamped(raw, stamp)) for topic, _, raw in messages]:
                if counted:
                    sent[stamp] = time.time_ns()  # the anchor is the last of these
                for link in links:
                    publishers[link, topic].publish(raw)
            if messages:
                time.sleep(max(started + (index + 0.6) * PERIOD - time.monotonic(), 0))
            collect()
            reported[stamp] = time.time_ns()
            for link in links if sweep is not None else ():
                send_report(link, stamp, fault)
            if udp:
                udp.receive()
            if index >= WARM_UP and (index - WARM_UP) % options.rate < 1:
                memory.append(round(sum(map(resident_mb, processes)), 1))
            time.sleep(max(started + (index + 1) * PERIOD - time.monotonic(), 0))
        seconds = time.monotonic() - began
        time.sleep(0.3)
        collect()
        if any(each.poll() is not None for each in processes):
            sys.exit("a node has died")
        cpu = cpu_seconds(processes) - cpu
    times = np.array(list(delays.values()))
    median, p99 = np.percentile(times if len(times) else [np.nan], [50, 99])
    figures = {
        "median_ms": median,
        "p99_ms": p99,
        "sent": len(sent) * len(links),
        "answered": len(times),
        "within_a_slot": int((times <= 1000 * PERIOD).sum()),
        "seconds": seconds,  # more than asked for, if this process could not keep the rate
        "cpu_ms_an_answer": 1000 * cpu / max(len(times), 1),
        "memory_mb": [memory[len(memory) // 10], memory[-1]],
    }
    print(json.dumps(figures | ({"udp_decisions": udp.decisions} if udp else {})))


if __name__ == "__main__":
    main()
