"""CSV files as datasets ship them and as spreadsheets save them."""

import csv
import difflib
import io
import math
import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path

from beam_tracking_ros.common.errors import InputError

_SEPARATORS = ",;\t|"
_TITLE_ROWS = 30  # how far down the header is looked for
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?", re.IGNORECASE | re.ASCII)
_MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")


def column_name(text: str) -> str:
    """'Seq Index ' and 'seq_index' are one column."""
    return re.sub(r"[\s_-]+", "_", text.strip().lower())


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig", errors="replace")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None


def encoding_hint(*texts: str) -> str:
    """For the end of an error about these texts. In a title or a remark, other encodings do no harm."""
    is_garbled = any("\N{REPLACEMENT CHARACTER}" in text for text in texts)
    return "; the file is not UTF-8: save it as UTF-8 CSV" if is_garbled else ""


class Table:
    """The rows under a header. `is_known` tells the header from title rows; it is given column_name()s."""

    def __init__(self, path: Path, is_known: Callable[[str], bool], example: str) -> None:
        self.path = path
        text = read_text(path)
        if "\0" in text:
            raise InputError(f"{path}: the file is damaged, or is not UTF-8 text: save it as UTF-8 CSV")
        header_line, separator, header = self._find_header(text, is_known, example)
        self.columns = [name for name in header if name]
        for name in self.columns:
            if is_known(name) and self.columns.count(name) > 1:
                raise InputError(f"{path}, line {header_line}: there are two columns '{name}': keep one")
        self.rows: list[Row] = []
        for line, cells in self._split(text, separator):
            # A comment starts with "# "; #REF! and #### are a spreadsheet's broken cells.
            if line <= header_line or not any(cells) or cells[0].partition(" ")[0] == "#":
                continue
            if column_name(cells[0]) == header[0] and list(map(column_name, cells)) == header:
                continue  # files joined end to end repeat their header
            if any("\n" in cell and cell.count(separator) >= len(header) - 1 > 0 for cell in cells):
                raise InputError(
                    f"{path}, line {line}: a quote above swallows whole rows: close or remove it"
                )
            if any(cells[len(header) :]):
                raise InputError(
                    f"{path}, line {line}: {len(cells)} cells under {len(header)} columns: "
                    f"put quotes around cells that hold '{separator}'"
                )
            self.rows.append(Row(self, line, dict(zip(header, cells, strict=False))))
        # The last row of an interrupted download may end in the middle of a value.
        self.is_cut_off = bool(
            self.rows and not text.endswith("\n") and not self.rows[-1].cells.keys() >= set(self.columns)
        )
        if self.is_cut_off:
            self.rows.pop()

    def _split(self, text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
        reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
        try:
            for cells in reader:
                yield reader.line_num, [cell.strip() for cell in cells]
        except csv.Error as error:
            raise InputError(f"{self.path}, line {reader.line_num}: {error}: save it as UTF-8 CSV") from None

    def _find_header(
        self, text: str, is_known: Callable[[str], bool], example: str
    ) -> tuple[int, str, list[str]]:
        best, found = 0, None
        top = "".join(islice(io.StringIO(text), _TITLE_ROWS))
        for separator in _SEPARATORS:
            for line, row in enumerate(top.split("\n"), 1):
                cells = next(self._split(row.lstrip("# "), separator), (0, []))[1]
                names = list(map(column_name, cells))
                if (known := sum(map(is_known, names))) > best:
                    best, found = known, (line, separator, names)
        if found is None:
            raise InputError(f"{self.path}: no header row like '{example}': add it, and save as UTF-8 CSV")
        return found

    def require(self, *names: str) -> str:
        """The first of these alternative names that is a column."""
        for name in names:
            if name in self.columns:
                return name
        close = difflib.get_close_matches(names[0], self.columns, n=1, cutoff=0.75)
        hint = f"is '{close[0]}' misspelt?" if close else f"its columns are {', '.join(self.columns)}"
        raise InputError(
            f"{self.path}: there is no column '{names[0]}'; {hint}{encoding_hint(*self.columns)}"
        )

    @cached_property
    def decimal_marks(self) -> Collection[str]:
        """The marks seen in numbers where they cannot be thousands separators."""
        return {
            mark
            for row in self.rows
            for cell in row.cells.values()
            for mark in ".,"
            if mark in cell and _NUMBER.fullmatch(cell) and not _MAYBE_THOUSANDS.fullmatch(cell)
        }


@dataclass(frozen=True, eq=False)
class Row:
    table: Table
    line: int
    cells: dict[str, str]

    def text(self, column: str) -> str:
        return self.cells.get(column, "")

    def has(self, column: str) -> bool:
        return self.text(column).lower() not in ("", "nan")

    @property
    def place(self) -> str:
        return f"{self.table.path}, line {self.line}"

    def fault(self, column: str, cause: str) -> InputError:
        text = self.text(column)
        return InputError(f"{self.place}: {column} is '{text}', {cause}{encoding_hint(text)}")

    def number(self, column: str) -> float:
        """A finite number, with a decimal point or a decimal comma."""
        text = self.text(column).replace("\N{MINUS SIGN}", "-")
        value = float(text.replace(",", ".")) if _NUMBER.fullmatch(text) else math.nan
        if not math.isfinite(value):
            raise self.fault(column, "not a number like -1234.5: correct the cell, or delete the row")
        if _MAYBE_THOUSANDS.fullmatch(text) and text[-4] not in (self.table.decimal_marks or "."):
            raise self.fault(column, "which may have a thousands separator: save numbers without one")
        return value

    def integer(self, column: str) -> int:
        if _MAYBE_THOUSANDS.fullmatch(self.text(column)):
            raise self.fault(column, "which may have a thousands separator: save numbers without one")
        value = self.number(column)
        if not value.is_integer() or abs(value) >= 2**31:
            raise self.fault(column, "not a whole number that fits 32 bits")
        return int(value)
