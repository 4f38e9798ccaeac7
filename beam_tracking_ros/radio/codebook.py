"""Codebooks: which beams there are, where they point and which are neighbours."""

from functools import cached_property
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field, field_serializer, model_validator

from beam_tracking_ros.common.errors import check_limit
from beam_tracking_ros.common.limits import MAX_ARRAYS, MAX_BEAM_ID, MAX_BEAMS
from beam_tracking_ros.common.settings import Settings
from beam_tracking_ros.radio.directions import SAME_ANGLE, repeats, unit_vectors, within_a_turn


class Array(Settings):
    """One of a link's arrays: a base station, or a panel on the vehicle."""

    name: str | None = Field(None, min_length=1)
    codebook: "Codebook | None" = Field(None, description="default: an equal share of the link's beams")
    position: tuple[float, float, float] | None = Field(
        None, description="m in the site frame; on the vehicle, ahead of, left of and above its antenna"
    )
    yaw: float | None = Field(None, description="broadside, counted like site.array_yaw, its default")

    @model_validator(mode="after")
    def _check(self) -> "Array":
        if abs(self.yaw or 0) > 2 * np.pi + 0.02:
            raise ValueError("yaw is in radians; this looks like degrees")
        if self.codebook and (len(self.codebook.parts) > 1 or self.codebook.arrays or self.codebook.far_end):
            raise ValueError("an array's codebook has each direction once, and no arrays or receive beams")
        return self


class Codebook(Settings):
    """A link's beams, array after array. With `receive_beams` > 1, a beam is a pair: tx * receive_beams + rx.

    Everything here counts beams by their place in this list. Only `beam_ids` has the radio's own numbers.
    """

    kind: Literal["indexed", "dft", "sector", "listed", "arrays"] = Field(
        "indexed",
        description="indexed: angles unknown. dft: beam k points at sine -2k/beams, wrapped, and is "
        "oversampled when beams > elements. sector: even angles over `span`, right to left. "
        "listed: `angles`. arrays: each of `arrays` has its own codebook",
    )
    beams: int = Field(ge=2, le=MAX_BEAMS, description="beams of all the tracked arrays")
    elements: int | None = Field(None, ge=1, le=MAX_BEAMS, description="in a row; default: one an angle")
    element_rows: int | None = Field(None, ge=1, le=MAX_BEAMS, description="default: one an elevation")
    span: float = Field(np.pi / 2, gt=0, le=np.pi, description="rad between a sector's outer beams")
    angles: tuple[float, ...] | None = Field(None, description="rad from broadside, anticlockwise, by beam")
    elevations: tuple[float, ...] | None = Field(None, description="rad above the horizon, by beam")
    ids: tuple[Annotated[int, Field(ge=0, le=MAX_BEAM_ID)], ...] | None = Field(
        None, description="the radio's own numbers, by beam or by pair; default: from 0"
    )
    periodic: bool | None = Field(
        None, description="whether the outer beams are neighbours; default: by angle"
    )
    receive_beams: int = Field(1, ge=1, description="beams of the far end, when pairs are tracked")
    receive_codebook: "Codebook | None" = Field(None, description="the far end's; default: DFT beams")
    arrays: tuple[Array, ...] | None = Field(None, min_length=1, max_length=MAX_ARRAYS)

    @model_validator(mode="before")
    @classmethod
    def _as_typed(cls, values: Any) -> Any:
        """What is listed says the kind and the numbers of beams."""
        if not isinstance(values, dict):
            return values
        if isinstance(span := values.get("span"), int | float) and span > 2 * np.pi:
            raise ValueError("span is in radians; this looks like degrees")
        implied: dict[str, Any] = {}
        if isinstance(values.get("ids"), list | tuple):
            implied["beams"] = len(values["ids"])
        if isinstance(values.get("angles"), list | tuple):
            implied |= {"kind": "listed", "beams": len(values["angles"])}
        if values.get("receive_codebook") is not None:
            implied["receive_beams"] = cls.model_validate(values["receive_codebook"]).beams
        if isinstance(arrays := values.get("arrays"), dict):
            numbered = {str(number): array for number, array in arrays.items()}
            if numbered.keys() != set(map(str, range(len(arrays)))):
                raise ValueError("list the arrays, or number them from 0; each may have a `name`")
            values = values | {"arrays": (arrays := [numbered[str(number)] for number in range(len(arrays))])}
        if isinstance(arrays, list | tuple) and (own := [Array.model_validate(a).codebook for a in arrays]):
            if all(own):
                implied |= {"kind": "arrays", "beams": sum(each.beams for each in own if each)}
            elif any(own):
                raise ValueError("give every array a codebook, or none of them")
        return implied | values

    @field_serializer("arrays", mode="wrap")
    def _numbered(self, arrays: Any, dump: Any) -> dict[str, Any] | None:
        """A ROS parameter cannot be a list of groups, and groups keep no order but that of their names."""
        return arrays and {str(number): array for number, array in enumerate(dump(arrays))}

    @model_validator(mode="after")
    def _check(self) -> "Codebook":
        check_limit("beam pairs", self.size, MAX_BEAMS)
        if (self.kind == "listed") != (self.angles is not None):
            raise ValueError("`angles` and kind 'listed' go together")
        for name, values in (("angles", self.angles), ("elevations", self.elevations)):
            if values is not None and len(values) != self.beams:
                raise ValueError(f"{len(values)} {name} for {self.beams} beams")
        if self.angles is not None and max(map(abs, self.angles)) > 2 * np.pi + 1e-6:
            raise ValueError("angles are in radians; these look like degrees")
        if self.elevations is not None and self.kind in ("indexed", "arrays"):
            raise ValueError("`elevations` go beside `angles`")
        if self.elevations is not None and max(map(abs, self.elevations)) > np.pi / 2 + SAME_ANGLE:
            raise ValueError("elevations are in radians above the horizon; these look like degrees")
        if (far := self.receive_codebook) and (far.beams != self.receive_beams or far.far_end):
            raise ValueError(
                f"receive_codebook must have the {self.receive_beams} receive_beams, and no pairs"
            )
        self._check_arrays()
        self._check_ids()
        return self

    def _check_arrays(self) -> None:
        arrays = self.arrays or ()
        own = [array.codebook.beams for array in arrays if array.codebook]
        if (self.kind == "arrays") != bool(own) or (own and sum(own) != self.beams):
            raise ValueError("where the arrays have their own codebooks, leave out kind, beams and angles")
        if own and (self.elements or self.element_rows):
            raise ValueError("give the elements in each array's own codebook")
        if arrays and not own and (self.beams % len(arrays) or self.beams < 2 * len(arrays)):
            raise ValueError(f"{len(arrays)} arrays cannot share {self.beams} beams: give each its codebook")
        names = [array.name for array in arrays if array.name]
        if len(set(names)) < len(names):
            raise ValueError("two arrays have the same name")

    def _check_ids(self) -> None:
        if self.ids is not None and len(self.ids) not in (self.beams, self.size):
            raise ValueError(f"{len(self.ids)} ids for {self.beams} beams")
        if self.ids is not None and any(part.ids for part in self._split):
            raise ValueError("give ids for the link or for its arrays, not both")
        ids, counts = np.unique(self.beam_ids, return_counts=True)
        if counts.max() > 1:
            raise ValueError(f"two beams have the id {ids[counts.argmax()]}: ids must differ across the link")
        check_limit("a beam pair's id", ids[-1], MAX_BEAM_ID)

    def __eq__(self, other: object) -> bool:
        # pydantic would compare the cached arrays too.
        return isinstance(other, Codebook) and self.model_dump() == other.model_dump()

    def __hash__(self) -> int:
        return hash((self.kind, self.beams, self.receive_beams))

    @property
    def size(self) -> int:
        """The length of a report."""
        return self.beams * self.receive_beams

    @property
    def arrays_stated(self) -> tuple[Array, ...]:
        """One for each array, also where the codebook says nothing of it."""
        return self.arrays or (Array(),) * len(self.parts)

    @property
    def parts(self) -> "tuple[Codebook, ...]":
        """The codebook of each array; itself, where it describes one array and no more."""
        return self._split or (self,)

    @cached_property
    def _split(self) -> "tuple[Codebook, ...]":
        if self.arrays and self.kind == "arrays":
            return tuple(array.codebook for array in self.arrays if array.codebook)
        count = len(self.arrays or ())
        if not count and self.angles is not None:
            count = repeats(unit_vectors(self.angles, self.elevations or 0.0))
        if count <= 1:
            return ()
        shared = self.model_dump(include={"kind", "elements", "element_rows", "span"})
        each, listed = (
            self.beams // count,
            self.model_dump(include={"angles", "elevations"}, exclude_none=True),
        )
        return tuple(
            Codebook(
                **shared, beams=each, **{name: row[first : first + each] for name, row in listed.items()}
            )
            for first in range(0, self.beams, each)
        )

    @cached_property
    def array_of(self) -> np.ndarray:
        """(size,) the number of each beam's array, from 0."""
        return np.repeat(np.arange(len(self.parts)), [part.beams * self.receive_beams for part in self.parts])

    @cached_property
    def far_end(self) -> "Codebook | None":
        """The receive beams, where pairs are tracked."""
        if self.receive_beams == 1:
            return None
        return self.receive_codebook or Codebook(kind="dft", beams=self.receive_beams)

    @cached_property
    def beam_ids(self) -> np.ndarray:
        """(size,) the radio's own numbers. A pair's is listed, or tx * (the highest rx + 1) + rx."""
        ids = np.array(self.ids or range(self.beams))
        if self.ids is None and self._split:
            places = np.split(ids, np.cumsum([part.beams for part in self.parts[:-1]], dtype=int))
            ids = np.concatenate([part.ids or own for part, own in zip(self.parts, places, strict=True)])
        if self.far_end is None or len(ids) == self.size:
            return ids
        return np.add.outer(ids * (self.far_end.beam_ids.max() + 1), self.far_end.beam_ids).ravel()

    @cached_property
    def wraps(self) -> bool:
        """Whether the first and last beams by rank are neighbours. Each of `parts` says so of its own."""
        if self.periodic is not None:
            return self.periodic
        if self._split:
            return len(self.parts) == 1 and self.parts[0].wraps
        if self.angles is None:
            return self.kind == "dft"
        ordered = np.sort(self.angles)
        return bool(2 * np.pi - np.ptp(ordered) < 1.5 * np.diff(ordered).max() and np.ptp(ordered) > np.pi)

    @cached_property
    def beam_angles(self) -> np.ndarray | None:
        """(beams,) rad from the broadside of each beam's own array, or None where any is unknown."""
        if self._split:
            known = [part.beam_angles for part in self.parts if part.beam_angles is not None]
            return np.concatenate(known) if len(known) == len(self.parts) else None
        if self.kind == "dft":
            return np.arcsin((1 - 2 * np.arange(self.beams) / self.beams) % 2 - 1)
        if self.kind == "sector":
            return np.linspace(-self.span / 2, self.span / 2, self.beams)
        return None if self.angles is None else np.array(self.angles)

    @cached_property
    def beam_elevations(self) -> np.ndarray | None:
        """(beams,) rad above the horizon, or None where no array states them."""
        if not any(part.elevations for part in self.parts):
            return None
        return np.concatenate([part.elevations or np.zeros(part.beams) for part in self.parts])

    @cached_property
    def ranks(self) -> np.ndarray:
        """(size,) each beam's place by array, then angle, then elevation; by index without angles."""
        angles, elevations = self.beam_angles, self.beam_elevations
        if self._split:
            arrays = self.array_of[:: self.receive_beams]
            order = np.lexsort((np.concatenate([part.ranks for part in self.parts]), arrays))
        elif angles is None:
            order = np.arange(self.beams)
        elif elevations is None or not np.ptp(elevations):
            order = np.argsort(angles, kind="stable")
        else:
            order = np.lexsort((elevations, np.rint(angles / SAME_ANGLE)))
        return np.repeat(np.argsort(order), self.receive_beams)

    @cached_property
    def directions(self) -> np.ndarray:
        """(size, 3) unit vectors, each in its own array's frame; zero where unknown."""
        vectors = [
            np.zeros((part.beams, 3))
            if part.beam_angles is None
            else unit_vectors(part.beam_angles, part.elevations or 0.0)
            for part in self.parts
        ]
        return np.repeat(np.concatenate(vectors), self.receive_beams, axis=0).astype(np.float32)

    def replaced(self, **changes: Any) -> "Codebook":
        """Unlike `model_copy`, it checks the result and takes no cached array along."""
        return Codebook(**self.model_dump() | changes)

    def _with_parts(self, parts: "list[Codebook]", **changes: Any) -> "Codebook":
        stated = self.arrays_stated
        arrays = [old.model_copy(update={"codebook": part}) for old, part in zip(stated, parts, strict=True)]
        moved = dict.fromkeys(("angles", "elevations", "elements", "element_rows"))
        return self.replaced(kind="arrays", arrays=arrays, **moved, **changes)

    def as_one_array(self) -> "Codebook":
        """Listed `angles` as one array's, even if they repeat in runs."""
        return self.replaced(arrays=[Array()]) if len(self.parts) > 1 else self

    def in_rank_order(self) -> "Codebook":
        """The same beams, listed and numbered by rank."""
        if self._split:
            return self._with_parts([part.in_rank_order() for part in self.parts], ids=None)
        if self.beam_angles is None:
            return self.replaced(ids=None)
        order = np.argsort(self.ranks[:: self.receive_beams])
        elevations = self.elevations and np.array(self.elevations)[order].tolist()
        angles = self.beam_angles[order].tolist()
        return self.replaced(
            kind="listed", angles=angles, elevations=elevations, ids=None, periodic=self.wraps
        )

    def numbered_like(self, other: "Codebook") -> "Codebook":
        """The same beams, place by place under the ids of `other`, if it states any."""
        if not (other.ids or any(part.ids for part in other.parts)):
            return self
        ids = other.beam_ids.tolist()
        if self.kind != "arrays":
            return self.replaced(ids=ids)
        return self._with_parts([part.replaced(ids=None) for part in self.parts], ids=ids)

    def turned_like(self, other: "Codebook | None" = None) -> "Codebook":
        """The same beams, with whole turns taken out of their angles: 330 degrees becomes -30.

        The order of the beams follows from their angles, and a model keeps the order that it learnt. So where
        `other`, a model's codebook, has these beams, they take the turns that they have there. If it has them
        in one array, so has the result, unless this codebook states its arrays.
        """
        if self.kind == "arrays":
            models = (
                other.parts if other and len(other.parts) == len(self.parts) else [None] * len(self.parts)
            )
            return self._with_parts(
                [part.turned_like(own) for part, own in zip(self.parts, models, strict=True)]
            )
        if self.angles is None:
            return self
        angles = np.array(self.angles)
        if other is not None and other.angles is not None and other.beams == self.beams:
            theirs = within_a_turn(angles, min(other.angles) - SAME_ANGLE)
            if np.allclose(np.sort(theirs), np.sort(other.angles), atol=SAME_ANGLE):
                turned = self.replaced(angles=theirs.tolist())
                return turned if self.arrays or len(other.parts) > 1 else turned.as_one_array()
        signed = within_a_turn(angles, -np.pi + SAME_ANGLE)
        # A sector that looks backwards would be torn in two at 180 degrees.
        is_torn = np.ptp(angles) <= np.pi < np.ptp(signed)
        if is_torn or np.abs(angles).max() <= np.pi + SAME_ANGLE:
            return self
        return self.replaced(angles=signed.tolist())

    def same_beams(self, other: "Codebook") -> bool:
        """Whether both have the same beams, in whatever order and under whatever ids."""
        if (self.beams, self.receive_beams) != (other.beams, other.receive_beams):
            return False
        if self.beam_angles is None or other.beam_angles is None:
            return np.array_equal(self.ranks, other.ranks)
        return np.allclose(self._aims_by_rank, other._aims_by_rank, atol=SAME_ANGLE)

    @cached_property
    def _aims_by_rank(self) -> np.ndarray:
        """(beams, 3) each beam's array, angle and elevation."""
        elevations = np.zeros(self.beams) if self.beam_elevations is None else self.beam_elevations
        aims = np.c_[self.array_of[:: self.receive_beams], self.beam_angles, elevations]
        return aims[np.argsort(self.ranks[:: self.receive_beams])]

    def rank_difference(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """first - second in ranks, the short way round where the codebook wraps."""
        difference = first - second
        return difference - self.beams * np.rint(difference / self.beams) if self.wraps else difference

    def neighbours(self, offsets: np.ndarray) -> np.ndarray:
        """(size, offsets) the beam so many ranks from each beam, with the same rx; -1 past an edge."""
        by_rank = np.argsort(self.ranks[:: self.receive_beams])
        ranks = self.ranks[:, None] + offsets
        beams = by_rank[ranks % self.beams] * self.receive_beams
        beams += np.arange(self.size)[:, None] % self.receive_beams
        return beams if self.wraps else np.where((ranks >= 0) & (ranks < self.beams), beams, -1)
