"""Codebooks: which beams there are, where they point and which are neighbours."""

from functools import cached_property
from typing import Any, Literal

import numpy as np
from pydantic import Field, model_validator

from beam_tracking_ros.common.errors import InputError, check_limit
from beam_tracking_ros.common.limits import MAX_BEAMS
from beam_tracking_ros.common.settings import Settings
from beam_tracking_ros.radio.arrays import steering

_SAME_ANGLE = 1e-3  # rad; files round their angles


def _within_a_turn(angles: np.ndarray, lowest: float) -> np.ndarray:
    return angles - 2 * np.pi * np.floor((angles - lowest) / (2 * np.pi))


class Codebook(Settings):
    """The tracked array's beams. With `receive_beams` > 1, a beam is the pair tx * receive_beams + rx."""

    kind: Literal["indexed", "dft", "sector", "listed"] = Field(
        "indexed",
        description="indexed: angles unknown. dft: beam k points at sine -2k/beams, wrapped, and is "
        "oversampled when beams > elements. sector: even angles over `span`, right to left. listed: `angles`",
    )
    beams: int = Field(ge=2, le=MAX_BEAMS, description="beams of the tracked array")
    elements: int | None = Field(None, ge=1, le=MAX_BEAMS, description="array elements; default: `beams`")
    span: float = Field(np.pi / 2, gt=0, le=np.pi, description="rad between a sector's outer beams")
    angles: tuple[float, ...] | None = Field(None, description="rad from broadside, anticlockwise, by beam")
    periodic: bool | None = Field(
        None, description="whether the outer beams are neighbours; default: by angle"
    )
    receive_beams: int = Field(1, ge=1, description="DFT beams of the far end, when pairs are tracked")

    @model_validator(mode="before")
    @classmethod
    def _as_typed(cls, values: Any) -> Any:
        """A list of angles says the rest."""
        if not isinstance(values, dict):
            return values
        if isinstance(span := values.get("span"), int | float) and span > 2 * np.pi:
            raise ValueError("span is in radians; this looks like degrees")
        listed = isinstance(values.get("angles"), list | tuple)
        return {"kind": "listed", "beams": len(values["angles"])} | values if listed else values

    @model_validator(mode="after")
    def _check(self) -> "Codebook":
        check_limit("beam pairs", self.size, MAX_BEAMS)
        if (self.kind == "listed") != (self.angles is not None):
            raise ValueError("`angles` and kind 'listed' go together")
        if self.angles is not None and len(self.angles) != self.beams:
            raise ValueError(f"{len(self.angles)} angles for {self.beams} beams")
        if self.angles is not None and max(map(abs, self.angles)) > 2 * np.pi + 1e-6:
            raise ValueError("angles are in radians; these look like degrees")
        return self

    def __eq__(self, other: object) -> bool:
        # pydantic would compare the cached arrays too.
        return isinstance(other, Codebook) and self.model_dump() == other.model_dump()

    def __hash__(self) -> int:
        return hash((self.kind, self.beams, self.receive_beams))

    @classmethod
    def from_patterns(cls, patterns: np.ndarray, angles: np.ndarray) -> "Codebook":
        """A codebook from measured linear gains (beams, angles): a beam points at its main lobe's centre."""
        peaks = patterns.argmax(axis=1)
        centres = []
        for pattern, peak in zip(patterns, peaks, strict=True):
            lobes = np.cumsum(pattern < pattern[peak] / 2)
            main_lobe = (lobes == lobes[peak]) & (pattern >= pattern[peak] / 2)
            centres.append(float(np.average(angles[main_lobe], weights=pattern[main_lobe])))
        return cls(kind="listed", beams=len(centres), angles=tuple(centres))

    @property
    def size(self) -> int:
        """The length of a report."""
        return self.beams * self.receive_beams

    @cached_property
    def wraps(self) -> bool:
        """Whether the first and last beams by angle are neighbours."""
        if self.periodic is not None:
            return self.periodic
        if self.angles is None:
            return self.kind == "dft"
        ordered = np.sort(self.angles)
        return bool(2 * np.pi - np.ptp(ordered) < 1.5 * np.diff(ordered).max() and np.ptp(ordered) > np.pi)

    @cached_property
    def beam_angles(self) -> np.ndarray | None:
        """(beams,) rad from broadside, or None where unknown."""
        if self.kind == "dft":
            return np.arcsin((1 - 2 * np.arange(self.beams) / self.beams) % 2 - 1)
        if self.kind == "sector":
            return np.linspace(-self.span / 2, self.span / 2, self.beams)
        return None if self.angles is None else np.array(self.angles)

    @cached_property
    def ranks(self) -> np.ndarray:
        """(size,) each beam's place in the order of angles; its index where no angles are known."""
        angles = self.beam_angles
        ranks = np.arange(self.beams) if angles is None else np.argsort(np.argsort(angles, kind="stable"))
        return np.repeat(ranks, self.receive_beams)

    @cached_property
    def directions(self) -> np.ndarray:
        """(size, 3) unit vectors in the array's frame; zero where unknown."""
        angles = self.beam_angles
        if angles is None:
            return np.zeros((self.size, 3), np.float32)
        vectors = np.stack([np.cos(angles), np.sin(angles), np.zeros(self.beams)], axis=1)
        return np.repeat(vectors, self.receive_beams, axis=0).astype(np.float32)

    def in_rank_order(self) -> "Codebook":
        """The same beams, under ids that follow their angles."""
        if self.beam_angles is None:
            return self
        angles = tuple(np.sort(self.beam_angles).tolist())
        return Codebook(**self.model_dump() | {"kind": "listed", "angles": angles, "periodic": self.wraps})

    def turned_like(self, other: "Codebook | None" = None) -> "Codebook":
        """The same beams, with whole turns taken out of their angles: 330 degrees becomes -30.

        The order of the beams follows from their angles, and a model keeps the order that it learnt. So where
        `other`, a model's codebook, has these beams, they take the turns that they have there.
        """
        if self.angles is None:
            return self
        angles = np.array(self.angles)
        if other is not None and other.angles is not None and other.beams == self.beams:
            theirs = _within_a_turn(angles, min(other.angles) - _SAME_ANGLE)
            if np.allclose(np.sort(theirs), np.sort(other.angles), atol=_SAME_ANGLE):
                return self._with_angles(theirs)
        signed = _within_a_turn(angles, -np.pi + _SAME_ANGLE)
        # A sector that looks backwards would be torn in two at 180 degrees.
        is_torn = np.ptp(angles) <= np.pi < np.ptp(signed)
        return self if is_torn or np.abs(angles).max() <= np.pi + _SAME_ANGLE else self._with_angles(signed)

    def _with_angles(self, angles: np.ndarray) -> "Codebook":
        return Codebook(**self.model_dump() | {"angles": tuple(angles.tolist())})

    def same_beams(self, other: "Codebook") -> bool:
        """Whether both have the same beams, under whatever ids."""
        if (self.beams, self.receive_beams) != (other.beams, other.receive_beams):
            return False
        if self.beam_angles is None or other.beam_angles is None:
            return np.array_equal(self.ranks, other.ranks)
        return np.allclose(np.sort(self.beam_angles), np.sort(other.beam_angles), atol=_SAME_ANGLE)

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

    def weights(self) -> np.ndarray:
        """(elements, beams) unit-norm weights; a ray's amplitude in beam k is steering @ weights[:, k]."""
        if self.beam_angles is None:
            raise InputError("an 'indexed' codebook has no weights: use kind dft, sector or listed")
        return steering(self.elements or self.beams, np.sin(self.beam_angles)).conj().T
