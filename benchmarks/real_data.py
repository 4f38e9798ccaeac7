"""Accuracy on the DeepSense 6G and Raymobtime extracts, as Markdown tables.

    python benchmarks/real_data.py DATA OUT [PART...]

DATA holds deepsense/position_power, scenario17 and scenario36, and raymobtime/s010. Bags and models in OUT
are used again, so delete them after a change to training.
"""

import argparse
import logging
import time
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np
from support.rivals import Rival, Rivals
from support.tables import print_table

from beam_tracking_ros import api
from beam_tracking_ros.drives.corpus import median_step
from beam_tracking_ros.drives.drives import Drive, read_drives
from beam_tracking_ros.drives.splits import DriveList, Selection
from beam_tracking_ros.evaluation.alpha_beta import AlphaBeta
from beam_tracking_ros.evaluation.baselines import Baseline
from beam_tracking_ros.evaluation.comparison import ALPHA_BETA, Comparison
from beam_tracking_ros.evaluation.replay import ModelSystem, System, replay
from beam_tracking_ros.radio.codebook import Codebook
from beam_tracking_ros.sensing.site import Site
from beam_tracking_ros.tracking.model.card import HORIZONS

SCENARIOS = (1, 3, 5, 8, 9)
SITES = ((1,), (3,), (5,), (8, 9))
FOLD = "0/5"
COLUMNS = [*(f"S{number}" for number in SCENARIOS), "Mean"]
MODES = {"none": (0,), "best": (0, 4), "sweep": (0, 4), "probe:3": (0,), "probe:2": (0,), "adaptive": (0,)}
TYPICAL = "`typical`, `adaptive`"
COLD_START_PROBES = {"typical": 4, "slow": 5, "ideal": 5}  # more than `general` takes in any scenario
RING = Site(codebook=Codebook(beams=256, periodic=True))


def converted(name: str, dataset: str, source: str, **options: object) -> Path:
    if not (bag := arguments.out / name).exists():
        api.convert(dataset, arguments.data / dataset / source, bag, **options)
    return bag


def scenario(number: int) -> Path:
    return converted(f"s{number}", "deepsense", "position_power", scenario=number)


def two_cars() -> Path:
    return converted("s36", "deepsense", "scenario36/scenario36_power.npz")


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


def link_mean(models: Iterable[dict], key: str) -> float:
    return np.mean([each["link"][key] for each in models])


def with_means(rows: dict[str, list]) -> dict[str, list]:
    return {name: [*values, np.mean(values)] for name, values in rows.items()}


def rivals_on_fold(bag: Path) -> dict[str, Rival]:
    """By row of `tracking`. Under `adaptive` they get three probes, which is more than ours takes."""
    drives, fold = read_drives(bag), Selection.parse(fold=FOLD)
    ideal, typical = (
        Rivals(fold.for_testing(drives), fold.for_learning(drives), radio) for radio in ("ideal", "typical")
    )
    return {
        f"`{feedback}`, horizon {horizon}": ideal.strongest(feedback.replace("adaptive", "probe:3"), horizon)
        for feedback, horizons in MODES.items()
        for horizon in horizons
    } | {TYPICAL: typical.strongest("probe:3"), f"{TYPICAL}, at any cost": typical.strongest("sweep")}


def print_rivals(title: str, scenarios: list[dict[str, Rival]]) -> None:
    rows = {name: [each[name] for each in scenarios] for name in scenarios[0]}
    cells = {name: [*map(str, row), np.mean([each.loss for each in row])] for name, row in rows.items()}
    print_table(title, COLUMNS, cells)


def rivals() -> None:
    """They need no training."""
    bags = list(map(scenario, SCENARIOS))
    print_rivals(f"The strongest simple rule for each row, fold {FOLD}, dB", list(map(rivals_on_fold, bags)))


def cold_start_rivals() -> None:
    """For the part `measured` of general.py: all passes, and no labelled drives."""
    scenarios = []
    for drives in (read_drives(scenario(number)) for number in SCENARIOS):
        scenarios.append(own := {})
        for radio, probes in COLD_START_PROBES.items():
            rules = Rivals(drives, [], radio)
            own[f"`{radio}`, {probes} probes"] = rules.strongest(f"probe:{probes}")
            if radio != "ideal":  # there a sweep cannot lose
                own[f"`{radio}`, 64 probes"] = rules.strongest("sweep")
    print_rivals("The strongest simple rule from a cold start, dB", scenarios)
    ring = Rivals(read_drives(two_cars(), overrides=RING), [], "typical")
    cells = [str(ring.strongest(feedback)) for feedback in ("probe:4", "sweep")]
    print_table("The same in scenario 36", ["4 probes", "256 probes"], {"`typical`": cells})


def tracking() -> None:
    rows: dict[str, list] = {}
    for number in SCENARIOS:
        bag, figures = scenario(number), {}
        models = [
            trained(f"s{number}-{seed}", [bag], fold=FOLD, seed=seed) for seed in range(arguments.seeds)
        ]
        for feedback, horizons in MODES.items():
            ours = api.evaluate(bag, models, feedback, radio="ideal", fold=FOLD).results["models"].values()
            for horizon in horizons:
                figures[f"`{feedback}`, horizon {horizon}"] = np.mean([loss(each, horizon) for each in ours])
            if feedback == "adaptive":
                figures["`adaptive`, probes a slot"] = link_mean(ours, "probes_per_frame")
            if feedback in ("best", "adaptive"):
                figures[f"`{feedback}`, share that the 90% set holds"] = link_mean(ours, "candidate_coverage")
        results = api.evaluate(bag, [*models, "general"], "adaptive", radio="typical", fold=FOLD).results
        *ours, general = results["models"].values()
        for name, group in ((TYPICAL, ours), (f"{TYPICAL}, `general` without training", [general])):
            figures[name] = np.mean([loss(each) for each in group])
            figures[f"{name}: probes a slot"] = link_mean(group, "probes_per_frame")
        for name, figure in figures.items():
            rows.setdefault(name, []).append(figure)
    print_table(f"DeepSense, dB, mean of {arguments.seeds} seeds", COLUMNS, with_means(rows))
    rivals()


def published() -> None:
    """Scenario 9 on the split of published work, which neither scores nor counts a pass's opening sweep."""
    training, scored = ("1-91", "92-108") if arguments.validate else ("1-108", "109-136")
    bag, rows = scenario(9), {}
    site_model = trained(f"s9-passes-{training}", [bag], drives=training)
    everything = read_drives(bag)
    drives, labelled = (DriveList.parse(part).pick(everything) for part in (scored, training))
    unplaced = [replace(drive, motion=drive.motion * np.nan) for drive in drives]
    comparison = Comparison(api.load_model("none"), median_step(drives), drives, labelled)
    counted = np.concatenate([np.arange(len(drive)) > 0 for drive in drives])

    def add(name: str, system: System, policy: api.Policy, played: list[Drive] = drives) -> None:
        scores = comparison.score(comparison.run(system, policy, played), policy, counted)
        now, (low, high) = scores["horizons"][0], scores["horizons"][0]["loss_db_interval"]
        tops = " / ".join(f"{100 * now['top_k'][k - 1]:.1f}" for k in (1, 3, 5))
        rows[name] = [now["loss_db"], f"{low:.3f}-{high:.3f}", scores["link"]["probes_per_frame"], tops]
        rows[name].append("" if policy.probing else np.mean([loss(scores, h) for h in range(HORIZONS)]))

    for name, model, budget in (("trained", site_model, 2.1), ("`general`", "general", 3.1)):
        system = ModelSystem(api.load_model(model))
        add(f"{name}, `adaptive`", system, api.Policy())
        add(f"{name}, `probe_budget` {budget}", system, api.Policy(probe_budget=budget))
        add(f"{name}, the same without GNSS", system, api.Policy(probe_budget=budget), unplaced)
    for probes in (3, 5):
        rule = Baseline(ALPHA_BETA, AlphaBeta, comparison.model, comparison.step)
        add(f"alpha-beta, `probe:{probes}`", rule, api.Policy(feedback=f"probe:{probes}"))
    add("trained, feedback `none`", ModelSystem(api.load_model(site_model)), api.Policy(feedback="none"))
    rows["nearest-position"] = [Rivals(drives, labelled, "ideal").strongest("none").loss, *[""] * 4]
    header = ["Loss", "95% interval", "Probes a slot", "Top-1 / 3 / 5, %", "Loss, mean of horizons 0-4"]
    print_table(f"Scenario 9, trained on passes {training}, scored on {scored}", header, rows)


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
    print_table("DeepSense, a new site, dB", COLUMNS, with_means(rows))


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


PARTS = {
    each.__name__: each
    for each in (tracking, rivals, cold_start_rivals, published, new_site, blockage, lidar)
}
parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data", type=Path)
parser.add_argument("out", type=Path)
parser.add_argument("parts", nargs="*", metavar="PART", help=f"default: all of {', '.join(PARTS)}")
parser.add_argument("--seeds", type=int, default=3)
parser.add_argument("--validate", action="store_true", help="`published` keeps within passes 1-108")
arguments = parser.parse_args()
logging.disable(logging.WARNING)
for part in arguments.parts or [name for name in PARTS if name != "rivals"]:  # `tracking` ends with them
    PARTS[part]()
