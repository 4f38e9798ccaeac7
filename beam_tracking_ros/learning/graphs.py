"""Exports a tracker's encoder and core, checked on real frames after a real step."""

import numpy as np
from torch import nn

from beam_tracking_ros.drives.corpus import Corpus
from beam_tracking_ros.learning.export import as_network, export_graph
from beam_tracking_ros.networks.tracker.azimuth import AzimuthEncoder
from beam_tracking_ros.tracking.inputs.features import Arrays, FeatureExtractor
from beam_tracking_ros.tracking.site.beam_directions import BeamDirections

CHECKED_FRAMES = 32


def export_tracker(networks: dict[str, nn.Module], corpus: Corpus) -> tuple[dict[str, bytes], Arrays]:
    """The graphs, and the arrays that they need beside them."""
    frames = np.linspace(0, len(corpus) - 1, CHECKED_FRAMES).astype(int)
    encoder, core, views = networks.get("encoder"), networks["core"], corpus.views(frames)
    graphs, sight = {}, None
    if encoder is not None:
        example = {"place": corpus.places[frames], **views}
        if seeing := [part for part in encoder.modules() if isinstance(part, AzimuthEncoder)]:
            sight = BeamDirections(seeing[0].pointing.cpu().numpy())
            example |= sight.inputs(corpus.far_ends(frames))
        graphs["encoder"] = export_graph(encoder, example)
    extractor = FeatureExtractor(
        corpus.step, corpus.ranked, 0.0, corpus.on_vehicle, None, encoder and as_network(encoder), True,
        sight=sight,
    )  # fmt: skip
    inputs: Arrays = extractor(corpus.motion[frames], np.full(len(frames), corpus.step), views)
    inputs |= {"is_label": np.zeros(len(frames), np.float32), "measured": corpus.powers[frames]}
    inputs["memory"] = np.zeros((len(frames), int(core.memory_size)), np.float32)  # type: ignore[arg-type]
    inputs["memory"] = as_network(core)(inputs)["next_memory"]
    inputs["measured"] = corpus.powers[np.minimum(frames + 1, len(corpus) - 1)]
    return graphs | {"core": export_graph(core, inputs)}, {"pointing": sight.pointing} if sight else {}
