"""Between the radio's own ids, which inputs and outputs use, and places in the codebook, used within.

A report holds a value for each beam as the codebook lists them or, if it is long enough to reach the highest
id, each beam's value at its id. Without a codebook, ids are places.
"""

import reprlib
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from beam_tracking_ros.common.errors import InputError
from beam_tracking_ros.common.limits import MAX_BEAM_ID
from beam_tracking_ros.radio.codebook import Codebook


def has_own_ids(codebook: Codebook | None) -> bool:
    return codebook is not None and bool((codebook.beam_ids != np.arange(codebook.size)).any())


def places_of(ids: ArrayLike, codebook: Codebook) -> np.ndarray:
    """-1 for a number that is no beam's id."""
    order = np.argsort(codebook.beam_ids)
    places = order[np.searchsorted(codebook.beam_ids, ids, sorter=order) % codebook.size]
    return np.where(codebook.beam_ids[places] == ids, places, -1)


def _is_by_id(length: int, codebook: Codebook) -> bool:
    return has_own_ids(codebook) and length > codebook.beam_ids.max()


def fits(length: int, codebook: Codebook) -> bool:
    return length == codebook.size or _is_by_id(length, codebook)


def as_listed(powers: np.ndarray, codebook: Codebook | None) -> np.ndarray:
    """A report's values by place. One that fits neither form stays as it is, to be refused for its length."""
    if codebook is None or not _is_by_id(len(powers), codebook):
        return powers
    # Readings beyond the highest id are a sign of another codebook.
    return powers if np.isfinite(powers[codebook.beam_ids.max() + 1 :]).any() else powers[codebook.beam_ids]


def as_reported(powers: np.ndarray, codebook: Codebook | None) -> np.ndarray:
    """The shortest report that `as_listed` turns into these values."""
    if codebook is None or len(powers) != codebook.size or not _is_by_id(len(powers), codebook):
        return powers
    return powers[np.argsort(codebook.beam_ids)]


def report_of(beams: Sequence[object], powers: np.ndarray, codebook: Codebook | None) -> np.ndarray:
    """The report that has these powers for the beams with these ids, and NaN for the others."""
    if codebook is None:
        raise InputError(
            "the number of beams is not known yet: set site.codebook, or report one value for each beam"
        )
    ids = [int(b) if isinstance(b, int | np.integer) and 0 <= b <= MAX_BEAM_ID else -1 for b in beams]
    places = places_of(ids, codebook)
    if (places < 0).any():
        known = f"the integers from 0 to {codebook.size - 1}"
        if has_own_ids(codebook):
            known = f"the codebook's ids, {reprlib.repr(codebook.beam_ids.tolist())}"
        raise InputError(f"there is no beam {beams[int(places.argmin())]!r}: they are {known}")
    values = np.full(codebook.size, np.nan, np.float32)
    values[places] = powers
    return as_reported(values, codebook)
