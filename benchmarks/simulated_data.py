"""Accuracy on simulated scenes, as Markdown tables.

    python benchmarks/simulated_data.py OUT [PART...]

Bags and models in OUT are used again, so delete them after a change to the scenes or to training.
"""

import argparse
import logging
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
from rosbags.highlevel import AnyReader
from support.tables import print_table

from beam_tracking_ros import api
from beam_tracking_ros.evaluation.metrics import served_losses
from beam_tracking_ros.nodes.ros.transport import local_environment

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


PARTS = {each.__name__: each for each in (shipped, on_vehicle, blockage, rig)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"default: all of {', '.join(PARTS)}")
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    for part in arguments.parts or PARTS:
        PARTS[part]()
