"""The default preset. With a camera or a radar it has both encoders; without, only the strips'."""

import numpy as np
import torch
from torch import nn

from beam_tracking_ros.drives.corpus import Corpus
from beam_tracking_ros.learning.data.sensor_cache import cleared_views, rows_of
from beam_tracking_ros.learning.export import as_tensors
from beam_tracking_ros.learning.loop import Trainer
from beam_tracking_ros.learning.objective import beam_objective, loss_weight
from beam_tracking_ros.learning.settings import TrainingSettings
from beam_tracking_ros.learning.tracker import few_shot
from beam_tracking_ros.learning.tracker import strips as strip_encoder
from beam_tracking_ros.networks.layers import Networks
from beam_tracking_ros.networks.tracker.azimuth import AzimuthEncoder, JointEncoder
from beam_tracking_ros.tracking.inputs.features import Arrays
from beam_tracking_ros.tracking.inputs.sensor_views import SENSOR_VIEWS
from beam_tracking_ros.tracking.site.beam_directions import BeamDirections

STRIPS = {"lidar": "voxel_strip", "objects": "coordinate_strip"}
SHARES = (0.0, 0.05, 0.15, 0.3, 0.5, 0.7, 0.9)
JUDGED_FRAMES = 512


def views(sensors: set[str], settings: TrainingSettings) -> list[str]:
    strips = [view for sensor, view in STRIPS.items() if sensor in sensors]
    return strips + few_shot.views(sensors, settings) if sensors & {"camera", "radar"} else strips


def build(corpus: Corpus, settings: TrainingSettings) -> Networks:
    strips = corpus.without_views(SENSOR_VIEWS)
    if strips.view_shapes != corpus.view_shapes and not strips.view_shapes:
        return few_shot.build(corpus, settings)
    if corpus.has_time and not corpus.view_shapes:  # the radio map and the direct path are the priors
        return {}
    encoder: nn.Module = strip_encoder.build_encoder(strips)
    if strips.view_shapes != corpus.view_shapes:
        encoder = JointEncoder(encoder, few_shot.build_encoder(corpus, settings))
    return few_shot.with_core(encoder, corpus)


def fit(networks: Networks, corpus: Corpus, trainer: Trainer) -> None:
    encoder = networks.get("encoder")
    if isinstance(encoder, JointEncoder):
        _fit_both(encoder, corpus, trainer)
    elif isinstance(encoder, AzimuthEncoder):
        few_shot.fit(networks, corpus, trainer)
    elif encoder is not None:
        trainer.fit(strip_encoder.encoder_stage(encoder, corpus, trainer))


def _fit_both(encoder: JointEncoder, corpus: Corpus, trainer: Trainer) -> None:
    strips = corpus.without_views(SENSOR_VIEWS)
    cleared = cleared_views(corpus, encoder.azimuth.views)
    trainer.fit(few_shot.AzimuthLesson(encoder.azimuth, corpus, cleared).stage(trainer))
    trainer.fit(strip_encoder.encoder_stage(encoder.frame, strips, trainer))
    _choose_share(encoder.to(trainer.workers.device).eval(), strips, cleared)


@torch.no_grad()
def _choose_share(encoder: JointEncoder, strips: Corpus, cleared: Arrays) -> None:
    frames = strips.fitted_count + np.flatnonzero(strips.labelled[strips.fitted_count :])
    frames = frames[:: len(frames) // JUDGED_FRAMES + 1]
    inputs = {"place": strips.places[frames], **strips.views(frames), **rows_of(cleared, frames)}
    inputs |= BeamDirections(encoder.azimuth.pointing.cpu().numpy()).inputs(strips.far_ends(frames))
    tensors = as_tensors(inputs | {"losses": strips.losses[frames]}, encoder.share.device)

    def cost(share: float) -> float:
        encoder.share.fill_(share)
        evidence = encoder(tensors)["evidence"]
        return float(beam_objective(evidence, tensors["losses"], loss_weight(strips.table)).mean())

    encoder.share.fill_(min(SHARES, key=cost))
