"""`general` from a cold start through `api.LiveLink`, beside sweeping every slot, as Markdown tables.

    python benchmarks/general.py OUT [PART...] [--data DATA]

The parts `measured` and `measured_arrays` need DATA, which holds deepsense/position_power,
deepsense/scenario36 and talon. Bags in OUT are used again.
"""

import argparse
import sys
from collections import deque
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from support.tables import print_table

from beam_tracking_ros import api
from beam_tracking_ros.drives.drives import read_drives
from beam_tracking_ros.radio.measuring import RADIOS
from beam_tracking_ros.recordings.reader import Bag
from beam_tracking_ros.sensing.readings import Fix

sys.path.insert(0, str(Path(__file__).parents[1] / "test"))
import array_rigs
import rig

SCENARIOS = (1, 3, 5, 8, 9)
SLOT, PAUSE = 0.1, 10.0  # s
OUTAGE = 6.0  # dB under a drive's median level
RIG_HEADER = ["Loss", "Probes", "Switches", "Switches of the best beam", "Sweeping every slot"]


@dataclass
class Played:
    """Each array has a value for every slot of a scenario; NaN where the slot does not count."""

    passes: np.ndarray
    loss: np.ndarray
    probes: np.ndarray
    held: np.ndarray  # the 90% set holds the best beam
    swept: np.ndarray  # the loss of sweeping every slot

    def mean(self, name: str, kept: np.ndarray) -> float:
        return float(np.nanmean(getattr(self, name)[kept]))


def play(bag: Path, radio_name: str, remember: bool = True, site: dict | None = None) -> Played:
    """All of a scenario's passes in order. Without `remember`, each pass gets a new link.

    A `site` stands in for the bag's own.
    """
    drives, radio, random = read_drives(bag), RADIOS[radio_name], np.random.default_rng(0)
    with Bag(bag) as opened:
        fixes = {each.stamp: each for each, _ in opened.readings() if isinstance(each, Fix)}
    site = site or drives[0].site.model_dump(
        mode="json", include={"base_station", "codebook"}, exclude_none=True
    )
    link, time, rows = api.LiveLink(site=site, model=arguments.model), 0.0, []
    for drive in drives:
        link = link if remember else api.LiveLink(site=site, model=arguments.model)
        time, on_the_way = time + PAUSE, deque()
        sweeps = radio.measure(drive.powers, np.isfinite(drive.powers), random)
        for slot, (stamp, powers) in enumerate(zip(drive.stamps.tolist(), drive.powers, strict=True)):
            time += SLOT
            if "base_station" in site:
                link.fix(time, fixes[stamp].latitude, fixes[stamp].longitude)
            if len(on_the_way) >= max(radio.delay, 1):
                link.report(*on_the_way.popleft())
            decision = link.decide(time)
            report = np.where(decision.forecast.probes, sweeps[slot], np.nan)
            on_the_way.append((time, report))
            beam = decision.beam if radio.delay or np.isnan(report).all() else np.nanargmax(report)
            losses, now = np.nanmax(powers) - powers, decision.forecast.probabilities[0]
            held = now[now > now[np.nanargmax(powers)]].sum() < 0.9
            rival = losses[np.nanargmax(sweeps[slot - radio.delay])] if slot >= radio.delay else np.nan
            counted = [1 if slot >= first else np.nan for first in (radio.delay, 1, max(radio.delay, 1))]
            rows.append(
                (drive.number, *np.multiply([losses[beam], len(decision.probes), held], counted), rival)
            )
    return Played(*np.array(rows).T)


def measured() -> None:
    bags = [arguments.out / f"s{number}" for number in SCENARIOS]
    for number, bag in zip(SCENARIOS, bags, strict=True):
        if not bag.exists():
            api.convert("deepsense", arguments.data / "deepsense/position_power", bag, scenario=number)
    header = [*(f"S{number}" for number in SCENARIOS), "Mean"]
    for radio in arguments.radio or RADIOS:
        played, rows = [play(bag, radio) for bag in bags], {}

        def add(label: str, name: str, runs: list[Played], kept) -> None:
            values = [run.mean(name, kept(run.passes)) for run in runs]
            rows[label] = [*values, np.mean(values)]  # noqa: B023

        for label, kept in (
            ("all passes", lambda passes: passes > 0),
            ("validation passes", lambda passes: passes % 5 == 1),
            ("other passes", lambda passes: passes % 5 != 1),
        ):
            add(f"{label}: loss", "loss", played, kept)
            add(f"{label}: probes", "probes", played, kept)
        add("sweeping every slot: loss", "swept", played, lambda passes: passes > 0)
        add("the 90% set holds", "held", played, lambda passes: passes > 0)
        forgetful = [play(bag, radio, remember=False) for bag in bags]
        for label, runs in (("second half", played), ("second half without site memory", forgetful)):
            for name in ("loss", "probes"):
                add(f"{label}: {name}", name, runs, lambda passes: passes > np.median(np.unique(passes)))
        print_table(f"DeepSense 6G, radio {radio}", header, rows)


def test_rig() -> None:
    cases = {
        "64 beams, 20 Hz": {},
        "16 beams": {"beams": 16},
        "256 beams": {"beams": 256},
        "5 Hz": {"rate": 5},
        "200 Hz": {"rate": 200, "seconds": 20},
        "GNSS at 1 Hz": {"gnss_rate": 1},
        "no GNSS": {"gnss_rate": 0},
    }
    rows = {}
    for name, settings in cases.items():
        rows[name] = on_rig([rig.mixed_drive(seed, **settings) for seed in arguments.seeds], rig.SLOW)
    scenes = [rig.mixed_drive(seed) for seed in arguments.seeds]
    for offset in (-0.8, -0.5, -0.2, 0.2, 0.5, 0.8):
        rows[f"stamps off by {offset} s"] = on_rig(scenes, replace(rig.SLOW, stamp_offset=offset))
    rows["best four beams reported"] = on_rig(scenes, replace(rig.SLOW, top=4))
    rows["radio typical"] = on_rig(scenes, rig.TYPICAL)
    rows["standing still for 30 s"] = on_rig([rig.standing_still(seed) for seed in arguments.seeds], rig.SLOW)
    print_table("The test rig, radio slow", RIG_HEADER, rows)


def on_rig(scenes: list, radio: rig.Radio) -> list[float]:
    figures = []
    for scene in scenes:
        ours = rig.drive(api.LiveLink(site=scene.site, model=arguments.model), scene, radio)
        rival = rig.sweep_every_slot(scene, radio).mean_loss
        figures.append((ours.mean_loss, ours.mean_probes, ours.switches, scene.best_switches, rival))
    return np.mean(figures, axis=0).tolist()


def arrays() -> None:
    rigs = {
        "21 x 3 beams": array_rigs.planar,
        "16 x 8 pairs": array_rigs.pairs,
        "64 shuffled": array_rigs.shuffled,
    }
    rows = {name: on_rig(list(map(make, arguments.seeds)), rig.SLOW) for name, make in rigs.items()}
    print_table("Grids on the test rig, radio slow", RIG_HEADER, rows)

    figures = []
    for scene in map(array_rigs.two_stations, arguments.seeds):
        both = rig.drive(api.LiveLink(site=scene.site, model=arguments.model), scene, rig.TYPICAL)
        swept, needed = rig.sweep_every_slot(scene, rig.TYPICAL), np.median(scene.powers.max(axis=1)) - OUTAGE
        outages = [outage(scene, each, needed) for each in (both, swept)]
        alone = min(
            outage(one, rig.drive(api.LiveLink(site=one.site, model=arguments.model), one), needed)
            for one in array_rigs.stations(scene.seed)
        )
        figures.append(
            [
                [
                    np.mean(each.loss[1:] <= 1),
                    each.mean_probes,
                    own,
                    alone,
                    array_rigs.undone_handovers(scene, each),
                ]
                for each, own in zip((both, swept), outages, strict=True)
            ]
        )
    header = ["Within 1 dB", "Probes", "Outage", "Outage of the better station alone", "Handovers undone"]
    rows = dict(zip(("ours", "sweeping every slot"), np.mean(figures, axis=0).tolist(), strict=True))
    print_table("Two base stations, radio typical", header, rows)


def outage(scene: rig.Scene, outcome: rig.Outcome, needed: float) -> float:
    return float(np.mean(scene.powers[np.arange(len(outcome.beam)), outcome.beam][1:] < needed))


def measured_arrays() -> None:
    talon = np.load(arguments.data / "talon/sectors.npz")
    patterns = talon["pan"], talon["tilt"], talon["snr"]
    scenes = [array_rigs.measured_sectors(*patterns, seed) for seed in arguments.seeds]
    print_table("The Talon's sectors, radio slow", RIG_HEADER, {"shuffled": on_rig(scenes, rig.SLOW)})

    if not (bag := arguments.out / "s36").exists():
        api.convert("deepsense", arguments.data / "deepsense/scenario36/scenario36_power.npz", bag)
    played = play(bag, "typical", site={"codebook": {"beams": 256, "periodic": True}})
    row = [played.mean(name, played.passes >= 0) for name in ("loss", "probes", "swept")]
    print_table("DeepSense 36, radio typical", ["Loss", "Probes", "Sweeping every slot"], {"ring": row})


def ray_traced() -> None:
    rows = {}
    for scene in ("canyon", "roundabout"):
        if not (bag := arguments.out / scene).exists():
            api.simulate(scene, bag, episodes=8, seed=2)
        evaluation = api.evaluate(bag, arguments.model, "adaptive", radio="slow")
        ours, rival = evaluation.scores(), evaluation.scores("sweep-every-slot")
        rows[scene] = [
            ours["horizons"][0]["loss_db"],
            ours["link"]["probes_per_frame"],
            rival["horizons"][0]["loss_db"],
        ]
    print_table("Ray-traced scenes, radio slow", ["Loss", "Probes", "Sweeping every slot"], rows)


PARTS = {each.__name__: each for each in (measured, measured_arrays, test_rig, arrays, ray_traced)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("out", type=Path)
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(PARTS)}; default: all")
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    parser.add_argument("--model", default="general")
    parser.add_argument("--radio", action="append", choices=RADIOS, help="of the part measured; default: all")
    parser.add_argument("--seeds", type=int, nargs="+", default=[10, 11, 12], help="of the test rig")
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    for part in arguments.parts or PARTS:
        PARTS[part]()
