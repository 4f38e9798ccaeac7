"""Index CSVs: what their columns mean, and where the files that they name are."""

import difflib
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

from beam_tracking_ros.common.errors import InputError
from beam_tracking_ros.common.tables import Row, Table
from beam_tracking_ros.datasets.dataset import Tally
from beam_tracking_ros.sensing.readings import SECOND

CAMERA, LIDAR, SCR_LIDAR, RADAR = "pictures", "scans", "SCR scans", "radar cubes"
POWERS, VEHICLE, BASE_STATION = "powers", "positions", "base station positions"
LABEL, PASS, TIME, INDEX, UNUSED = "labels", "pass", "time", "index", "unused"
FILE_ROLES = (LIDAR, SCR_LIDAR, CAMERA, RADAR, VEHICLE, POWERS, BASE_STATION)
_ROLES = {
    "unit1_rgb": CAMERA,
    "unit1_lidar": LIDAR,
    "unit1_lidar_scr": SCR_LIDAR,
    "unit1_radar": RADAR,
    "unit1_pwr": POWERS,
    "unit1_pwr_60ghz": POWERS,
    "unit2_loc": VEHICLE,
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


def _columns(table: Table, tally: Tally) -> dict[tuple[str, int | None], str]:
    """Column names by role and frame. A near miss of a name that we read is refused, not ignored."""
    columns: dict[tuple[str, int | None], str] = {}
    for column in table.columns:
        role, frame = _meaning(column)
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


def _time_of_day(row: Row, column: str) -> int:
    match = _TIME.fullmatch(row.text(column).strip("[]'\" "))
    if not match:
        raise row.fault(column, "not a time like 16-45-05-799: restore the column, or delete it")
    hours, minutes, seconds, mark, digits = match.groups("")
    # After a dash the digits are milliseconds, without leading zeros.
    fraction = digits if mark in (".", ",") else digits.zfill(3)
    return ((int(hours) * 60 + int(minutes)) * 60 + int(seconds)) * SECOND + int(fraction.ljust(9, "0"))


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


def open_index(path: Path) -> Table:
    return Table(path, lambda column: _meaning(column)[0] is not None, "index,unit1_pwr_60ghz,unit2_loc")


def read_samples(table: Table, finder: FileFinder, tally: Tally) -> list[Sample]:
    columns = _columns(table, tally)
    if table.is_cut_off:
        tally.skip("rows", "the index ends in the middle of a row", table.path)
    length = max(frame or 1 for role, frame in columns if role in FILE_ROLES)
    single = {role: column for (role, _), column in columns.items() if role not in FILE_ROLES}

    def sample(row: Row) -> Sample:
        frames: list[dict[str, Path]] = [{} for _ in range(length)]
        for (role, frame), column in columns.items():
            if role in FILE_ROLES and row.text(column):
                try:
                    frames[(frame or length) - 1][role] = finder.find(row.text(column))
                except OSError as error:
                    raise row.fault(column, f"not a path ({error.strerror})") from None
            elif role in FILE_ROLES:
                tally.skip(role, "the index names no file", f"{table.path}, line {row.line}")
        has_label = LABEL in single and row.text(single[LABEL]).lower() not in ("", "nan")
        return Sample(
            row,
            frames,
            label=row.integer(single[LABEL]) - 1 if has_label else None,
            pass_number=row.integer(single[PASS]) if PASS in single else None,
            time=_time_of_day(row, single[TIME]) if TIME in single and row.text(single[TIME]) else None,
            index=row.integer(single[INDEX]) if INDEX in single else None,
        )

    return [sample(row) for row in table.rows]
