"""Accuracy on simulated scenes, as Markdown tables.

    python benchmarks/simulated_data.py OUT [PART...]

Bags and models in OUT are used again, so delete them after a change to the scenes or to training.
"""

import argparse
import logging
import os
import subprocess
import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
from rosbags.highlevel import AnyReader
from support.tables import print_table

from beam_tracking_ros import api
from beam_tracking_ros.drives.drives import Drive
from beam_tracking_ros.drives.spill import Spill
from beam_tracking_ros.evaluation.comparison import ALPHA_BETA, SWEEP_EVERY_SLOT
from beam_tracking_ros.evaluation.metrics import OUTAGE_LOSS, interval, served_losses
from beam_tracking_ros.evaluation.replay import ModelSystem
from beam_tracking_ros.nodes.ros.transport import local_environment
from beam_tracking_ros.tracking.blockage.skyline import BEARINGS, OPEN, SKYLINE
from beam_tracking_ros.tracking.inputs.features import Arrays
from beam_tracking_ros.tracking.model.model import load_model

# Test bags have another seed than the shipped models' training bags, which scripts/build_models.sh makes.
BAGS = {
    "canyon_test": ("canyon", {"seed": 2, "episodes": 100}),
    "roundabout_test": ("roundabout", {"seed": 2, "episodes": 60}),
    "canyon": ("canyon", {"seed": 1, "episodes": 240, "settings": {"traffic.receivers": 4}}),
    "roundabout_vehicle": (
        "roundabout",
        {"seed": 3, "episodes": 140, "array_on_vehicle": True, "settings": {"traffic.stops": 2}},
    ),
    "rig": ("rig", {"seed": 1}),
}
COLUMNS = ["Loss, dB", "Top-1", "Loss at horizon 4", "Top-1 at horizon 4"]


def simulated(name: str) -> Path:
    noisy = name.removesuffix("_clean")
    if not (arguments.out / name).exists():
        scene, options = BAGS[noisy]
        twin = arguments.out / f"{noisy}_clean" if noisy.endswith("_test") else None
        api.simulate(scene, arguments.out / noisy, jobs=os.cpu_count(), clean_twin=twin, **options)
    return arguments.out / name


def trained(name: str, bag: Path, **options: object) -> Path:
    model = arguments.out / f"{name}.beam"
    return model if model.exists() else api.train(bag, model, **options)


def accuracy_rows(label: str, results: dict) -> dict[str, list]:
    everyone = {f"**{label}**": next(iter(results["models"].values()))}
    everyone |= {f"{label}: {name}": scores for name, scores in results["baselines"].items()}
    return {
        name: [figure for h in scores["horizons"][::4] for figure in (h["loss_db"], h["top_k"][0])]
        for name, scores in everyone.items()
    }


def shipped() -> None:
    rows = {}
    for scene in ("canyon", "roundabout"):
        for suffix, label in (("_clean", "without noise"), ("", "default noise")):
            rows |= accuracy_rows(
                f"{scene}, {label}",
                api.evaluate(simulated(f"{scene}_test{suffix}"), scene, radio="ideal").results,
            )
    print_table("Shipped models, feedback best", COLUMNS, rows)


def on_vehicle() -> None:
    bag = simulated("roundabout_vehicle")
    model = trained("on_vehicle", bag, fold="0/5", sensors=("gnss",))
    results = api.evaluate(bag, model, radio="ideal", fold="0/5").results
    print_table("Array on the vehicle, with stops", COLUMNS, accuracy_rows("roundabout", results))


def line_of_sight(bag: Path) -> dict[int, bool]:
    """By stamp."""
    with AnyReader([bag]) as reader:
        truth = [each for each in reader.connections if each.topic.endswith("line_of_sight")]
        return {
            time: reader.deserialize(raw, each.msgtype).data for each, time, raw in reader.messages(truth)
        }


def blockage() -> None:
    bag, blind = simulated("canyon_test"), api.Policy(feedback="none")
    clear = line_of_sight(bag)
    position_only = trained("canyon_without_lidar", simulated("canyon"), sensors=("gnss",))
    evaluation = api.evaluate(bag, ["canyon", position_only], blind, radio="ideal")
    comparison, system = evaluation.comparison, evaluation.systems[0]
    blocked = [np.array([not clear[stamp] for stamp in drive.stamps.tolist()]) for drive in comparison.drives]
    withheld = comparison.run(system, blind, [replace(d, spilled=[{}] * len(d)) for d in comparison.drives])
    names = ("`canyon`", "trained without the LIDAR", "`canyon` with the LIDAR withheld")
    rows = {
        name: [np.concatenate([served_losses(run) for run in runs])[np.concatenate(blocked)].mean()]
        for name, runs in zip(names, [*evaluation.runs.values(), withheld], strict=True)
    }
    print_table("Canyon, slots without line of sight, feedback none", ["Loss, dB"], rows)

    policy = api.Policy()
    runs = comparison.run(system, policy)
    scores = {"`canyon`, `adaptive`": comparison.score(runs, policy)} | comparison.baselines(policy)
    rows = {
        name: [each["horizons"][0]["loss_db"], each["link"]["within_1_db"], each["link"]["probes_per_frame"]]
        for name, each in scores.items()
    }
    print_table("Canyon, closed loop", ["Loss, dB", "Within 1 dB", "Probes a slot"], rows)
    later = [
        served_losses(run)[end + 3]
        for run, dark in zip(runs, blocked, strict=True)
        for end in np.flatnonzero(dark[:-1] & ~dark[1:])
        if end + 3 < len(dark)
    ]
    back = sum(loss <= 1 for loss in later)
    print(f"\nThree slots after a blockage ends, {back} of {len(later)} are within 1 dB")


def with_views(drives: list[Drive], change: Callable[[int, int], Arrays]) -> list[Drive]:
    """`change` gives the views of a drive's slot, by their numbers."""
    spill = Spill()
    return [
        replace(
            drive,
            spilled=[{n: spill.add(v) for n, v in change(i, slot).items()} for slot in range(len(drive))],
        )
        for i, drive in enumerate(drives)
    ]


def lidar_faults(drives: list[Drive]) -> dict[str, Callable[[int, int], Arrays]]:
    def turned(drive: int, slot: int) -> Arrays:
        views, is_late = drives[drive].views(slot), 2 * slot >= len(drives[drive])
        return views | {SKYLINE: np.roll(views[SKYLINE], 10 * is_late)} if SKYLINE in views else views

    return {
        "shows other traffic": lambda drive, slot: drives[drive - len(drives) // 2].views(slot),
        "is turned by 15° in mid-drive": turned,
        "stops in mid-drive": lambda drive, slot: (
            drives[drive].views(slot) if 2 * slot < len(drives[drive]) else {}
        ),
        "sees nothing in the way": lambda drive, slot: {SKYLINE: np.full(BEARINGS.shape, OPEN, np.float32)},
    }


def foresight() -> None:
    # The first 30 episodes share their seed with the drives on which `canyon`'s filter was tuned.
    policy = api.Policy()
    evaluation = api.evaluate(simulated("canyon_test"), "canyon", policy, radio="slow", drives="120-399")
    comparison, canyon = evaluation.comparison, evaluation.systems[0]
    position_only = trained("canyon_without_lidar", simulated("canyon"), sensors=("gnss",))
    general, without = (ModelSystem(load_model(str(each))) for each in ("general", position_only))
    drives = list(comparison.drives)
    blind = with_views(drives, lambda *_: {})
    runs = {
        "`canyon`": evaluation.runs[canyon.name],
        "`canyon`, LIDAR withheld": comparison.run(canyon, policy, blind),
        "trained without the LIDAR": comparison.run(without, policy, blind),
        "`general`": comparison.run(general, policy),
        "`general`, LIDAR withheld": comparison.run(general, policy, blind),
    }
    for fault, change in lidar_faults(drives).items():
        runs[f"`canyon`, the LIDAR {fault}"] = comparison.run(canyon, policy, with_views(drives, change))
    rows = {}
    for name, own in runs.items():
        link = comparison.score(own, policy)["link"]
        down = np.concatenate(
            [np.where(run.in_hand, served_losses(run) > OUTAGE_LOSS, np.nan) for run in own]
        )
        low, high = interval(down, np.concatenate([[run.drive.episode] * len(run.drive) for run in own]))
        rows[name] = [
            f"{link['outage']:.1%} ({low:.1%} to {high:.1%})",
            link["loss_db"],
            link["probes_per_frame"],
        ]
    for name in (ALPHA_BETA, SWEEP_EVERY_SLOT):
        link = evaluation.results["baselines"][name]["link"]
        rows[name] = [f"{link['outage']:.1%}", link["loss_db"], link["probes_per_frame"]]
    print_table("Canyon, slow radio", ["Outage", "Loss, dB", "Probes a slot"], rows)


def rig() -> None:
    """Record with the live nodes, train and track, as docs/vehicle.md says."""
    if not (recording := arguments.out / "rig_day1").exists():
        run = ["run", "--bag", simulated("rig"), "--model", "none", "--feedback", "sweep", "--rate", "4"]
        command = [sys.executable, "-m", "beam_tracking_ros.cli.main", *run, "--record", recording]
        subprocess.run(command, env=local_environment(), check=True, stdout=sys.stderr)
    model, rows = trained("rig", recording, fold="0/5"), {}
    for feedback in ("adaptive", "probe:3"):
        results = api.evaluate(recording, [model, "none"], feedback, radio="ideal", fold="0/5").results
        for name, each in zip(("trained", "`none`"), results["models"].values(), strict=True):
            rows[f"{name}, `{feedback}`"] = [each["horizons"][0]["loss_db"], each["link"]["probes_per_frame"]]
    for name in ("repeat-last-beam", "nearest-position"):
        each = results["baselines"][name]
        rows[name] = [each["horizons"][0]["loss_db"], each["link"]["probes_per_frame"]]
    print_table("An unknown rig", ["Loss, dB", "Probes a slot"], rows)


PARTS = {each.__name__: each for each in (shipped, on_vehicle, blockage, foresight, rig)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"default: all of {', '.join(PARTS)}")
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    for part in arguments.parts or PARTS:
        PARTS[part]()
