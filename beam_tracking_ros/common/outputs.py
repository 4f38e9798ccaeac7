"""Outputs appear whole or not at all, and nothing is overwritten unasked."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from beam_tracking_ros.common.errors import InputError

METADATA = "metadata.yaml"  # marks a folder as a finished bag


def check_writable(path: Path, overwrite: bool) -> None:
    """Refuse a taken name. Call it before long work, so that the work is not wasted."""
    if not path.exists():
        return
    if not overwrite:
        raise InputError(f"{path} exists: choose another name, or pass --overwrite")
    if path.is_dir() and any(path.iterdir()) and not (path / METADATA).is_file():
        raise InputError(f"{path} is a folder of other files, not a bag: choose another name")


@contextmanager
def whole_output(path: Path, overwrite: bool = False) -> Iterator[Path]:
    """Yield an unused path of the same name. The file or bag made there moves to `path` on success."""
    check_writable(path, overwrite)
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=f".{path.name}.partial-", dir=path.parent) as folder:
        draft = Path(folder) / path.name
        yield draft
        for file in draft.rglob("*") if draft.is_dir() else [draft]:
            if file.is_file():
                with file.open("rb") as written:
                    os.fsync(written.fileno())
        check_writable(path, overwrite)
        if path.is_dir() and not draft.is_dir():  # most likely a slip, such as the input bag for --out
            raise InputError(f"{path} is a folder, and the output is a file: choose another name")
        if path.exists() and draft.is_dir():
            path.rename(draft.with_name(f"{path.name}.replaced"))  # a rename cannot replace a folder
        draft.replace(path)
