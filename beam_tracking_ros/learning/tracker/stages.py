"""Trains the default tracker: first the encoder on single frames, then the core in closed loop."""

import copy
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor, nn

from beam_tracking_ros.drives.corpus import Corpus
from beam_tracking_ros.learning.data.features import corpus_senses
from beam_tracking_ros.learning.data.sequences import draw_crops
from beam_tracking_ros.learning.export import as_network, as_tensors
from beam_tracking_ros.learning.frames import frame_stage, own_drives
from beam_tracking_ros.learning.loop import Stage, Trainer
from beam_tracking_ros.learning.objective import beam_objective, loss_weight
from beam_tracking_ros.learning.settings import TrainingSettings
from beam_tracking_ros.learning.tracker.rollouts import roll_out
from beam_tracking_ros.networks.papers.tracking import SelectionCore
from beam_tracking_ros.networks.tracker.core import TrackerCore
from beam_tracking_ros.networks.tracker.encoder import EMBEDDING, FrameEncoder
from beam_tracking_ros.networks.tracker.reading import Reading
from beam_tracking_ros.tracking.inputs.features import Arrays
from beam_tracking_ros.tracking.inputs.geometry import DirectBeam
from beam_tracking_ros.tracking.model.card import HORIZONS

Networks = dict[str, nn.Module]

ENCODER_BATCH, ENCODER_EPOCHS = 128, 32
ENCODER_DECAY = 200  # weight decay times steps: small data sets need more of it
DROPPED_INPUTS = 0.07  # so that the encoder still answers when a sensor drops out
THINNED_CELLS = 0.2  # of a strip's columns, in small data sets
NEIGHBOURS_WEIGHT = 0.5  # beside a bare label
CROPS = 48  # a gradient step
ROLLOUT_BATCHES, ROLLOUT_USES = 8, 2  # a rollout costs more than a gradient step, so it is made in bulk
FUTURE_WEIGHT = 0.8
CORE_DECAY = 0.15
SPEEDS = (0.7, 0.85, 1.15, 1.35, -0.85, -1.15)  # at which small data sets are driven again
SMALL_CORPUS = 20_000  # frames


def build(corpus: Corpus, settings: TrainingSettings) -> Networks:
    places = torch.tensor(corpus.places[: corpus.fitted_count])
    core = TrackerCore(corpus.ranked, corpus.step, EMBEDDING * bool(corpus.view_shapes), settings.hidden)
    core.reader.standardise.fit(places)
    if not corpus.view_shapes:
        return {"core": core}
    encoder = FrameEncoder(corpus.view_shapes, corpus.ranked)
    encoder.place.standardise.fit(places)
    return {"encoder": encoder, "core": core if corpus.has_time else SelectionCore()}


def fit(networks: Networks, corpus: Corpus, trainer: Trainer) -> None:
    encoder, core = networks.get("encoder"), networks["core"]
    if encoder is not None:
        trainer.fit(encoder_stage(encoder, corpus, trainer))
    if not isinstance(core, TrackerCore):
        return
    senses = corpus_senses(corpus, encoder and as_network(encoder), trainer.settings.max_supports)
    retimed = {}
    if encoder is None and len(corpus) < SMALL_CORPUS and corpus.has_time:
        retimed = {speed: _senses_at_speed(corpus, speed, trainer.settings.max_supports) for speed in SPEEDS}
    trainer.fit(core_stage(core, corpus, senses, trainer, retimed))


def _senses_at_speed(corpus: Corpus, speed: float, max_supports: int) -> Arrays:
    retimed = copy.copy(corpus)
    retimed.motion = corpus.motion * np.array([1, 1, 1, speed, speed, 1, speed])
    return corpus_senses(retimed, None, max_supports)


def encoder_stage(encoder: nn.Module, corpus: Corpus, trainer: Trainer) -> Stage:
    device = trainer.workers.device
    weight = 0 if corpus.bare.all() else loss_weight(corpus.table) / 3  # bare labels have no true losses
    direct = DirectBeam(corpus.ranked)(corpus.places[:, None, :2], corpus.places[:, 2])[:, 0]
    astray = np.abs(corpus.ranked.rank_difference(direct, corpus.ranked.ranks[corpus.best]))
    off_path = np.digitize(np.nan_to_num(astray), [0.6, 1.5, 3, 8])
    judge, small = nn.Linear(EMBEDDING, 5), len(corpus) < SMALL_CORPUS
    # A bare label says nothing of the other beams; the labels at nearby positions do.
    blind = corpus.without_views(corpus.view_shapes)
    nearby = corpus_senses(blind, None, len(corpus))["map"] if corpus.bare.any() else None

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
            labels = torch.tensor(nearby[frames, 0, 0] * corpus.bare[frames, None], device=device)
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


def core_stage(
    core: TrackerCore,
    corpus: Corpus,
    senses: Arrays,
    trainer: Trainer,
    retimed: dict[float, Arrays] | None = None,
) -> Stage:
    device, weight = trainer.workers.device, loss_weight(corpus.table)
    drives = own_drives(corpus, trainer.workers)
    crops_per_step = max(CROPS * (1 if corpus.has_time else 4) // trainer.workers.count, 1)

    def rolled(
        pool: np.ndarray, count: int, random: np.random.Generator, disturb: bool
    ) -> tuple[Reading, Tensor, Tensor]:
        crops = draw_crops(corpus, {1.0: senses, **(retimed or {})}, pool, count, random, disturb)
        readings = roll_out(core.eval(), corpus, crops, random, disturb)
        return readings, torch.from_numpy(crops.losses).to(device), torch.from_numpy(crops.scored).to(device)

    def loss(batch: tuple[Reading, Tensor, Tensor, slice]) -> Tensor:
        readings, losses, scored, horizons = batch
        costs = beam_objective(
            core.sequence(readings, horizons), losses[:, :, horizons].flatten(0, 1), weight
        )
        scored = scored[:, :, horizons].flatten(0, 1)
        means = (costs * scored).sum(0) / scored.sum(0).clamp(min=1)
        return means[0] + FUTURE_WEIGHT * means[1:].mean()

    def batches(random: np.random.Generator) -> Iterator[tuple[Reading, Tensor, Tensor, slice]]:
        while True:
            readings, losses, scored = rolled(drives, ROLLOUT_BATCHES * crops_per_step, random, True)
            for _ in range(ROLLOUT_USES):
                for rows in torch.from_numpy(random.permutation(len(losses))).split(crops_per_step):
                    # One horizon ahead a step is as good as all, and cheaper.
                    future = min(int(random.integers(1, HORIZONS + 2)), HORIZONS - 1)
                    horizons = slice(0, future + 1, future)
                    yield Reading(*(part[rows] for part in readings)), losses[rows], scored[rows], horizons

    def validate() -> float:
        held_out = np.arange(corpus.fitted_drives, len(corpus.drives))
        count = min(8 * crops_per_step * trainer.workers.count, 16 * len(held_out) + 16)
        batch = rolled(held_out, count, np.random.default_rng(0), False)
        return float(loss((*batch, slice(0, HORIZONS, HORIZONS - 1))))

    steps = int(np.clip(corpus.fitted_count / 10, 1920, 3840)) if corpus.has_time else 300
    # A few validation drives give a noisy score, which must not throw away the annealed weights.
    tolerance = 0.3 / np.sqrt(len(corpus.drives) - corpus.fitted_drives)
    return Stage(
        "tracker", core, batches, loss, validate, steps, 6e-3, CORE_DECAY, tolerance=float(tolerance)
    )
