"""Trains the default tracker's encoder, on single frames."""

import numpy as np
import torch
from torch import Tensor, nn

from beam_tracking_ros.drives.corpus import Corpus
from beam_tracking_ros.learning.data.features import nearby_labels
from beam_tracking_ros.learning.export import as_tensors
from beam_tracking_ros.learning.frames import frame_stage
from beam_tracking_ros.learning.loop import Stage, Trainer
from beam_tracking_ros.learning.objective import beam_objective, loss_weight
from beam_tracking_ros.networks.tracker.encoder import EMBEDDING, FrameEncoder
from beam_tracking_ros.tracking.inputs.geometry import DirectBeam

ENCODER_BATCH, ENCODER_EPOCHS = 128, 32
ENCODER_DECAY = 200  # weight decay times steps: small data sets need more of it
DROPPED_INPUTS = 0.07  # so that the encoder still answers when a sensor drops out
THINNED_CELLS = 0.2  # of a strip's columns, in small data sets
NEIGHBOURS_WEIGHT = 0.5  # beside a bare label
SMALL_CORPUS = 20_000  # frames


def build_encoder(corpus: Corpus) -> FrameEncoder:
    encoder = FrameEncoder(corpus.view_shapes, corpus.ranked)
    encoder.place.standardise.fit(torch.tensor(corpus.places[: corpus.fitted_count]))
    return encoder


def encoder_stage(encoder: nn.Module, corpus: Corpus, trainer: Trainer) -> Stage:
    device = trainer.workers.device
    weight = 0 if corpus.bare.all() else loss_weight(corpus.table) / 3  # bare labels have no true losses
    direct = DirectBeam(corpus.ranked)(corpus.places[:, None, :2], corpus.places[:, 2])[:, 0]
    astray = np.abs(corpus.ranked.rank_difference(direct, corpus.ranked.ranks[corpus.best]))
    off_path = np.digitize(np.nan_to_num(astray), [0.6, 1.5, 3, 8])
    judge, small = nn.Linear(EMBEDDING, 5), len(corpus) < SMALL_CORPUS
    # A bare label says nothing of the other beams; the labels at nearby positions do.
    nearby = nearby_labels(corpus) if corpus.bare.any() else None

    def loss(frames: np.ndarray, random: np.random.Generator | None) -> Tensor:
        inputs = {"place": corpus.places[frames], **corpus.views(frames)}
        if len(corpus.sites) > 1:  # a position means something else at each site
            inputs["place"][:] = np.nan
        if random is not None:
            inputs["place"][random.random(len(frames)) < DROPPED_INPUTS / 2] = np.nan
            for view in corpus.view_shapes:
                inputs[f"has_{view}"] *= random.random(len(frames)) >= DROPPED_INPUTS
                if small and view.endswith("_strip"):
                    inputs[view] = _disturbed(inputs[view], random)
        outputs = encoder(as_tensors(inputs, device))
        beams = beam_objective(
            outputs["evidence"], torch.tensor(corpus.losses[frames], device=device), weight
        )
        if nearby is not None and random is not None:
            labels = torch.tensor(nearby[frames] * corpus.bare[frames, None], device=device)
            hints = nn.functional.cross_entropy(outputs["evidence"], labels, reduction="none")
            beams = beams + NEIGHBOURS_WEIGHT * hints
        path = nn.functional.cross_entropy(
            judge(outputs["embedding"]), torch.tensor(off_path[frames], device=device)
        )
        return beams.mean() + 0.3 * path

    steps = int(np.clip(ENCODER_EPOCHS * corpus.fitted_count / ENCODER_BATCH, 100, 3000))
    network = nn.ModuleList([encoder, judge])
    stage = frame_stage("encoder", network, loss, corpus, trainer.workers, ENCODER_BATCH, steps, 4e-3)
    stage.weight_decay, stage.tolerance = min(ENCODER_DECAY / steps, 0.5), 0.02
    return stage


def _disturbed(strips: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Thinned and moved a little along the link, so that a few thousand frames are not learnt by heart."""
    kept = random.random((len(strips), 1, *strips.shape[2:]), np.float32) > THINNED_CELLS
    return np.roll(strips * kept, random.integers(-1, 2), axis=2)
