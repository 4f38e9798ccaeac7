"""The receiving end of a channel. What it has accepted stays in a cache, which is itself a store."""

import logging
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from beam_tracking_ros.common.errors import InputError
from beam_tracking_ros.fleet.channels import Channel
from beam_tracking_ros.fleet.keys import PublicKey
from beam_tracking_ros.fleet.pointers import Pointer
from beam_tracking_ros.fleet.store import Store, digest, explained

logger = logging.getLogger(__name__)

KEPT_VERSIONS = 2  # the one in use, and the one to roll back to
_DECLINED = "declined"


def state_folder() -> Path:
    """Not under ~/.cache: clearing that must not make a vehicle forget how new its model is."""
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state") / "beamtrack"


@dataclass(frozen=True)
class Release:
    """A verified version."""

    name: str
    pointer: Pointer
    signed: bytes
    content: bytes


class Edge:
    def __init__(
        self, url: str | Path, public_key: str | Path, channel: str, cache: str | Path | None
    ) -> None:
        key = PublicKey.read(public_key)
        self.channel = Channel(Store(url), channel, key)
        # A folder that the user chose may outlive the store's address; the default serves many stores.
        owner = f"{'' if cache else self.channel.store.identity}\n{channel}\n".encode() + key.raw
        folder = Path(cache).expanduser() if cache else state_folder()
        self._cache = Channel(Store(folder / digest(owner)[:16]), channel, key)
        self._accepted: list[Pointer] = []  # the last one, in case the cache cannot be written

    def cached(self) -> Iterator[Release]:
        """The intact versions that were accepted and not declined since, newest first. It needs no store."""
        for pointer in self._kept():
            try:
                yield self._release(self._cache, *self._cache.signed_pointer(pointer.name))
            except InputError as error:
                logger.warning("In the cache %s, %s", self._cache.store.name, error)

    def newest_name(self) -> str | None:
        """The name of the store's pointer in force: all that a poll needs while nothing changes."""
        self.channel.store.check()
        return max(self.channel.pointer_names(), default=None)

    def fetch(self, name: str) -> Release:
        """Verify a pointer and its model. Nothing changes until the caller accepts it."""
        with explained("refused: ", "; publish again, or remove that pointer"):
            pointer, signed = self.channel.signed_pointer(name)
        accepted = max([*self._cache.history(), *self._accepted, pointer], key=lambda each: each.name)
        if accepted != pointer:
            raise InputError(
                f"refused: {self.channel.label(pointer)} of {pointer.time} is older than the accepted "
                f"{accepted.version}; an old pointer is not a rollback: use `beamtrack fleet rollback`"
            )
        try:
            return self._release(self._cache, pointer, signed)
        except InputError:
            with explained("refused: ", "; publish it again"):
                return self._release(self.channel, pointer, signed)

    def accept(self, release: Release) -> None:
        self._accepted = [pointer := release.pointer]
        cache = self._cache.store.create()
        if not cache.holds(pointer.path, release.content):
            cache.write(pointer.path, release.content)
        cache.write(f"{self._cache.folder}/{pointer.name}", release.signed)
        history, kept = self._cache.history(), self._kept()[:KEPT_VERSIONS]
        for old in history[:-1]:  # the newest stays even if declined: older pointers are told by it
            if old not in kept:
                if all(each.path != old.path for each in (*kept, history[-1])):
                    cache.remove(old.path)
                cache.remove(f"{self._cache.folder}/{old.name}")
                cache.remove(f"{_DECLINED}/{old.name}")

    def decline(self, name: str) -> None:
        """Do without this pointer's version, also after a restart."""
        self._cache.store.write(f"{_DECLINED}/{name}", b"")

    def declined(self) -> list[str]:
        return self._cache.store.names(_DECLINED)

    def knows(self, content: bytes) -> bool:
        """Whether a file is a version of this channel."""
        wanted = digest(content)
        return any(each.sha256 == wanted for side in (self._cache, self.channel) for each in side.history())

    def _kept(self) -> list[Pointer]:
        declined = self.declined()
        newest = {each.sha256: each for each in self._cache.history()}.values()
        return sorted((each for each in newest if each.name not in declined), key=lambda p: p.name)[::-1]

    @staticmethod
    def _release(source: Channel, pointer: Pointer, signed: bytes) -> Release:
        return Release(source.label(pointer), pointer, signed, source.content(pointer))
