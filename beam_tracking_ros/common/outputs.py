"""Outputs appear whole or not at all. They replace only an earlier output of their kind, and only if asked.

A command calls `check_outputs` before any work, and then writes through `whole_output`.
"""

import errno
import fcntl
import os
import re
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import permutations
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

from beam_tracking_ros.common.errors import InputError
from beam_tracking_ros.common.limits import MAX_YAML_BYTES
from beam_tracking_ros.common.yaml_files import read_yaml

METADATA = "metadata.yaml"  # marks a folder as a finished bag
STORAGE_SUFFIXES = (".mcap", ".db3", ".zstd", ".bag")
_METADATA_BYTES = 16 * MAX_YAML_BYTES  # it lists every topic of a whole vehicle, with its QoS
NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class OutputKind(NamedTuple):
    """A file is of this kind if its content shows that this package wrote it. Its name says nothing."""

    name: str
    sign: bytes = rb"(?!)"  # a regular expression for the file's start

    def includes(self, file: Path) -> bool:
        with file.open("rb") as opened:
            head = opened.read(_SIGNED_BYTES)
        return not head or bool(re.match(self.sign, head, re.DOTALL))


SIGNATURE = "Written by beamtrack"  # for outputs that nothing else tells from a user's own
_SIGNED_BYTES = 1 << 21  # a PDF has its metadata at the end
BAG = OutputKind("a bag")  # the only kind that is a folder
# A zip file, its first member and a network. Site memories and supports files hold no network.
MODEL = OutputKind("a model", rb"PK\x03\x04.{26}card\.json.*?\.onnx")
FORECASTS = OutputKind("a CSV of forecasts", rb"drive,frame,stamp,")
SCORES = OutputKind("a JSON file of scores", rb'\{\s*"bags"|\{.*?"(paper-selection|simulated)":')
REPORT = OutputKind("an HTML report", rb'<!doctype html><html lang="en"><meta')
PLOT = OutputKind("a plot of this program's", rb"(\x89PNG|%PDF|<\?xml).*?" + SIGNATURE.encode())
ANIMATION = OutputKind("a GIF of this program's", rb"GIF8.*?" + SIGNATURE.encode())
PARAMETERS = OutputKind("a parameter file of setup's", rb"# " + SIGNATURE.encode())
ANY_FILE = OutputKind("a file", rb"")


def check_outputs(
    outputs: Iterable[tuple[Path, OutputKind]], overwrite: bool, inputs: Iterable[str | Path] = ()
) -> None:
    """`check_writable` for each output of a command, which must also lie apart."""
    outputs, inputs = list(outputs), list(inputs)
    for (path, _), (other, _) in permutations(outputs, 2):
        if _real(path).is_relative_to(_real(other)):
            raise InputError(f"{path} and {other} are both outputs: give each a name of its own")
    for path, kind in outputs:
        check_writable(path, overwrite, kind, inputs)


def check_writable(
    path: Path, overwrite: bool, kind: OutputKind = ANY_FILE, inputs: Iterable[str | Path] = ()
) -> None:
    """Refuse a name whose use would lose anything. `inputs` are the files and folders that are read."""
    if path.is_dir() and kind != BAG:
        raise InputError(f"{path} is a folder, and the output is a file: choose another name")
    for source in inputs:
        if _holds(path, Path(source).expanduser()):
            raise InputError(
                f"{path} would replace the source {source}: it cannot be read and written at once, so choose "
                "another name"
            )
    folder = next(each for each in (*path.parents, Path()) if each.exists())
    if path.name in ("", "..") or not folder.is_dir():
        raise InputError(f"{path} is a folder, or lies in a file: give {kind.name} a name of its own")
    if kind != BAG and _is_part_of_bag(path):
        raise InputError(f"{path} is the name of a bag's file, and the output is not a bag: choose another")
    if not os.path.lexists(path):
        return
    if not overwrite:
        raise InputError(f"{path} exists: choose another name, or pass --overwrite")
    if path.is_dir():
        with bag_lock(path):
            check_only_a_bag(path)
    elif path.exists() and (kind == BAG or not path.is_file() or not kind.includes(_real(path))):
        raise InputError(f"{path} is not {kind.name}, so --overwrite leaves it alone: choose another name")


def listed_files(bag: Path) -> list[Path]:
    """The storage files that a bag's metadata names."""
    metadata = read_yaml(bag / METADATA, _METADATA_BYTES)
    try:
        names = metadata["rosbag2_bagfile_information"]["relative_file_paths"]
        return [bag / PureWindowsPath(name).name for name in names]
    except (KeyError, TypeError):
        raise InputError(f"{METADATA} lists no files") from None


def check_only_a_bag(folder: Path) -> None:
    try:
        own = {METADATA, *(file.name for file in listed_files(folder))}
    except InputError:  # what a recorder leaves when it is killed, or when the disk is full
        own = {f"{_real(folder).name}.mcap", f"{METADATA}.tmp"}
    if others := sorted(each.name for each in folder.iterdir() if each.name not in own or each.is_dir()):
        raise InputError(
            f"{folder} holds other files than a bag's ({', '.join(others[:3])}), so --overwrite leaves it "
            "alone: choose another name, or move them away"
        )


@contextmanager
def bag_lock(folder: Path) -> Iterator[None]:
    """A recorder holds it while it writes. The kernel lets go of it when the process dies."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(f"{folder} is being recorded: stop that run, or choose another name") from None
        yield
    finally:
        os.close(descriptor)


@contextmanager
def whole_output(path: Path, overwrite: bool = False, kind: OutputKind = ANY_FILE) -> Iterator[Path]:
    """Yield an unused path of the same name. The file or bag made there moves to `path` on success."""
    check_writable(path, overwrite, kind)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=f".{path.name}.partial-", dir=path.parent) as folder:
            draft = Path(folder) / path.name
            yield draft
            for file in draft.rglob("*") if draft.is_dir() else [draft]:
                if file.is_file():
                    with file.open("rb") as written:
                        os.fsync(written.fileno())
            check_writable(path, overwrite, kind)  # the work may have taken hours
            move_into_place(draft, path)
    except OSError as error:
        if error.errno not in NO_ROOM:
            raise
        raise OSError(f"{path} was not written: {no_room_advice(error)}") from None


def no_room_advice(error: OSError) -> str:
    """Commands also keep large arrays in temporary files, and the error does not say which disk is full."""
    return f"{error.strerror}; make room on the output's disk and in {tempfile.gettempdir()}, or set TMPDIR"


def move_into_place(draft: Path, path: Path) -> None:
    """What was at `path` is lost, or left beside the draft. A link is replaced, and never its target."""
    if draft.is_dir() and os.path.lexists(path):
        path.rename(draft.with_name(f"{path.name}.replaced"))  # a rename cannot replace a folder
    draft.replace(path)


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))  # unlike `resolve`, it bears a loop of links


def _is_part_of_bag(path: Path) -> bool:
    return path.name == METADATA or path.suffix in STORAGE_SUFFIXES


def _holds(path: Path, source: Path) -> bool:
    """Whether `path` is the source, a folder above it or one of its files as a bag, under any name."""
    if not (path.exists() and source.exists()):
        return False
    parts = filter(_is_part_of_bag, source.iterdir()) if source.is_dir() else ()
    return any(each.exists() and path.samefile(each) for each in (source, *_real(source).parents, *parts))
