"""A model's supports from labelled frames. Training, `adapt` and the live node all come here. No torch."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from beam_tracking_ros.adaptation.site_memory import memory_arrays
from beam_tracking_ros.adaptation.supports import Supports
from beam_tracking_ros.common.errors import InputError
from beam_tracking_ros.drives.corpus import Corpus, median_step
from beam_tracking_ros.drives.drives import Drive
from beam_tracking_ros.drives.sampling import balanced_sample, shots_of_each
from beam_tracking_ros.radio.codebook import Codebook
from beam_tracking_ros.tracking.inputs.background import Background
from beam_tracking_ros.tracking.inputs.features import Network
from beam_tracking_ros.tracking.losses import fit_loss_table
from beam_tracking_ros.tracking.model.card import FORMAT_VERSION
from beam_tracking_ros.tracking.model.file import ModelFile
from beam_tracking_ros.tracking.model.model import UNTRAINED, Model
from beam_tracking_ros.tracking.model.relation import WINDOW, stacked_maps, window_features
from beam_tracking_ros.tracking.site.beam_directions import BeamDirections

MAX_SUPPORTS = 4000
RELATION_SHOTS = 5  # the paper's network relates each frame to every support, so it keeps few
CHUNK = 64  # frames encoded at once


def encoded_supports(
    corpus: Corpus,
    site: int,
    frames: np.ndarray,
    background: Background,
    graphs: Mapping[str, Network],
    sines: np.ndarray | None,
    count: int | None = None,
) -> Supports:
    """`sines` are the directions of the model's beams, if its encoder sees a direction.

    The site's loss table is fitted to its sweeps among the first `count` frames; by default among all.
    """
    encoded = {}
    if sines is not None:
        encoded["sightings"] = sightings_of(corpus, frames, background, graphs["encoder"], sines)
    elif "window" in graphs:
        windows = (background.removed(corpus.views(each)) for each in corpus.windows(frames, WINDOW))
        features = [window_features(graphs["window"], stacked_maps(each)["maps"][None]) for each in windows]
        encoded["features"] = np.concatenate(features) if features else np.zeros((0, 0))
    swept = np.flatnonzero((corpus.swept & (corpus.site_of == site))[:count])
    table = fit_loss_table(corpus.powers[swept], corpus.table, corpus.ranked)
    return Supports(corpus.places[frames], corpus.losses[frames], table, background, encoded)


def sightings_of(
    corpus: Corpus, frames: np.ndarray, background: Background, encoder: Network, sines: np.ndarray
) -> np.ndarray:
    sightings = np.zeros((len(frames), 2), np.float32)
    for start in range(0, len(frames), CHUNK):
        chunk = frames[start : start + CHUNK]
        inputs = {
            "place": corpus.places[chunk] * np.nan,
            **BeamDirections(sines).inputs(corpus.far_ends(chunk)),
        }
        sightings[start : start + CHUNK] = encoder(inputs | background.removed(corpus.views(chunk)))[
            "sighting"
        ]
    return sightings


def adapted(model: Model, drives: Sequence[Drive], codebook: Codebook, shots: int | None = None) -> ModelFile:
    """`model` with these drives' labelled frames as its only supports: at most `shots` for each beam."""
    card, arrays, source = model.card, model.file.arrays, drives[0].bag
    if card.preset == UNTRAINED:
        raise InputError("the model 'none' has nothing to adapt: give another, such as general")
    # `general` has no step of its own. Single frames tell none, so they leave the card's.
    step = card.step if model.trained or max(map(len, drives)) == 1 else median_step(drives)
    table = arrays["loss_table"].astype(np.float32) if model.trained else None
    corpus = Corpus(drives, [], codebook, step, card.views, table)
    frames = np.flatnonzero(corpus.labelled)
    if not len(frames):
        raise InputError(f"{source} has no sweeps or labels to adapt with: record with feedback:=sweep")
    if len(corpus.sites) > 1:
        raise InputError(f"{source} holds {len(corpus.sites)} sites: choose one site's drives with --drives")
    if shots := shots or (RELATION_SHOTS if "relation" in model.graphs else None):
        frames = frames[shots_of_each(corpus.best[frames], shots)]
        corpus.swept &= np.isin(np.arange(len(corpus)), frames)  # nor may the loss table see more
    frames = frames[balanced_sample(corpus.best[frames], MAX_SUPPORTS)]
    supports = encoded_supports(
        corpus, 0, frames, corpus.background(frames), model.graphs, arrays.get("pointing")
    )
    here, home = corpus.sites[0], model.site_index(drives[0].site, codebook)
    own_filter = not model.trained or (home is not None and card.sites[home].own_filter)
    # With `shots`, the memory too may know no more than the supports.
    played = frames if shots else np.arange(len(corpus))
    memory = memory_arrays(corpus, 0, played, model.filter_graphs(home if own_filter else None))
    rig = {"base_station": here.base_station} | (
        {} if model.trained else {"array_on_vehicle": corpus.on_vehicle}
    )
    card = card.model_copy(
        update={
            "format": FORMAT_VERSION,
            "step": step,
            "codebook": codebook,
            "uses_position": card.uses_position if model.trained else corpus.has_position,
            "site": card.site.model_copy(update=rig).with_ids_of(codebook),
            "sites": (here.model_copy(update={"adapted": True, "own_filter": own_filter}),),
            "learnt_from": tuple(dict.fromkeys([*card.learnt_from, *(drive.span for drive in drives)])),
        }
    )
    kept = {name: array for name, array in arrays.items() if not name.startswith("sites/")}
    kept.setdefault("loss_table", corpus.table.astype(np.float16))
    return replace(model.file, card=card, arrays=kept | supports.arrays(0) | memory)
