"""Accuracy on the DeepSense 6G and Raymobtime extracts, as Markdown tables.

    python benchmarks/real_data.py DATA OUT [PART...]

DATA holds deepsense/position_power, deepsense/scenario17 and raymobtime/s010. Bags and models in OUT are
used again, so delete them after a change to training.
"""

import argparse
import logging
import time
from pathlib import Path

import numpy as np
from support.tables import print_table

from beam_tracking_ros import api
from beam_tracking_ros.drives.drives import read_drives
from beam_tracking_ros.evaluation.comparison import REPEAT_LAST, SWEEP_EVERY_SLOT
from beam_tracking_ros.evaluation.replay import ModelSystem, replay

SCENARIOS = (1, 3, 5, 8, 9)
SITES = ((1,), (3,), (5,), (8, 9))
FOLD = "0/5"
MODES = ("none", "best", "sweep", "probe:3", "probe:2", "adaptive")


def converted(name: str, dataset: str, source: str, **options: object) -> Path:
    if not (bag := arguments.out / name).exists():
        api.convert(dataset, arguments.data / dataset / source, bag, **options)
    return bag


def scenario(number: int) -> Path:
    return converted(f"s{number}", "deepsense", "position_power", scenario=number)


def trained(name: str, bags: list[Path], **options: object) -> Path:
    if not (model := arguments.out / f"{name}.beam").exists():
        wall, cpu = time.perf_counter(), time.process_time()
        api.train(bags, model, **options)
        print(
            f"<!-- {name}: {time.perf_counter() - wall:.0f} s, {time.process_time() - cpu:.0f} s of CPU -->"
        )
    return model


def loss(scores: dict, horizon: int = 0) -> float:
    return scores["horizons"][horizon]["loss_db"]


def with_means(rows: dict[str, list]) -> dict[str, list]:
    return {name: [*values, np.mean(values)] for name, values in rows.items()}


def typical_radio(bag: Path, models: list[Path]) -> dict[str, float]:
    """Adaptive probing beside the simple rules, of which each scenario's strongest is taken."""
    results = api.evaluate(bag, [*models, "general"], "adaptive", radio="typical", fold=FOLD).results
    *ours, general = results["models"].values()
    rivals = results["baselines"]
    thrifty = [scores for name, scores in rivals.items() if name not in (REPEAT_LAST, SWEEP_EVERY_SLOT)]
    groups = {
        "`adaptive`": ours,
        "`adaptive`, `general` without training": [general],
        "the strongest simple rule": [min(rivals.values(), key=loss)],
        "the strongest that does not sweep every slot": [min(thrifty, key=loss)],
    }
    figures = {}
    for name, group in groups.items():
        figures[f"`typical`, {name}"] = np.mean([loss(each) for each in group])
        figures[f"`typical`, {name}: probes a slot"] = np.mean(
            [each["link"]["probes_per_frame"] for each in group]
        )
    return figures


def tracking() -> None:
    rows: dict[str, list] = {}
    for number in SCENARIOS:
        bag, figures = scenario(number), {}
        models = [
            trained(f"s{number}-{seed}", [bag], fold=FOLD, seed=seed) for seed in range(arguments.seeds)
        ]
        for feedback in MODES:
            results = api.evaluate(bag, models, feedback, radio="ideal", fold=FOLD).results
            ours, rivals = list(results["models"].values()), results["baselines"]
            for horizon in (0, 4) if feedback in ("best", "sweep") else (0,):
                figures[f"`{feedback}`, horizon {horizon}"] = np.mean([loss(each, horizon) for each in ours])
            link = {
                key: np.mean([each["link"][key] or 0 for each in ours])
                for key in ("probes_per_frame", "candidate_coverage")
            }
            if feedback == "none":
                figures["nearest-position"] = loss(rivals["nearest-position"])
                figures |= {
                    f"repeat-last-beam, horizon {h}": loss(rivals["repeat-last-beam"], h) for h in (0, 4)
                }
            if feedback == "probe:3":
                figures["alpha-beta filter, `probe:3`"] = loss(rivals["alpha-beta"])
            if feedback == "adaptive":
                figures["`adaptive`, probes a slot"] = link["probes_per_frame"]
            if feedback in ("best", "adaptive"):
                figures[f"`{feedback}`, share that the 90% set holds"] = link["candidate_coverage"]
        figures |= typical_radio(bag, models)
        for name, figure in figures.items():
            rows.setdefault(name, []).append(figure)
    print_table(
        f"DeepSense, dB, mean of {arguments.seeds} seeds",
        [*(f"S{n}" for n in SCENARIOS), "Mean"],
        with_means(rows),
    )


def new_site() -> None:
    rows: dict[str, list] = {}
    for site in SITES:
        general = trained(
            f"without-s{site[0]}", [scenario(number) for number in SCENARIOS if number not in site]
        )
        for number in site:
            bag = scenario(number)
            adapted = api.adapt(
                bag, general, arguments.out / f"adapted-s{number}.beam", drives="1,2", overwrite=True
            )
            probing = api.evaluate(bag, [general, adapted], "probe:3", radio="ideal", fold=FOLD)
            # A model of one other site is the harder case: it has seen no variety.
            foreign = trained(
                f"s{(other := 5 if number != 5 else 1)}-0", [scenario(other)], fold=FOLD, seed=0
            )
            astray = api.evaluate(bag, foreign, "adaptive", radio="ideal", fold=FOLD).scores()
            figures = {
                "`probe:3`, trained on the other sites": loss(probing.scores()),
                "the same, adapted with drives 1 and 2": loss(probing.scores(str(adapted))),
                "alpha-beta filter, `probe:3`": loss(probing.scores("alpha-beta")),
                "`adaptive`, model of S5 (of S1 at S5)": loss(astray),
                "its probes a slot": astray["link"]["probes_per_frame"],
                "its share of slots that report the mismatch": astray["link"]["mismatch_share"],
            }
            for name, figure in figures.items():
                rows.setdefault(name, []).append(figure)
    print_table("DeepSense, a new site, dB", [*(f"S{n}" for n in SCENARIOS), "Mean"], with_means(rows))


def blockage() -> None:
    source = "scenario17/scenario17_power_blockage.npz"
    drives = read_drives(converted("s17", "deepsense", source))
    truth = np.load(arguments.data / "deepsense" / source)["blocked"].astype(bool)
    # Odd runs served to choose the threshold; even runs are the test.
    tested = np.concatenate([np.full(len(drive), drive.number % 2 == 0) for drive in drives])
    rows = {}
    for feedback in ("sweep", "adaptive"):
        runs = replay(ModelSystem(api.load_model("none")), drives, api.Policy(feedback=feedback))
        found = np.concatenate([run.blocked for run in runs])[tested]
        hits = (found & truth[tested]).sum()
        probes = np.concatenate([run.probes for run in runs])[tested].mean()
        rows[f"`{feedback}`"] = [hits / found.sum(), hits / truth[tested].sum(), probes]
    print_table("Scenario 17, blocked slots, model none", ["Precision", "Recall", "Probes a slot"], rows)


def lidar() -> None:
    bag, rows = converted("s010", "raymobtime", "s010"), {}
    for name, sensors in (("LIDAR and position", ("gnss", "lidar")), ("position alone", ("gnss",))):
        split = {"drives": "0-5092", "val_drives": "5093-5820", "sensors": sensors}
        models = [
            trained(f"s010-{sensors[-1]}-{seed}", [bag], seed=seed, **split)
            for seed in range(arguments.seeds)
        ]
        results = api.evaluate(bag, models, "none", radio="ideal", drives="5821-7276").results
        tops = np.array([each["horizons"][0]["top_k"] for each in results["models"].values()])[:, [0, 4, 9]]
        rows[name] = [*tops.mean(axis=0), f"{tops[:, 0].min():.3f}-{tops[:, 0].max():.3f}"]
    rows["nearest-position"] = [
        *np.array(results["baselines"]["nearest-position"]["horizons"][0]["top_k"])[[0, 4, 9]],
        "",
    ]
    print_table(
        f"Raymobtime s010, mean of {arguments.seeds} seeds", ["Top-1", "Top-5", "Top-10", "Top-1 range"], rows
    )


PARTS = {each.__name__: each for each in (tracking, new_site, blockage, lidar)}
parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data", type=Path)
parser.add_argument("out", type=Path)
parser.add_argument("parts", nargs="*", metavar="PART", help=f"default: all of {', '.join(PARTS)}")
parser.add_argument("--seeds", type=int, default=3)
arguments = parser.parse_args()
logging.disable(logging.WARNING)
for part in arguments.parts or PARTS:
    PARTS[part]()
