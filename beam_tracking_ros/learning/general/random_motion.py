"""Random ways in which a link's far end moves: along roads, in circles, on foot or in the air.

Positions are metres as x + iy, in the array's frame, where x is broadside.
"""

import numpy as np

from beam_tracking_ros.learning.general.random_draws import Draws

LONGEST = 360  # slots of a drive


class RandomRoutes:
    """The routes of one site. `turn` is the bearing's usual rad a slot at the closest point."""

    def __init__(self, half_span: float, turn: float, period: float, draws: Draws) -> None:
        self._draws, self._half_span, self._period = draws, half_span, period
        self._kind = draws.random.choice(["road", "circle", "free"], p=[0.66, 0.1, 0.24])
        self.distance = draws.scale(4, 40)
        self._step = turn * self.distance  # m a slot
        self._heading = np.exp(1j * draws.between(-0.5, 0.5) * draws.chance(0.7))
        self._lanes = [(draws.sign(), 1.0)]
        if draws.chance(0.65):
            self._lanes.append((-self._lanes[0][0], draws.between(0.9, 2)))
        self._bend = draws.between(-0.15, 0.15) * draws.chance(0.3)
        self._variety, self._stops = draws.between(0.05, 0.4), draws.between(0, 0.7) * draws.chance(0.5)
        self._overhang = draws.between(-0.1, 0.1) if draws.chance(0.5) else draws.between(0.05, 0.4)

    def drive(self, times: np.ndarray) -> np.ndarray:
        """Positions at the first of the `times` (slots), until the far end leaves the sector."""
        draws, count = self._draws, len(times)
        second = 1 / self._period
        speed = np.exp(
            self._variety * draws.normal(1) + draws.scale(0.02, 0.3) * _smooth(draws, count, 3 * second)
        )
        if draws.chance(self._stops):
            for _ in range(draws.random.integers(1, 4)):
                halt = draws.spell(count, draws.scale(1, 12) * second, draws.scale(0.5, 3) * second)
                speed *= 1 - halt * draws.random.choice([1, 1, 0.7, 2])  # 2 turns back
        if draws.chance(0.05):
            speed *= 0
        gone = np.cumsum(speed * np.diff(times, prepend=times[0])) * self._step
        if self._kind == "circle":
            radius = 0.7 * self.distance
            return 1.6 * self.distance + radius * np.exp(
                1j * (self._lanes[0][0] * gone / radius + draws.between(0, 6.3))
            )
        if self._kind == "free":
            return self._roam(gone)
        way, lane = self._lanes[draws.random.integers(len(self._lanes))]
        across = self.distance * lane * (1 + 0.04 * draws.normal(1)[0])
        reach = min(self._half_span + self._overhang + 0.04 * draws.normal(1)[0], 1.3)
        first, last = (
            np.tan(np.clip(np.array([-reach, reach]) - way * np.angle(self._heading), -1.35, 1.35)) * across
        )
        if draws.chance(0.2) or last - first > 1.5 * LONGEST * self._step:
            first = draws.between(first, 0.5 * last)
        along = first + gone
        along = along[: max(int((np.maximum.accumulate(along) < last).sum()), 8)]
        return (across + self._bend * along**2 / self.distance + 1j * way * along) * self._heading

    def _roam(self, gone: np.ndarray) -> np.ndarray:
        draws, count = self._draws, len(gone)
        lobes = np.array([draws.scale(0.7, 5) for _ in range(3)])
        waves = np.sin(gone[:, None] / self.distance * lobes + draws.random.uniform(0, 6.3, 3)) / lobes
        bearing = waves.sum(axis=1) * 0.7 + draws.between(-0.6, 0.6) * self._half_span
        if self._half_span < np.pi:
            bearing = 1.1 * self._half_span * np.tanh(bearing / self._half_span)
        else:
            bearing = bearing + draws.sign() * gone / self.distance * draws.between(0, 1)
        return (
            self.distance
            * np.exp(0.35 * waves[:, 0] * lobes[0] + 1j * bearing)[: draws.random.integers(40, count)]
        )


def _smooth(draws: Draws, count: int, slots: float) -> np.ndarray:
    """About unit variance, with no jerks."""
    rates = np.array([draws.scale(0.3, 3) for _ in range(3)]) / slots
    return 0.8 * np.sin(np.arange(count)[:, None] * rates + draws.random.uniform(0, 6.3, 3)).sum(axis=1)


class RandomGnss:
    """A receiver that lags, drifts, is slow, or is not there."""

    def __init__(self, period: float, draws: Draws) -> None:
        self._draws, self._period = draws, period
        self._present, self._lies = draws.chance(0.72), draws.chance(0.04)
        self._lag = min(draws.scale(0.05, 2) / period, 15) * draws.chance(0.6)
        self._hold = max(round(draws.random.choice([0, 0, 0, 0.1, 0.2, 1.0]) / period), 1)
        self._bias, self._rough = (
            draws.scale(0.005, 0.3),
            draws.scale(0.01, 0.25),
        )  # of distance, and of speed
        self._yaw = np.exp(1j * draws.between(-np.pi, np.pi))  # the array's, which the tracker is not told

    def places(self, positions: np.ndarray, distance: float) -> np.ndarray:
        """(slots, 7) as from `link_place`."""
        draws, count = self._draws, len(positions)
        places = np.full((count, 7), np.nan, np.float32)
        if not self._present:
            return places
        slots, lag = np.arange(count), self._lag * draws.between(0.6, 1.4)
        steps = np.gradient(positions)
        fixed = slots - (slots + draws.random.integers(self._hold)) % self._hold
        then = fixed - lag
        position = np.interp(then, slots, positions) + np.minimum(then, 0) * steps[0]
        step = np.interp(then - 0.2 / self._period, slots, steps)
        errors = draws.wander(count, 0.3 / self._period) + 1j * draws.wander(count, 0.3 / self._period)
        step = (
            step
            + self._rough
            * (np.abs(steps).mean() * 0.5 + np.abs(step) * 0.5 + 0.3 * self._period)
            * errors[fixed.clip(0)]
        )
        position = position + (slots - fixed) * step + self._bias * distance * complex(*draws.normal(2))
        if self._lies:
            position, step = position[::-1], -step[::-1] * draws.between(0, 2)
        position, velocity = position * self._yaw, step * self._yaw / self._period
        velocity[: self._hold] = 0  # a velocity takes two fixes
        places[:] = 0
        places[:, 0], places[:, 1], places[:, 3], places[:, 4] = (
            position.real,
            position.imag,
            velocity.real,
            velocity.imag,
        )
        if draws.chance(0.06):
            places[draws.spell(count, draws.scale(5, 200), 1) > 0.5] = np.nan
        return places
