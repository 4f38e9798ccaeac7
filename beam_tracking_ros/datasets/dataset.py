"""What every converter produces, and how it becomes a bag."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from beam_tracking_ros.common.errors import InputError, fault_kind
from beam_tracking_ros.common.progress import progress_bar
from beam_tracking_ros.recordings.writer import BagWriter
from beam_tracking_ros.sensing.readings import SECOND, Report, Stamped
from beam_tracking_ros.sensing.site import Site
from beam_tracking_ros.sensing.synchroniser import DRIVE_GAP

_FIRST_DAY = 1_609_459_200 * SECOND  # no dataset gives a date: 1 January 2021 stands in
_PAUSE = DRIVE_GAP + SECOND
T = TypeVar("T")


@dataclass(frozen=True)
class DatasetDrive:
    number: int
    site: Site
    readings: Iterable[Stamped]  # lazily read; stamps rise, and count from the drive's start or from midnight


@dataclass
class Skipped:
    what: str
    cause: str
    first_file: str
    count: int = 0


class Tally:
    """What a conversion left out, and what its user should know."""

    def __init__(self) -> None:
        self.skipped: dict[tuple[str, str], Skipped] = {}
        self.notes: list[str] = []

    def skip(self, what: str, cause: str, file: object) -> None:
        self.skipped.setdefault((what, fault_kind(cause)), Skipped(what, cause, str(file))).count += 1

    def attempt(self, what: str, place: object, make: Callable[..., T], *arguments: Any) -> list[T]:
        """[make(*arguments)]; or nothing, and one more in the count, if the data is missing or damaged."""
        try:
            return [make(*arguments)]
        except (FileNotFoundError, IsADirectoryError, NotADirectoryError):
            self.skip(what, "the file is missing", place)
        except InputError as error:
            self.skip(what, str(error).removeprefix(f"{place}: "), place)
        return []

    def read(self, what: str, reader: Callable[..., T], path: Path, *arguments: Any) -> T | None:
        """reader(path, *arguments), or None as in `attempt`."""
        return next(iter(self.attempt(what, path, reader, path, *arguments)), None)


@dataclass(frozen=True)
class Dataset:
    drive_count: int
    drives: Iterable[DatasetDrive]
    has_matrices: bool = False


@dataclass(frozen=True)
class Conversion:
    """What a conversion wrote and what it left out."""

    bag: Path
    drives: int
    readings: dict[str, int]  # by sensor
    skipped: list[Skipped] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def power_report(stamp: int, linear_powers: np.ndarray) -> Report:
    """A report in dB. A power that is not a positive number was not measured."""
    measured = np.isfinite(linear_powers) & (linear_powers > 0)
    if not measured.any():
        raise InputError("no beam has a power")
    return Report(stamp, (10 * np.log10(np.where(measured, linear_powers, np.nan))).astype(np.float32))


def label_report(stamp: int, beam: int, beams: int) -> Report:
    if not 0 <= beam < beams:
        raise InputError(f"the label is not one of the {beams} beams")
    powers = np.full(beams, np.nan, np.float32)
    powers[beam] = 0.0
    return Report(stamp, powers)


def write_dataset(dataset: Dataset, tally: Tally, bag: Path, storage: str, overwrite: bool) -> Conversion:
    """Drives keep their own times where those leave a gap to the drive before; others are moved later."""
    counts: Counter[str] = Counter()
    drives = last_stamp = 0
    # A compressed sqlite3 bag needs a plugin to play, so it is compressed only where it would be huge.
    compress = storage == "mcap" or dataset.has_matrices
    with BagWriter(bag, storage, overwrite, compress) as writer, progress_bar() as bar:
        for drive in bar.track(dataset.drives, dataset.drive_count, description="Converting"):
            shift = None
            for reading in drive.readings:
                if shift is None:
                    shift = max(_FIRST_DAY, last_stamp + _PAUSE - reading.stamp)
                    writer.start_drive(drive.number, drive.site)
                    drives += 1
                last_stamp = reading.stamp + shift
                writer.write(replace(reading, stamp=last_stamp))
                counts[reading.sensor] += 1
        if not drives:
            causes = [f"{skip.first_file}: {skip.cause}" for skip in tally.skipped.values()]
            raise InputError(f"nothing to convert: {causes[0] if causes else 'the source has no samples'}")
    return Conversion(bag, drives, dict(counts), list(tally.skipped.values()), tally.notes)
