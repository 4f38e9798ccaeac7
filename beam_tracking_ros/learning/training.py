"""From drives to a model file."""

import hashlib
import logging
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from beam_tracking_ros.adaptation.adapting import encoded_supports
from beam_tracking_ros.adaptation.site_memory import memory_arrays
from beam_tracking_ros.common.errors import InputError
from beam_tracking_ros.drives.corpus import Corpus, common_codebook, median_step
from beam_tracking_ros.drives.drives import Drive
from beam_tracking_ros.drives.sampling import shots_of_each
from beam_tracking_ros.drives.splits import hold_out, unlearnt
from beam_tracking_ros.learning.calibration import calibrate
from beam_tracking_ros.learning.data.bags import view_shapes
from beam_tracking_ros.learning.data.features import CorpusPriors, support_frames
from beam_tracking_ros.learning.export import load_weights, weight_arrays
from beam_tracking_ros.learning.loop import Trainer
from beam_tracking_ros.learning.presets import preset_named
from beam_tracking_ros.learning.settings import TrainingSettings
from beam_tracking_ros.learning.tracker.filter_graphs import export_filter
from beam_tracking_ros.learning.tracker.fine_tuning import fine_tune
from beam_tracking_ros.learning.tracker.passages import SitePassages
from beam_tracking_ros.learning.workers import Workers, joined_workers
from beam_tracking_ros.networks.layers import Networks
from beam_tracking_ros.networks.tracker.filter.network import FilterNetwork
from beam_tracking_ros.networks.tracker.site_filter import BeamTraits, SiteFilter
from beam_tracking_ros.sensing.site import Site
from beam_tracking_ros.tracking.lines.layout import axes_of, grids_of
from beam_tracking_ros.tracking.model.card import FORMAT_VERSION, Calibration, ModelCard
from beam_tracking_ros.tracking.model.file import ModelFile
from beam_tracking_ros.tracking.model.model import GENERAL, UNTRAINED, Model, general_model
from beam_tracking_ros.tracking.model.onnx import Graph

logger = logging.getLogger(__name__)

FILTER = ("update", "outlook")  # its graphs
_NAME = "the new model"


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
        steps_by_frames = bool(networks.keys() & {"core", "relation"})
        _continue_from(start_from, networks, corpus, settings)
        if workers.leads:
            inputs = [*corpus.view_shapes, *["position"] * corpus.has_position, "past beams"]
            logger.info(
                "Training %s on %d drives (%d frames), validating on %d: %d beams, %.3g s a step, from %s",
                settings.preset, len(fitted), corpus.fitted_count, len(held_out), codebook.size, corpus.step,
                ", ".join(inputs),
            )  # fmt: skip
        started = time.monotonic()
        trainer = Trainer(settings, workers, checkpoint, _job(corpus, settings, start_from))
        card, supports = _card(corpus, settings, start_from, not steps_by_frames), None
        if start_from is not None and settings.frozen:
            draft = finished = _frozen(start_from, card, corpus)
        else:
            preset.fit(networks, corpus, trainer)
            graphs, arrays = preset.export(networks, corpus)
            for part, network in networks.items():
                arrays |= weight_arrays(part, network)
            # Validation must not find its own frames among the supports; the finished model should hold them.
            bare = ModelFile(card, graphs, arrays)
            supports = _support_frames(corpus, settings, bare, corpus.fitted_count)
            draft = _with_supports(bare, corpus, supports, corpus.fitted_count)
            finished = _with_supports(bare, corpus, _support_frames(corpus, settings, bare, len(corpus)))
        if not steps_by_frames:
            finished = _with_filter(
                finished,
                _tuned_filter(draft, corpus, supports, None if settings.frozen else start_from, trainer),
                corpus,
            )
    finally:
        torch.set_flush_denormal(False)
    if not workers.leads:
        return None
    logger.info("Trained in %.0f s", time.monotonic() - started)
    calibration = calibrate(Model(draft, _NAME), held_out) if steps_by_frames else Calibration()
    update = {
        "calibration": calibration,
        "training": finished.card.training | {"validation": trainer.history},
    }
    return replace(finished, card=finished.card.model_copy(update=update))


def _continue_from(
    model: ModelFile | None, networks: Networks, corpus: Corpus, settings: TrainingSettings
) -> None:
    """`general` has only a filter to give, also once it has been adapted."""
    trained = model is not None and model.card.preset not in (GENERAL, UNTRAINED)
    if settings.frozen and (not trained or networks.keys() - {"encoder"}):
        raise InputError(
            "frozen trains only the filter of a site's model, on drives with time: "
            "give such a model with --start-from, and the preset tracker or few-shot"
        )
    if model is None or model.card.codebook is None or not trained:
        return
    try:
        if (model.card.views, model.card.codebook.size) != (corpus.view_shapes, corpus.codebook.size):
            raise KeyError("inputs")
        for part, network in networks.items():
            load_weights(part, network, model.arrays)
    except (KeyError, RuntimeError):
        raise InputError(
            "the model to start from has another preset, other sensors or another codebook: "
            "train from scratch"
        ) from None


def _frozen(model: ModelFile, card: ModelCard, corpus: Corpus) -> ModelFile:
    """The encoder, sites and supports of `model`, under the new card."""
    for site in range(len(corpus.sites)):
        _index_on(model.card, corpus, site)
    replaced = set(model.card.training.get("filter_drives", ()))  # only its earlier filter learnt from them
    learnt = [span for span in model.card.learnt_from if span[0] not in replaced]
    if len(unlearnt(corpus.drives, learnt)) < len(corpus.drives):
        # The filter would learn to trust supports that hold the very frames that it is asked about.
        raise InputError("the frozen model has learnt some of these drives: give it only new ones")
    sites = tuple(known.model_copy(update={"own_filter": True}) for known in model.card.sites)
    kept = {name: getattr(model.card, name) for name in ("step", "codebook", "uses_position", "site")}
    spans = dict.fromkeys(drive.span for drive in corpus.drives)
    training = card.training | {"filter_drives": sorted({span[0] for span in spans})}
    training["simulated"] = model.card.training.get("simulated", False)  # it tells where the sites may be
    return ModelFile(
        card.model_copy(
            update=kept | {"sites": sites, "learnt_from": (*learnt, *spans), "training": training}
        ),
        {part: graph for part, graph in model.graphs.items() if part == "encoder"},
        {
            name: array
            for name, array in model.arrays.items()
            if not name.startswith(("weights/core/", "weights/beams/"))
        },
    )


def _tuned_filter(
    draft: ModelFile,
    corpus: Corpus,
    supports: list[np.ndarray] | None,
    start_from: ModelFile | None,
    trainer: Trainer,
) -> ModelFile:
    """The filter's graphs and weights. It starts from the filter of `start_from`, else from `general`."""
    origin = start_from if start_from and "update" in start_from.graphs else general_model("cpu").file
    general, traits = FilterNetwork(), BeamTraits(corpus.codebook.size)
    try:
        load_weights("filter", general, origin.arrays)
        if origin.arrays_under("weights/beams/"):
            load_weights("beams", traits, origin.arrays)
    except (KeyError, RuntimeError):
        raise InputError(
            "the model to start from holds no weights of this release's filter: train from scratch"
        ) from None
    model = Model(replace(draft, graphs=draft.graphs | {part: origin.graphs[part] for part in FILTER}), _NAME)
    passages = SitePassages(corpus, CorpusPriors(corpus, model, supports), model.graphs)
    network = SiteFilter(general, traits)
    # The closed loop drives a single line of beams. Other codebooks keep `general`, with the site's priors.
    if len(axes_of(grids_of(corpus.codebook))) == 1:
        network = fine_tune(general, traits, corpus, passages, trainer)
    arrays = weight_arrays("filter", general) | weight_arrays("beams", traits)
    for site, agreement in enumerate(passages.agreements):
        arrays[f"sites/{_index_on(draft.card, corpus, site)}/agreement"] = agreement
    return ModelFile(draft.card, export_filter(network, corpus.codebook.size), arrays)


def _with_filter(model: ModelFile, tuned: ModelFile, corpus: Corpus) -> ModelFile:
    """Each site also gets the memory that its drives leave in that filter."""
    arrays, graphs = model.arrays | tuned.arrays, {part: Graph(tuned.graphs[part], _NAME) for part in FILTER}
    for site in range(len(corpus.sites)):
        frames = np.flatnonzero(corpus.site_of == site)
        arrays |= memory_arrays(corpus, _index_on(model.card, corpus, site), frames, graphs)
    return ModelFile(model.card, model.graphs | tuned.graphs, arrays)


def _index_on(card: ModelCard, corpus: Corpus, site: int) -> int:
    """Which of the card's sites the corpus's `site` is. They differ only for a frozen model."""
    if corpus.sites[site].model_copy(update={"own_filter": True}) in card.sites[site : site + 1]:
        return site
    drive = corpus.drives[corpus.drive_of[np.argmax(corpus.site_of == site)]]
    if (index := card.site_index(drive.site)) is None:
        raise InputError(f"{drive.bag} is of a site that the frozen model does not know: train it unfrozen")
    return index


def _job(corpus: Corpus, settings: TrainingSettings, start_from: ModelFile | None) -> str:
    parts = [
        FORMAT_VERSION,
        settings,
        corpus.fitted_drives,
        corpus.view_shapes,
        [drive.span for drive in corpus.drives],
    ]
    return hashlib.sha256(
        repr([*parts, start_from and start_from.card]).encode() + corpus.powers.tobytes()
    ).hexdigest()


def _support_frames(
    corpus: Corpus, settings: TrainingSettings, bare: ModelFile, count: int
) -> list[np.ndarray]:
    """Each site's supports among the first `count` frames."""
    kind, sites = preset_named(settings.preset).supports, range(len(corpus.sites))
    limit = {"none": 0, "map": settings.max_supports, "shots": len(corpus) * len(corpus.sites)}[kind]
    placed = kind == "map" and "pointing" not in bare.arrays
    frames = [support_frames(corpus, site, limit, count, placed) for site in sites]
    if kind == "shots":
        return [own[shots_of_each(corpus.best[own], settings.paper_few_shot.shots)] for own in frames]
    return frames


def _with_supports(
    bare: ModelFile, corpus: Corpus, supports: list[np.ndarray], count: int | None = None
) -> ModelFile:
    """With `count`, the sites' loss tables know only so many of the first frames."""
    graphs = {part: Graph(graph, _NAME) for part, graph in bare.graphs.items()}
    arrays, sines = (
        bare.arrays | {"loss_table": corpus.table.astype(np.float16)},
        bare.arrays.get("pointing"),
    )
    for site, (frames, background) in enumerate(zip(supports, corpus.backgrounds, strict=True)):
        arrays |= encoded_supports(corpus, site, frames, background, graphs, sines, count).arrays(site)
    return replace(bare, arrays=arrays)


def _card(
    corpus: Corpus, settings: TrainingSettings, start_from: ModelFile | None, own_filter: bool
) -> ModelCard:
    site = corpus.drives[0].site
    kept = {"array_on_vehicle", "grid", "coordinate_grid", "max_range", "chirp"}
    if len(corpus.sites) == 1 and not site.simulated:  # a real rig's geometry is no default for another
        kept |= {"base_station", "mounts", "ground_z"}
    earlier = start_from.card.learnt_from if start_from else ()
    return ModelCard(
        preset=settings.preset,
        step=corpus.step,
        codebook=corpus.codebook,
        views=corpus.view_shapes,
        uses_position=corpus.has_position and preset_named(settings.preset).supports != "shots",
        site=Site(**{name: getattr(site, name) for name in kept}).with_ids_of(corpus.codebook),
        sites=tuple(known.model_copy(update={"own_filter": own_filter}) for known in corpus.sites),
        learnt_from=tuple(dict.fromkeys([*earlier, *(drive.span for drive in corpus.drives)])),
        training={
            "settings": settings.model_dump(mode="json", exclude_none=True, exclude={"site", "frozen"}),
            "bags": sorted({drive.bag.name for drive in corpus.drives}),
            "simulated": any(drive.site.simulated for drive in corpus.drives),
            "frames": corpus.fitted_count,
            "validation_frames": len(corpus) - corpus.fitted_count,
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
