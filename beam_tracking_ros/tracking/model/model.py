"""A model, ready to run."""

import math
import zipfile
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from beam_tracking_ros.common.defaults import DEFAULT_MODEL
from beam_tracking_ros.common.errors import InputError, check_limit
from beam_tracking_ros.common.limits import MAX_BEAMS, MAX_GRID_CELLS
from beam_tracking_ros.radio.codebook import Codebook
from beam_tracking_ros.sensing.site import Site
from beam_tracking_ros.tracking.filter.belief import check_filter
from beam_tracking_ros.tracking.filter.interface import PRIOR_SOURCES
from beam_tracking_ros.tracking.filter.memory import SiteMemory
from beam_tracking_ros.tracking.filter.order import filter_order, rank_order
from beam_tracking_ros.tracking.filter.priors import priors_of
from beam_tracking_ros.tracking.inputs.background import Background
from beam_tracking_ros.tracking.inputs.features import Arrays, FeatureExtractor, Network
from beam_tracking_ros.tracking.inputs.geometry import PLACE_SIZE
from beam_tracking_ros.tracking.inputs.views import VIEWS
from beam_tracking_ros.tracking.model.card import HORIZONS, ModelCard
from beam_tracking_ros.tracking.model.file import ModelFile
from beam_tracking_ros.tracking.model.format_1 import (
    CoreProbes,
    RecurrentCore,
    SupportMatcher,
    has_recurrent_core,
)
from beam_tracking_ros.tracking.model.onnx import Graph
from beam_tracking_ros.tracking.model.predictor import Feedback, NetworkPredictor, Predictor
from beam_tracking_ros.tracking.model.relation import WINDOW, RelationCore, stacked_maps
from beam_tracking_ros.tracking.site.beam_directions import BeamDirections
from beam_tracking_ros.tracking.site.radio_map import RadioMap, unpack_losses

SHIPPED = Path(__file__).parent / "shipped"
GENERAL, UNTRAINED = "general", "none"


class Model:
    """Shared by any number of links: it holds no state of a drive."""

    def __init__(
        self, file: ModelFile, name: str, device: str = "cpu", graphs: dict[str, Graph] | None = None
    ) -> None:
        """`graphs` are the file's, if they are loaded already."""
        self.file, self.card, self.name, self.device = file, file.card, name, device
        if unknown := set(self.card.views) - set(VIEWS):
            raise InputError(f"{name} takes the unknown input '{unknown.pop()}': upgrade the package")
        self.graphs = graphs or {part: Graph(graph, name, device) for part, graph in file.graphs.items()}
        self.site_maps: list[RadioMap] = []
        self._directions: dict[int | None, BeamDirections] = {}
        try:
            if self.trained:
                self.site_maps = [self._site_map(index) for index in range(len(self.card.sites))]
            self._warm_up()
        except InputError:
            raise
        except (KeyError, ValueError, IndexError, TypeError) as error:
            raise InputError(f"{name} is damaged ({error!r}): copy or train it again") from None

    @property
    def trained(self) -> bool:
        """Whether it was trained on, or adapted to, particular sites and one codebook."""
        return self.card.codebook is not None

    @property
    def sensors(self) -> list[str]:
        """The sensors that it makes use of, by their names in `Frame.readings`."""
        viewed = {VIEWS[view].sensors[0] for view in self.card.views}
        return sorted(viewed | {"gnss"} if self.card.uses_position else viewed)

    @property
    def yields_to_filter(self) -> bool:
        """Whether its core only stands in for a filter that data without time could not train."""
        return self.card.preset in ("tracker", "few-shot") and not has_recurrent_core(self.graphs)

    def codebook_at(self, site: Site, report_size: int | None = None) -> Codebook | None:
        """The site's codebook, else the model's, else one of the report's size. Their sizes must agree."""
        own = self.card.codebook
        codebook = site.codebook.turned_like(own) if site.codebook else own
        if codebook is None and report_size is not None:
            if report_size < 2:
                raise InputError("radio/powers needs one value for each beam, NaN where not measured")
            check_limit("beams in radio/powers", report_size, MAX_BEAMS)
            return Codebook(beams=report_size)
        if own is not None and codebook is not None:
            for size in (codebook.size, report_size or own.size):
                if size != own.size:
                    raise InputError(
                        f"model {self.name} is for a codebook of {own.size} beams, but this radio has "
                        f"{size}: train a model on this rig's recordings, or use the model 'general'"
                    )
            if codebook.kind == "indexed":  # it states no more than the size, and perhaps the ids
                return own.numbered_like(codebook)
        if codebook is not None and report_size not in (None, codebook.size):
            raise InputError(
                f"radio/powers has {report_size} values, but the codebook has {codebook.size} beams"
            )
        return codebook

    def extractor(self, site: Site, codebook: Codebook) -> FeatureExtractor:
        index = self.site_index(site, codebook)
        known = None if index is None else self.card.sites[index]
        return FeatureExtractor(
            self.card.step,
            codebook,
            array_yaw=site.array_yaw if site.array_yaw is not None or known is None else known.array_yaw,
            array_on_vehicle=bool(site.array_on_vehicle),
            radio_map=None if index is None else self.site_maps[index],
            encoder=stacked_maps if "relation" in self.graphs else self.graphs.get("encoder"),
            trained_here=self._trained_at(index),
            background=self.background(site),
            directions=self._beam_directions(index),
        )

    def background(self, site: Site) -> Background:
        """Empty at a site that the model does not know."""
        prefix, arrays = f"sites/{self.card.site_index(site)}/background/", self.file.arrays
        return Background(
            {view: arrays[prefix + view] for view in self.card.views if prefix + view in arrays}
        )

    def frame_predictor(self, site: Site, codebook: Codebook) -> Predictor | None:
        """Its network that steps by frames, if any. Away from home, format 1's gives way to `general`."""
        index = self.site_index(site, codebook)
        if not self.graphs.keys() & {"core", "relation"}:
            return None
        parts = self._core(index), self._state_size, codebook, self.card.calibration
        if not has_recurrent_core(self.graphs):
            return NetworkPredictor(*parts)
        if index is None:
            return None
        core, supports = (
            RecurrentCore(*parts, self._trained_at(index)),
            self.file.arrays[f"sites/{index}/losses"],
        )
        if self.card.sites[index].adapted and len(supports):
            return SupportMatcher(core, unpack_losses(supports), np.argsort(rank_order(codebook)))
        return core

    def core_probes(self, site: Site, codebook: Codebook) -> CoreProbes | None:
        """Format 1's own choice of probes at its own sites, with beams in the filter's order."""
        if (index := self.site_index(site, codebook)) is None or not has_recurrent_core(self.graphs):
            return None
        order, table = filter_order(codebook.in_rank_order()), self.file.arrays[f"sites/{index}/loss_table"]
        return CoreProbes(table[order][:, order].astype(np.float32), self.card.sites[index].adapted)

    def filter_graphs(self, index: int | None) -> dict[str, Graph]:
        """The filter for a known site, or for any other: what it learnt of one site misleads at the next."""
        own = self.card.sites[index].own_filter if index is not None else not self.trained
        return self.graphs if own and "update" in self.graphs else general_model(self.device).graphs

    def first_agreement(self, index: int | None) -> np.ndarray:
        """(sources of priors,) how much better than the worst each did on the site's validation drives."""
        stored = self.file.arrays.get(f"sites/{index}/agreement", np.zeros(PRIOR_SOURCES))
        return stored.astype(np.float32).reshape(PRIOR_SOURCES)

    def stack_views(self, frames: Sequence[dict[str, np.ndarray]]) -> Arrays:
        return stack_views(frames, self.card.views, self.name)

    def describe(self) -> dict[str, Any]:
        card = self.card.model_dump(mode="json", exclude_none=True, exclude={"learnt_from"})
        return {"model": self.name, **card, "sensors": self.sensors, "drives": len(self.card.learnt_from)}

    def _trained_at(self, index: int | None) -> bool:
        """Whether the networks learnt this site alone, so that a position means something to them."""
        return index is not None and len(self.card.sites) == 1 and not self.card.sites[index].adapted

    def _same_codebook(self, codebook: Codebook) -> bool:
        return self.card.codebook is not None and self.card.codebook.same_beams(codebook)

    def site_index(self, site: Site, codebook: Codebook) -> int | None:
        same_rig = bool(site.array_on_vehicle) == bool(self.card.site.array_on_vehicle)
        same_rig |= self.card.preset == GENERAL and self.card.site.array_on_vehicle is None
        return self.card.site_index(site) if same_rig and self._same_codebook(codebook) else None

    def _site_map(self, index: int) -> RadioMap:
        places, codes = (self.file.arrays[f"sites/{index}/{part}"] for part in ("places", "losses"))
        return RadioMap(places.reshape(len(codes), PLACE_SIZE), codes)

    def _beam_directions(self, index: int | None) -> BeamDirections | None:
        arrays = self.file.arrays
        if index not in self._directions and "pointing" in arrays:
            directions = BeamDirections(arrays["pointing"])
            if index is not None:
                sightings, codes = (arrays[f"sites/{index}/{part}"] for part in ("sightings", "losses"))
                directions = BeamDirections.fitted(directions.sines, sightings, codes)
            self._directions[index] = directions
        return self._directions.get(index)

    @property
    def _state_size(self) -> int:
        if "relation" in self.graphs:
            return 1 + (WINDOW - 1) * sum(math.prod(shape) for shape in self.card.views.values())
        return self.graphs["core"].shapes["memory"][0]

    def _core(self, index: int | None) -> Network:
        if "relation" not in self.graphs:
            return self.graphs["core"]
        # At an unknown site it takes the supports of all sites, as the paper does.
        supported = [
            site for site in range(len(self.card.sites)) if len(self.file.arrays[f"sites/{site}/losses"])
        ]
        sites = [index] if index in supported else supported
        features, codes = (
            np.concatenate([self.file.arrays[f"sites/{site}/{part}"] for site in sites])
            for part in ("features", "losses")
        )
        window, relation = self.graphs["window"], self.graphs["relation"]
        return RelationCore(
            window, relation, features.astype(np.float32), codes.argmin(axis=1), codes.shape[1]
        )

    def _warm_up(self) -> None:
        """Run each network once: it takes the first call's cost now, and shows that the parts fit."""
        codebook = self.card.codebook or Codebook(beams=16)
        if "update" in self.graphs:
            check_filter(self.graphs["update"], self.graphs["outlook"], codebook.size)
        elif not (self.graphs.keys() & {"core", "relation"} or self.card.preset == UNTRAINED):
            raise InputError(
                f"{self.name} is a site memory or a supports file, not a model: it holds no network"
            )
        for shape in self.card.views.values():
            check_limit(f"{self.name}: cells of an input", np.prod(shape, dtype=float), MAX_GRID_CELLS)
        blank: Arrays = {view: np.zeros(shape, VIEWS[view].dtype) for view, shape in self.card.views.items()}
        for index, known in enumerate(self.card.sites):
            if memory := self.file.arrays_under(f"sites/{index}/memory/"):
                SiteMemory(1, codebook.size).fill(memory)
            if not (np.abs(self.first_agreement(index)) < 20).all():
                raise ValueError("its agreements are malformed")
            site = self.card.site.model_copy(update={"name": known.name, "simulated": True})
            features = self.extractor(site, codebook)(np.ones((1, 7)), self.stack_views([blank]))
            forecast = priors_of(features, codebook)[:, :, -1]
            if predictor := self.frame_predictor(site, codebook):
                check_limit(f"{self.name}: cells of its memory", self._state_size, MAX_GRID_CELLS)
                feedback = Feedback(np.zeros((1, codebook.size), np.float32), np.zeros(1, bool), np.ones(1))
                forecast, _ = predictor.step(predictor.start(1), features, feedback)
                if probes := self.core_probes(site, codebook):
                    probes(forecast[0, 0], 0.0)
            if forecast.shape != (1, HORIZONS, codebook.size) or np.isnan(forecast).any():
                raise ValueError("its forecast is malformed")


def stack_views(
    frames: Sequence[dict[str, np.ndarray]], shapes: dict[str, tuple[int, ...]], name: str = "the model"
) -> Arrays:
    """Several frames' views as an encoder's inputs: a missing view is zero, with `has_<view>` zero."""
    stacked = {}
    for view, shape in shapes.items():
        cells: np.ndarray = np.zeros((len(frames), *shape), VIEWS[view].dtype)
        present = np.zeros(len(frames), np.float32)
        for row, frame in enumerate(frames):
            if view in frame:
                if frame[view].shape != shape:
                    raise InputError(
                        f"{name} takes {view} of shape {shape}, but this site's grid gives "
                        f"{frame[view].shape}: set site.grid to the model's (see `beamtrack inspect`), "
                        "or train on this site"
                    )
                cells[row], present[row] = frame[view], 1
        stacked[view], stacked[f"has_{view}"] = cells, present
    return stacked


def shipped_models() -> list[str]:
    return sorted(path.stem for path in SHIPPED.glob("*.beam"))


@cache
def general_graphs(device: str) -> dict[str, Graph]:
    """Apart from its card, so that a thread can load them: pydantic must build its schemas in only one."""
    with zipfile.ZipFile(SHIPPED / f"{GENERAL}.beam") as archive:
        graphs = {
            Path(name).stem: archive.read(name) for name in archive.namelist() if name.endswith(".onnx")
        }
    return {part: Graph(graph, GENERAL, device) for part, graph in graphs.items()}


@cache
def general_model(device: str) -> Model:
    """The shipped filter. It also serves `none`, and a site's model away from home."""
    return Model(
        ModelFile.read(SHIPPED / f"{GENERAL}.beam", GENERAL), GENERAL, device, general_graphs(device)
    )


def load_model(source: str | Path = DEFAULT_MODEL, device: str = "cpu") -> Model:
    """A model file, a shipped model's name, or 'none' for `general` without sensors and site memory."""
    name = str(source)
    if name.lower() == UNTRAINED:
        return Model(ModelFile(ModelCard(preset=UNTRAINED, step=0.1, codebook=None)), UNTRAINED, device)
    path = Path(name).expanduser()
    if not path.is_file() and name == GENERAL:
        return general_model(device)
    if not path.is_file() and name in shipped_models():
        path = SHIPPED / f"{name}.beam"
    if not path.is_file():
        names = ", ".join([*shipped_models(), UNTRAINED])
        raise InputError(f"model {name}: no such file; give a model file's path or one of: {names}")
    return Model(ModelFile.read(path, name), name, device)
