"""A link's two ways through one drive: the direct path, and the best way round. Stamps are ns."""

import math

import numpy as np

from beam_tracking_ros.sensing.readings import SECOND
from beam_tracking_ros.tracking.blockage.corridor import FIX_ERROR, Corridor
from beam_tracking_ros.tracking.blockage.paths import FALL, LobePeak, Lobes, PathTrack

ROUND_SHARE, ROUND_SPREAD = 0.6, 0.25  # a reflection is longer, so it turns more slowly than the direct path
CLUSTER = 0.2  # beams by which a reflection's peak jumps about, since it is seldom a single ray
LOST = 2.0  # beams of deviation, from which a path must be searched for again
STRAY, STRAY_UNGUIDED = 0.1, 2.0  # beams that a path strays in a second, with a GNSS velocity and without
GONE = 0.1  # s unheard, after which a way round gives way to a weaker one


class Ways:
    def __init__(self, corridor: Corridor, lobes: Lobes) -> None:
        self.corridor, self.lobes = corridor, lobes
        self.heard: int | None = None  # when the last report was measured
        self.is_cut = False  # in that report
        self.went_round = False  # its strongest path was a way round that was known before
        self.cut_at = self._round_heard = -math.inf
        self._direct: PathTrack | None = None  # both as of `heard`
        self._round: PathTrack | None = None

    def hear(self, stamp: int, readings: np.ndarray, lobes: Lobes) -> None:
        if not (peaks := lobes.peaks(readings)):
            return
        direct, way_round, top = self._at(self._direct, stamp), self._at(self._round, stamp), peaks[0]
        self.heard, self.lobes, was_cut = stamp, lobes, self.is_cut
        self.is_cut = False
        if direct and direct.explains(top, lobes):
            direct.hear(top, lobes)
        elif self._is_direct(stamp, top):
            direct = PathTrack(*top, 1.0, (FIX_ERROR / self.corridor.length) ** 2)
        else:
            self.is_cut = True
        if direct and not self.is_cut:
            self.corridor.correct(
                lobes.apart(direct.place, self.corridor.place(stamp)) / min(direct.sightings, 2)
            )
        elif not was_cut:
            self.cut_at = stamp
        self.corridor.hear(stamp, self.is_cut)

        others = peaks if self.is_cut else peaks[1:]
        found = next((each for each in others if way_round and way_round.explains(each, lobes)), None)
        self.went_round = found is top
        # Beside the direct path, only a search tells a reflection from a side lobe.
        searched = self.is_cut or np.isfinite(readings).sum() * lobes.reach > lobes.size / 2
        if searched and others and others[0] is not found and self._displaces(stamp, others[0], way_round):
            way_round, self._round_heard = (
                PathTrack(*_clustered(others[0]), ROUND_SHARE, ROUND_SPREAD**2),
                stamp,
            )
        elif way_round and found:
            way_round.hear(_clustered(found), lobes)
            self._round_heard = stamp
        self._direct, self._round = direct, way_round

    def path(self, stamp: int, is_cut: bool) -> PathTrack | None:
        """The one to serve in that case; None if it is not known well enough."""
        path = self._at(self._round if is_cut else self._direct, stamp)
        if path and path.variance < LOST**2:
            return path
        place, spread = self.corridor.place(stamp), self.corridor.spread
        # A way round that lies where GNSS expects the direct path may well be that path.
        if not is_cut and self._round and abs(self.lobes.apart(place, self._round.place)) > spread:
            return PathTrack(place, (spread / 2) ** 2, math.nan, 1.0, 0.0)
        return None

    def _at(self, path: PathTrack | None, stamp: int) -> PathTrack | None:
        if path is None or self.heard is None:
            return None
        travel = self.corridor.place(stamp) - self.corridor.place(self.heard)
        stray = (
            (STRAY if self.corridor.has_course else STRAY_UNGUIDED) ** 2 * abs(stamp - self.heard) / SECOND
        )
        # A fix's error changes a path's share the faster, the nearer the vehicle is.
        return path.after(travel, stray, FIX_ERROR / 2 / self.corridor.length)

    def _is_direct(self, stamp: int, peak: LobePeak) -> bool:
        """It is about as strong as the direct path was, and far stronger than the way round."""
        as_before = not self._direct or peak.level > self._direct.level - FALL
        stronger = not self._round or peak.level > self._round.level + FALL
        return as_before and stronger and self.corridor.may_hold(stamp, peak.place, self.lobes)

    def _displaces(self, stamp: int, peak: LobePeak, way_round: PathTrack | None) -> bool:
        if way_round is None or way_round.variance > LOST**2 or peak.level > way_round.level:
            return True
        return self.is_cut and stamp - self._round_heard > GONE * SECOND


def _clustered(peak: LobePeak) -> LobePeak:
    return peak._replace(variance=peak.variance + CLUSTER**2)
