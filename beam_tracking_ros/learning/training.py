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

from beam_tracking_ros.adaptation.adapting import encoded_supports
from beam_tracking_ros.common.errors import InputError
from beam_tracking_ros.drives.corpus import Corpus, common_codebook, median_step
from beam_tracking_ros.drives.drives import Drive
from beam_tracking_ros.drives.sampling import shots_of_each
from beam_tracking_ros.drives.splits import hold_out
from beam_tracking_ros.learning.calibration import calibrate
from beam_tracking_ros.learning.data.bags import view_shapes
from beam_tracking_ros.learning.data.features import support_frames
from beam_tracking_ros.learning.export import load_weights, weight_arrays
from beam_tracking_ros.learning.loop import Trainer
from beam_tracking_ros.learning.presets import preset_named
from beam_tracking_ros.learning.settings import TrainingSettings
from beam_tracking_ros.learning.workers import Workers, joined_workers
from beam_tracking_ros.sensing.site import Site
from beam_tracking_ros.tracking.inputs.features import Arrays
from beam_tracking_ros.tracking.model.card import ModelCard
from beam_tracking_ros.tracking.model.file import ModelFile
from beam_tracking_ros.tracking.model.model import Model
from beam_tracking_ros.tracking.model.onnx import Graph

logger = logging.getLogger(__name__)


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
    bare = ModelFile(_card(corpus, trainer, start_from), *preset.export(networks, corpus))
    draft = replace(bare, arrays=_site_arrays(corpus, settings, bare, corpus.fitted_count))
    card = bare.card.model_copy(update={"calibration": calibrate(Model(draft, "the new model"), held_out)})
    arrays = _site_arrays(corpus, settings, bare, len(corpus))
    for part, network in networks.items():
        arrays |= weight_arrays(part, network)
    return ModelFile(card, bare.graphs, arrays)


def _continue_from(model: ModelFile, networks: dict[str, nn.Module]) -> None:
    try:
        for part, network in networks.items():
            load_weights(part, network, model.arrays)
    except (KeyError, RuntimeError):
        raise InputError(
            "the model to start from has another preset, other sensors or another codebook: "
            "train from scratch"
        ) from None


def _has_position(corpus: Corpus) -> bool:
    return bool(np.isfinite(corpus.places[:, 0]).any())


def _job(corpus: Corpus, settings: TrainingSettings, start_from: ModelFile | None) -> str:
    parts = [settings, corpus.fitted_drives, corpus.view_shapes, [drive.span for drive in corpus.drives]]
    return hashlib.sha256(
        repr([*parts, start_from and start_from.card]).encode() + corpus.powers.tobytes()
    ).hexdigest()


def _site_arrays(corpus: Corpus, settings: TrainingSettings, bare: ModelFile, count: int) -> Arrays:
    """Each site's supports among the first `count` frames, encoded by the graphs of `bare`."""
    kind, pointing = preset_named(settings.preset).supports, bare.arrays.get("pointing")
    graphs = {part: Graph(graph, "the new model") for part, graph in bare.graphs.items()}
    arrays = bare.arrays | {"loss_table": corpus.table.astype(np.float16)}
    for site, background in enumerate(corpus.backgrounds):
        limit = {"none": 0, "map": settings.max_supports, "shots": len(corpus) * len(corpus.sites)}[kind]
        frames = support_frames(corpus, site, limit, count, placed=kind == "map" and pointing is None)
        if kind == "shots":
            frames = frames[shots_of_each(corpus.best[frames], settings.paper_few_shot.shots)]
        arrays |= encoded_supports(corpus, site, frames, background, graphs, pointing).arrays(site)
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
        uses_position=_has_position(corpus) and preset_named(trainer.settings.preset).supports != "shots",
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


def train_to_file(
    drives: Sequence[Drive],
    settings: TrainingSettings,
    out: Path,
    validation: Sequence[Drive] | None = None,
    start_from: ModelFile | None = None,
    overwrite: bool = False,
) -> None:
    """Until the model is written, a checkpoint beside it lets the same call resume."""
    checkpoint = out.with_name(f"{out.name}.checkpoint")
    with joined_workers() as workers:
        model = train_model(drives, settings, workers, validation, checkpoint, start_from)
    if model is not None:
        model.write(out, overwrite)
        checkpoint.unlink(missing_ok=True)
