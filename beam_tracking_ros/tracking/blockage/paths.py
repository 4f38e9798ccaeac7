"""Finds paths in a report, and follows each. Places are fractional beams, in the filter's order."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

DECIBELS = 4.343  # of a power ratio of e
STRONGEST = 8  # readings of a report that are searched for peaks
SIDE_LOBES = 14.0  # dB down a flank at which side lobes and other paths make a reading 1 dB wrong
SURPRISE = 2.5  # deviations; a path that is found further off was less well known than it seemed
FALL = 7.0  # dB under its level at which a path counts as gone


class LobePeak(NamedTuple):
    place: float
    variance: float
    level: float  # dB


class Lobes(NamedTuple):
    """A line of beams, and the radio that measures it."""

    size: int
    wraps: bool
    width: float  # beams, see `Estimate`
    noise: float  # dB

    @property
    def reach(self) -> float:
        """Beams from a lobe's peak to its foot."""
        return 2 * self.width + 0.5

    def apart(self, place: float, origin: float) -> float:
        return math.remainder(place - origin, self.size) if self.wraps else place - origin

    def beam(self, place: float) -> int:
        return round(place) % self.size if self.wraps else min(max(round(place), 0), self.size - 1)

    def around(self, place: float, reach: float) -> list[int]:
        """The beams within `reach`, a lobe's width apart."""
        first, last = math.ceil(place - reach), math.floor(place + reach)
        return [self.beam(each) for each in range(first, last + 1, max(round(self.width), 1))]

    def peaks(self, readings: np.ndarray) -> list[LobePeak]:
        """Of one report (beams,) in dB, the strongest first."""
        beams = np.argsort(-readings)[:STRONGEST]
        left = [
            each for each in zip(beams.tolist(), readings[beams].tolist(), strict=True) if each[1] > -math.inf
        ]
        peaks: list[LobePeak] = []
        while left and len(peaks) < 3:
            top = left[0]
            beside = [each for each in left[1:] if abs(self.apart(each[0], top[0])) <= self.reach]
            peaks.append(self._between(top, beside[0]) if beside else LobePeak(top[0], self.width**2, top[1]))
            left = [each for each in left if abs(self.apart(each[0], top[0])) > self.reach + 1]
        return peaks

    def _between(self, top: tuple[int, float], second: tuple[int, float]) -> LobePeak:
        """The lobe through two readings. The tanh is exact for DFT beams, and keeps the peak between them."""
        half = self.apart(top[0], second[0]) / 2
        slope, lead = 4 * DECIBELS * half**2 / self.width**2, top[1] - second[1]
        short = half * (1 - math.tanh(lead / slope))
        variance = (2 * self.noise**2 + (lead / SIDE_LOBES) ** 4) * (half / slope) ** 2
        return LobePeak(
            top[0] - short, min(variance, self.width**2), top[1] + DECIBELS * (short / self.width) ** 2
        )


@dataclass
class PathTrack:
    """A Kalman filter. A path moves by a share of what GNSS expects of the direct one."""

    place: float
    variance: float
    level: float  # dB
    share: float
    share_variance: float
    covariance: float = 0.0
    sightings: int = 1

    def after(self, travel: float, stray: float, wander: float) -> "PathTrack":
        """Once GNSS has gone `travel` beams.

        `stray` is the variance of any other motion. Along one beam the share changes by about `wander`.
        """
        covariance = self.covariance + travel * self.share_variance
        variance = self.variance + travel * (self.covariance + covariance) + stray
        share = self.share, self.share_variance + wander**2 * abs(travel)
        return PathTrack(
            self.place + self.share * travel, variance, self.level, *share, covariance, self.sightings
        )

    def explains(self, peak: LobePeak, lobes: Lobes) -> bool:
        near = abs(lobes.apart(peak.place, self.place)) < 3 * math.sqrt(self.variance) + lobes.reach
        return near and peak.level > self.level - FALL

    def hear(self, peak: LobePeak, lobes: Lobes) -> None:
        surprise = lobes.apart(peak.place, self.place)
        self.variance = max(self.variance, (surprise / SURPRISE) ** 2 - peak.variance)
        total = self.variance + peak.variance
        self.place += self.variance / total * surprise
        self.share += self.covariance / total * surprise
        self.share_variance -= self.covariance**2 / total
        self.covariance *= peak.variance / total
        self.variance *= peak.variance / total
        self.level += (peak.level - self.level) / 3
        self.sightings += 1
