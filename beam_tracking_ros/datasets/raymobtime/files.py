"""Finds a download's files by their names and by the arrays in them, in whatever folders they are."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from beam_tracking_ros.common.errors import InputError
from beam_tracking_ros.common.tables import read_text
from beam_tracking_ros.datasets.dataset import Tally
from beam_tracking_ros.recordings.array_files import array_names

_EPISODE_ARRAYS = r"_e_?(\d+)\.npz"
_SPLITS = ("_train", "_validation", "_test")


class Download:
    def __init__(self, folder: Path, transmitter: int | None, tally: Tally) -> None:
        self.folder = folder
        paths = [Path(top, name) for top, _, names in os.walk(folder, followlinks=True) for name in names]
        paths = sorted(path for path in paths if not path.name.startswith("."))
        owners = {path: self._transmitter_of(path) for path in paths}
        known = sorted({owner for owner in owners.values() if owner is not None})
        if known and transmitter not in known and (transmitter is not None or len(known) > 1):
            raise InputError(f"{folder} has the transmitters {known}: pick one with --transmitter")
        self.paths = [path for path in paths if transmitter is None or owners[path] in (None, transmitter)]
        self._arrays = {
            path: set(tally.read("array files", array_names, path) or ())
            for path in self.named(r"\.npz")
            if not re.search(_EPISODE_ARRAYS, path.name)
        }

    def _transmitter_of(self, path: Path) -> int | None:
        match = re.search(r"_tx(\d)(?!\d)", str(path.relative_to(self.folder)), re.IGNORECASE)
        return int(match[1]) if match else None

    def named(self, pattern: str) -> list[Path]:
        """The files whose names end in `pattern`."""
        ending = re.compile(f"(?:{pattern})$", re.IGNORECASE)
        return [path for path in self.paths if ending.search(path.name)]

    def coordinate_tables(self) -> list[Path]:
        """The CSVs of the receivers' positions: by name or, for a user's own run, by a column."""
        return self.named(r"CoordVehicles.*\.csv") or [
            path for path in self.named(r"\.csv") if "episodeid" in read_text(path).lower()
        ]

    def numbered(self, pattern: str, paths: Iterable[Path] | None = None) -> dict[int, Path]:
        """The same, by the number in the pattern's group."""
        files: dict[int, Path] = {}
        ending = re.compile(f"(?:{pattern})$", re.IGNORECASE)
        for path in self.paths if paths is None else paths:
            if (match := ending.search(path.name)) and files.setdefault(int(match[1]), path) != path:
                raise InputError(self._two_datasets(files[int(match[1])], path))
        return files

    def holding(self, *arrays: str) -> list[Path]:
        """The .npz files with these arrays, the splits in their order."""
        paths = [path for path, names in self._arrays.items() if names >= set(arrays)]
        return sorted(paths, key=lambda path: [split in path.stem for split in reversed(_SPLITS)])

    def only(self, paths: list[Path]) -> Path | None:
        # t001 keeps the paper's 64-beam labels in a folder of their own, beside older ones.
        paths = [path for path in paths if path.parent.name == "64tx"] or paths
        if len(paths) > 1:
            raise InputError(self._two_datasets(*paths[:2]))
        return paths[0] if paths else None

    def _two_datasets(self, first: Path, second: Path) -> str:
        names = " and ".join(str(path.relative_to(self.folder)) for path in (first, second))
        return f"{self.folder} holds both {names}: name the folder of one dataset"
