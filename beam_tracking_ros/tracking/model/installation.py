"""A model set up for one link: at its site, and for its codebook."""

from functools import lru_cache, partial

import numpy as np

from beam_tracking_ros.radio.codebook import Codebook
from beam_tracking_ros.sensing.readings import CANDIDATE_VIEWS
from beam_tracking_ros.sensing.site import Site
from beam_tracking_ros.tracking.candidates.lookout import Lookout
from beam_tracking_ros.tracking.filter.belief import BeliefFilter
from beam_tracking_ros.tracking.filter.interface import PRIOR_SOURCES
from beam_tracking_ros.tracking.filter.memories import SiteMemories
from beam_tracking_ros.tracking.filter.memory import SiteMemory
from beam_tracking_ros.tracking.filter.order import filter_order
from beam_tracking_ros.tracking.filter.priors import LIVE_SOURCES
from beam_tracking_ros.tracking.inputs.views import VIEWS
from beam_tracking_ros.tracking.lines.layout import axes_of, grids_of
from beam_tracking_ros.tracking.lines.neighbours import MOST_BEAMS
from beam_tracking_ros.tracking.model.card import ModelCard
from beam_tracking_ros.tracking.model.model import UNTRAINED, Model
from beam_tracking_ros.tracking.model.sources import Sources


@lru_cache
def _blank_memory(size: int) -> SiteMemory:
    """One for all the links that remember nothing, so that they can share their calls."""
    return SiteMemory(1, size)


def searched_sensors(card: ModelCard) -> list[str]:
    """Those in which candidates are looked for: all that the model's own encoder does not take."""
    encoded = {sensor for view in card.views for sensor in VIEWS[view].sensors}
    return [] if card.preset == UNTRAINED else [each for each in CANDIDATE_VIEWS[1:] if each not in encoded]


class Installation:
    def __init__(
        self, model: Model, site: Site, codebook: Codebook, memories: SiteMemories, swapped: bool
    ) -> None:
        """`swapped` says that the model takes over from another, and so brings its own site memory."""
        self.model, self.site, self.codebook = model, site, codebook
        self.order = filter_order(codebook)  # the radio's number of each of the filter's beams
        self.by_id = np.argsort(self.order)
        index = model.site_index(site, codebook)
        self.away = model.trained and index is None
        self.step = model.card.step if model.trained else None  # s between horizons; None: the slots' own
        self.grids = grids_of(codebook, site.array_yaw or 0.0)
        self.layout = [self.order[grid.cells].tolist() for grid in self.grids]  # a belief is of one layout
        axes = axes_of(self.grids)
        for array, (grid, part) in enumerate(zip(self.grids, codebook.parts, strict=True)):
            is_unordered = part.beam_angles is None and part.periodic is None and len(grid.axes) == 1
            if (
                is_unordered
                and not model.trained
                and len(grid.beams) <= MOST_BEAMS
                and model.card.preset != UNTRAINED
            ):
                grid.neighbours = memories.neighbours_at(site, codebook, array, len(grid.beams))
        # What a model has learnt of a site, in its filter and its memory, is of a single line.
        own = index if len(axes) == 1 else None
        known = None if own is None else model.card.sites[own]
        self.sources = Sources(model, site, codebook, bool(known and known.own_filter and not known.adapted))
        graphs, first = model.filter_graphs(own), model.file.arrays_under(f"sites/{own}/memory/")
        remembers, self.filters = model.card.preset != UNTRAINED, []
        agreement = np.pad(model.first_agreement(index), (0, LIVE_SOURCES - PRIOR_SOURCES))
        for line, axis in enumerate(axes):
            memory = _blank_memory(axis.size)
            if remembers:
                memory = memories.at(site, codebook, (line, axis.size), first, swapped)
            parts = memory, axis.beams_a_radian[None], np.array([[axis.wraps]]), remembers
            self.filters.append(BeliefFilter(graphs["update"], graphs["outlook"], *parts, agreement))
        self.views = {"boxes", *searched_sensors(model.card)}  # whose candidates it takes
        self.lookout = Lookout(codebook, self.grids, partial(memories.view_at, site, codebook))

    def serves(self, site: Site) -> bool:
        return site is self.site or site == self.site
