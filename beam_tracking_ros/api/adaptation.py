"""`adapt`: a model for a new site from a few labelled drives, without gradient steps and without torch."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from beam_tracking_ros.api.options import Drives, PathLike, as_model, as_site
from beam_tracking_ros.common.errors import InputError
from beam_tracking_ros.common.outputs import check_writable
from beam_tracking_ros.evaluation.replay import codebook_of
from beam_tracking_ros.recordings.corpus import Corpus
from beam_tracking_ros.recordings.drives import read_drives
from beam_tracking_ros.recordings.splits import Selection
from beam_tracking_ros.sensing.site import Site
from beam_tracking_ros.tracking.model import Model
from beam_tracking_ros.tracking.supports import balanced_sample

MAX_SUPPORTS = 4000


def adapt(
    bag: PathLike,
    model: PathLike | Model,
    out: PathLike,
    *,
    drives: Drives = None,
    fold: str | None = None,
    site: PathLike | Site | None = None,
    topics: dict[str, str] | None = None,
    overwrite: bool = False,
) -> Path:
    """Write `model` with this site's labelled frames as its only supports."""
    check_writable(Path(out), overwrite)
    selection, model = Selection.parse(drives, fold), as_model(model)
    card, arrays = model.card, model.file.arrays
    if card.codebook is None:
        raise InputError("the model 'none' has nothing to adapt: give a trained model, such as roadside")
    everything = read_drives(bag, card.views, as_site(site), card.site, topics, selection.may_need)
    chosen = selection.for_learning(everything)
    codebook = codebook_of(chosen[0], model)
    corpus = Corpus(chosen, [], codebook, card.step, card.views, arrays["loss_table"].astype(np.float32))
    frames = np.flatnonzero(corpus.labelled)
    if not len(frames):
        raise InputError(f"{bag} has no sweeps or labels to adapt with: record with feedback:=sweep")
    if len(corpus.sites) > 1:
        raise InputError(f"{bag} holds {len(corpus.sites)} sites: choose one site's drives with --drives")
    frames = frames[balanced_sample(corpus.best[frames], MAX_SUPPORTS)]
    adapted = card.model_copy(
        update={
            "codebook": codebook,
            "site": card.site.model_copy(update={"base_station": corpus.sites[0].base_station}),
            "sites": (corpus.sites[0].model_copy(update={"adapted": True}),),
            "learnt_from": tuple(dict.fromkeys([*card.learnt_from, *(drive.span for drive in chosen)])),
        }
    )
    kept = {name: array for name, array in arrays.items() if not name.startswith("sites/")}
    replace(model.file, card=adapted, arrays=kept | corpus.supports(0, frames).arrays(0)).write(
        Path(out), overwrite
    )
    return Path(out)
