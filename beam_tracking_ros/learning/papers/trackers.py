"""Trains the tracking paper's presets as it does: cross-entropy, Adam, the true past beams as history."""

import numpy as np
import torch
from torch import Tensor, nn

from beam_tracking_ros.common.errors import InputError
from beam_tracking_ros.drives.corpus import Corpus
from beam_tracking_ros.learning.export import as_tensors
from beam_tracking_ros.learning.frames import frame_stage
from beam_tracking_ros.learning.loop import Trainer
from beam_tracking_ros.learning.settings import TrainingSettings
from beam_tracking_ros.networks.papers.tracking import (
    HistoryCore,
    MatrixEncoder,
    SelectionCore,
    resnet_selection,
    salehi,
)
from beam_tracking_ros.networks.tracker.encoder import PlaceFeatures

BATCH, EPOCHS = 16, 50
ANNEALED_BATCH, ANNEALED_RATE = 64, 5e-3
SMALLEST_SIDE = 16  # four poolings halve it
SALEHI_L1, SALEHI_L2 = 1e-5, 1e-4


def build(corpus: Corpus, settings: TrainingSettings) -> dict[str, nn.Module]:
    shape, size = corpus.view_shapes.get(settings.matrix), corpus.codebook.size
    if shape is None or min(shape[:2]) < SMALLEST_SIDE:
        raise InputError(
            f"{corpus.drives[0].bag}: preset {settings.preset} needs {settings.matrix} of at least "
            f"{SMALLEST_SIDE} cells a side, from a LIDAR or boxes: use the default preset, or set site.grid"
        )
    body = salehi(shape, size) if settings.preset == "salehi" else resnet_selection(shape, size)
    core = HistoryCore(size, settings.history) if settings.preset == "paper-tracker" else SelectionCore()
    place = PlaceFeatures(corpus.codebook.beams) if settings.position and corpus.has_position else None
    if place is not None:
        place.standardise.fit(torch.tensor(corpus.places[: corpus.fitted_count]))
    return {"encoder": MatrixEncoder(settings.matrix, body, place), "core": core}


def fit(networks: dict[str, nn.Module], corpus: Corpus, trainer: Trainer) -> None:
    encoder, core, device = networks["encoder"], networks["core"], trainer.workers.device
    is_salehi = trainer.settings.preset == "salehi"
    penalised = [
        layer.weight for layer in encoder.get_submodule("body").modules() if isinstance(layer, nn.Linear)
    ][:-1]

    def loss(frames: np.ndarray, random: np.random.Generator | None) -> Tensor:
        inputs = {"place": corpus.places[frames], **corpus.views(frames)}
        logits = encoder(as_tensors(inputs, device))["evidence"]
        if isinstance(core, HistoryCore):
            logits = core.logits(torch.tensor(_history(corpus, frames, core.window), device=device), logits)
        labels = torch.tensor(corpus.best[frames], device=device)
        if random is None:  # the paper keeps the weights with the best validation accuracy
            return (logits.argmax(1) != labels).float().mean()
        cost = nn.functional.cross_entropy(logits, labels)
        if is_salehi:
            cost = cost + sum(SALEHI_L1 * w.abs().sum() + SALEHI_L2 * w.square().sum() for w in penalised)
        return cost

    epochs = trainer.settings.epochs
    batch, rate = (ANNEALED_BATCH, ANNEALED_RATE) if epochs else (BATCH, 1e-4 if is_salehi else 1e-3)
    steps = max((epochs or EPOCHS) * corpus.fitted_count // batch, 1)
    stage = frame_stage(
        trainer.settings.preset, nn.ModuleDict(networks), loss, corpus, trainer.workers, batch, steps, rate
    )
    if not epochs:
        stage.anneal, stage.rounds = False, EPOCHS
    trainer.fit(stage)


def _history(corpus: Corpus, frames: np.ndarray, window: int) -> np.ndarray:
    """(n, window, beams) one-hot, oldest first; zero before the drive began."""
    past = frames[:, None] - np.arange(window, 0, -1)
    beams = np.where(past >= corpus.starts[corpus.drive_of[frames]][:, None], corpus.best[past.clip(0)], -1)
    return (beams[..., None] == np.arange(corpus.codebook.size)).astype(np.float32)
