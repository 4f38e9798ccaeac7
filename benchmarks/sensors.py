"""What sensors gain `general`, from a cold start and without GNSS, as Markdown tables.

    python benchmarks/sensors.py [PART...] [--data DATA] [--roadside BAG...]

`boxes` and `masks` need DATA, which holds deepsense/position_power, deepsense/boxes and deepsense/scenario41.
`roadside` and `faults` need bags of `beamtrack simulate roadside`.
"""

import argparse
import sys
import tempfile
from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path

import cv2
import numpy as np
from rosbags.highlevel import AnyReader
from support.tables import print_table

from beam_tracking_ros import api
from beam_tracking_ros.drives.drives import Drive, read_drives
from beam_tracking_ros.evaluation import replay
from beam_tracking_ros.evaluation.radios import Conditions
from beam_tracking_ros.radio.measuring import RADIOS
from beam_tracking_ros.sensing.objects.boxes import COLUMNS
from beam_tracking_ros.sensing.readings import Candidates

sys.path.insert(0, str(Path(__file__).parents[1] / "test"))
import cameras
import rig

SENSORS = ("camera", "lidar", "radar")
TURN = np.radians(15)
AHEAD = 4  # frames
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


def boxes(arguments: argparse.Namespace) -> None:
    rows = {}
    for number in SCENARIOS:
        drives, own = scenario(arguments.data, number)
        blind = np.mean([play(drives, None, arguments.model, seed) for seed in arguments.seeds], axis=0)
        seeing = np.mean(
            [play(drives, mixed(own, seed), arguments.model, seed) for seed in arguments.seeds], axis=0
        )
        has_box = np.isfinite(np.concatenate(own)[:, 0])
        held_out = np.concatenate([[drive.number % 5 == 0] * len(drive) for drive in drives])
        for name, kept in (
            ("all passes", has_box),
            ("passes 0 modulo 5", has_box & held_out),
            ("frames without the link's box", ~has_box),
        ):
            before, after = np.nanmean(blind[kept], axis=0), np.nanmean(seeing[kept], axis=0)
            rows[f"S{number}, {name}"] = [*compared(before, after), before[2]]
    print_table("DeepSense 6G, frames with a box", [*HEADER, "Sweeping every slot"], rows)


def blobs(mask: np.ndarray) -> np.ndarray:
    """A box for each patch of vehicles, as a detector gives them."""
    left, top, width, height, _ = cv2.connectedComponentsWithStats(mask)[2][1:].T
    return np.column_stack([left + width / 2, top + height / 2, width, height]) / np.tile(mask.shape[::-1], 2)


def mask_forecasts(unit: dict[str, np.ndarray], given_as: str | None, model: str) -> np.ndarray:
    """(frames, 3) the likeliest beams AHEAD frames on. A frame's best beam is reported after its forecast."""
    link, tops = api.LiveLink(site={"codebook": {"beams": 192}}, feedback="best", model=model), []
    for time, packed, beam in zip(unit["second_of_day"], unit["mask"], unit["beam"], strict=True):
        mask = np.unpackbits(packed, axis=1)
        if given_as == "boxes":
            link.detections(time, blobs(mask))
        elif given_as == "pictures":
            link.picture(time, cv2.cvtColor(255 * mask, cv2.COLOR_GRAY2BGR))
        tops.append(link.decide(time).forecast.beams[AHEAD, :3])
        link.report(time, {int(beam): 0.0})
    return np.array(tops)


def masks(arguments: argparse.Namespace) -> None:
    rows = {}
    for number in (3, 4):
        with np.load(arguments.data / f"deepsense/scenario41/scenario41_unit{number}.npz") as file:
            unit = {name: file[name] for name in ("second_of_day", "run", "mask", "beam")}
        run, best, frames = unit["run"], unit["beam"].astype(int), np.arange(1, len(unit["run"]) - AHEAD)
        frames = frames[(run[frames - 1] == run[frames + AHEAD]) & np.isin(run[frames] % 5, arguments.folds)]
        forecasts = {"repeat-last-beam": np.roll(best, 1)[:, None] + [0, -1, 1]}
        for name, given_as in (
            ("no camera", None),
            ("masks as boxes", "boxes"),
            ("masks as pictures", "pictures"),
        ):
            forecasts[name] = mask_forecasts(unit, given_as, arguments.model)
        for name, tops in forecasts.items():
            hits = tops[frames] == best[frames + AHEAD, None]
            rows[f"Unit {number}, {name}"] = [100 * hits[:, 0].mean(), 100 * hits.any(axis=1).mean()]
    print_table(f"Scenario 41, {AHEAD} frames ahead", ["Top-1 (%)", "Top-3 (%)"], rows)


class Roadside:
    """One bag, searched once."""

    def __init__(self, bag: Path) -> None:
        self.drives = read_drives(bag, topics={"gnss/fix": "", "imu": "", "objects": ""}, searched=SENSORS)
        self._spans: dict[
            tuple[str, int], np.ndarray
        ] = {}  # rad: the linked car's edges, as a sensor sees them
        self._blind: set[tuple[str, int]] = set()
        with AnyReader([bag]) as reader:
            truth = [
                each for each in reader.connections if each.topic.endswith(SENSORS) and "truth" in each.topic
            ]
            for channel, stamp, raw in reader.messages(truth):
                message, key = reader.deserialize(raw, channel.msgtype), (Path(channel.topic).name, stamp)
                if "vehicle" in channel.topic:
                    self._spans[key] = np.sort([np.arctan2(p.y, p.x) for p in message.polygon.points])[
                        [0, -1]
                    ]
                elif message.data:
                    self._blind.add(key)
        # The sensors stand at the array and are meant to face as it does, so these are their own azimuths.
        self._azimuths = {each.view: each.azimuths for drive in self.drives for _, each in drive.candidates}

    def play(self, sensors: tuple[str, ...], arguments: argparse.Namespace, fault: str = "") -> list[float]:
        """The mean of `_play` over the seeds of the radio's noise."""
        runs = [self._play(sensors, arguments.model, arguments.radio, fault, n) for n in arguments.seeds]
        return np.mean(runs, axis=0).tolist()

    def _play(self, sensors: tuple[str, ...], model: str, radio: str, fault: str, seed: int) -> list[float]:
        """The loss, the probes, and the % of slots in which the right vehicle is chosen, and a wrong one.

        Slots in which all the `sensors` are blinded do not count for these last two.
        """
        drives = [  # a drive's number seeds its noise
            replace(each, number=each.number + 1000 * seed, candidates=list(self._seen(each, sensors, fault)))
            for each in self.drives
        ]
        system, rows = Watched(api.load_model(model)), []
        played = replay.play(system, drives, api.Policy(feedback="adaptive"), Conditions(RADIOS[radio]))
        for drive in drives:
            for slot, (stamp, each) in enumerate(zip(drive.stamps.tolist(), played, strict=False)):
                loss = drive.truth[slot].max() - drive.truth[slot, each.served] if each.reports else np.nan
                votes = [
                    self._is_right(one.view, one.place, stamp)
                    for one in system.link.sightings()
                    if one.is_link
                ]
                is_right = 2 * sum(votes) > len(votes)
                choice = [100 * is_right, 100 * (bool(votes) and not is_right)]
                counts = each.reports and any((sensor, stamp) not in self._blind for sensor in sensors)
                rows.append(
                    [
                        loss,
                        each.forecast.probes.sum() if slot else np.nan,
                        *(choice if counts else [np.nan] * 2),
                    ]
                )
        table = np.ma.masked_invalid(rows)
        return table.mean(axis=0).filled(np.nan).tolist()

    def _is_right(self, sensor: str, place: float, stamp: int) -> bool:
        least, most = self._spans[sensor, stamp]
        return bool(least <= np.interp(place, COLUMNS, self._azimuths[sensor]) <= most)

    def _seen(self, drive: Drive, sensors: tuple[str, ...], fault: str) -> Iterator[tuple[int, Candidates]]:
        """The drive's candidates, with the fault put into them."""
        source, middle = drive, drive.stamps[len(drive) // 2]
        if fault == "lies":  # it shows the traffic of the pass before
            source = self.drives[self.drives.index(drive) - 1]
        shift = int(drive.stamps[0] - source.stamps[0])
        for due, each in source.candidates:
            if each.view not in sensors or (fault == "stops" and due > middle):
                continue
            if fault == "is turned" and due > self._halfway:
                azimuths = np.interp(each.places, COLUMNS, each.azimuths) + TURN
                each = replace(each, places=np.interp(-azimuths, -each.azimuths, COLUMNS))
            if fault == "no mount":
                each = replace(each, azimuths=np.zeros(0))
            yield due + shift, replace(each, stamp=each.stamp + shift)

    @property
    def _halfway(self) -> int:
        stamps = self.drives[len(self.drives) // 2].stamps
        return int(stamps[len(stamps) // 2])


class Watched(replay.ModelSystem):
    def rule(self, *arguments: object) -> replay.Link:
        self.link = super().rule(*arguments)
        return self.link


roadside_of = cache(Roadside)


def roadside(arguments: argparse.Namespace) -> None:
    for bag in arguments.roadside:
        site = roadside_of(bag)
        rows = {"none": site.play((), arguments)}
        rows |= {sensor: site.play((sensor,), arguments) for sensor in SENSORS}
        rows["all three"] = site.play(SENSORS, arguments)
        rows["all three, mounts unknown"] = site.play(SENSORS, arguments, "no mount")
        print_table(f"{bag.name}, {arguments.radio}", ["Loss", "Probes", "Right (%)", "Wrong (%)"], rows)


def faults(arguments: argparse.Namespace) -> None:
    for bag in arguments.roadside:
        site = roadside_of(bag)
        blind = site.play((), arguments)
        rows = {
            f"{sensor} {fault}": compared(blind, site.play((sensor,), arguments, fault))
            for sensor in SENSORS
            for fault in ("lies", "is turned", "stops")
        }
        print_table(f"{bag.name}, {arguments.radio}", HEADER, rows)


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


PARTS = {each.__name__: each for each in (boxes, masks, roadside, faults, test_rig)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(PARTS)}; default: all")
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    parser.add_argument("--roadside", type=Path, nargs="+", default=[], metavar="BAG")
    parser.add_argument("--radio", default="typical", choices=RADIOS, help="of `roadside` and `faults`")
    parser.add_argument("--folds", type=int, nargs="+", default=[0], help="runs modulo 5 that `masks` scores")
    parser.add_argument("--model", default="general")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0], help="of the noise and the mixing")
    chosen = parser.parse_args()
    for part in chosen.parts or PARTS:
        PARTS[part](chosen)
