"""Trains our few-shot preset's azimuth encoder, on single frames."""

import numpy as np
import torch
from torch import Tensor, nn

from beam_tracking_ros.common.errors import InputError
from beam_tracking_ros.drives.corpus import Corpus
from beam_tracking_ros.learning.data.sensor_cache import cleared_views, rows_of
from beam_tracking_ros.learning.export import as_tensors
from beam_tracking_ros.learning.frames import frame_stage
from beam_tracking_ros.learning.loop import Stage, Trainer
from beam_tracking_ros.learning.objective import beam_objective, loss_weight
from beam_tracking_ros.learning.settings import TrainingSettings
from beam_tracking_ros.networks.layers import Networks
from beam_tracking_ros.networks.papers.tracking import SelectionCore
from beam_tracking_ros.networks.tracker.azimuth import AzimuthEncoder, relate
from beam_tracking_ros.tracking.inputs.features import Arrays
from beam_tracking_ros.tracking.inputs.sensor_views import VIEW_OF_SENSOR
from beam_tracking_ros.tracking.site.beam_directions import nominal_sines, position_inputs

BATCH, EPOCHS, WEIGHT_DECAY = 32, 24, 0.1
JUDGED_LOSS = 2.0  # dB; in validation, larger losses count as this much
# Shares of the training frames.
MIRRORED = 0.5
DROPPED_SENSOR = 0.3
UNCLEARED = 0.1  # with the background left in, as at an unknown site
UNPLACED = 0.5
REPAINTED = 0.4  # of those with a position: it, not the paint, must tell which vehicle is meant
POSITION_ERRORS = (0.0, 0.0, 0.5, 1.0, 2.0, 5.0)  # m, added


def views(sensors: set[str], settings: TrainingSettings) -> list[str]:
    return [view for sensor, view in VIEW_OF_SENSOR.items() if sensor in sensors]


def build_encoder(corpus: Corpus, settings: TrainingSettings) -> AzimuthEncoder:
    shapes = {name: shape for name, shape in corpus.view_shapes.items() if name in VIEW_OF_SENSOR.values()}
    if not shapes:
        raise InputError(
            f"{corpus.drives[0].bag}: preset {settings.preset} needs a camera, a LIDAR or a radar: "
            "use the default preset"
        )
    return AzimuthEncoder(shapes, nominal_sines(corpus.ranked), settings.field_of_view)


def build(corpus: Corpus, settings: TrainingSettings) -> Networks:
    return with_core(build_encoder(corpus, settings), corpus)


def with_core(encoder: nn.Module, corpus: Corpus) -> Networks:
    """Without time there is nothing for the filter to learn, and the encoder's answer is the forecast."""
    return {"encoder": encoder} if corpus.has_time else {"encoder": encoder, "core": SelectionCore()}


def fit(networks: Networks, corpus: Corpus, trainer: Trainer) -> None:
    encoder = networks["encoder"]
    assert isinstance(encoder, AzimuthEncoder)
    trainer.fit(AzimuthLesson(encoder, corpus, cleared_views(corpus, encoder.views)).stage(trainer))


class AzimuthLesson(nn.Module):
    """Each batch is an episode with all beams as its ways, whose prototypes are learnt with the encoder.

    Each site has its own, since its array may be turned against its sensors.
    """

    def __init__(self, encoder: AzimuthEncoder, corpus: Corpus, cleared: Arrays, mirror: bool = True) -> None:
        super().__init__()
        self.encoder, self._corpus, self._mirror = encoder, corpus, mirror
        self._cleared = {key: cleared[key] for name in encoder.views for key in (name, f"has_{name}")}
        self._usual = torch.tensor(nominal_sines(corpus.ranked)) * (-1 if self._runs_backwards() else 1)
        self.alignments = nn.Parameter(torch.zeros(len(corpus.sites), 2))  # turn and stretch

    def stage(self, trainer: Trainer) -> Stage:
        corpus = self._corpus
        steps = int(np.clip(EPOCHS * corpus.labelled[: corpus.fitted_count].sum() / BATCH, 300, 6000))
        stage = frame_stage("azimuth", self, self._loss, corpus, trainer.workers, BATCH, steps, 1e-2)
        stage.weight_decay = WEIGHT_DECAY
        return stage

    def _loss(self, frames: np.ndarray, random: np.random.Generator | None) -> Tensor:
        corpus, device = self._corpus, self.alignments.device
        inputs = rows_of(self._cleared, frames) | position_inputs(corpus.far_ends(frames))
        turns, stretches = (0.05 * self.alignments).split(1, 1)
        usual = self._usual.to(device)
        by_site = usual * (1 + stretches) + turns * (1 - usual.square()).sqrt()
        self.encoder.pointing.copy_(by_site.detach().mean(0))
        pointing = by_site[torch.tensor(corpus.site_of[frames], device=device)]
        if random is not None:
            mirrored = self._disturb(inputs, frames, random)
            pointing = torch.where(torch.tensor(mirrored[:, None], device=device), -pointing, pointing)
        located = self.encoder.locate(as_tensors(inputs, device))
        evidence, losses = relate(located, pointing), torch.tensor(corpus.losses[frames], device=device)
        if random is None:  # the few frames with the vehicle hidden would otherwise pick the weights
            return (evidence.exp() * losses.clamp(max=JUDGED_LOSS)).sum(1).mean()
        return beam_objective(evidence, losses, loss_weight(corpus.table) / 6).mean()

    def _disturb(self, inputs: Arrays, frames: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """In place. Gives which frames were mirrored."""

        def share(fraction: float) -> np.ndarray:
            return random.random(len(frames)) < fraction

        names, far_end = list(self.encoder.views), inputs["far_end"]
        uncleared, mirrored = share(UNCLEARED), share(MIRRORED * self._mirror)
        whole = self._corpus.views(frames[uncleared])
        dropped = random.random((len(names), len(frames))) < DROPPED_SENSOR
        dropped &= ~dropped.all(axis=0)
        for name, gone in zip(names, dropped, strict=True):
            inputs[name][uncleared] = whole[name]
            inputs[f"has_{name}"][gone] = 0
            by_azimuth = slice(1 if name == "radar" else None)
            inputs[name][mirrored, by_azimuth] = inputs[name][mirrored, by_azimuth, :, ::-1]
        far_end += random.normal(0, random.choice(POSITION_ERRORS, (len(frames), 1)), far_end.shape)
        far_end[mirrored, 1] *= -1
        inputs["velocity"][mirrored, 1] *= -1
        far_end[share(UNPLACED)] = np.nan
        if "camera" in inputs:
            for row in np.flatnonzero(share(REPAINTED) & np.isfinite(far_end[:, 0])):
                inputs["camera"][row] = inputs["camera"][row, random.integers(3, size=3)]
        return mirrored

    def _runs_backwards(self) -> bool:
        """Whether ranks rise to the right, which a codebook without angles leaves open."""
        corpus = self._corpus
        frames = np.flatnonzero(corpus.labelled[: corpus.fitted_count])
        frames = frames[:: len(frames) // 1000 + 1]
        agreement = 0.0
        for name in self.encoder.views if corpus.codebook.beam_angles is None else ():
            energy = np.square(self._cleared[name][frames, 0], dtype=np.float32).sum(axis=1)
            rightness = energy @ np.linspace(-1, 1, energy.shape[1]) / (energy.sum(axis=1) + 1)
            agreement += float(rightness @ (corpus.best[frames] - corpus.best[frames].mean()))
        return agreement > 0
