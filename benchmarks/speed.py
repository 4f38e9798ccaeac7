"""`make bench`: every speed figure side by side in one run, as a table and as JSON. Keep the machine idle."""

import argparse
import json
import os
import platform
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from beam_tracking_ros.nodes.ros.transport import local_environment, tune_process

ENVIRONMENT = local_environment()
tune_process()

import numpy as np  # noqa: E402
import torch  # noqa: E402
from support import workloads  # noqa: E402

from beam_tracking_ros import api  # noqa: E402
from beam_tracking_ros.learning.export import as_network, export_graph  # noqa: E402
from beam_tracking_ros.networks.papers.tracking import HistoryCore, MatrixEncoder, resnet_selection  # noqa: E402
from beam_tracking_ros.recordings.codecs import decode  # noqa: E402
from beam_tracking_ros.sensing.fusion import Fusion  # noqa: E402
from beam_tracking_ros.sensing.maps.voxels import occupancy  # noqa: E402
from beam_tracking_ros.sensing.readings import Report  # noqa: E402
from beam_tracking_ros.tracking.inputs.observation import Observation  # noqa: E402
from beam_tracking_ros.tracking.link import Link  # noqa: E402
from beam_tracking_ros.tracking.model.onnx import Graph  # noqa: E402

HERE = Path(__file__).parent
BEAMTRACK = [sys.executable, "-m", "beam_tracking_ros.cli.main"]


class Row(NamedTuple):
    work: str
    ours: float
    unit: str
    against: str = ""
    theirs: float | None = None
    note: str = ""


def median_ms(work: Callable[[], object], repeats: int) -> float:
    seconds = []
    for _ in range(repeats):
        started = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - started)
    return 1000 * float(np.median(seconds))


def scan_to_forecast_ms(points: int, layout: str) -> float:
    """From the cloud's bytes to the ranked forecast and its probes, in closed loop."""
    site, frames, powers = workloads.demo_frames(points, layout)
    model, seconds = api.load_model("canyon"), []
    for _ in range(3):
        fusion, link = Fusion(site, model.card.site), Link(model, api.Policy())
        for messages, sweep in zip(frames, powers, strict=True):
            for message in messages:
                started = time.perf_counter()
                reading = decode(*message)
                for frame in fusion.push(reading, reading.stamp):
                    link.observe(Observation.of(frame, model.card.views))
                    forecast = link.decide(frame.stamp)
                    assert len(forecast.beams)
                    seconds.append(time.perf_counter() - started)
                    link.report(Report(forecast.stamp, np.where(forecast.probes, sweep, np.float32("nan"))))
    return 1000 * float(np.median(seconds))


def paper_tracker_ms() -> tuple[float, str]:
    """The networks alone, on one thread like ours, on the faster of onnxruntime and torch."""
    torch.set_num_threads(1)
    shape = workloads.PAPER_GRID.shape
    modules = MatrixEncoder("voxels", resnet_selection(shape, 64)).eval(), HistoryCore(64, 3).eval()
    cells = {
        "voxels": -(np.random.default_rng(0).random((1, *shape)) < 0.02).astype("i1"),
        "has_voxels": np.ones(1, "f4"),
    }
    past = {
        "memory": np.zeros((1, 193), "f4"),
        "measured": np.zeros((1, 64), "f4"),
        "evidence": np.zeros((1, 64), "f4"),
    }
    runtimes = {
        "torch": [as_network(module) for module in modules],
        "onnxruntime": [
            Graph(export_graph(*pair), "paper") for pair in zip(modules, (cells, past), strict=True)
        ],
    }
    return min(
        (median_ms(lambda n=nets: n[1](past | n[0](cells)), 20), name) for name, nets in runtimes.items()
    )


def in_process(folder: Path) -> Iterator[Row]:
    paper, runtime = paper_tracker_ms()
    for points, layout in (
        (65_536, "xyzi"),
        (16_000, "velodyne"),
        (64_000, "hesai"),
        (131_072, "ouster"),
        (500_000, "velodyne"),
    ):
        work = f"Scan to forecast, {points:,} points, {layout} layout"
        yield Row(work, scan_to_forecast_ms(points, layout), "ms", f"paper-tracker, {runtime}", paper)
    cloud, pose, grid = (
        decode(*workloads.demo_frames(65_536)[1][0][-1]).points,
        np.eye(4),
        workloads.PAPER_GRID,
    )
    ours, plain = (
        median_ms(lambda f=each: f(cloud, pose, grid), 100) for each in (occupancy, workloads.plain_voxels)
    )
    yield Row("Voxels, 65,536 points, 348x320x10", ours, "ms", "plain NumPy", plain)


def few_shot(folder: Path) -> Iterator[Row]:
    import few_shot_speed

    api.simulate("roadside", folder / "roadside", episodes=1, seed=11)
    for work, (ours, against, theirs) in few_shot_speed.measure(folder / "roadside").items():
        yield Row(work, ours, "ms", against, theirs)


def live_figures(*arguments: object) -> dict:
    command = [sys.executable, HERE / "live_latency.py", *map(str, arguments)]
    environment = {name: value for name, value in ENVIRONMENT.items() if name != "OMP_NUM_THREADS"}
    return json.loads(subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True).stdout)


def live(folder: Path) -> Iterator[Row]:
    ours, floor, plain = (live_figures(subject, "--seconds", 8) for subject in ("ours", "floor", "plain"))
    links = live_figures("links", "--seconds", 8, "--model", street_model(folder, 64))
    for figures in (ours, floor, plain, links):
        figures["note"] = (
            f"{figures['answered']} of {figures['sent']} answered, p99 {figures['p99_ms']:.1f} ms"
        )
    for name, other in (("plain pipeline", plain), ("floor", floor)):
        note = f"ours: {ours['note']}; {name}: {other['note']}"
        yield Row(
            "Live, 1 MB clouds at 50 Hz, median", ours["median_ms"], "ms", name, other["median_ms"], note
        )
    large = ("ours", "--points", 393_216, "--rate", 10, "--seconds", 6, "--best-effort")
    ours, stock = live_figures(*large), live_figures(*large, "--no-profile")
    note = f"answered of {ours['sent']}: {ours['answered']} with it, {stock['answered']} without"
    work = "Live, 6 MB clouds at 10 Hz from a best-effort driver with our profile, median"
    yield Row(work, ours["median_ms"], "ms", note=note)
    yield Row("Live, 32 links at 50 Hz, median", links["median_ms"], "ms", note=links["note"])


def seconds_to_ready(command: list[str]) -> float:
    started = time.perf_counter()
    with subprocess.Popen(
        command, env=ENVIRONMENT, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    ) as process:
        next(line for line in process.stdout if b"ready" in line)
        seconds = time.perf_counter() - started
        time.sleep(0.2)
        process.terminate()
        with suppress(subprocess.TimeoutExpired):  # a bare rclpy node now and then hangs as it stops
            process.wait(5)
        process.kill()
    return seconds


def start_up(folder: Path) -> Iterator[Row]:
    commands = (
        [sys.executable, "-m", "beam_tracking_ros.nodes.process.main", "pipeline"],
        [sys.executable, str(HERE / "support" / "reference_nodes.py"), "bare"],
    )
    ours, bare = np.median([[seconds_to_ready(command) for command in commands] for _ in range(5)], axis=0)
    yield Row("Start to ready", ours, "s", "bare rclpy node", bare)
    yield Row("beamtrack --help", run_command("--help")[0], "s")


def street_model(folder: Path, beams: int) -> Path:
    if not (path := folder / f"{beams}.beam").exists():
        api.train(workloads.write_street(folder / f"training-{beams}", 8, beams), path, steps=16)
    return path


def codebooks(folder: Path) -> Iterator[Row]:
    for beams in (32, 256, 1024):
        bag = workloads.write_street(folder / f"beams-{beams}", 4, beams, seed=1)
        model = api.load_model(street_model(folder, beams))
        total = median_ms(lambda bag=bag, model=model: list(api.forecasts(bag, model, "adaptive")), 3)
        yield Row(f"api.forecasts, a slot, {beams} beams", total / 200, "ms")
    bag = workloads.write_street(folder / "evaluated", 100, seed=2)
    loop = ("--feedback", "adaptive", "--radio", "typical")
    seconds, _ = run_command("evaluate", bag, "--model", street_model(folder, 64), *loop)
    yield Row(
        "evaluate, the typical radio, with its six baselines", seconds, "s", "real time", 100 * 50 * 0.1
    )


def run_command(*arguments: object) -> tuple[float, float]:
    """Seconds, and peak memory in MB."""
    started, peak = time.perf_counter(), 0.0
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
    with subprocess.Popen([*BEAMTRACK, *map(str, arguments)], env=ENVIRONMENT, **quiet) as process:
        while process.poll() is None:
            if found := re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text()):
                peak = int(found[1]) / 1000
            time.sleep(0.01)
        if process.returncode:
            sys.exit(process.stderr.read().decode())
    return time.perf_counter() - started, peak


def scaling(folder: Path) -> Iterator[Row]:
    model, timings = street_model(folder, 64), []
    for size in (1, 10):
        here = folder / f"times-{size}"
        bag, clouds, arrays = (
            workloads.write_street(here / "bag", 20 * size, seed=3),
            here / "clouds",
            here / "arrays",
        )
        workloads.write_deepsense_arrays(arrays, 20 * size)
        commands = {
            "simulate": ["canyon", clouds, "--episodes", size, "--set", "steps=20", "--jobs", 1],
            "convert": ["deepsense", arrays, here / "converted"],
            "inspect": [bag],
            "train": [bag, "--out", here / "trained", "--steps", 64],
            "adapt": [bag, "--model", model, "--out", here / "adapted"],
            "predict": [bag, "--model", model, "--feedback", "adaptive", "--out", here / "csv"],
            "evaluate": [bag, "--model", model, "--feedback", "adaptive"],
            "predict, with LIDAR": [clouds, "--model", "canyon", "--out", here / "csv-2"],
            "fleet upload": [clouds, "--store", here / "store"],
        }
        timings.append(
            {name: run_command(*name.partition(",")[0].split(), *rest) for name, rest in commands.items()}
        )
        shutil.rmtree(here)
    for name, (seconds, memory) in timings[1].items():
        small, small_memory = timings[0][name]
        yield Row(
            f"{name}, ten times the input",
            seconds,
            "s",
            "the small input",
            small,
            f"{small_memory:.0f} to {memory:.0f} MB",
        )


PARTS = {each.__name__: each for each in (in_process, few_shot, live, start_up, codebooks, scaling)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"default: all of {', '.join(PARTS)}")
    parser.add_argument("--json", type=Path)
    options = parser.parse_args()
    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    model = processor[1] if processor else platform.machine()
    machine = f"{model}, {os.cpu_count()} cores, Python {platform.python_version()}"
    print(
        f"{machine}\n\n| Work | Ours | Against | Theirs | Theirs / ours | Note |\n|---|---|---|---|---|---|"
    )
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for part in options.parts or PARTS:
            for row in PARTS[part](Path(folder)):
                theirs = (
                    (f"{row.theirs:.3g} {row.unit}", f"{row.theirs / row.ours:.3g}")
                    if row.theirs
                    else ("", "")
                )
                print(
                    "|",
                    " | ".join([row.work, f"{row.ours:.3g} {row.unit}", row.against, *theirs, row.note]),
                    "|",
                    flush=True,
                )
                rows.append(row._asdict())
    if options.json:
        options.json.parent.mkdir(parents=True, exist_ok=True)
        options.json.write_text(json.dumps({"machine": machine, "rows": rows}, indent=2))


if __name__ == "__main__":
    main()
