"""Finds out which of DeepSense's layouts a path holds."""

import re
from collections.abc import Sequence
from itertools import chain
from pathlib import Path

from beam_tracking_ros.common.errors import InputError
from beam_tracking_ros.common.tables import Table
from beam_tracking_ros.datasets.dataset import Dataset, Tally
from beam_tracking_ros.datasets.deepsense import two_cars
from beam_tracking_ros.datasets.deepsense.arrays import array_files, fixed_link, scenario_arrays
from beam_tracking_ros.datasets.deepsense.index import open_index
from beam_tracking_ros.datasets.deepsense.scenario import indexed_scenario
from beam_tracking_ros.datasets.deepsense.testbed import check_is_read, scenario_in

_TWO_CARS_WINDOW = re.compile(r"[xy]\d_unit")


def _files(folder: Path, suffix: str) -> list[Path]:
    return sorted(p for p in folder.iterdir() if p.suffix.lower() == suffix and not p.name.startswith("."))


def _subfolders(folder: Path) -> list[Path]:
    return sorted(p for p in folder.iterdir() if p.is_dir() and not p.name.startswith((".", "__")))


def _data_folder(folder: Path, tally: Tally) -> Path:
    """A download wraps its files in a folder or two."""
    if any(_files(folder, suffix) for suffix in (".csv", ".npy", ".npz")) or (folder / "unit1").is_dir():
        return folder
    inner = _subfolders(folder)
    if folder / "development_dataset" in inner and len(inner) > 1:
        tally.notes.append("only development_dataset is converted; name another folder to convert that")
        return folder / "development_dataset"
    return _data_folder(inner[0], tally) if len(inner) == 1 and not inner[0].is_symlink() else folder


def _start_of_paths(index: Path) -> Path:
    """The folder with unit1 or unit2: the index's own, or one a little above, as for the series' indexes."""
    nearby = index.resolve().parents[:3]
    return next((folder for folder in nearby if any(folder.glob("[Uu]nit[12]"))), index.parent)


def _csv_files(folder: Path) -> list[Path]:
    """The folder's own; else those of the one subfolder that has any, as the series keep them."""
    if own := _files(folder, ".csv"):
        return own
    inner = {path.name: files for path in _subfolders(folder) if (files := _files(path, ".csv"))}
    if len(inner) > 1:
        raise InputError(f"{folder} has indexes in {', '.join(inner)}: name one of those folders, or a CSV")
    return next(iter(inner.values()), [])


def _indexes_in(folder: Path, scenario: int | None, tally: Tally) -> list[Table]:
    by_scenario = {path: scenario_in(path.name) for path in _csv_files(folder)}
    known = sorted(set(filter(None, by_scenario.values())))
    if (scenario is None and len(known) > 1) or (scenario and known and scenario not in known):
        raise InputError(f"{folder} holds scenarios {', '.join(map(str, known))}: pick one with --scenario")
    check_is_read(scenario or next(iter(known), None), folder)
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


def _packed(path: Path, scenario: int | None, step: float | None, tally: Tally) -> Dataset:
    scenario = scenario or scenario_in(path)
    if scenario in two_cars.SCENARIOS:
        return two_cars.packed_cars(path, scenario, step, tally)
    return fixed_link(path, step, tally)


def open_deepsense(
    source: Path, scenario: int | None, indexes: Sequence[Path], step: float | None, tally: Tally
) -> Dataset:
    folder = _data_folder(source, tally) if source.is_dir() else source.parent
    suffix = "" if source.is_dir() else source.suffix.lower()
    named = scenario_in(*(path.name for path in indexes), source.name, *folder.resolve().parts[:-3:-1])
    check_is_read(scenario or named, source)
    if indexes and suffix:
        raise InputError(f"{source}: with --index, give the folder that the index's paths start from")
    if suffix == ".npy" or (not suffix and array_files(folder)):
        if indexes:
            raise InputError(f"{source}: the arrays hold their own passes: leave out --index")
        return scenario_arrays(
            folder, scenario or (scenario_in(source.name) if suffix else None), step, tally
        )
    if suffix == ".npz":
        return _packed(source, scenario, step, tally)
    if not (suffix or indexes or _files(folder, ".csv")) and len(packed := _files(folder, ".npz")) == 1:
        return _packed(packed[0], scenario, step, tally)
    if suffix in (".p", ".pkl"):
        raise InputError(f"{source}: a pickle can run code, and is never opened: name the scenario's CSV")
    if suffix in (".zip", ".xlsx", ".xls"):
        raise InputError(f"{source}: {'unpack it' if suffix == '.zip' else 'save it as CSV'} first")
    paths = list(indexes) or ([] if source.is_dir() else [source])
    tables = [open_index(path) for path in paths] or _indexes_in(folder, scenario, tally)
    starts = [start for table in tables for start in (table.path.parent, _start_of_paths(table.path))]
    roots = list(dict.fromkeys([folder, *starts]))
    scenario = scenario or scenario_in(*(table.path.name for table in tables)) or named
    if windows := [table for table in tables if any(map(_TWO_CARS_WINDOW.match, table.columns))]:
        raise InputError(
            f"{windows[0].path}: the vehicle-to-vehicle challenge's windows are not supported: "
            "convert the scenario's own index, such as scenario36.csv"
        )
    if not all(map(two_cars.is_index, tables)):
        return indexed_scenario(tables, roots, scenario, step, tally)
    # An extract keeps its sweeps in an .npz, beside an index of other drives.
    beside = [] if paths else [path for path in _files(folder, ".npz") if scenario_in(path.name) == scenario]
    parts = [two_cars.indexed_cars(tables, roots, scenario, step, tally)]
    parts += [two_cars.packed_cars(path, scenario, step, tally) for path in beside]
    return Dataset(sum(part.drive_count for part in parts), chain(*(part.drives for part in parts)))
