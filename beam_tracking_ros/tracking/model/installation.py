"""A model set up for one link: at its site, and for its codebook."""

from functools import lru_cache

import numpy as np

from beam_tracking_ros.radio.codebook import Codebook
from beam_tracking_ros.sensing.readings import Candidates
from beam_tracking_ros.sensing.site import Site
from beam_tracking_ros.tracking.candidates.spotter import Spotter
from beam_tracking_ros.tracking.filter.belief import BeliefFilter, Sensed
from beam_tracking_ros.tracking.filter.interface import PRIOR_SOURCES
from beam_tracking_ros.tracking.filter.memories import SiteMemories
from beam_tracking_ros.tracking.filter.memory import SiteMemory
from beam_tracking_ros.tracking.filter.order import filter_order
from beam_tracking_ros.tracking.filter.priors import SPOTTED_VIEWS
from beam_tracking_ros.tracking.lines.layout import axes_of, grids_of
from beam_tracking_ros.tracking.lines.neighbours import MOST_BEAMS
from beam_tracking_ros.tracking.model.model import UNTRAINED, Model
from beam_tracking_ros.tracking.model.sources import Sources


@lru_cache
def _blank_memory(size: int) -> SiteMemory:
    """One for all the links that remember nothing, so that they can share their calls."""
    return SiteMemory(1, size)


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
        agreement = np.pad(model.first_agreement(index), (0, len(SPOTTED_VIEWS)))
        for line, axis in enumerate(axes):
            memory = _blank_memory(axis.size)
            if remembers:
                memory = memories.at(site, codebook, (line, axis.size), first, swapped)
            parts = memory, axis.beams_a_radian[None], np.array([[axis.wraps]]), remembers
            self.filters.append(BeliefFilter(graphs["update"], graphs["outlook"], *parts, agreement))
        self._memories, self._remembers = memories, remembers
        self.spotters: dict[str, Spotter] = {}  # by view, from its first candidates on

    def see(self, candidates: Candidates) -> None:
        if not self._remembers:  # the model `none` has no priors and no site memory
            return
        if (view := candidates.view) not in self.spotters:
            maps = [self._memories.view_at(self.site, self.codebook, view, n) for n in range(len(self.grids))]
            self.spotters[view] = Spotter(maps, self.grids)
        self.spotters[view].see(candidates)

    def with_candidates(self, stamp: int, sensed: Sensed) -> Sensed:
        if not self.spotters:
            return sensed
        priors = sensed.priors.copy()
        for view, spotter in self.spotters.items():
            priors[0, PRIOR_SOURCES + SPOTTED_VIEWS.index(view)] = spotter.prior(stamp)
        return sensed._replace(priors=priors)

    def serves(self, site: Site) -> bool:
        return site is self.site or site == self.site
