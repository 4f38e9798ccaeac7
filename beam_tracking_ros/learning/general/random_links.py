"""Random sites and their drives: all that `general` learns from. No measured data goes in."""

from collections.abc import Iterator

import numpy as np

from beam_tracking_ros.learning.general.random_arrays import RandomArray, RandomReceiver
from beam_tracking_ros.learning.general.random_draws import Draws
from beam_tracking_ros.learning.general.random_motion import LONGEST, RandomGnss, RandomRoutes
from beam_tracking_ros.learning.tracker.closed_loop import Passage, Rig
from beam_tracking_ros.tracking.filter.interface import PRIOR_SOURCES


def random_passages(size: int, random: np.random.Generator) -> Iterator[Passage]:
    """Endless drives. A site lasts long enough for the site memory to fill, and then another begins."""
    draws = Draws(random)
    while True:
        site, left, first = RandomSite(size, draws), draws.scale(150, 2200), True
        while left > 0:
            passage = site.drive(first)
            left, first = left - len(passage.powers), False
            yield passage


class RandomSite:
    def __init__(self, size: int, draws: Draws) -> None:
        self._draws, self._size = draws, size
        self._period = period = draws.scale(0.005, 0.25) if draws.chance(0.4) else draws.between(0.04, 0.14)
        self._array, self._receiver = RandomArray(size, draws), RandomReceiver(size, draws)
        turn = min(
            draws.scale(0.12, 1.6) * period,
            draws.between(0.4, 1.1) * (self._array.lobe + 1) / self._array.typical_slope,
        )
        # Most is lost, and so most to be learnt, where the link crosses a lobe in a few slots.
        if draws.chance(0.35):
            turn = draws.between(0.12, 0.55) * self._array.lobe / self._array.typical_slope
        self._routes = RandomRoutes(self._array.half_span, turn, period, draws)
        self._gnss = RandomGnss(period, draws)
        self._fading, self._fading_slots = draws.scale(0.15, 3), draws.scale(0.02, 1) / period
        self._shake = (
            draws.scale(0.02, 0.25) * draws.chance(0.5) * self._array.lobe / self._array.typical_slope
        )
        self._dips = draws.between(0, 8) * draws.chance(0.3)  # dB; the road reflects, and may cancel
        self._hidden_jitter = draws.between(0, 0.25) * draws.chance(0.4)
        self._known_jitter = draws.between(0, 0.3) * draws.chance(0.3)
        self._gaps = draws.scale(0.001, 0.012) * draws.chance(0.3)
        self._blockages = draws.scale(0.03, 0.5) * draws.chance(0.5)  # a second
        self._shadows = [draws.between(-0.8, 0.8) for _ in range(draws.random.choice([0, 0, 0, 1, 2]))]
        # A wall mirrors the far end, and a pole scatters from one direction.
        reflections = draws.random.choice([0, 0, 1, 1, 2, 3]) + bool(self._blockages) * draws.chance(0.6)
        self._mirrors = [
            (
                draws.random.choice([-1, 0, 0.5, 1]) * draws.between(0.5, 1),
                draws.between(-0.9, 0.9),
                draws.between(3, 20),
            )
            for _ in range(reflections)
        ]
        self._coherent = draws.chance(0.6)
        self._sensors = [
            self._sensor_traits() for _ in range(draws.random.choice([0, 1, 2], p=[0.66, 0.22, 0.12]))
        ]
        self._rig = Rig(
            period, self._array.wraps, self._array.beams_a_radian, self._receiver.jitter, bool(self._sensors)
        )

    def drive(self, first: bool) -> Passage:
        draws, array = self._draws, self._array
        elapsed = np.exp(self._known_jitter * draws.normal(LONGEST))
        skipped = (draws.random.random(LONGEST) < self._gaps) * draws.random.integers(1, 12, LONGEST)
        if draws.chance(0.5):  # else the stamps hide the gap
            elapsed, skipped = elapsed + skipped, 0 * skipped
        times = np.cumsum(elapsed + skipped) + self._hidden_jitter * draws.normal(LONGEST)
        positions = self._routes.drive(times)
        count = len(positions)
        angles = np.angle(positions) + self._shake * draws.wander(count, 0.3 / self._period)
        fading = self._fading * draws.wander(count, self._fading_slots) + draws.between(-3, 3)
        fading = fading + 20 * np.log10(self._routes.distance / np.abs(positions))
        fading = fading - self._dips * np.square(np.maximum(draws.wander(count, 1.5) - 0.7, 0))
        if draws.chance(0.04):  # out of range
            fading = fading - 70 * draws.spell(
                count, draws.scale(1, 6) / self._period, draws.scale(0.2, 3) / self._period
            )
        paths = [(angles, fading - self._blocked(angles, 1.0))]
        for slope, offset, weaker in self._mirrors:
            own = (
                fading
                - weaker
                + 2 * draws.wander(count, 2 / self._period)
                - self._blocked(angles * np.nan, 0.3)
            )
            paths.append((slope * angles + offset * array.half_span, own))
        waves = [
            array.response(angle) * 10 ** (gain[:, None].astype(np.float32) / 20) for angle, gain in paths
        ]
        if self._coherent and len(waves) > 1:
            travel = np.cumsum(np.abs(np.gradient(positions))) * draws.scale(1, 300)
            turns = (
                np.exp(1j * (k * travel + draws.between(0, 6.3))).astype(np.complex64)
                for k in range(len(waves))
            )
            received = np.square(
                np.abs(sum(wave * turn[:, None] for wave, turn in zip(waves, turns, strict=True)))
            )
        else:
            received = sum(np.square(np.abs(wave)) for wave in waves)
        powers = self._receiver.powers(received)
        priors = np.zeros((count, PRIOR_SOURCES, self._size), np.float32)
        for source, traits in enumerate(self._sensors):
            priors[:, source] = self._prior(array.place(angles), received.argmax(axis=1), *traits)
        places = self._gnss.places(positions, self._routes.distance)
        return Passage(self._rig, first, powers, np.ones(count, bool), elapsed[:count], places, priors)

    def _blocked(self, angles: np.ndarray, share: float) -> np.ndarray:
        """(slots,) dB lost to passing trucks, and behind things that always stand there."""
        draws, count, second = self._draws, len(angles), 1 / self._period
        lost = np.zeros(count)
        for _ in range(min(draws.random.poisson(share * self._blockages * max(count * self._period, 2)), 4)):
            length = min(draws.scale(0.2, 6) * second, draws.between(40, 150))
            lost += draws.scale(4, 35) * draws.spell(count, length, min(draws.scale(0.02, 0.4) * second, 15))
        for shadow in self._shadows:
            lost += draws.between(8, 14) * (np.abs(angles - shadow) < 0.02 + 0.08 * (shadow * 37 % 1))
        return lost

    def _sensor_traits(self) -> tuple[float, float, int, bool, float]:
        draws, lobe = self._draws, self._array.lobe
        error = draws.scale(0.05, 1.5) * (lobe + 1) / 2  # beams
        rivals = draws.random.choice([0, 0, 0, 1, 2, 3])
        return (
            error,
            draws.between(0, 1),
            rivals,
            draws.chance(0.4),
            draws.random.choice([0, 0, 0, 0.1, 0.3, 1]),
        )

    def _prior(
        self,
        direct: np.ndarray,
        best: np.ndarray,
        error: float,
        lasting: float,
        rivals: int,
        foresees: bool,
        lies: float,
    ) -> np.ndarray:
        """(slots, beams) a sensor's guess. It may see other vehicles, know of reflections, or be wrong."""
        draws, count, beams = self._draws, len(direct), np.arange(self._size, dtype=np.float32)
        misses = lasting * draws.wander(count, 10 / self._period) + (1 - lasting) * draws.wander(count, 2)
        others = [
            (
                draws.between(0, self._size)
                + draws.normal(1) * np.abs(np.gradient(direct)).mean() * np.arange(count)
            )
            % self._size
            for _ in range(rivals + 1)
        ]
        centres = [others[0] if draws.chance(lies) else direct + error * misses, *others[1:]]
        weights = [np.exp(draws.wander(count, 10)) for _ in centres]
        if foresees:
            elsewhere = np.abs(best - direct) > self._array.lobe + 1
            centres.append(best + error * misses)
            weights.append(elsewhere * np.exp(1 + 1.5 * draws.wander(count, 4)))
        width = (0.3 + error) * draws.between(0.6, 1.6)
        prior: np.ndarray = sum(  # type: ignore[assignment]
            (weight[:, None] / (1 + np.square((beams - centre[:, None]) / width) / 4) ** 3).astype(np.float32)
            for centre, weight in zip(centres, weights, strict=True)
        )
        prior = prior / prior.sum(axis=1, keepdims=True)
        return prior * (
            draws.spell(count, draws.scale(3, 200), 1)[:, None] < 0.5 if draws.chance(0.15) else 1
        )
