"""The default preset. With a camera or a radar it has both encoders; without, only the strips'."""

import numpy as np
import torch

from beam_tracking_ros.drives.corpus import Corpus
from beam_tracking_ros.learning.data.sensor_cache import cleared_views, rows_of
from beam_tracking_ros.learning.export import as_tensors
from beam_tracking_ros.learning.loop import Trainer
from beam_tracking_ros.learning.objective import beam_objective, loss_weight
from beam_tracking_ros.learning.settings import TrainingSettings
from beam_tracking_ros.learning.tracker import few_shot
from beam_tracking_ros.learning.tracker import stages as default_tracker
from beam_tracking_ros.learning.tracker.stages import Networks
from beam_tracking_ros.networks.tracker.azimuth import JointEncoder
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
    if strips.view_shapes == corpus.view_shapes:
        return default_tracker.build(corpus, settings)
    if not strips.view_shapes:
        return few_shot.build(corpus, settings)
    networks = default_tracker.build(strips, settings)
    return networks | {"encoder": JointEncoder(networks["encoder"], few_shot.build_encoder(corpus, settings))}


def fit(networks: Networks, corpus: Corpus, trainer: Trainer) -> None:
    encoder, strips = networks.get("encoder"), corpus.without_views(SENSOR_VIEWS)
    if not isinstance(encoder, JointEncoder):
        preset = default_tracker if strips.view_shapes == corpus.view_shapes else few_shot
        preset.fit(networks, corpus, trainer)
        return
    cleared = cleared_views(corpus, encoder.azimuth.views)
    trainer.fit(few_shot.AzimuthLesson(encoder.azimuth, corpus, cleared).stage(trainer))
    trainer.fit(default_tracker.encoder_stage(encoder.frame, strips, trainer))
    _choose_share(encoder.to(trainer.workers.device).eval(), strips, cleared)
    if corpus.has_time:
        few_shot.fit_core(networks, encoder.azimuth, corpus, trainer)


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
