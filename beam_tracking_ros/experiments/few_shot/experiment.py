"""The few-shot paper's experiments, and a layout never trained on."""

import json
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from beam_tracking_ros.api.options import PathLike, as_topics, files_read
from beam_tracking_ros.api.training import training_settings
from beam_tracking_ros.common.defaults import FEW_SHOT_PARTS
from beam_tracking_ros.common.errors import InputError, require
from beam_tracking_ros.common.outputs import PLOT, SCORES, check_outputs, whole_output
from beam_tracking_ros.common.yaml_files import read_yaml
from beam_tracking_ros.drives.drives import Drive, read_drives
from beam_tracking_ros.experiments.few_shot.boxes import drawn_bags
from beam_tracking_ros.experiments.few_shot.report import Results, plot_all
from beam_tracking_ros.learning.settings import PaperFewShot, TrainingSettings
from beam_tracking_ros.sensing.site import Site
from beam_tracking_ros.tracking.inputs.sensor_views import VIEW_OF_SENSOR, view_name

logger = logging.getLogger(__name__)

SIMULATED_EPISODES, SIMULATED_SEED = 88, 1
# The paper's network as far as a CPU trains it: side, width and steps. Validation picks one.
# A settings file with `paper_few_shot` replaces them all.
PAPER_SIZES = ((32, 8, 1000), (32, 16, 1000), (64, 8, 1000), (32, 8, 3000))


def run(
    bags: Sequence[PathLike],
    out: PathLike,
    *,
    parts: Sequence[str] = FEW_SHOT_PARTS,
    layout: str | None = None,
    config: PathLike | None = None,
    site: PathLike | Site | None = None,
    seed: int | None = None,
    steps: int | None = None,
    overwrite: bool = False,
) -> Results:
    """Write `few-shot.json` and the plots into `out`.

    Without bags, `roadside` is simulated there. In place of bags, a folder of DeepSense's boxes may be given.
    """
    if unknown := set(parts) - set(FEW_SHOT_PARTS):
        raise InputError(f"there is no part '{min(unknown)}': choose from {', '.join(FEW_SHOT_PARTS)}")
    summary = Path(out) / "few-shot.json"
    plots = [(plot, PLOT) for plot in Path(out).glob("few-shot-*.png")]
    check_outputs([(summary, SCORES), *plots], overwrite, files_read(*bags, config, site=site))
    settings = training_settings(config, site=site, seed=seed, steps=steps, preset="few-shot")
    paper = [settings]
    if not (config and "paper_few_shot" in (read_yaml(Path(config)) or {})):
        paper = [_scaled_down(settings, *size) for size in PAPER_SIZES]
    require("torch", "train")
    from beam_tracking_ros.experiments.few_shot.parts import run_parts

    bags = [bag for each in bags for bag in (drawn_bags(Path(each), Path(out)) or [Path(each)])]
    drives = _read(bags or [_simulated(Path(out))], paper, parts, as_topics(site))
    results = {
        "bags": sorted({str(drive.bag) for drive in drives}),
        "simulated": any(drive.site.simulated for drive in drives),
        "frames": sum(map(len, drives)),
        "seed": settings.seed,
        "paper_few_shot": [each.paper_few_shot.model_dump() | {"steps": each.steps} for each in paper],
    } | run_parts(drives, parts, layout, settings, paper)
    plot_all(results, Path(out))
    with whole_output(summary, overwrite) as draft:
        draft.write_text(json.dumps(results, indent=1))
    return results


def _scaled_down(settings: TrainingSettings, side: Any, width: int, steps: int) -> TrainingSettings:
    size = PaperFewShot(side=side, width=width, ways=8, queries=16, objective="cross-entropy")
    return settings.model_copy(update={"paper_few_shot": size, "steps": min(steps, settings.steps or steps)})


def _simulated(out: Path) -> Path:
    from beam_tracking_ros.api.simulation import simulate

    bag = out / "roadside"
    if not bag.exists():
        logger.info("Simulating %d passes of roadside into %s", SIMULATED_EPISODES, bag)
        simulate("roadside", bag, SIMULATED_EPISODES, SIMULATED_SEED)
    return bag


def _read(
    bags: Sequence[PathLike], paper: Sequence[TrainingSettings], parts: Sequence[str], topics: dict[str, str]
) -> list[Drive]:
    settings, square = paper[0], sorted({each.paper_few_shot.side for each in paper})
    sides = [None, *square] if {"protocol", "modules"} & set(parts) else [None]
    sensors = [sensor for sensor in VIEW_OF_SENSOR if settings.sensors is None or sensor in settings.sensors]
    views = [view_name(sensor, side) for sensor in sensors for side in sides]
    drives = [drive for bag in bags for drive in read_drives(bag, views, settings.site, topics=topics)]
    if not any(frame for drive in drives for frame in drive.spilled):
        raise InputError(
            f"{bags[0]} holds no camera, LIDAR or radar: give converted scenarios 31-34, or no bag"
        )
    return drives
