"""What a detector's boxes gain `general`, from a cold start and with the radio `slow`, as Markdown tables.

    python benchmarks/boxes.py [PART...] [--data DATA]

The part `measured` needs DATA, which holds deepsense/position_power and deepsense/boxes.
"""

import argparse
import sys
import tempfile
from collections import deque
from pathlib import Path

import numpy as np
from support.tables import print_table

from beam_tracking_ros import api
from beam_tracking_ros.drives.drives import Drive, read_drives
from beam_tracking_ros.radio.measuring import RADIOS

sys.path.insert(0, str(Path(__file__).parents[1] / "test"))
import cameras
import rig

SCENARIOS = (1, 3, 5)
SLOT, PAUSE = 0.1, 10.0  # s
RIVALS = 2


def scenario(data: Path, number: int) -> tuple[list[Drive], list[np.ndarray]]:
    """Its passes, and the link's box (slots, 4) in each; NaN where a frame has none."""
    with tempfile.TemporaryDirectory() as folder:
        api.convert(
            "deepsense", data / "deepsense/position_power", bag := Path(folder, "bag"), scenario=number
        )
        drives = read_drives(bag)
    table = np.genfromtxt(data / f"deepsense/boxes/scenario{number}_boxes.csv", delimiter=",", skip_header=1)
    ends = np.cumsum([len(drive) for drive in drives])
    boxes = np.full((ends[-1], 4), np.nan)
    boxes[table[:, 0].astype(int)] = table[:, 2:]
    return drives, np.split(boxes, ends[:-1])


def mixed(own: list[np.ndarray], seed: int) -> list[np.ndarray]:
    """(slots, 1 + RIVALS, 4) for each pass. Other passes run beside it, from anywhere and round again."""
    random, passes = np.random.default_rng(seed), []
    seen = [boxes[np.isfinite(boxes[:, 0])] for boxes in own]
    for index, boxes in enumerate(own):
        others = random.choice([n for n, each in enumerate(seen) if n != index and len(each)], RIVALS, False)
        slots = np.arange(len(boxes))
        rivals = [seen[n][(slots + random.integers(len(seen[n]))) % len(seen[n])] for n in others]
        passes.append(np.array([random.permutation(frame) for frame in np.stack([boxes, *rivals], axis=1)]))
    return passes


def play(drives: list[Drive], boxes: list[np.ndarray] | None, model: str, seed: int) -> np.ndarray:
    """(slots, 3) loss, probes, and the loss of sweeping every slot; NaN where a slot does not count."""
    radio, random = RADIOS["slow"], np.random.default_rng(seed)
    site = drives[0].site.model_dump(mode="json", include={"codebook"}, exclude_none=True)
    link, time, rows = api.LiveLink(site=site, model=model), 0.0, []
    for index, drive in enumerate(drives):
        time, on_the_way = time + PAUSE, deque()
        sweeps = radio.measure(drive.powers, np.isfinite(drive.powers), random)
        for slot, losses in enumerate(np.nanmax(drive.powers, axis=1, keepdims=True) - drive.powers):
            time += SLOT
            if boxes:
                link.detections(time, boxes[index][slot])
            if in_hand := slot >= radio.delay:
                link.report(*on_the_way.popleft())
            decision = link.decide(time)
            on_the_way.append((time, np.where(decision.forecast.probes, sweeps[slot], np.nan)))
            swept = losses[np.nanargmax(sweeps[slot - radio.delay])] if in_hand else np.nan
            rows.append(
                (
                    losses[decision.beam] if in_hand else np.nan,
                    len(decision.probes) if slot else np.nan,
                    swept,
                )
            )
    return np.array(rows)


def measured(arguments: argparse.Namespace) -> None:
    rows = {}
    for number in SCENARIOS:
        drives, own = scenario(arguments.data, number)
        blind = np.mean([play(drives, None, arguments.model, seed) for seed in arguments.seeds], axis=0)
        seeing = np.mean(
            [play(drives, mixed(own, seed), arguments.model, seed) for seed in arguments.seeds], axis=0
        )
        has_box = np.isfinite(np.concatenate(own)[:, 0])
        validation = np.concatenate([[drive.number % 5 == 1] * len(drive) for drive in drives])
        for name, kept in (
            ("all passes", has_box),
            ("validation passes", has_box & validation),
            ("other passes", has_box & ~validation),
            ("frames without the link's box", ~has_box),
        ):
            before, after = np.nanmean(blind[kept], axis=0), np.nanmean(seeing[kept], axis=0)
            rows[f"S{number}, {name}"] = [*compared(before, after), before[2]]
    print_table("DeepSense 6G, frames with a box", [*HEADER, "Sweeping every slot"], rows)


def test_rig(arguments: argparse.Namespace) -> None:
    def figures(scenes: list[rig.Scene], kind: str | None = None, delay: int = 0) -> np.ndarray:
        outcomes = []
        for scene in scenes:
            link = api.LiveLink(site=scene.site, model=arguments.model)
            link = cameras.Filmed(link, scene, cameras.film(scene, kind), delay) if kind else link
            outcomes.append(rig.drive(link, scene, rig.SLOW))
        return np.mean([(each.mean_loss, each.mean_probes) for each in outcomes], axis=0)

    scenes = [rig.mixed_drive(10 + seed, rate=10, gnss_rate=0) for seed in range(6)]
    blind = figures(scenes)
    rows = {
        kind: compared(blind, figures(scenes, kind))
        for kind in ("honest", "lies", "noise", "turned", "stops")
    }
    rows["honest, 0.2 s late"] = compared(blind, figures(scenes, "honest", 2))
    print_table("The test rig at 10 Hz, without GNSS", HEADER, rows)


HEADER = ["Loss without", "Loss with", "Ratio", "Probes without", "Probes with"]


def compared(before: np.ndarray, after: np.ndarray) -> list[float]:
    return [before[0], after[0], after[0] / before[0], before[1], after[1]]


PARTS = {each.__name__: each for each in (measured, test_rig)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(PARTS)}; default: all")
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    parser.add_argument("--model", default="general")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0], help="of the noise and the mixing")
    chosen = parser.parse_args()
    for part in chosen.parts or PARTS:
        PARTS[part](chosen)
