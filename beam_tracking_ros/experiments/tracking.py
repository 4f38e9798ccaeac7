"""The tracking paper's comparison: its three networks and ours, on LIDAR and on the coordinate matrix."""

import json
import logging
import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from beam_tracking_ros.api.simulation import simulate
from beam_tracking_ros.common.errors import InputError, require
from beam_tracking_ros.common.outputs import PLOT, SCORES, SIGNATURE, check_outputs, whole_output
from beam_tracking_ros.drives.corpus import median_step
from beam_tracking_ros.drives.drives import Drive, read_drives
from beam_tracking_ros.drives.splits import unlearnt
from beam_tracking_ros.evaluation.comparison import Comparison
from beam_tracking_ros.evaluation.plots import draw_curves, top_k_curves
from beam_tracking_ros.evaluation.replay import ModelSystem
from beam_tracking_ros.learning.settings import TrainingSettings
from beam_tracking_ros.recordings.reader import Bag
from beam_tracking_ros.sensing.site import Grid, Site
from beam_tracking_ros.tracking.model.model import UNTRAINED, Model, load_model
from beam_tracking_ros.tracking.policy import Policy

logger = logging.getLogger(__name__)

SCENES = ("canyon", "roundabout")
PRESETS = ("paper-selection", "salehi", "paper-tracker", "tracker")
STRIPS = {"voxels": "voxel_strip", "coordinates": "coordinate_strip"}  # what ours takes of each matrix
SEED = 2
SMALLEST_SIDE = 16  # cells that the paper's four poolings need


def run(
    bags: Sequence[Path], out: Path, episodes: int, cells: int, steps: int | None = None
) -> dict[str, Any]:
    """Writes tracking.json and tracking.png. Bags and models that are already in `out` are used again."""
    summary, plot = out / "tracking.json", out / "tracking.png"
    if (taken := [path for path in (summary, plot) if path.exists()]) and not _is_summary(summary):
        raise InputError(f"{taken[0]} is not from an earlier run: move it away, or choose another --out")
    check_outputs([(summary, SCORES), (plot, PLOT)], True, bags)
    require("torch", "train")
    out.mkdir(parents=True, exist_ok=True)
    if not bags:
        bags = [out / f"{scene}-{episodes}" for scene in SCENES]
        for scene, bag in zip(SCENES, bags, strict=True):
            if not bag.exists():
                simulate(scene, bag, episodes=episodes, seed=SEED, noise=False)
    results = {str(bag): _compare(bag, out, cells, steps) for bag in bags}
    with whole_output(summary, overwrite=True) as draft:
        draft.write_text(json.dumps(results, indent=2))
    with whole_output(plot, overwrite=True) as draft:
        _figure(results).savefig(draft, dpi=130, metadata={"Title": SIGNATURE})
    return results


def _is_summary(path: Path) -> bool:
    """Whether an earlier run wrote it. This command has no --overwrite, and replaces only its own results."""
    return path.is_file() and b'"matrices": {' in path.read_bytes()


def paper_split(drives: Sequence[Drive]) -> list[list[Drive]]:
    """The first 70% of the episodes train, the next 20% validate and the last 10% test."""
    episodes = sorted({drive.episode for drive in drives})
    if len(episodes) < 10:
        raise InputError(
            f"{drives[0].bag} has {len(episodes)} episodes: the 70/20/10 split needs at least 10"
        )
    first, second = episodes[len(episodes) * 7 // 10], episodes[len(episodes) * 9 // 10]
    bounds = ((-math.inf, first), (first, second), (second, math.inf))
    return [[drive for drive in drives if low <= drive.episode < high] for low, high in bounds]


def coarser(grid: Grid | None, cells: int) -> Grid | None:
    """The same volume with at most `cells` along its longer side."""
    if grid is None or max(grid.shape[:2]) <= cells:
        return grid
    factor = max(grid.shape[:2]) / cells
    rows, columns = (max(round(side / factor), SMALLEST_SIDE) for side in grid.shape[:2])
    step = (grid.step[0] * factor, grid.step[1] * factor, grid.step[2])
    return Grid(origin=grid.origin, step=step, shape=(rows, columns, grid.shape[2]))


def _compare(bag: Path, out: Path, cells: int, steps: int | None) -> dict[str, Any]:
    with Bag(bag) as opened:
        stated = opened.first_site()
    grids = Site(grid=coarser(stated.grid, cells), coordinate_grid=coarser(stated.coordinate_grid, cells))
    drives = read_drives(bag, [*STRIPS, *STRIPS.values()], grids)
    training, validation, test = paper_split(drives)
    policy, untrained = Policy(feedback="best"), load_model(UNTRAINED)
    comparison = Comparison(untrained, median_step(drives), test, training)
    result: dict[str, Any] = {"simulated": bool(stated.simulated), "baselines": comparison.baselines(policy)}
    result["frames"] = [sum(map(len, part)) for part in (training, validation, test)]
    result["matrices"] = {}
    for matrix, strip in STRIPS.items():
        shapes = (frame[matrix].shape for drive in drives for frame in drive.spilled if matrix in frame)
        if (shape := next(shapes, None)) is None:
            logger.warning("%s gives no %s: left out", bag, matrix)
            continue
        scores = {}
        for preset in PRESETS:
            view = strip if preset == "tracker" else matrix
            path = out / f"{bag.name}-{matrix}-{cells}-{preset}-{steps or 'full'}.beam"
            settings = TrainingSettings.model_validate({"preset": preset, "matrix": matrix, "steps": steps})
            model = _trained(path, _with_view(training, view), _with_view(validation, view), settings)
            if len(unlearnt(drives, model.card.learnt_from)) > len(test):
                raise InputError(f"{path} was trained on another bag: delete it, or choose another --out")
            scores[preset] = comparison.score(comparison.run(ModelSystem(model), policy), policy)
        result["matrices"][matrix] = {"shape": shape, "models": scores}
    return result


def _with_view(drives: Sequence[Drive], view: str) -> list[Drive]:
    return [replace(d, spilled=[{view: f[view]} if view in f else {} for f in d.spilled]) for d in drives]


def _trained(path: Path, training: list[Drive], validation: list[Drive], settings: TrainingSettings) -> Model:
    from beam_tracking_ros.learning.training import train_to_file

    if not path.exists():
        train_to_file(training, settings, path, validation)
    return load_model(path)


def _figure(results: dict[str, Any]) -> Figure:
    figure = Figure(figsize=(11, 4 * len(results)), layout="constrained")
    rows = figure.subplots(len(results), 2, squeeze=False)
    for row, (bag, result) in zip(rows, results.items(), strict=True):
        for axes, (matrix, own) in zip(row, result["matrices"].items(), strict=False):
            draw_curves(axes, top_k_curves(own["models"] | result["baselines"]))
            title = f"{Path(bag).name}{' (simulated)' * result['simulated']}, {matrix} {own['shape']}"
            axes.set_title(title.replace("$", r"\$"), fontsize=10)
            axes.set(xlabel="K", ylabel="best beam among the top K, %")
            axes.grid(alpha=0.25)
    return figure
