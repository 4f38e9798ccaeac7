"""A channel: the versions that were published to it, of which the last is in force."""

import logging
import re
import time
from contextlib import suppress
from typing import Any

from beam_tracking_ros.common.errors import InputError
from beam_tracking_ros.fleet.keys import PrivateKey, PublicKey
from beam_tracking_ros.fleet.pointers import POINTER_BYTES, POINTER_NAME, Pointer
from beam_tracking_ros.fleet.store import Store, StoreError, digest, explained
from beam_tracking_ros.tracking.model.file import ModelFile
from beam_tracking_ros.tracking.model.model import Model

logger = logging.getLogger(__name__)

CHANNEL_NAME = r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}"


def runnable(content: bytes, name: str, device: str = "cpu") -> Model:
    """The model in a file's bytes, after it has run one frame."""
    model = Model(ModelFile.read(content, name), name, device)
    if not model.trained:
        raise InputError(f"{name} knows no site: give a model that was trained or adapted")
    return model


class Channel:
    """Takes only what `key` verifies. Without one it takes everything, which is only for display."""

    def __init__(self, store: Store, name: str, key: PublicKey | None) -> None:
        if not re.fullmatch(CHANNEL_NAME, name):
            raise InputError(f"'{name}' cannot name a channel: use up to 64 letters, digits and _.-")
        self.store, self.name, self.key = store, name, key
        self.folder = f"channels/{name}"

    def pointer_names(self) -> list[str]:
        """Oldest first, genuine or not."""
        return [name for name in self.store.names(self.folder) if POINTER_NAME.fullmatch(name)]

    def signed_pointer(self, name: str) -> tuple[Pointer, bytes]:
        path = f"{self.folder}/{name}"
        content = self.store.read(path, POINTER_BYTES) or b""
        pointer = Pointer.from_signed(content, self.key, path)
        if pointer.channel != self.name:
            raise InputError(f"{path} was signed for the channel '{pointer.channel}'")
        if pointer.name != name:
            raise InputError(f"{path} is an old pointer under a new name, not a rollback")
        return pointer, content

    def history(self) -> list[Pointer]:
        """The genuine pointers, oldest first."""
        pointers = []
        for name in self.pointer_names():
            try:
                pointers.append(self.signed_pointer(name)[0])
            except StoreError:
                raise
            except InputError as error:
                logger.debug("Left out: %s", error)
        return pointers

    def content(self, pointer: Pointer) -> bytes:
        content = self.store.read(pointer.path, pointer.size + 1)
        if content is None or digest(content) != pointer.sha256:
            fault = "missing" if content is None else "damaged: it is not the file that was signed"
            raise InputError(f"version {pointer.version} is {fault}")
        return content

    def label(self, pointer: Pointer) -> str:
        return f"{self.name}@{pointer.version}"

    def publish(self, content: bytes, key: PrivateKey) -> Pointer:
        """Publishing the version in force again only repairs its file."""
        history = self.history()
        pointer = self._next(history, action="publish", sha256=digest(content), size=len(content))
        if not self.store.holds(pointer.path, content):
            self.store.write(pointer.path, content)
            self.content(pointer)
        names = self.pointer_names()
        if history and history[-1].sha256 == pointer.sha256 and names[-1:] == [history[-1].name]:
            return history[-1]
        if names and not history:
            logger.warning("Nothing in '%s' is signed with this key: vehicles need its .pub file", self.name)
        return self._point(pointer, key)

    def roll_back(self, key: PrivateKey, version: str | None = None) -> Pointer:
        """To `version`, or to the one before. Rolling back again goes further back."""
        history = self.history()
        if version is None:
            targets = _lineage(history)[-2:-1]
        else:
            targets = list({p.sha256: p for p in history if p.sha256.startswith(version.lower())}.values())
        if len(targets) != 1:
            wanted = "earlier version" if version is None else f"single version '{version}'"
            raise InputError(
                f"'{self.name}' has no {wanted} signed with this key: see `beamtrack fleet status`"
            )
        with explained(way_out="; publish it again, or name another version with --to"):
            self.content(target := targets[0])
        pointer = self._next(history, action="rollback", sha256=target.sha256, size=target.size)
        return self._point(pointer, key)

    def _next(self, history: list[Pointer], **target: Any) -> Pointer:
        sequence = max(time.time_ns() // 1000, history[-1].sequence + 1 if history else 0)
        return Pointer(channel=self.name, sequence=sequence, **target)

    def _point(self, pointer: Pointer, key: PrivateKey) -> Pointer:
        self.store.write(f"{self.folder}/{pointer.name}", pointer.signed(key))
        with suppress(StoreError):  # it is published by now
            if later := [name for name in self.pointer_names() if name > pointer.name]:
                logger.warning("%s/%s is later, and stays in force", self.folder, later[-1])
        return pointer


def _lineage(history: list[Pointer]) -> list[Pointer]:
    """The versions that led to the one in force, without those that a rollback undid."""
    lineage: list[Pointer] = []
    for pointer in history:
        places = [index for index, each in enumerate(lineage) if each.sha256 == pointer.sha256]
        if places and (pointer.action == "rollback" or places[-1] == len(lineage) - 1):
            del lineage[places[-1] :]
        lineage.append(pointer)
    return lineage
