"""A model set up for one link: at its site, and for its codebook."""

import numpy as np

from beam_tracking_ros.radio.codebook import Codebook
from beam_tracking_ros.sensing.site import Site
from beam_tracking_ros.tracking.filter.belief import BeliefFilter
from beam_tracking_ros.tracking.filter.memories import SiteMemories
from beam_tracking_ros.tracking.filter.memory import SiteMemory
from beam_tracking_ros.tracking.filter.order import beams_a_radian, filter_order
from beam_tracking_ros.tracking.model.model import UNTRAINED, Model
from beam_tracking_ros.tracking.model.sources import Sources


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
        self.sources = Sources(model, site, codebook)
        graphs = model.filter_graphs(index)
        remembers = model.card.preset != UNTRAINED
        first = model.file.arrays_under(f"sites/{index}/memory/")
        memory = memories.at(site, codebook, first, swapped) if remembers else SiteMemory(1, codebook.size)
        slopes, wraps = beams_a_radian(codebook)[None], np.array([[codebook.wraps]])
        self.filter = BeliefFilter(
            graphs["update"],
            graphs["outlook"],
            memory,
            slopes,
            wraps,
            remembers,
            model.first_agreement(index),
        )

    def serves(self, site: Site) -> bool:
        return site is self.site or site == self.site
