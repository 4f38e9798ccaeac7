"""Runs the races of every bag and matrix, and keeps the results as each one ends."""

import json
import logging
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from beam_tracking_ros.api.simulation import simulate
from beam_tracking_ros.common.errors import InputError, require
from beam_tracking_ros.common.outputs import PLOT, SCORES, SIGNATURE, check_outputs, whole_output
from beam_tracking_ros.drives.drives import read_drives
from beam_tracking_ros.experiments.tracking.race import OURS, PAPER_PRESETS, STRIPS, Race
from beam_tracking_ros.experiments.tracking.report import Results, figure
from beam_tracking_ros.experiments.tracking.speed import graphs_ms, whole_slot_ms
from beam_tracking_ros.experiments.tracking.terms import Size, episodes_of, paper_split
from beam_tracking_ros.recordings.reader import Bag
from beam_tracking_ros.sensing.site import Site

logger = logging.getLogger(__name__)

SCENES = {"canyon": ("voxels", "coordinates"), "roundabout": ("voxels",)}  # as the paper has t001 and t002
SETTINGS = {"canyon": {"traffic.receivers": 4}}  # more frames for nearly the same ray tracing
SEED = 1


def run(bags: Sequence[Path], out: Path, size: Size) -> Results:
    """Writes tracking.json and tracking.png. The bags, models and scores in `out` are used again."""
    summary, plot = out / "tracking.json", out / "tracking.png"
    earlier = _earlier_results(summary, plot)
    check_outputs([(summary, SCORES), (plot, PLOT)], True, bags)
    require("torch", "train")
    out.mkdir(parents=True, exist_ok=True)
    results: Results = {}
    races: list[tuple[Race, dict[str, Any]]] = []
    for bag, matrices in [(bag, tuple(STRIPS)) for bag in bags] or _simulated(out, size.episodes):
        for race in _races(bag, matrices, out, size):
            own = results.setdefault(
                str(bag), {"simulated": bool(race.test[0].site.simulated), "matrices": {}}
            )
            cell, known = _terms(race), earlier.get(str(bag), {}).get("matrices", {}).get(race.matrix, {})
            if cell.items() <= known.items():
                cell = known
            else:
                cell["scores"] = race.scores()
            if not races:  # the first race has the curve
                cell["learning_curve"] = race.learning_curve()
            own["matrices"][race.matrix] = cell
            races.append((race, cell))
            _write(summary, _merged(earlier, results))
    for race, cell in races:  # together, so that all meet the same machine
        cell["ms"] = {preset: graphs_ms(race.model(preset), race.test) for preset in PAPER_PRESETS}
        cell["ms"][OURS] = whole_slot_ms(race.model(OURS), race.test)
    _write(summary, results)
    with whole_output(plot, overwrite=True) as draft:
        figure(results).savefig(draft, dpi=130, metadata={"Title": SIGNATURE})
    return results


def _earlier_results(summary: Path, plot: Path) -> Results:
    """This command has no --overwrite, and replaces only its own results."""
    if not (taken := [path for path in (summary, plot) if path.exists()]):
        return {}
    if summary.is_file() and b'"matrices": {' in (text := summary.read_bytes()):
        with suppress(ValueError):
            return json.loads(text)
    raise InputError(f"{taken[0]} is not from an earlier run: move it away, or choose another --out")


def _merged(earlier: Results, results: Results) -> Results:
    """A run that is cut short must not lose the cells that it has not come to."""
    return earlier | {
        bag: own | {"matrices": earlier.get(bag, {}).get("matrices", {}) | own["matrices"]}
        for bag, own in results.items()
    }


def _write(summary: Path, results: Results) -> None:
    with whole_output(summary, overwrite=True) as draft:
        draft.write_text(json.dumps(results, indent=2))


def _simulated(out: Path, episodes: int) -> Iterator[tuple[Path, Sequence[str]]]:
    for scene, matrices in SCENES.items():
        if not (bag := out / f"{scene}-{episodes}").exists():
            simulate(scene, bag, episodes=episodes, seed=SEED, noise=False, settings=SETTINGS.get(scene))
        yield bag, matrices


def _races(bag: Path, matrices: Sequence[str], out: Path, size: Size) -> list[Race]:
    with Bag(bag) as opened:
        stated = opened.first_site()
    grids = Site(grid=size.cells_over(stated.grid), coordinate_grid=size.cells_over(stated.coordinate_grid))
    drives = read_drives(bag, [*matrices, *(STRIPS[matrix] for matrix in matrices)], grids)
    training, validation, test = paper_split(drives)
    races = []
    for matrix in matrices:
        if any(matrix in frame for drive in test for frame in drive.spilled):
            stem = out / f"{bag.name}-{matrix}-{size.label}"
            races.append(Race(matrix, training, validation, test, size, stem))
        else:
            logger.warning("%s gives no %s: left out", bag, matrix)
    if not races:
        raise InputError(f"{bag} gives neither matrix: it needs a LIDAR or boxes, and site.grid")
    return races


def _terms(race: Race) -> dict[str, Any]:
    """What a cell's scores are of, in the types that JSON gives back."""
    parts = (race.training, race.validation, race.test)
    frames = (frame for drive in race.test for frame in drive.spilled if race.matrix in frame)
    return {
        "size": race.size.label,
        "shape": list(next(frames)[race.matrix].shape),
        "episodes": [len(episodes_of(part)) for part in parts],
        "frames": [sum(map(len, part)) for part in parts],
        "models": race.digests(),
        "test_drives": [drive.fingerprint for drive in race.test],
    }
