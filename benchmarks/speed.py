"""`make bench`: each speed figure as a ratio from one run, as a table and as JSON. Keep the machine idle."""

import argparse
import itertools
import json
import os
import platform
import re
import resource
import shutil
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import NamedTuple

from beam_tracking_ros.nodes.ros.transport import local_environment, tune_process

# For what is started from here: it must choose its own threads, as it does for a user.
ENVIRONMENT = {name: value for name, value in local_environment().items() if "_NUM_THREADS" not in name}
tune_process()

import numpy as np  # noqa: E402
from support import workloads  # noqa: E402

from beam_tracking_ros import api  # noqa: E402
from beam_tracking_ros.nodes.ros.parameters import DEMO_DRIVE  # noqa: E402
from beam_tracking_ros.recordings.codecs import decode  # noqa: E402
from beam_tracking_ros.sensing.frame import Frame  # noqa: E402
from beam_tracking_ros.sensing.fusion import Fusion  # noqa: E402
from beam_tracking_ros.sensing.maps.voxels import occupancy  # noqa: E402
from beam_tracking_ros.sensing.readings import SECOND, Report  # noqa: E402
from beam_tracking_ros.sensing.site import Site  # noqa: E402
from beam_tracking_ros.tracking.inputs.observation import Observation  # noqa: E402
from beam_tracking_ros.tracking.link import Link  # noqa: E402
from beam_tracking_ros.tracking.model.file import ModelFile  # noqa: E402
from beam_tracking_ros.tracking.model.onnx import Graph  # noqa: E402

HERE = Path(__file__).parent
BEAMTRACK = [sys.executable, "-m", "beam_tracking_ros.cli.main"]
# A short training takes small gradient steps. This makes them as large as those of the default one.
FULL_SIZED_STEPS = (
    "from beam_tracking_ros.learning.tracker import fine_tuning as f; f.FEWEST_SLOTS = f.MOST_SLOTS; "
    "from beam_tracking_ros.cli.main import main; main()"
)

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("parts", nargs="*", metavar="PART")
parser.add_argument("--share", type=float, default=1, help="of each run's length: 0.1 is a quick trial")
parser.add_argument("--json", type=Path)
options = argparse.Namespace()


class Row(NamedTuple):
    work: str
    ours: float
    unit: str
    against: str
    theirs: float
    note: str = ""

    def __str__(self) -> str:
        ours, theirs = (f"{_rounded(each)} {self.unit}" for each in (self.ours, self.theirs))
        ratio = self.ours / self.theirs
        words = _rounded(ratio) if not 0 < ratio < 0.2 else f"1 / {_rounded(1 / ratio)}"
        return f"| {self.work} | {ours} | {self.against}, {theirs} | {words} | {self.note} |"


def _rounded(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def median_ms(work: Callable[[], object], repeats: int) -> float:
    return 1000 * float(np.median(timeit.repeat(work, number=1, repeat=repeats)))


def numpy_call_us() -> float:
    """Adding two arrays of 64 numbers, at its quickest."""
    names = {"add": np.add, "numbers": np.ones(64)}
    return min(timeit.repeat("add(numbers, numbers)", number=1000, repeat=100, globals=names)) * 1000


def slots_of(link: api.LiveLink, beams: int, rate: int) -> Iterator[tuple[float, float]]:
    """Each slot's CPU time in us, and its loss. It takes a fix and the last slot's report, and decides."""
    late = None
    for fix, sweep in workloads.endless_car(beams, SECOND // rate):
        now, started = fix.stamp / SECOND, time.thread_time()
        link.fix(now, fix.latitude, fix.longitude)
        if late:
            link.report(*late)
        decision = link.decide(now)
        spent = time.thread_time() - started
        late = now, {beam: round(float(sweep.powers[beam])) for beam in decision.probes}
        yield 1e6 * spent, sweep.powers.max() - sweep.powers[decision.beam]


def street_link(beams: int, **parameters: object) -> api.LiveLink:
    return api.LiveLink(site=workloads.street_site(beams).model_dump(exclude_none=True), **parameters)


def slot(folder: Path) -> Iterator[Row]:
    def cost(beams: int, slots: int) -> float:
        played = itertools.islice(
            slots_of(street_link(beams), beams, 50), 20, 40 + int(slots * options.share)
        )
        return float(np.median([spent for spent, _ in played]))

    usual = cost(64, 2000)
    work = "One slot through `api.LiveLink`: `general`, 64 beams, GNSS, late reports"
    yield Row(work, usual, "us", "a NumPy call on 64 numbers", numpy_call_us())
    yield Row("The same with 1,024 beams", cost(1024, 300), "us", "64 beams", usual)


def long_drive(folder: Path) -> Iterator[Row]:
    rate, hours, file = 2, 8 * options.share, folder / "memory"
    link, sizes = street_link(64, memory_file=file), []
    played, slots = slots_of(link, 64, rate), round(hours * 3600 * rate / 8)
    for _ in range(8):
        loss = sum(loss for _, loss in itertools.islice(played, slots)) / slots
        link.save()
        stored = sum(array.nbytes for array in ModelFile.read(file, "memory").arrays.values())
        resident = int(re.findall(r"RssAnon:\s*(\d+)", Path("/proc/self/status").read_text())[0])
        sizes.append((resident / 1000, stored / 1000, loss))
    process, memory, losses = np.transpose(sizes)
    # Turn and turn about, so that a change in the machine's pace falls on both.
    both = zip(played, slots_of(street_link(64), 64, rate), strict=False)
    old, new = np.median(list(itertools.islice(both, 500, 1500)), axis=0)[:, 0]
    note = f"it loses {losses[0]:.2f} dB in the first eighth, and {losses[-1]:.2f} in the last"
    yield Row(f"A slot after {hours:g} unbroken hours at {rate} Hz", old, "us", "a new link's", new, note)
    note = "after each eighth: " + ", ".join(f"{each:.1f}" for each in process)
    yield Row("The process then", process[-1], "MB", "after the first eighth", process[0], note)
    yield Row("The site memory then", memory[-1], "kB", "after the first eighth", memory[0])


def scan_to_forecast_ms(
    tracker: Callable[[], Callable[[Frame, np.ndarray], object]], points: int = 65_536, layout: str = "xyzi"
) -> float:
    """From the cloud's bytes, by way of voxels on the paper's grid, to the forecast."""
    site, frames, powers = workloads.demo_frames(points, layout)
    seconds, kept = [], max(int(len(frames) * options.share), 10)
    for _ in range(3):
        fusion, forecast = Fusion(Site(grid=workloads.PAPER_GRID).over(site)), tracker()
        for messages, sweep in zip(frames[:kept], powers, strict=False):
            for message in messages:
                started = time.perf_counter()
                reading = decode(*message)
                for frame in fusion.push(reading, reading.stamp):
                    forecast(frame, sweep)
                    seconds.append(time.perf_counter() - started)
    return 1000 * float(np.median(seconds))


def our_tracker() -> Callable[[Frame, np.ndarray], object]:
    """`canyon` in closed loop."""
    model = api.load_model("canyon")
    link = Link(model, api.Policy())

    def forecast(frame: Frame, sweep: np.ndarray) -> None:
        link.observe(observation := Observation.of(frame, model.card.frame_views))
        made = link.decide(frame.stamp)
        assert len(made.beams) and (observation.views or not frame.index)
        link.report(Report(made.stamp, np.where(made.probes, sweep, np.float32("nan"))))

    return forecast


def paper_tracker_ms() -> tuple[float, str]:
    """With our decoder and voxels, on one thread like ours, on the faster of onnxruntime and torch."""
    import torch

    from beam_tracking_ros.learning.export import as_network, export_graph
    from beam_tracking_ros.networks.papers.tracking import HistoryCore, MatrixEncoder, resnet_selection

    torch.set_num_threads(1)
    shape = workloads.PAPER_GRID.shape
    modules = MatrixEncoder("voxels", resnet_selection(shape, 64)).eval(), HistoryCore(64, 3).eval()
    cells = {"voxels": np.zeros((1, *shape), "i1"), "has_voxels": np.ones(1, "f4")}
    past = {
        name: np.zeros((1, size), "f4")
        for name, size in (("memory", 193), ("measured", 64), ("evidence", 64))
    }
    runtimes = {
        "torch": [as_network(module) for module in modules],
        "onnxruntime": [
            Graph(export_graph(*pair), "paper") for pair in zip(modules, (cells, past), strict=True)
        ],
    }
    name = min(runtimes, key=lambda name: median_ms(lambda: runtimes[name][0](cells), 10))
    encoder, core = runtimes[name]

    def forecast(frame: Frame, _: np.ndarray) -> None:
        core(past | encoder(cells if frame.voxels is None else cells | {"voxels": frame.voxels[None]}))

    return scan_to_forecast_ms(lambda: forecast), name


def scan(folder: Path) -> Iterator[Row]:
    paper, runtime = paper_tracker_ms()
    work = "Scan of 65,536 points to forecast, both voxelising at 348x320x10"
    yield Row(work, scan_to_forecast_ms(our_tracker), "ms", f"`paper-tracker` on {runtime}", paper)


def large_scans(folder: Path) -> Iterator[Row]:
    usual = scan_to_forecast_ms(our_tracker)
    for points, layout in (
        (16_000, "velodyne"),
        (64_000, "hesai"),
        (131_072, "ouster"),
        (500_000, "velodyne"),
    ):
        work = f"Scan to forecast, {points:,} points, {layout} layout"
        yield Row(work, scan_to_forecast_ms(our_tracker, points, layout), "ms", "65,536 of 16 bytes", usual)
    given = decode(*workloads.demo_frames(65_536)[1][0][-1]).points, np.eye(4), workloads.PAPER_GRID
    ours, plain = (median_ms(lambda f=each: f(*given), 100) for each in (occupancy, workloads.plain_voxels))
    yield Row("Voxels, 65,536 points, 348x320x10", ours, "ms", "plain NumPy", plain)


def few_shot(folder: Path) -> Iterator[Row]:
    import few_shot_speed

    api.simulate("roadside", folder / "roadside", episodes=1, seed=11)
    for work, (ours, against, theirs) in few_shot_speed.measure(folder / "roadside").items():
        yield Row(work, ours, "ms", against, theirs)


def live(subject: str, *arguments: object, seconds: float = 6) -> dict:
    arguments += ("--seconds", max(seconds * options.share, 1))
    command = [sys.executable, HERE / "live_latency.py", subject, *map(str, arguments)]
    figures = json.loads(subprocess.run(command, env=ENVIRONMENT, stdout=subprocess.PIPE, check=True).stdout)
    note = "{answered:,} of {sent:,} answered, median {median_ms:.2f} ms, p99 {p99_ms:.1f} ms"
    return figures | {"note": note.format(**figures)}


def reports(folder: Path) -> Iterator[Row]:
    ours, echo = (live(subject, "--rate", 100) for subject in ("radio", "echo"))
    work = "Report in to decision out, through ROS, at 100 Hz"
    yield Row(work, ours["median_ms"], "ms", "a bare echo", echo["median_ms"], ours["note"])
    fast = live("radio", "--rate", 1000)
    answered, offered = (fast[name] / fast["seconds"] for name in ("answered", "sent"))
    yield Row("One link's slots", answered, "a second", "the radio's turns", offered, fast["note"])


def links(folder: Path) -> Iterator[Row]:
    for count in (8, 16, 32, 64, 128):
        ours = live("links", "--links", count, seconds=3)
        work, note = f"{count} links at 50 Hz: answered within a slot", ours["note"]
        yield Row(work, ours["within_a_slot"] / ours["seconds"], "a second", "all", 50 * count, note)


def clouds(folder: Path) -> Iterator[Row]:
    ours, floor = live("ours"), live("floor")
    yield Row(
        "Live, 1 MB clouds at 50 Hz", ours["median_ms"], "ms", "the floor", floor["median_ms"], ours["note"]
    )


def large_clouds(folder: Path) -> Iterator[Row]:
    ours, plain = live("ours"), live("plain")
    work = "Live, 1 MB clouds at 50 Hz"
    yield Row(work, ours["median_ms"], "ms", "the plain pipeline", plain["median_ms"], f"it: {plain['note']}")
    large = ("ours", "--points", 393_216, "--rate", 10, "--best-effort")
    ours, stock = live(*large), live(*large, "--no-profile")
    work = "6 MB clouds at 10 Hz from a best-effort driver with our profile: answered"
    yield Row(
        work, ours["answered"], "clouds", "sent", ours["sent"], f"{ours['note']}; without it: {stock['note']}"
    )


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
    ours, bare = np.median([[seconds_to_ready(command) for command in commands] for _ in range(7)], axis=0)
    yield Row("Start to ready", ours, "s", "a bare rclpy node with NumPy and onnxruntime", bare)


class Cost(NamedTuple):
    seconds: float
    memory: float  # MB at the peak
    cpu: float  # s


def cost_of(command: list[object], **environment: str) -> Cost:
    def cpu() -> float:
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    started, before, peak = time.perf_counter(), cpu(), 0.0
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
    with subprocess.Popen(list(map(str, command)), env=ENVIRONMENT | environment, **quiet) as process:
        while process.poll() is None:  # getrusage's peak would include this process's, from before the exec
            if found := re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text()):
                peak = int(found[1]) / 1000
            time.sleep(0.01)
        if process.returncode:
            sys.exit(process.stderr.read().decode())
    return Cost(time.perf_counter() - started, peak, cpu() - before)


def evaluate(folder: Path) -> Iterator[Row]:
    minutes = 48 * options.share
    bag = workloads.write_long_drive(folder / "long", 60 * minutes)
    cost = cost_of([*BEAMTRACK, "evaluate", bag, "--feedback", "adaptive", "--radio", "typical"])
    work = f"`evaluate` on one unbroken drive of {minutes:g} minutes at 10 Hz, with its baselines"
    yield Row(work, cost.seconds, "s", "real time", 60 * minutes, f"{cost.memory:.0f} MB")


def train_memory(folder: Path) -> Iterator[Row]:
    bare = cost_of([sys.executable, "-c", "import torch"]).memory
    for beams in (1024, 4096):
        bag = workloads.write_street(folder / f"wide-{beams}", 20, beams)
        arguments = ["train", bag, "--out", folder / f"wide-{beams}.beam", "--steps", 2]
        peak = cost_of([sys.executable, "-c", FULL_SIZED_STEPS, *arguments]).memory
        yield Row(f"`train` on 1,000 frames of {beams:,} beams: peak memory", peak, "MB", "torch alone", bare)


def train_threads(folder: Path) -> Iterator[Row]:
    command = [*BEAMTRACK, "train", DEMO_DRIVE, "--out", folder / "threads.beam", "--overwrite"]
    command += ["--sensors", "gnss,lidar", "--steps", max(int(32 * options.share), 8)]
    with ExitStack() as cleanup:
        for _ in range(max(len(os.sched_getaffinity(0)) // 2, 1)):
            busy = cleanup.enter_context(subprocess.Popen([sys.executable, "-c", "while True: pass"]))
            cleanup.callback(busy.kill)
        ours, single = cost_of(command), cost_of(command, OMP_NUM_THREADS="1")
    work = "`train` with LIDAR and default threads, half the cores busy: CPU time"
    note = f"{ours.seconds:.0f} s by the clock, against {single.seconds:.0f}"
    yield Row(work, ours.cpu, "s", "one thread", single.cpu, note)


def scaling(folder: Path) -> Iterator[Row]:
    model, timings = api.train(workloads.write_street(folder / "street", 8), folder / "model", steps=16), []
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
            {
                name: cost_of([*BEAMTRACK, *name.partition(",")[0].split(), *rest])
                for name, rest in commands.items()
            }
        )
        shutil.rmtree(here)
    for name, large in timings[1].items():
        small = timings[0][name]
        note = f"{small.memory:.0f} to {large.memory:.0f} MB"
        yield Row(f"{name}, ten times the input", large.seconds, "s", "the small input", small.seconds, note)


USUAL = (slot, reports, links, scan, clouds, start_up, evaluate, train_memory, train_threads)
FURTHER = (long_drive, large_scans, large_clouds, few_shot, scaling)


def main() -> None:
    usual, further = (", ".join(each.__name__ for each in group) for group in (USUAL, FURTHER))
    parser.epilog = f"The default parts are {usual}. These run only by name: {further}."
    parser.parse_args(namespace=options)
    parts = {each.__name__: each for each in (*USUAL, *FURTHER)}
    if unknown := set(options.parts) - set(parts):
        parser.error(f"there is no part {min(unknown)}. {parser.epilog}")
    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    model = processor[1] if processor else platform.machine()
    machine = f"{model}, {os.cpu_count()} cores, Python {platform.python_version()}"
    print(f"{machine}\n\n| Work | Ours | Against | Ours / theirs | Note |\n|---|---|---|---|---|")
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for part in [parts[name] for name in options.parts] or USUAL:
            for row in part(Path(folder)):
                print(row, flush=True)
                rows.append(row._asdict() | {"ratio": row.ours / row.theirs})
                if options.json:  # after each row, so that an interrupted run keeps what it has
                    options.json.parent.mkdir(parents=True, exist_ok=True)
                    options.json.write_text(json.dumps({"machine": machine, "rows": rows}, indent=2))


if __name__ == "__main__":
    main()
