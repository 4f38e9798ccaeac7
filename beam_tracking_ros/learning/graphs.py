"""Exports a preset's encoder, and its core if it steps by frames, checked on real frames."""

import numpy as np
from torch import nn

from beam_tracking_ros.drives.corpus import Corpus
from beam_tracking_ros.learning.export import as_network, export_graph
from beam_tracking_ros.networks.tracker.azimuth import AzimuthEncoder
from beam_tracking_ros.tracking.inputs.features import Arrays
from beam_tracking_ros.tracking.site.beam_directions import BeamDirections

CHECKED_FRAMES = 32


def export_tracker(networks: dict[str, nn.Module], corpus: Corpus) -> tuple[dict[str, bytes], Arrays]:
    """The graphs, and the arrays that they need beside them."""
    if (encoder := networks.get("encoder")) is None:
        return {}, {}
    frames = np.linspace(0, len(corpus) - 1, CHECKED_FRAMES).astype(int)
    example, arrays = {"place": corpus.places[frames], **corpus.views(frames)}, {}
    if seeing := [part for part in encoder.modules() if isinstance(part, AzimuthEncoder)]:
        arrays["pointing"] = seeing[0].pointing.cpu().numpy()
        example |= BeamDirections(arrays["pointing"]).inputs(corpus.far_ends(frames))
    graphs = {"encoder": export_graph(encoder, example)}
    if (core := networks.get("core")) is not None:
        inputs = {
            "evidence": as_network(encoder)(example)["evidence"],
            "measured": corpus.powers[frames],
            "memory": np.zeros((len(frames), int(core.memory_size)), np.float32),  # type: ignore[arg-type]
        }
        inputs["memory"] = as_network(core)(inputs)["next_memory"]
        inputs["measured"] = corpus.powers[np.minimum(frames + 1, len(corpus) - 1)]
        graphs["core"] = export_graph(core, inputs)
    return graphs, arrays
