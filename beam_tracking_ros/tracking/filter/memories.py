"""The site memories of a process, by site, and the file that keeps them across restarts."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar, cast

import numpy as np

from beam_tracking_ros.common.errors import InputError
from beam_tracking_ros.radio.codebook import Codebook
from beam_tracking_ros.sensing.site import Site
from beam_tracking_ros.tracking.candidates.view_map import ViewMap
from beam_tracking_ros.tracking.filter.memory import LIVE_BATCH, SiteMemory
from beam_tracking_ros.tracking.inputs.features import Arrays
from beam_tracking_ros.tracking.lines.neighbours import MOST_BEAMS, Neighbours
from beam_tracking_ros.tracking.model.card import KnownSite, ModelCard
from beam_tracking_ros.tracking.model.file import ModelFile

MOST_MEMORIES = 64  # one for each line and view at each site; the one that was used longest ago goes first
_PRESET = "site memory"

Part = TypeVar("Part", SiteMemory, ViewMap, Neighbours)
_Held = tuple[KnownSite, str, SiteMemory | ViewMap | Neighbours]  # with a digest of the rig


class SiteMemories:
    """Beams at other angles, or the same ones on a vehicle, count as another site."""

    def __init__(self) -> None:
        self._held: list[_Held] = []

    def at(
        self,
        site: Site,
        codebook: Codebook,
        line: tuple[int, int],
        first: Arrays | None = None,
        replace: bool = False,
    ) -> SiteMemory:
        """Of one `line` of the codebook, given by its number and its size.

        A new memory starts from `first`, a model's own. With `replace`, so does an old one.
        """
        memory, is_new = self._part(site, codebook, line, lambda: SiteMemory(1, line[1], LIVE_BATCH))
        if first and (replace or is_new):
            memory.fill(first)
        return memory

    def view_at(self, site: Site, codebook: Codebook, view: str, array: int) -> ViewMap:
        """Of one sensor and one array."""
        return self._part(site, codebook, (view, array), ViewMap)[0]

    def neighbours_at(self, site: Site, codebook: Codebook, array: int, size: int) -> Neighbours:
        return self._part(site, codebook, (f"order of {size}", array), lambda: Neighbours(size))[0]

    def _part(
        self, site: Site, codebook: Codebook, name: tuple[int | str, int], blank: Callable[[], Part]
    ) -> tuple[Part, bool]:
        """The part, and whether it is new."""
        angles = codebook.beam_angles
        beams = (codebook.beams, codebook.receive_beams, bool(site.array_on_vehicle), name)
        rig = hashlib.sha256(
            repr((beams, None if angles is None else np.sort(angles).round(3).tolist())).encode()
        )
        key = rig.hexdigest()[:16]
        found: _Held | None = next(
            (each for each in self._held if each[1] == key and each[0].matches(site) is not False), None
        )
        memory = cast(Part, found[2]) if found else blank()
        known = KnownSite(name=site.name, base_station=site.base_station)
        if found:
            known = found[0].model_copy(update=known.model_dump(exclude_none=True))
        self._held = [
            *(each for each in self._held[1 - MOST_MEMORIES :] if each is not found),
            (known, key, memory),
        ]
        return memory, not found

    def forget(self) -> None:
        for _, _, memory in self._held:
            memory.forget()

    def snapshot(self) -> ModelFile:
        """A copy to write, perhaps from another thread. On disk it is a model file without networks."""
        card = ModelCard(
            preset=_PRESET, step=1, codebook=None, sites=tuple(known for known, _, _ in self._held)
        )
        arrays = {
            f"sites/{index}/memory/{key}/{name}": array[0].copy()
            for index, (_, key, memory) in enumerate(self._held)
            for name, array in memory.arrays.items()
        }
        return ModelFile(card, {}, arrays)

    def write(self, path: Path) -> None:
        self.snapshot().write(path, overwrite=True)

    @classmethod
    def read(cls, path: Path) -> "SiteMemories":
        """Empty if there is no such file yet. Any other kind of file is refused, and so never replaced."""
        memories = cls()
        if not path.exists():
            return memories
        advice = f"{path} is not a site memory: name another memory_file"
        try:
            file = ModelFile.read(path, str(path))
            if file.card.preset != _PRESET:
                raise InputError(advice)
            for index, known in enumerate(file.card.sites[-MOST_MEMORIES:]):
                parts = [
                    (name.split("/"), array)
                    for name, array in file.arrays.items()
                    if name.startswith(f"sites/{index}/")
                ]
                arrays = {words[4]: array for words, array in parts}
                memory = _blank_for(arrays)
                memory.fill(arrays)
                memories._held.append((known, parts[0][0][3], memory))
        except (KeyError, IndexError, ValueError, OSError) as error:
            raise InputError(f"{advice} ({error})" if str(error) != advice else advice) from None
        return memories


def _blank_for(arrays: Arrays) -> SiteMemory | ViewMap | Neighbours:
    if "sweeps" in arrays:
        return Neighbours(min(arrays["sweeps"].shape[0], MOST_BEAMS))
    return ViewMap() if "view" in arrays else SiteMemory(1, arrays["gain"].shape[1], LIVE_BATCH)
