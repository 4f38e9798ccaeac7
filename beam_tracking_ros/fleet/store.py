"""The store that cloud and edge share: a folder, or any other fsspec URL.

    store.json                        the format version
    models/<sha256>.beam              a version
    channels/<channel>/<name>.json    signed pointers; the last by name is in force
    parts/<sha256>                    a piece of a bag's file
    bags/<sha256>.json                which pieces make a bag

Every name but the first follows from the content, and a file is written after those that it refers to. So
writers need neither locks nor conditional writes, which many object stores lack.
"""

import hashlib
import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from beam_tracking_ros.common.errors import InputError, require
from beam_tracking_ros.common.outputs import whole_output
from beam_tracking_ros.fleet.credentials import check_store_url, scrubbed

STORE_FORMAT = 1
MARKER = "store.json"
DIGEST = r"[0-9a-f]{64}"
_MARKER_BYTES = 65_536


class StoreError(InputError):
    """The store cannot be reached. It says nothing of what the store holds."""


@contextmanager
def explained(cause: str = "", way_out: str = "") -> Iterator[None]:
    """Put words around a fault in what the store holds."""
    try:
        yield
    except StoreError:
        raise
    except InputError as error:
        raise InputError(f"{cause}{error}{way_out}") from None


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def parsed(content: bytes, name: str) -> dict[str, Any]:
    try:
        values = json.loads(content)
    except (ValueError, RecursionError):
        values = None
    if not isinstance(values, dict):
        raise InputError(f"{name} is damaged: it is not a JSON object")
    return values


def check_format(values: dict[str, Any], name: str) -> None:
    if isinstance(version := values.get("format"), int) and version > STORE_FORMAT:
        raise InputError(
            f"{name} has the newer format {version}; this release reads {STORE_FORMAT}: upgrade the package"
        )


class Store:
    """Makes no connection until it is used."""

    def __init__(self, url: str | Path) -> None:
        url = check_store_url(str(url))
        if not url.strip():
            raise InputError("the store's URL is empty: give a folder, or a URL such as s3://bucket/fleet")
        fsspec = require("fsspec", "fleet")
        protocols = re.findall(r"(\w+)(?:::|://)", url)  # fsspec chains them with ::
        if {"s3", "s3a"} & set(protocols):
            require("s3fs", "fleet")
            # Else, without keys, botocore asks the cloud's metadata address for some, on any machine.
            os.environ.setdefault("AWS_EC2_METADATA_DISABLED", "true")
        self._url, self.name = url, scrubbed(url)
        with self._reaching():
            for protocol in protocols:
                fsspec.get_filesystem_class(protocol)  # a mistyped one is better told now
            self.folder = Path(self._connection[1]) if set(protocols) <= {"file", "local"} else None
        self.identity = str(self.folder or url.rstrip("/"))

    @cached_property
    def _connection(self) -> tuple[Any, str]:
        """The file system and the store's path in it. Some, such as SFTP, connect as they are made."""
        return require("fsspec", "fleet").core.url_to_fs(self._url, skip_instance_cache=True)

    @property
    def _files(self) -> Any:
        files = self._connection[0]
        files.invalidate_cache()  # others write to the store too
        return files

    def check(self, way_out: str = "check the URL, or publish or upload to it") -> "Store":
        """Make sure that it is a store of a format that this release reads."""
        if (marker := self.read(MARKER, _MARKER_BYTES)) is None:
            raise StoreError(f"there is no store at {self.name}: {way_out}")
        check_format(parsed(marker, f"{self.name}/{MARKER}"), f"the store {self.name}")
        return self

    def create(self) -> "Store":
        """Begin a store, unless there is one. The write makes its folders, but never a bucket."""
        if not self.size(MARKER):
            self.write(MARKER, json.dumps({"format": STORE_FORMAT}).encode())
        return self.check()

    def check_outside(self, output: Path) -> None:
        """A model that is written over one of the store's own files would break every vehicle's update."""
        if self.folder and output.exists() and self.folder.resolve() / "models" in output.resolve().parents:
            raise InputError(f"{output} belongs to the store: choose another name")

    def size(self, name: str) -> int | None:
        with self._reaching(), suppress(FileNotFoundError):
            return int(self._files.info(self._path(name))["size"])
        return None

    def read(self, name: str, limit: int) -> bytes | None:
        """At most `limit` bytes, so that a file cannot exhaust the memory; None if it is missing."""
        if not (size := self.size(name)):
            return None if size is None else b""  # S3 refuses any range of an empty object
        with self._reaching(), suppress(FileNotFoundError):
            return self._files.cat_file(self._path(name), start=0, end=min(size, limit))
        return None

    def holds(self, name: str, content: bytes) -> bool:
        """Reads the file back."""
        return self.read(name, len(content) + 1) == content

    def write(self, name: str, content: bytes) -> None:
        with self._reaching():
            if self.folder is not None:
                with whole_output(self.folder / name, overwrite=True) as draft:
                    draft.write_bytes(content)
                return
            if not getattr(self._files, "async_impl", False):  # those are object stores, without folders
                self._files.makedirs(self._path(name).rpartition("/")[0], exist_ok=True)
            self._files.pipe_file(self._path(name), content)

    def names(self, folder: str) -> list[str]:
        """The entries of a folder, sorted, without the drafts of unfinished writes."""
        paths = []
        with self._reaching(), suppress(FileNotFoundError):
            paths = self._files.ls(self._path(folder), detail=False)
        names = {path.rstrip("/").rpartition("/")[2] for path in paths}
        return sorted(name for name in names if not name.startswith("."))

    def remove(self, name: str) -> None:
        with self._reaching(), suppress(FileNotFoundError):
            self._files.rm_file(self._path(name))

    def _path(self, name: str) -> str:
        return f"{self._connection[1].rstrip('/')}/{name}"

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # each file system has errors of its own
            self.__dict__.pop("_connection", None)  # the next use connects afresh
            cause = scrubbed(str(error) or type(error).__name__).rstrip(".")
            raise StoreError(
                f"the store {self.name} cannot be used ({cause}): check the URL, the connection and the "
                "credentials"
            ) from None
