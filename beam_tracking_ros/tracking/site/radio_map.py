"""A site's supports, looked up by position: what the beams cost when a vehicle was here before."""

from functools import cached_property

import numpy as np
from pykdtree.kdtree import KDTree  # SciPy's would double a node's start-up time

from beam_tracking_ros.tracking.losses import LABEL_SOFTNESS, MAX_LOSS

MOST_NEIGHBOURS, FEWEST_NEIGHBOURS = 32, 4
NEIGHBOUR_SHARE = 0.04  # of a small map, where more would reach to the supports of far beams
VELOCITY_SECONDS = 0.15  # how much a difference in velocity counts: GNSS lag depends on the direction
_LOSS_OF_CODE = (MAX_LOSS * (np.arange(256) / 255) ** 2).astype(np.float32)  # finest near the best beam


def pack_losses(losses: np.ndarray) -> np.ndarray:
    return np.rint(255 * np.sqrt(np.clip(losses, 0, MAX_LOSS) / MAX_LOSS)).astype(np.uint8)


def unpack_losses(codes: np.ndarray) -> np.ndarray:
    return _LOSS_OF_CODE[codes]


def soft_labels(losses: np.ndarray) -> np.ndarray:
    weights = np.exp(np.minimum(losses, 30 * LABEL_SOFTNESS) / -LABEL_SOFTNESS)
    return weights / weights.sum(axis=-1, keepdims=True)


class RadioMap:
    """`places` (supports, 7) come from `link_place`; `codes` (supports, beams) from `pack_losses`."""

    def __init__(self, places: np.ndarray, codes: np.ndarray) -> None:
        known = np.isfinite(places[:, 0])
        self.places, self.codes = places[known], codes[known]

    def __len__(self) -> int:
        return len(self.places)

    @cached_property
    def _index(self) -> tuple[KDTree, np.ndarray]:
        keys = np.c_[self.places[:, :2], VELOCITY_SECONDS * self.places[:, 3:5]].astype(np.float32)
        losses = unpack_losses(self.codes)
        return KDTree(keys), np.concatenate([soft_labels(losses), losses], axis=1)

    def look_up(self, place: np.ndarray, path: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For finite places (n, 7) and their `path_ahead`: (n, horizons, 2, beams), the chance of being best
        and the mean loss; and (n, 2), the metres to the nearest and the farthest support used.
        """
        tree, values = self._index
        keys = np.empty((*path.shape[:2], 4), np.float32)
        keys[..., :2], keys[..., 2:] = path, VELOCITY_SECONDS * place[:, None, 3:5]
        count = min(max(int(NEIGHBOUR_SHARE * len(self)), FEWEST_NEIGHBOURS), MOST_NEIGHBOURS, len(self))
        distances, nearest = (
            each.reshape(*path.shape[:2], count) for each in tree.query(keys.reshape(-1, 4), count)
        )
        weights = np.exp(-2 * np.square(distances / (distances[..., -1:] + 1e-3)))
        weights /= weights.sum(axis=-1, keepdims=True)
        means = weights[..., None, :] @ values.take(nearest, axis=0)
        return means.reshape(*path.shape[:2], 2, -1), distances[:, 0].take((0, -1), axis=1)
