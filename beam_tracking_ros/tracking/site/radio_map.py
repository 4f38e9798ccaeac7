"""A site's supports, looked up by position: what the beams cost when a vehicle was here before."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from pykdtree.kdtree import KDTree  # SciPy's would double a node's start-up time

from beam_tracking_ros.tracking.losses import LABEL_SOFTNESS, MAX_LOSS

# A file stores supports, not a map. So these say what its supports mean, and belong to the format.
_NEIGHBOURS = (4, 32)  # fewest and most supports that a look-up averages
_NEIGHBOUR_SHARE = 0.04  # of a small map, where more would reach to the supports of far beams
_VELOCITY_SECONDS = 0.15  # how much a difference in velocity counts: GNSS lag depends on the direction
_LOSS_OF_CODE = (MAX_LOSS * (np.arange(256) / 255) ** 2).astype(np.float32)  # finest near the best beam


def pack_losses(losses: np.ndarray) -> np.ndarray:
    return np.rint(255 * np.sqrt(np.clip(losses, 0, MAX_LOSS) / MAX_LOSS)).astype(np.uint8)


def unpack_losses(codes: np.ndarray) -> np.ndarray:
    return _LOSS_OF_CODE[codes]


def soft_labels(losses: np.ndarray) -> np.ndarray:
    weights = np.exp(np.minimum(losses, 30 * LABEL_SOFTNESS) / -LABEL_SOFTNESS)
    return weights / weights.sum(axis=-1, keepdims=True)


class MapEntries(NamedTuple):
    """What a radio map says of n frames. Where it is silent, the distances are NaN and the rest is zero."""

    probabilities: np.ndarray  # (n, horizons, beams) of being the best
    losses: np.ndarray  # (n, horizons, beams) dB, mean
    distances: np.ndarray  # (n, 2) m to the nearest and the farthest support used

    @classmethod
    def blank(cls, count: int, horizons: int, size: int) -> "MapEntries":
        probabilities, losses = np.zeros((2, count, horizons, size), np.float32)
        return cls(probabilities, losses, np.full((count, 2), np.nan, np.float32))

    def put(self, rows: np.ndarray, entries: "MapEntries") -> None:
        for own, given in zip(self, entries, strict=True):
            own[rows] = given

    def without(self, rows: np.ndarray) -> "MapEntries":
        """A copy that says nothing of the frames where `rows` (n,) is set."""
        entries = self.blank(*self.losses.shape)
        entries.put(~rows, MapEntries(*(each[~rows] for each in self)))
        return entries


class RadioMap:
    """`places` (supports, 7) come from `link_place`; `codes` (supports, beams) from `pack_losses`."""

    def __init__(self, places: np.ndarray, codes: np.ndarray) -> None:
        known = np.isfinite(places[:, 0])
        self.places, self.codes = places[known], codes[known]

    def __len__(self) -> int:
        return len(self.places)

    @cached_property
    def _index(self) -> tuple[KDTree, np.ndarray]:
        keys = np.c_[self.places[:, :2], _VELOCITY_SECONDS * self.places[:, 3:5]].astype(np.float32)
        losses = unpack_losses(self.codes)
        return KDTree(keys), np.concatenate([soft_labels(losses), losses], axis=1)

    def look_up(self, place: np.ndarray, path: np.ndarray) -> MapEntries:
        """For finite places (n, 7) and their `path_ahead`: a weighted mean of the nearest supports."""
        tree, values = self._index
        keys = np.empty((*path.shape[:2], 4), np.float32)
        keys[..., :2], keys[..., 2:] = path, _VELOCITY_SECONDS * place[:, None, 3:5]
        count = min(max(int(_NEIGHBOUR_SHARE * len(self)), _NEIGHBOURS[0]), _NEIGHBOURS[1], len(self))
        distances, nearest = (
            each.reshape(*path.shape[:2], count) for each in tree.query(keys.reshape(-1, 4), count)
        )
        weights = np.exp(-2 * np.square(distances / (distances[..., -1:] + 1e-3)))
        weights /= weights.sum(axis=-1, keepdims=True)
        probabilities, losses = np.split(
            (weights[..., None, :] @ values.take(nearest, axis=0))[:, :, 0], 2, axis=2
        )
        return MapEntries(probabilities, losses, distances[:, 0].take((0, -1), axis=1))
