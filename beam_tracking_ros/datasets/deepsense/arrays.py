"""Scenarios repacked as arrays: position and power as .npy files, or a fixed link's powers as one .npz."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from beam_tracking_ros.common.errors import InputError
from beam_tracking_ros.datasets.dataset import Dataset, DatasetDrive, Tally, power_report
from beam_tracking_ros.datasets.deepsense import testbed
from beam_tracking_ros.recordings.array_files import read_array
from beam_tracking_ros.sensing.readings import Stamped

_FILE_NAME = re.compile(
    r"scenario(\d+)_(seq_index|unit1_pwr_60ghz|unit1_loc|unit2_loc)(_\d+-\d+)?\.npy", re.I
)
_ROW_SHAPES = {"seq_index": (), "unit1_pwr_60ghz": (testbed.BEAMS,), "unit1_loc": (2,), "unit2_loc": (2,)}


def array_files(folder: Path) -> dict[int, dict[str, Path]]:
    """By scenario and by what they hold."""
    files: dict[int, dict[str, Path]] = {}
    for path in sorted(folder.iterdir()):
        if match := _FILE_NAME.fullmatch(path.name):
            files.setdefault(int(match[1]), {})[match[2].lower()] = path
    return files


def numbers_in(path: Path, shape: tuple[int, ...], name: str | None = None) -> np.ndarray:
    array = read_array(path, name)
    if array.shape != shape or array.dtype.kind == "c":
        raise InputError(f"{path}: expected real numbers of shape {shape}, found {array.dtype} {array.shape}")
    return array


def _runs(starts_anew: np.ndarray) -> list[range]:
    """Rows 0..n cut before each row i + 1 where starts_anew[i]."""
    edges = [0, *(np.flatnonzero(starts_anew) + 1).tolist(), len(starts_anew) + 1]
    return list(map(range, edges, edges[1:]))


def scenario_arrays(folder: Path, scenario: int | None, step: float | None, tally: Tally) -> Dataset:
    scenarios = array_files(folder)
    if scenario is None and len(scenarios) == 1:
        (scenario,) = scenarios
    if scenario not in scenarios:
        known = ", ".join(map(str, sorted(scenarios))) or "none"
        raise InputError(f"{folder} holds the arrays of scenarios {known}: pick one with --scenario")
    files = scenarios[scenario]
    if "seq_index" not in files:
        raise InputError(f"{folder} lacks scenario{scenario}_seq_index_*.npy, which tells the passes apart")
    count = len(read_array(files["seq_index"]))
    arrays = {name: numbers_in(path, (count, *_ROW_SHAPES[name])) for name, path in files.items()}
    passes = arrays["seq_index"]
    if not count or not (np.isfinite(passes) & (passes == passes.round())).all():
        raise InputError(f"{files['seq_index']}: it does not hold whole pass numbers")
    step_ns = testbed.step_of(scenario, step)
    note = testbed.made_up_note(step_ns)
    tally.notes += [note, *(f"there is no {name} array" for name in _ROW_SHAPES if name not in files)]

    def position(name: str, row: int) -> tuple[float, float] | None:
        if name not in files:
            return None
        return tally.read("positions", lambda _: testbed.position_of(arrays[name][row]), files[name])

    def readings(rows: range) -> Iterator[Stamped]:
        for row in rows:
            stamp = (row - rows.start) * step_ns
            if vehicle := position("unit2_loc", row):
                yield testbed.fix_at(stamp, vehicle)
            if "unit1_pwr_60ghz" in files:
                powers = arrays["unit1_pwr_60ghz"][row, ::-1]  # these arrays reverse the official beam order
                yield from tally.attempt("powers", files["unit1_pwr_60ghz"], power_report, stamp, powers)

    def drive(rows: range) -> DatasetDrive:
        number = int(passes[rows.start])
        site = testbed.testbed_site(scenario, number, position("unit1_loc", rows.start), note)
        return DatasetDrive(number, site, readings(rows))

    runs = _runs(np.diff(passes) != 0)
    if len(runs) != len(np.unique(passes)):
        raise InputError(f"{files['seq_index']}: the rows of a pass are not together; were they shuffled?")
    return Dataset(len(runs), map(drive, runs))


def fixed_link(path: Path, step: float | None, tally: Tally) -> Dataset:
    """Each run of consecutive file numbers is a drive, counted from 1."""
    numbers = read_array(path, "file_number").ravel()
    powers = numbers_in(path, (len(numbers), testbed.BEAMS), "power")
    scenario = testbed.scenario_in(path)
    step_ns = testbed.step_of(scenario, step)
    note = testbed.made_up_note(step_ns)
    tally.notes.append(note)

    def readings(rows: range) -> Iterator[Stamped]:
        for row in rows:
            yield from tally.attempt("powers", path, power_report, (row - rows.start) * step_ns, powers[row])

    runs = _runs(np.diff(numbers) != 1) if len(numbers) else []
    drives = [
        DatasetDrive(number, testbed.testbed_site(scenario, number, None, note), readings(rows))
        for number, rows in enumerate(runs, 1)
    ]
    return Dataset(len(drives), drives)
