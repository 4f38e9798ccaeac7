"""From drives to a model file."""

import hashlib
import logging
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import nn

from beam_tracking_ros.common.errors import InputError
from beam_tracking_ros.learning.calibration import calibrate
from beam_tracking_ros.learning.export import as_network, export_graph, load_weights, weight_arrays
from beam_tracking_ros.learning.loop import Trainer
from beam_tracking_ros.learning.presets import preset_named
from beam_tracking_ros.learning.sensing import support_frames
from beam_tracking_ros.learning.settings import TrainingSettings
from beam_tracking_ros.learning.survey import view_shapes
from beam_tracking_ros.learning.workers import Workers
from beam_tracking_ros.recordings.corpus import Corpus, common_codebook, median_step
from beam_tracking_ros.recordings.drives import Drive
from beam_tracking_ros.recordings.splits import hold_out
from beam_tracking_ros.sensing.site import Site
from beam_tracking_ros.tracking.card import ModelCard
from beam_tracking_ros.tracking.model import Model
from beam_tracking_ros.tracking.model_file import ModelFile
from beam_tracking_ros.tracking.senses import Arrays, Senser

logger = logging.getLogger(__name__)

EXPORT_CHECK_FRAMES = 32


def train_model(
    drives: Sequence[Drive],
    settings: TrainingSettings,
    workers: Workers,
    validation: Sequence[Drive] | None = None,
    checkpoint: Path | None = None,
    start_from: ModelFile | None = None,
) -> ModelFile | None:
    """Drives come from `read_training_drives`. Every worker calls this; only the leader gets the model."""
    codebook = common_codebook([*drives, *(validation or ())])
    drives = [drive for drive in drives if (drive.best >= 0).any()]
    fitted, held_out = (drives, validation) if validation else hold_out(drives)
    if settings.sensors is not None and "gnss" not in settings.sensors:
        fitted, held_out = (
            [replace(d, motion=d.motion * np.nan) for d in part] for part in (fitted, held_out)
        )
    corpus = Corpus(fitted, held_out, codebook, settings.step or median_step(drives), view_shapes(drives))
    if not (corpus.labelled[: corpus.fitted_count].any() and corpus.labelled[corpus.fitted_count :].any()):
        raise InputError(
            f"{drives[0].bag}: too few frames with two or more powers: record with feedback:=sweep"
        )

    preset = preset_named(settings.preset)
    torch.manual_seed(settings.seed)
    torch.set_flush_denormal(True)  # tiny probabilities would otherwise slow the CPU many times over
    try:
        networks = preset.build(corpus, settings)
        if start_from is not None:
            _continue_from(start_from, networks)
        if workers.leads:
            inputs = [*corpus.view_shapes, *["position"] * _has_position(corpus), "past beams"]
            logger.info(
                "Training %s on %d drives (%d frames), validating on %d: %d beams, %.3g s a step, from %s",
                settings.preset, len(fitted), corpus.fitted_count, len(held_out), codebook.size, corpus.step,
                ", ".join(inputs),
            )  # fmt: skip
        started = time.monotonic()
        trainer = Trainer(settings, workers, checkpoint, _job(corpus, settings, start_from))
        preset.fit(networks, corpus, trainer)
    finally:
        torch.set_flush_denormal(False)
    if not workers.leads:
        return None
    logger.info("Trained in %.0f s", time.monotonic() - started)

    # Calibration must not see its own frames in the maps; the finished model should.
    graphs = _graphs(networks, corpus)
    limit = settings.max_supports * preset.maps_sites
    card = _card(corpus, trainer, start_from)
    draft = ModelFile(card, graphs, _site_arrays(corpus, limit, corpus.fitted_count))
    card = card.model_copy(update={"calibration": calibrate(Model(draft, "the new model"), held_out)})
    arrays = _site_arrays(corpus, limit, len(corpus))
    for part, network in networks.items():
        arrays |= weight_arrays(part, network)
    return ModelFile(card, graphs, arrays)


def _continue_from(model: ModelFile, networks: dict[str, nn.Module]) -> None:
    try:
        for part, network in networks.items():
            load_weights(part, network, model.arrays)
    except (KeyError, RuntimeError):
        raise InputError(
            "the model to start from has another preset, other sensors or another codebook: train from scratch"
        ) from None


def _has_position(corpus: Corpus) -> bool:
    return bool(np.isfinite(corpus.places[:, 0]).any())


def _job(corpus: Corpus, settings: TrainingSettings, start_from: ModelFile | None) -> str:
    parts = [settings, corpus.fitted_drives, corpus.view_shapes, [drive.span for drive in corpus.drives]]
    return hashlib.sha256(
        repr([*parts, start_from and start_from.card]).encode() + corpus.powers.tobytes()
    ).hexdigest()


def _graphs(networks: dict[str, nn.Module], corpus: Corpus) -> dict[str, bytes]:
    """Exports the networks, checked on real frames after a few real steps."""
    frames = np.linspace(0, len(corpus) - 1, EXPORT_CHECK_FRAMES).astype(int)
    encoder, core, views = networks.get("encoder"), networks["core"], corpus.views(frames)
    graphs = {}
    if encoder is not None:
        graphs["encoder"] = export_graph(encoder, {"place": corpus.places[frames], **views})
    senser = Senser(
        corpus.step, corpus.ranked, 0.0, corpus.on_vehicle, None, encoder and as_network(encoder), True
    )
    inputs: Arrays = senser(corpus.motion[frames], np.full(len(frames), corpus.step), views)
    inputs |= {"is_label": np.zeros(len(frames), np.float32), "measured": corpus.powers[frames]}
    inputs["memory"] = np.zeros((len(frames), int(core.memory_size)), np.float32)  # type: ignore[arg-type]
    inputs["memory"] = as_network(core)(inputs)["next_memory"]
    inputs["measured"] = corpus.powers[np.minimum(frames + 1, len(corpus) - 1)]
    return graphs | {"core": export_graph(core, inputs)}


def _site_arrays(corpus: Corpus, limit: int, count: int) -> Arrays:
    arrays = {"loss_table": corpus.table.astype(np.float16)}
    for site in range(len(corpus.sites)):
        arrays |= corpus.supports(site, support_frames(corpus, site, limit, count)).arrays(site)
    return arrays


def _card(corpus: Corpus, trainer: Trainer, start_from: ModelFile | None) -> ModelCard:
    site = corpus.drives[0].site
    kept = {"array_on_vehicle", "grid", "coordinate_grid", "max_range", "chirp"}
    if len(corpus.sites) == 1 and not site.simulated:  # a real rig's geometry is no default for another
        kept |= {"base_station", "mounts", "ground_z"}
    earlier = start_from.card.learnt_from if start_from else ()
    return ModelCard(
        preset=trainer.settings.preset,
        step=corpus.step,
        codebook=corpus.codebook,
        views=corpus.view_shapes,
        uses_position=_has_position(corpus),
        site=Site(**{name: getattr(site, name) for name in kept}),
        sites=tuple(corpus.sites),
        learnt_from=tuple(dict.fromkeys([*earlier, *(drive.span for drive in corpus.drives)])),
        training={
            "settings": trainer.settings.model_dump(mode="json", exclude_none=True, exclude={"site"}),
            "bags": sorted({drive.bag.name for drive in corpus.drives}),
            "simulated": any(drive.site.simulated for drive in corpus.drives),
            "frames": corpus.fitted_count,
            "validation_frames": len(corpus) - corpus.fitted_count,
            "validation": trainer.history,
        },
    )
