"""Finds out which of DeepSense's layouts a path holds."""

from collections.abc import Sequence
from pathlib import Path

from beam_tracking_ros.common.errors import InputError
from beam_tracking_ros.common.tables import Table
from beam_tracking_ros.datasets.dataset import Dataset, Tally
from beam_tracking_ros.datasets.deepsense.arrays import array_files, fixed_link, scenario_arrays
from beam_tracking_ros.datasets.deepsense.index import open_index
from beam_tracking_ros.datasets.deepsense.scenario import indexed_scenario
from beam_tracking_ros.datasets.deepsense.testbed import scenario_in


def _files(folder: Path, suffix: str) -> list[Path]:
    return sorted(p for p in folder.iterdir() if p.suffix.lower() == suffix and not p.name.startswith("."))


def _data_folder(folder: Path, tally: Tally) -> Path:
    """A download wraps its files in a folder or two."""
    if any(_files(folder, suffix) for suffix in (".csv", ".npy", ".npz")) or (folder / "unit1").is_dir():
        return folder
    inner = [path for path in folder.iterdir() if path.is_dir() and not path.name.startswith((".", "__"))]
    if folder / "development_dataset" in inner and len(inner) > 1:
        tally.notes.append("only development_dataset is converted; name another folder to convert that")
        return folder / "development_dataset"
    return _data_folder(inner[0], tally) if len(inner) == 1 and not inner[0].is_symlink() else folder


def _start_of_paths(index: Path) -> Path:
    """The folder with unit1 or unit2: the index's own, or one a little above, as for the series' indexes."""
    nearby = index.resolve().parents[:3]
    return next((folder for folder in nearby if any(folder.glob("[Uu]nit[12]"))), index.parent)


def _indexes_in(folder: Path, scenario: int | None, tally: Tally) -> list[Table]:
    by_scenario = {path: scenario_in(path.name) for path in _files(folder, ".csv")}
    known = sorted(set(filter(None, by_scenario.values())))
    if (scenario is None and len(known) > 1) or (scenario and known and scenario not in known):
        raise InputError(f"{folder} holds scenarios {', '.join(map(str, known))}: pick one with --scenario")
    tables = [
        open_index(path) for path, number in by_scenario.items() if not scenario or number in (None, scenario)
    ]
    if not tables:
        raise InputError(
            f"{folder} holds no index CSV and no arrays: name the folder that does, or use --index"
        )
    # The task files repeat the full index's samples without their passes.
    with_passes = [table for table in tables if "seq_index" in table.columns]
    tally.notes += [f"{t.path.name} is not used" for t in tables if with_passes and t not in with_passes]
    return with_passes or tables


def open_deepsense(
    source: Path, scenario: int | None, indexes: Sequence[Path], step: float | None, tally: Tally
) -> Dataset:
    folder = _data_folder(source, tally) if source.is_dir() else source.parent
    suffix = "" if source.is_dir() else source.suffix.lower()
    if indexes and suffix:
        raise InputError(f"{source}: with --index, give the folder that the index's paths start from")
    if suffix == ".npy" or (not suffix and array_files(folder)):
        if indexes:
            raise InputError(f"{source}: the arrays hold their own passes: leave out --index")
        named = scenario_in(source.name) if suffix else None
        return scenario_arrays(folder, scenario or named, step, tally)
    if suffix == ".npz":
        return fixed_link(source, step, tally)
    if not (suffix or indexes or _files(folder, ".csv")) and len(packed := _files(folder, ".npz")) == 1:
        return fixed_link(packed[0], step, tally)
    if suffix in (".zip", ".xlsx", ".xls"):
        raise InputError(f"{source}: {'unpack it' if suffix == '.zip' else 'save it as CSV'} first")
    paths = list(indexes) or ([] if source.is_dir() else [source])
    tables = [open_index(path) for path in paths] or _indexes_in(folder, scenario, tally)
    starts = [start for table in tables for start in (table.path.parent, _start_of_paths(table.path))]
    roots = list(dict.fromkeys([folder, *starts]))
    names = [*(table.path.name for table in tables), *folder.resolve().parts[:-3:-1]]
    scenario = scenario or scenario_in(*names)
    return indexed_scenario(tables, roots, scenario, step, tally)
