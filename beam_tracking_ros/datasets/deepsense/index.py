"""Index CSVs: what their columns mean, and where the files that they name are."""

import difflib
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

from beam_tracking_ros.common.errors import InputError
from beam_tracking_ros.common.tables import Row, Table
from beam_tracking_ros.datasets.dataset import Tally
from beam_tracking_ros.sensing.readings import SECOND

CAMERA, LIDAR, SCR_LIDAR, RADAR = "pictures", "scans", "SCR scans", "radar cubes"
POWERS, VEHICLE, HEIGHT, BASE_STATION = "powers", "positions", "heights", "base station positions"
LABEL, PASS, TIME, INDEX, UNUSED = "labels", "pass", "time", "index", "unused"
FILE_ROLES = (LIDAR, SCR_LIDAR, CAMERA, RADAR, VEHICLE, POWERS, HEIGHT, BASE_STATION)
_ROLES = {
    "unit1_rgb": CAMERA,
    "unit1_lidar": LIDAR,
    "unit1_lidar_scr": SCR_LIDAR,
    "unit1_radar": RADAR,
    "unit1_pwr": POWERS,
    "unit1_pwr_60ghz": POWERS,
    "unit2_loc": VEHICLE,
    "unit2_height": HEIGHT,
    "unit1_loc": BASE_STATION,
    "unit1_beam": LABEL,
    "unit1_beam_index": LABEL,
    "beam_index": LABEL,
    "seq_index": PASS,
    "time_stamp": TIME,
    "timestamp": TIME,
    "index": INDEX,
    # unit2_loc_cal was corrected afterwards, pass by pass: no live sensor gives it.
    **dict.fromkeys(["unit2_loc_cal", "unit1_max_pwr", "unit1_mask", "unit1_bbox", "abs_index"], UNUSED),
}
# The series' columns x_N and y_N may hold any sensor, and the first of these that is in a path tells which.
_SERIES_COLUMN = re.compile(r"[xy]_\d{1,2}")
_ROLES_BY_PATH = {
    r"lidar.*scr|scr.*lidar": SCR_LIDAR,
    r"lidar": LIDAR,
    r"radar": RADAR,
    r"\.(jpe?g|png)$": CAMERA,
    r"unit1.*gps": BASE_STATION,
    r"gps": VEHICLE,
    r"mmwave|power|pwr": POWERS,
}
_TWO_CARS_COLUMN = re.compile(r"(x\d_|y\d_)?(unit1_pwr[1-4]|unit[12]_(gps1|lat|lon)|unit1_overall_beam)")
_COLUMN = re.compile(r"(.*?)(?:_(\d{1,2}))?(?:_?\[utc\])?", re.DOTALL)
_TIME = re.compile(r"(\d\d?)[-:](\d\d?)[-:](\d\d?)(?:([-:.,])(\d{1,9}))?", re.ASCII)


@dataclass(frozen=True, eq=False)
class Sample:
    """One row of an index. Only the challenge's windows have more than one frame."""

    row: Row
    frames: list[dict[str, Path]]  # files by role
    label: int | None  # from 0, of the last frame
    pass_number: int | None
    time: int | None  # ns since midnight
    index: int | None


def _meaning(column: str) -> tuple[str | None, int | None]:
    """A column's role, and its frame in a window, from 1."""
    match = _COLUMN.fullmatch(column)
    assert match  # the pattern takes any text
    return _ROLES.get(match[1]), int(match[2]) if match[2] else None


def _role_of_files(table: Table, column: str) -> str | None:
    path = next(filter(None, (row.text(column).lower() for row in table.rows)), "")
    return next((role for pattern, role in _ROLES_BY_PATH.items() if re.search(pattern, path)), None)


def _columns(table: Table, tally: Tally) -> dict[tuple[str, int | None], str]:
    """Column names by role and frame. A near miss of a name that we read is refused, not ignored."""
    columns: dict[tuple[str, int | None], str] = {}
    for column in table.columns:
        role, frame = _meaning(column)
        if _SERIES_COLUMN.fullmatch(column):
            role = _role_of_files(table, column)
        if role is None:
            stem = re.sub(r"_\d+$|\[.*", "", column)
            for close in difflib.get_close_matches(stem, _ROLES, n=1, cutoff=0.85):
                raise InputError(f"{table.path}: unknown column '{column}'; did you mean '{close}'?")
            if not column.startswith("unit2_"):  # the GPS receiver's details
                tally.notes.append(f"{table.path.name}: column '{column}' is not used")
        elif role != UNUSED and columns.setdefault((role, frame), column) != column:
            raise InputError(f"{table.path}: '{columns[role, frame]}' and '{column}' mean the same: keep one")
    if not any(role in FILE_ROLES for role, _ in columns):
        raise InputError(
            f"{table.path}: no column names a sensor's files, as unit1_pwr_60ghz and unit2_loc do"
        )
    return columns


def _time_parts(row: Row, column: str) -> tuple[str, ...]:
    """Hours, minutes, seconds, the mark before the fraction, and the fraction's digits."""
    match = _TIME.fullmatch(row.text(column).strip("[]'\" "))
    if not match:
        raise row.fault(column, "not a time like 16-45-05-799: restore the column, or delete it")
    return match.groups("")


def times_of_day(table: Table, column: str) -> dict[Row, int]:
    """ns since midnight, for the rows that have a time."""
    parts = {row: _time_parts(row, column) for row in table.rows if row.text(column)}
    # After a dash the digits are milli- or microseconds, without leading zeros. The longest tell which.
    width = 3 * math.ceil(max([3, *(len(each[-1]) for each in parts.values())]) / 3)
    times = {}
    for row, (hours, minutes, seconds, mark, digits) in parts.items():
        fraction = digits if mark in (".", ",") else digits.zfill(width)
        whole = (int(hours) * 60 + int(minutes)) * 60 + int(seconds)
        times[row] = whole * SECOND + int(fraction.ljust(9, "0"))
    return times


class FileFinder:
    """Resolves an index's paths as Windows would: with either slash, and in any letter case."""

    def __init__(self, roots: Sequence[Path]) -> None:
        self._roots = roots
        self._listings: dict[Path, dict[str, str]] = {}

    def _entry(self, folder: Path, name: str) -> Path:
        if (folder / name).exists():
            return folder / name
        if folder not in self._listings:
            entries = folder.iterdir() if folder.is_dir() else ()
            self._listings[folder] = {entry.name.lower(): entry.name for entry in entries}
        return folder / self._listings[folder].get(name.lower(), name)

    def find(self, text: str) -> Path:
        """The file under the first root that has it; else where it should be."""
        relative = Path(PureWindowsPath(text).as_posix())
        for root in self._roots:
            if (root / relative).exists():
                return root / relative
        for path in self._roots:
            for part in relative.parts:
                path = self._entry(path, part)
            if path.exists():
                return path
        return self._roots[0] / relative

    def of_cell(self, row: Row, column: str) -> Path:
        try:
            return self.find(row.text(column))
        except OSError as error:
            raise row.fault(column, f"not a path ({error.strerror})") from None


def open_index(path: Path) -> Table:
    def is_known(column: str) -> bool:
        return bool(
            _meaning(column)[0] or _SERIES_COLUMN.fullmatch(column) or _TWO_CARS_COLUMN.fullmatch(column)
        )

    return Table(path, is_known, "index,unit1_pwr_60ghz,unit2_loc")


def read_samples(table: Table, finder: FileFinder, tally: Tally) -> list[Sample]:
    columns = _columns(table, tally)
    if table.is_cut_off:
        tally.skip("rows", "the index ends in the middle of a row", table.path)
    length = max(frame or 1 for role, frame in columns if role in FILE_ROLES)
    single = {role: column for (role, _), column in columns.items() if role not in FILE_ROLES}
    if (LABEL, length) in columns:  # a series labels each of its frames, and later ones too
        single[LABEL] = columns[LABEL, length]
    times = times_of_day(table, single[TIME]) if TIME in single else {}

    def sample(row: Row) -> Sample:
        frames: list[dict[str, Path]] = [{} for _ in range(length)]
        for (role, frame), column in columns.items():
            if role in FILE_ROLES and row.text(column):
                frames[(frame or length) - 1][role] = finder.of_cell(row, column)
            elif role in FILE_ROLES:
                tally.skip(role, "the index names no file", row.place)
        has_label = LABEL in single and row.has(single[LABEL])
        return Sample(
            row,
            frames,
            label=row.integer(single[LABEL]) - 1 if has_label else None,
            pass_number=row.integer(single[PASS]) if PASS in single else None,
            time=times.get(row),
            index=row.integer(single[INDEX]) if INDEX in single else None,
        )

    return [sample(row) for row in table.rows]
