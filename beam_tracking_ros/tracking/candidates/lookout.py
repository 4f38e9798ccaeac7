"""One link's spotters, one for each view that offers candidates, and the gate of the user's own prior."""

from collections.abc import Callable, Sequence

import numpy as np

from beam_tracking_ros.radio.codebook import Codebook
from beam_tracking_ros.sensing.readings import CANDIDATE_VIEWS, Candidates
from beam_tracking_ros.tracking.candidates.curve import CENTRES
from beam_tracking_ros.tracking.candidates.own_prior import PriorGate
from beam_tracking_ros.tracking.candidates.spotter import Spotter
from beam_tracking_ros.tracking.candidates.view_map import ViewMap
from beam_tracking_ros.tracking.filter.interface import Estimate
from beam_tracking_ros.tracking.inputs.geometry import DirectBeam
from beam_tracking_ros.tracking.lines.layout import BeamGrid


class Lookout:
    def __init__(
        self, codebook: Codebook, grids: Sequence[BeamGrid], map_of: Callable[[str, int], ViewMap]
    ) -> None:
        """`map_of(view, array)` gives the site's."""
        self._codebook, self._grids, self._map_of = codebook, grids, map_of
        self.spotters: dict[str, Spotter] = {}  # by view, from its first candidates in a drive
        self.gate: PriorGate | None = None  # from the first such prior; its verdict outlasts a drive
        self._aimed: set[str] = set()  # the views whose maps have had their stated mount in this drive

    @property
    def is_idle(self) -> bool:
        return not self.spotters and self.gate is None

    def begin_drive(self) -> None:
        self.spotters.clear()
        self._aimed.clear()

    def see(self, candidates: Candidates) -> None:
        if (view := candidates.view) not in self.spotters:
            maps = [self._map_of(view, array) for array in range(len(self._grids))]
            self.spotters[view] = Spotter(maps, self._grids)
        if len(candidates.azimuths) and view not in self._aimed:
            self._aimed.add(view)
            if (direct := DirectBeam(self._codebook)).known:
                self._map_of(view, 0).start_from(self._directions(direct, candidates.azimuths))
        self.spotters[view].see(candidates)

    def see_own(self, stamp: int, probabilities: np.ndarray) -> None:
        self.gate = self.gate or PriorGate(self._grids)
        self.gate.see(stamp, probabilities)

    def priors(self, stamp: int, feedback: str) -> np.ndarray:
        """(views + 1, beams) in the filter's order. The last is the user's own."""
        priors = np.zeros((len(CANDIDATE_VIEWS) + 1, self._codebook.size), np.float32)
        for view, spotter in self.spotters.items():
            prior = spotter.prior(stamp)  # it also makes the choice
            # A radio that names its best beam in every slot knows more than a learnt map does.
            priors[CANDIDATE_VIEWS.index(view)] = prior * (feedback != "best")
        if self.gate and (own := self.gate.prior(stamp, on_trust=feedback == "none")) is not None:
            priors[-1] = own
        return priors

    def learn(self, stamp: int, line: int, estimate: Estimate) -> None:
        """As `Spotter.learn`."""
        for spotter in self.spotters.values():
            spotter.learn(stamp, line, estimate)
        if self.gate:
            self.gate.learn(stamp, line, estimate)

    def _directions(self, direct: DirectBeam, azimuths: np.ndarray) -> np.ndarray:
        """At CENTRES, of the direct path to what stands level with the array."""
        angles = np.interp(CENTRES, np.linspace(0, 1, len(azimuths)), np.unwrap(azimuths))
        ranks = direct(np.column_stack([np.cos(angles), np.sin(angles)])[:, None], 0 * angles)[:, 0]
        shares = (ranks.astype(float) + 0.5) / self._codebook.beams
        return np.unwrap(shares, period=1) if self._codebook.wraps else shares
