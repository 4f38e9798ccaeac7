"""Scenarios 36 to 39: a car with four arrays receives from another car.

The receiving car is the site. Its nose points east from a made-up place, and the other car's fixes say where
that car is as seen from it, so the beams keep their directions however the two drive.
"""

import cmath
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pymap3d

from beam_tracking_ros.common.errors import InputError
from beam_tracking_ros.common.tables import Row, Table
from beam_tracking_ros.datasets.dataset import Dataset, DatasetDrive, Tally, label_report, power_report
from beam_tracking_ros.datasets.deepsense import index, passes, sensor_files, testbed
from beam_tracking_ros.datasets.deepsense.arrays import numbers_in
from beam_tracking_ros.datasets.deepsense.index import FileFinder, Sample
from beam_tracking_ros.radio.codebook import Codebook
from beam_tracking_ros.recordings.array_files import read_array
from beam_tracking_ros.sensing.navigation.geodesy import east_north_up
from beam_tracking_ros.sensing.navigation.motion import Track
from beam_tracking_ros.sensing.readings import SECOND, Fix, Stamped
from beam_tracking_ros.sensing.site import Site

SCENARIOS = range(36, 40)
ARRAYS = ("unit1_pwr1", "unit1_pwr2", "unit1_pwr3", "unit1_pwr4")  # front, right, back, left
BEAMS = len(ARRAYS) * testbed.BEAMS
CARS = ("unit1", "unit2")  # the receiver first
MADE_UP_PLACE = (33.42, -111.93)
# The ring runs clockwise from 45 degrees left of the nose, as scenario 36's tracks show.
_DEGREES = (45 - 360 * (np.arange(BEAMS) + 0.5) / BEAMS + 180) % 360 - 180
CODEBOOK = Codebook(kind="listed", beams=BEAMS, angles=tuple(np.radians(_DEGREES).round(4).tolist()))
_FIRST_LABELS = {"unit1_overall_beam": 0, "beam": 1}  # of the download, and of the extract
_TIMES = ("timestamp", "time")
_NOTE = "positions are as seen from the receiving car, whose nose points east from a made-up place"


def is_index(table: Table) -> bool:
    return not {ARRAYS[-1], "unit1_gps1", "unit1_lat"}.isdisjoint(table.columns)


def _site(scenario: int | None, episode: int, note: str) -> Site:
    site = testbed.testbed_site(scenario, episode, MADE_UP_PLACE, note)
    return site.model_copy(update={"codebook": CODEBOOK, "array_yaw": 0.0})


def _samples(table: Table, finder: FileFinder, tally: Tally) -> list[Sample]:
    columns = table.columns
    if table.is_cut_off:
        tally.skip("rows", "the index ends in the middle of a row", table.path)
    if others := [each for each in columns if re.fullmatch(r"unit1_(rgb|lidar|radar)\d*", each)]:
        tally.notes.append(f"{table.path.name}: these columns are not converted: {', '.join(others)}")
    if not set(ARRAYS).isdisjoint(columns):
        for column in ARRAYS:
            table.require(column)
    files = [column for column in (*ARRAYS, *(f"{car}_gps1" for car in CARS)) if column in columns]
    label = next((column for column in _FIRST_LABELS if column in columns), "")
    times = next((index.times_of_day(table, column) for column in _TIMES if column in columns), {})
    return [
        Sample(
            row,
            [{column: finder.of_cell(row, column) for column in files if row.text(column)}],
            label=row.integer(label) - _FIRST_LABELS[label] if label and row.has(label) else None,
            pass_number=row.integer("seq_index") if "seq_index" in columns else None,
            time=times.get(row),
            index=row.integer("abs_index") if "abs_index" in columns else row.line,
        )
        for row in table.rows
    ]


def _position_in(row: Row, stem: str) -> tuple[float, float]:
    return testbed.position_of(np.array([row.number(f"{stem}_lat"), row.number(f"{stem}_lon")]))


def _position(sample: Sample, car: str, tally: Tally) -> tuple[float, float] | None:
    """From the index's own cells where it has them, which spares a file for each row."""
    row, file = sample.row, sample.frames[0].get(f"{car}_gps1")
    if stem := next((stem for stem in (f"{car}_gps1", car) if row.has(f"{stem}_lat")), None):
        return next(iter(tally.attempt(index.VEHICLE, row.place, _position_in, row, stem)), None)
    if file is None:
        tally.skip(index.VEHICLE, "the index gives none", row.place)
    return tally.read(index.VEHICLE, sensor_files.read_position, file) if file else None


class _Receiver:
    """Its nose points along its course, which is held while it stands."""

    def __init__(self) -> None:
        self._track: Track | None = None

    def sees(self, stamp: int, own: tuple[float, float], other: tuple[float, float]) -> Fix:
        self._track = self._track or Track((*own, 0.0))
        self._track.add(Fix(stamp, *own, 0.0))
        if self._track.course is None:
            raise InputError("the receiving car has not moved yet, so its heading is not known")
        east, north, _ = east_north_up((*other, 0.0), (*own, 0.0))
        seen = complex(east, north) * cmath.exp(-1j * self._track.course)
        latitude, longitude, _ = pymap3d.enu2geodetic(seen.real, seen.imag, 0, *MADE_UP_PLACE, 0)
        return testbed.fix_at(stamp, (float(latitude), float(longitude)))


def _sweep(sample: Sample, tally: Tally) -> np.ndarray:
    """Linear powers; NaN for an array whose file is missing or damaged."""
    powers = np.full((len(ARRAYS), testbed.BEAMS), np.nan)
    for own, path in zip(powers, map(sample.frames[0].get, ARRAYS), strict=True):
        if path and (read := tally.read(index.POWERS, sensor_files.read_linear_powers, path)) is not None:
            own[:] = read
    return powers.ravel()


def indexed_cars(
    tables: list[Table], roots: list[Path], scenario: int | None, step: float | None, tally: Tally
) -> Dataset:
    # The sensors' archives may have been unpacked into a folder named like the index.
    finder = FileFinder([*roots, *(table.path.with_suffix("") for table in tables)])
    samples = [sample for table in tables for sample in _samples(table, finder, tally)]
    step_ns = testbed.step_of(scenario, step)
    groups = passes.numbered_passes(samples, step_ns)
    tally.notes += [_NOTE, *passes.notes_on_stamps(groups, step_ns)]
    has_powers = any(
        each.frames[0][name].exists() for each in samples for name in each.frames[0] if name in ARRAYS
    )
    if not has_powers:
        tally.notes.append(f"{tables[0].path.name} has no power files, so its reports are bare labels")

    def readings(group: passes.Pass) -> Iterator[Stamped]:
        receiver = _Receiver()
        for sample, stamp in zip(group.samples, group.stamps, strict=True):
            place = sample.row.place
            own, other = (_position(sample, car, tally) for car in CARS)
            if own and other:
                yield from tally.attempt(index.VEHICLE, place, receiver.sees, stamp, own, other)
            if has_powers:
                yield from tally.attempt("sweeps", place, power_report, stamp, _sweep(sample, tally))
            elif sample.label is not None:
                yield from tally.attempt(index.LABEL, place, label_report, stamp, sample.label, BEAMS)

    drives = (
        DatasetDrive(each.number, _site(scenario, each.episode, _NOTE), readings(each)) for each in groups
    )
    return Dataset(len(groups), drives)


def packed_cars(path: Path, scenario: int | None, step: float | None, tally: Tally) -> Dataset:
    """An .npz of sweeps in the order of time, with their passes and times of day. It has no positions."""
    count = read_array(path, "seq_index").size
    numbers, seconds = (numbers_in(path, (count,), name) for name in ("seq_index", "second_of_day"))
    powers = numbers_in(path, (count, BEAMS), "power")
    if not (
        (numbers == numbers.round()) & (abs(numbers) < 2**31) & (seconds >= 0) & (seconds < 86_401)
    ).all():
        raise InputError(
            f"{path}: seq_index must hold whole numbers, and second_of_day the seconds of one day"
        )

    def readings(rows: list[int]) -> Iterator[Stamped]:
        times = [round(float(seconds[row]) * 1e6) * (SECOND // 10**6) for row in rows]
        for row, stamp in passes.in_time(rows, times, testbed.step_of(scenario, step)):
            yield from tally.attempt("sweeps", path, power_report, stamp, powers[row])

    site_note = "the date is made up, and a sweep whose time repeats is put after the one before"
    tally.notes.append(f"{path.name}: {site_note}")
    drives = [
        DatasetDrive(
            number, _site(scenario, number, site_note), readings(np.flatnonzero(numbers == number).tolist())
        )
        for number in np.unique(numbers).astype(int).tolist()
    ]
    return Dataset(len(drives), drives)
