"""Advises the tracker: the direct path while the LIDAR sees it clear, and the way round while it does not.

Stamps are ns, and beams are in the filter's order.
"""

import math

import numpy as np

from beam_tracking_ros.radio.codebook import Codebook
from beam_tracking_ros.sensing.readings import SECOND
from beam_tracking_ros.tracking.blockage.corridor import STALE, Corridor
from beam_tracking_ros.tracking.blockage.paths import Lobes, PathTrack
from beam_tracking_ros.tracking.blockage.record import TrackRecord
from beam_tracking_ros.tracking.blockage.skyline import COLUMNS
from beam_tracking_ros.tracking.blockage.ways import Ways
from beam_tracking_ros.tracking.filter.interface import Estimate
from beam_tracking_ros.tracking.inputs.geometry import DirectBeam

DFT_WIDTH = 0.5  # beams, of a lobe with as many beams as elements
SHARP = 1.0  # beams; under a narrower lobe, the next beam is an outage
WARNING = 3.0  # report delays before a change at which the other way is probed
SETTLING = 3.0  # report delays after a cut, in which the filter has not yet settled on the way round
SEARCH_PAUSE = 0.5  # s between two searches for a way round


class Guide:
    """Of one link. Only its records outlast a drive."""

    def __init__(self, codebook: Codebook) -> None:
        self._aim, self._line = DirectBeam(codebook), (codebook.size, codebook.wraps)
        # The filter's width is rough for lobes as narrow as a beam.
        oversampling = codebook.beams / (codebook.elements or codebook.beams)
        self._width = DFT_WIDTH * oversampling if codebook.kind == "dft" else None
        # Steering has credit for four misses. Scans have none until they have shown a cut that was real.
        self._steering, self._switching = TrackRecord(0.1), TrackRecord(0.0)
        self._frame: tuple[int, np.ndarray, np.ndarray] | None = None
        self.begin_drive()

    @staticmethod
    def suits(codebook: Codebook) -> bool:
        """One row of beams at known angles."""
        rows = len(set(codebook.elevations or [0]))
        return len(codebook.parts) == codebook.receive_beams == rows == 1 and codebook.beam_angles is not None

    def begin_drive(self) -> None:
        self._ways: Ways | None = None
        self._searched = -math.inf
        self._steering.begin_drive()
        self._switching.begin_drive()

    def see(self, stamp: int, place: np.ndarray, heights: np.ndarray) -> None:
        """A frame's `Place` and skyline."""
        if heights.shape == (COLUMNS,) and math.isfinite(place.sum() + heights.sum()):
            self._frame = stamp, place, heights

    def hear(self, stamp: int, readings: np.ndarray, estimate: Estimate) -> None:
        """The report of the slot at `stamp`, and what the filter made of it."""
        if (ways := self._ways) is not None and (ways.heard is None or stamp > ways.heard):
            width = self._width or max(estimate.width, DFT_WIDTH)
            ways.hear(stamp, readings, Lobes(*self._line, width, max(estimate.noise, 0.3)))
            self._steering.hear(stamp, readings)
            self._switching.hear(stamp, readings)
            if agreement := ways.corridor.agreement(stamp, ways.is_cut):
                self._switching.note(agreement)

    def beam(self, stamp: int, due: int, own: int, delay: float) -> int:
        """Begins a slot. The beam to serve from `due` on, where the filter would serve its `own`."""
        if (ways := self._awake(stamp)) is None or ways.heard is None:
            return own
        lobes, is_cut = ways.lobes, ways.is_cut
        if ways.corridor.has_changed(due, is_cut, ways.heard) and (path := ways.path(due, not is_cut)):
            return self._switching.choose(due, lobes.beam(path.place), own)
        # Once it is on a reflection, the filter follows that better.
        path = ways.path(due, is_cut) if not is_cut or self._is_settling(ways, stamp, delay) else None
        if path is None:
            return own
        off_lobe = abs(lobes.apart(own, path.place)) > lobes.width + 2 * math.sqrt(path.variance) + 0.5
        if off_lobe or self._steers(ways):
            return self._steering.choose(due, lobes.beam(path.place), own)
        return own

    def probes(self, stamp: int, own: np.ndarray, delay: float) -> np.ndarray:
        """(beams,) bool, from the filter's `own`. `delay` is the seconds until a report can be used."""
        if (ways := self._ways) is None or ways.heard is None:
            return own
        lobes, probes = ways.lobes, own.copy()
        wanted = self._steering.probes(stamp) + self._switching.probes(stamp)
        path = ways.path(stamp, ways.is_cut) if self._steering.is_good else None
        if path and self._steers(ways):  # the two beams beside it tell all
            probes[lobes.around(path.place, lobes.reach + 1)] = False
            wanted += self._covering(path, lobes)
        elif path and self._is_settling(ways, stamp, delay):  # the way round is known, so a search is wasted
            near = lobes.around(path.place, lobes.reach + 1)
            probes[:] = False
            probes[near] = own[near]
            wanted += self._covering(path, lobes)
        if self._switching.is_good and ways.corridor.may_change(stamp, ways.is_cut, WARNING * delay):
            if other := ways.path(stamp, not ways.is_cut):
                wanted += self._covering(other, lobes)
            elif not ways.is_cut and stamp - self._searched > SEARCH_PAUSE * SECOND:
                self._searched = stamp
                wanted += lobes.around((lobes.size - 1) / 2, lobes.size / 2)
        probes[wanted] = True
        return probes

    def _awake(self, stamp: int) -> Ways | None:
        """Takes in the newest scan. Without a recent one, the filter is left alone."""
        if self._frame is None or abs(stamp - self._frame[0]) > STALE * SECOND:
            self.begin_drive()
        elif self._ways is None:
            self._ways = Ways(Corridor(self._aim, *self._frame), Lobes(*self._line, 1, 1))
        elif self._frame[0] > self._ways.corridor.stamp:
            self._ways.corridor.see(*self._frame)
        return self._ways

    @staticmethod
    def _steers(ways: Ways) -> bool:
        """On a clear path GNSS times the step to the next beam better than the reports alone."""
        return not ways.is_cut and ways.corridor.has_course and ways.lobes.width < SHARP

    def _is_settling(self, ways: Ways, stamp: int, delay: float) -> bool:
        return self._switching.is_good and ways.went_round and stamp - ways.cut_at < SETTLING * delay * SECOND

    @staticmethod
    def _covering(path: PathTrack, lobes: Lobes) -> list[int]:
        return lobes.around(path.place, max(2.5 * math.sqrt(path.variance) + 0.5, lobes.width, 1))
