"""Bags in the store. Files travel in pieces named by their content, so nothing is sent twice."""

import json
import re
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from pydantic import Field

from beam_tracking_ros.common.errors import InputError
from beam_tracking_ros.common.outputs import BAG, METADATA, STORAGE_SUFFIXES, whole_output
from beam_tracking_ros.common.settings import Settings, validated
from beam_tracking_ros.fleet.store import DIGEST, STORE_FORMAT, Store, check_format, digest, parsed
from beam_tracking_ros.recordings.storage.mcap_file import MCAP_MAGIC
from beam_tracking_ros.recordings.storage.recording import Recording

PART_BYTES = 8 * 2**20  # the most that a broken connection wastes
MANIFEST_BYTES = 16 * 2**20
QUIET_SECONDS = 300  # after which an unfinished bag is taken to be cut off, and no longer being recorded

FileName = Annotated[str, Field(pattern=r"^[^./\\\x00][^/\\\x00]*$", max_length=255)]
Digest = Annotated[str, Field(pattern=f"^{DIGEST}$")]


class Manifest(Settings):
    format: int = STORE_FORMAT
    name: str
    size: int
    files: dict[FileName, tuple[Digest, ...]] = Field(min_length=1)

    @property
    def identity(self) -> str:
        """Of the messages alone, so that a renamed copy is the same bag."""
        contents = sorted(parts for name, parts in self.files.items() if name != METADATA)
        return digest(json.dumps(contents).encode())


@dataclass(frozen=True)
class Upload:
    bag: Path
    outcome: str
    sent_bytes: int = 0
    failed: bool = False


def find_bags(sources: Sequence[Path]) -> list[Path]:
    """Each source is a bag, or a folder of bags such as the one that labelled frames are recorded to."""
    bags = []
    for source in sources:
        if not source.exists():
            raise InputError(f"{source} does not exist: give a bag, or a folder of bags")
        if source.is_file() or _is_bag_folder(source):
            bags.append(source.parent if source.name == METADATA else source)
        else:
            entries = [each for each in sorted(source.iterdir()) if not each.name.startswith(".")]
            bags += [each for each in entries if _is_storage(each) or _is_bag_folder(each)]
    return list({bag.resolve(): bag for bag in bags}.values())


def upload_bag(store: Store, bag: Path, delete: bool) -> Upload:
    """With `delete`, the bag goes once every byte has been read back from the store."""
    files, before = _files(bag), _signs_of_change(bag)
    finished = _is_finished(bag)
    if not finished and time.time() - max(file.stat().st_mtime for file in files) < QUIET_SECONDS:
        return Upload(bag, "left for later: it is still being recorded")
    Recording(bag).close()  # refuses what is not a bag

    sent = 0
    parts: dict[str, list[str]] = {file.name: [] for file in files}
    for file in files:
        for part in _parts(file):
            parts[file.name].append(name := digest(part))
            sent += _put(store, f"parts/{name}", part, verify=delete)
    if _signs_of_change(bag) != before:
        return Upload(bag, "left for later: it changed while it was sent", sent)
    size = sum(file.stat().st_size for file in files)
    manifest = validated(Manifest, {"name": bag.resolve().name, "size": size, "files": parts}, bag)
    new = store.size(listing := f"bags/{manifest.identity}.json") is None
    _put(store, listing, manifest.model_dump_json().encode(), verify=True)

    outcome = "stored" if new else "already stored"
    if delete and not finished:  # a paused recorder may yet write to it
        return Upload(bag, f"{outcome}; kept, because it is unfinished", sent)
    if delete:
        _delete(bag, files)
    return Upload(bag, outcome + "; verified and deleted" * delete, sent)


def stored_bags(store: Store) -> list[str]:
    return [name.removesuffix(".json") for name in store.names("bags") if name.endswith(".json")]


def read_manifest(store: Store, identity: str) -> Manifest:
    path = f"bags/{identity}.json"
    check_format(values := parsed(store.read(path, MANIFEST_BYTES) or b"", path), path)
    manifest = validated(Manifest, values, f"{path} is damaged")
    if manifest.identity != identity:
        raise InputError(f"{path} is damaged: it lists other pieces than its name says")
    return manifest


def download_bag(store: Store, identity: str, folder: Path) -> Path:
    """The bag's path under `folder`. One that is there already is not fetched again."""
    manifest, target = read_manifest(store, identity), folder / identity[:16]
    if not target.exists():
        with whole_output(target, kind=BAG) as draft:
            draft.mkdir()
            for name, parts in manifest.files.items():
                with (draft / name).open("wb") as file:
                    for part in parts:
                        content = store.read(f"parts/{part}", PART_BYTES)
                        if content is None or digest(content) != part:
                            raise InputError(f"a piece of the bag {manifest.name} is damaged or missing")
                        file.write(content)
    return target / next(iter(manifest.files)) if len(manifest.files) == 1 else target


def _put(store: Store, name: str, content: bytes, verify: bool) -> int:
    """The bytes sent. Reading back doubles the traffic, so without `verify` the size must do."""

    def arrived() -> bool:
        return store.holds(name, content) if verify else store.size(name) == len(content)

    if arrived():
        return 0
    store.write(name, content)
    if not arrived():
        raise InputError(f"the store {store.name} does not give back what was sent as {name}: try again")
    return len(content)


def _parts(file: Path) -> Iterator[bytes]:
    with file.open("rb") as stream:
        while part := stream.read(PART_BYTES):
            yield part


def _is_storage(path: Path) -> bool:
    return path.suffix in STORAGE_SUFFIXES and not path.name.startswith(".") and path.is_file()


def _is_bag_folder(path: Path) -> bool:
    """Without metadata, rosbag2's file names tell an unfinished bag from a folder of single-file bags."""
    if not path.is_dir():
        return False
    stored = [each for each in path.iterdir() if _is_storage(each)]
    named = all(re.match(rf"{re.escape(path.resolve().name)}(_\d+)?\.", each.name) for each in stored)
    return bool(stored) and (named or (path / METADATA).is_file())


def _is_finished(bag: Path) -> bool:
    if bag.is_dir():
        return (bag / METADATA).is_file()
    if bag.suffix == ".mcap":
        with bag.open("rb") as file:
            file.seek(max(bag.stat().st_size - len(MCAP_MAGIC), len(MCAP_MAGIC)))
            return file.read() == MCAP_MAGIC
    return not any(bag.with_name(bag.name + suffix).exists() for suffix in ("-wal", "-journal"))


def _files(bag: Path) -> list[Path]:
    """Only the recording: whatever else lies in its folder is neither sent nor deleted."""
    if bag.is_file():
        return [bag]
    return [each for each in sorted(bag.iterdir()) if each.name == METADATA or _is_storage(each)]


def _signs_of_change(bag: Path) -> list[tuple[str, int, int]]:
    return [(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in _files(bag)]


def _delete(bag: Path, files: list[Path]) -> None:
    # The metadata goes last: without it, what a kill leaves would look like an unfinished recording.
    for file in sorted(files, key=lambda file: file.name == METADATA):
        file.unlink()
    with suppress(OSError):  # it was a file, or holds other files
        bag.rmdir()
