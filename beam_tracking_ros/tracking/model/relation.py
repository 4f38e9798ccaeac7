"""Runs the few-shot paper's networks: the last five frames as one feature, related to every support's."""

from dataclasses import dataclass

import numpy as np

from beam_tracking_ros.tracking.inputs.features import Arrays, Network
from beam_tracking_ros.tracking.model.card import HORIZONS

WINDOW = 5  # frames
UNSUPPORTED = -30.0  # the logit of a beam without a support: this network cannot choose it
BATCH_CELLS = 1_000_000  # of the windows encoded at once; the first layer makes each many times larger


def stacked_maps(views: Arrays) -> Arrays:
    """All sensors' channels as "maps" (n, channels, side, side), in the order of the views' names."""
    names = sorted(name for name in views if f"has_{name}" in views)
    return {
        "maps": np.concatenate([views[name] for name in names], axis=1),
        "encoded": np.max([views[f"has_{name}"] for name in names], axis=0),
    }


def window_features(network: Network, windows: np.ndarray) -> np.ndarray:
    """(n, features) from (n, WINDOW, channels, side, side) uint8, oldest first."""
    parts = np.array_split(windows, min(windows.size // BATCH_CELLS + 1, len(windows)))
    return np.concatenate([network({"window": part})["feature"] for part in parts])


def relation_logits(
    relation: Network, queries: np.ndarray, features: np.ndarray, best: np.ndarray, size: int
) -> np.ndarray:
    """(queries, size): for each beam, the logit of the highest relation score among its supports."""
    logits = np.full((len(queries), size), UNSUPPORTED, np.float32)
    for row, query in zip(logits, queries, strict=True):
        pairs = {"query": np.repeat(query[None], len(features), axis=0), "support": features}
        np.maximum.at(row, best, relation(pairs)["logit"])
    return logits


@dataclass
class RelationCore:
    """A core like the others. Its memory is a flag and the earlier frames' maps; it takes no feedback."""

    window: Network
    relation: Network
    features: np.ndarray  # (supports, features)
    best: np.ndarray  # (supports,) ranks
    size: int

    def __call__(self, inputs: Arrays) -> Arrays:
        maps, memory = inputs["maps"][:, None], inputs["memory"]
        count = len(maps)
        windows = np.repeat(maps, WINDOW, axis=1)  # a drive's first frame stands in for those before it
        if (begun := memory[:, 0] > 0).any():
            windows[begun, :-1] = memory[begun, 1:].reshape(-1, WINDOW - 1, *maps.shape[2:])
        queries = window_features(self.window, windows)
        logits = relation_logits(self.relation, queries, self.features, self.best, self.size)
        return {
            "logits": np.repeat(logits[:, None], HORIZONS, axis=1),
            "next_memory": np.concatenate(
                [np.ones((count, 1), np.uint8), windows[:, 1:].reshape(count, -1)], 1
            ),
        }
