"""The site memory: what the tracker has learnt of a site from its own reports.

It is a set of running means of fixed size, so it is bounded, and old experience fades as new comes in.
It serves n links at once: in training each has a site of its own, and live they all share one.
"""

from collections import deque
from typing import NamedTuple

import numpy as np

from beam_tracking_ros.tracking import settings
from beam_tracking_ros.tracking.batches import joined
from beam_tracking_ros.tracking.filter.interface import BINS_A_WIDTH, KNOTS, OFFSET_BINS, Estimate, Habits
from beam_tracking_ros.tracking.inputs.geometry import Course

LIVE_BATCH = 16  # reports that a running link learns from at once, at most
_BATCH_SHARE = 1 / 32  # and as a share of those learnt so far, since each tells a young memory much
BEARINGS = 360  # one a degree, for each of the two directions of travel
SUDDEN_FALL = 3.0  # dB from one report to the next
_NEARBY = np.arange(-5, 7)  # bearings that are read together, since a fast vehicle skips some
_HABIT_TENTHS = 10 * settings.HABIT_WINDOW  # sums count time in tenths of a second
_HERE = np.zeros(1, int)
_KNOTS = np.arange(KNOTS, dtype=np.float32)
_FIELD = Habits(*range(len(Habits._fields)))
_IS_RATE = np.array([name.endswith("_rate") for name in Habits._fields])
_RIDGE = 0.5 * np.eye(4, dtype=np.float32)


class Lesson(NamedTuple):
    """What the update network made of one report on each of n links."""

    before: np.ndarray  # the networks' state
    after: np.ndarray
    heard: np.ndarray  # (n, 1) 0 where there is nothing to learn
    seconds: np.ndarray  # (n, 1) since the report before
    course: Course
    belief: np.ndarray  # (n, beams), like the rest
    residuals: np.ndarray  # dB of each reading that the lobe and the known quirks leave unexplained
    offset_bins: np.ndarray
    comparable: np.ndarray  # 1 where that tells of a quirk


class _Tables(NamedTuple):
    """What is read of the memory in each slot, as far as it is the same for all links and slots."""

    quirks: np.ndarray  # (sites, beams, OFFSET_BINS)
    inverses: np.ndarray  # (sites, 16, KNOTS) of each knot's x xᵀ, with a ridge
    slopes: np.ndarray  # (sites, 4, KNOTS) of the regression
    habits: np.ndarray  # (sites, KNOTS, fields of `Habits`) those that need no course; rates a second


class SiteMemory:
    """Beams are in the filter's order."""

    def __init__(self, count: int, size: int, batch: int = 1) -> None:
        """A single site may learn in a `batch` of up to so many reports, which costs little more than one."""
        shapes = {
            # A quirk is the dB by which a reading differs from the plain lobe. It is a sum of three parts:
            "lobe": (2, OFFSET_BINS),  # what all beams share, by offset from the link (mean, count)
            "gain": (2, size),  # one beam's, at any offset
            "quirk": (2, size, OFFSET_BINS),  # and the rest
            "regression": (KNOTS, 4, 5),  # sums of x xᵀ and x y, for the rate y on the GNSS features x
            "travel": (KNOTS, 2, 2),  # rising and falling: beams gone, and tenths of a second taken
            "level": (KNOTS, 4),  # sums of dB times beams, of beams², of sudden falls, and of time
            "places": (2 * BEARINGS, size),  # the beliefs held at each bearing
        }
        self.size = size
        self.arrays = {name: np.zeros((count, *shape), np.float32) for name, shape in shapes.items()}
        self._rows = np.arange(count)[:, None]
        self._batch, self._learnt = batch, 0
        self._lessons: list[Lesson] = []
        self._read: _Tables | None = None
        self._priors: deque[tuple[Course, np.ndarray]] = deque(maxlen=4)  # the last that were asked for

    def forget(self, rows: np.ndarray | slice = slice(None)) -> None:
        for array in self.arrays.values():
            array[rows] = 0
        self._learnt = 0
        self._begin_batch()

    def fill(self, arrays: dict[str, np.ndarray], rows: int | slice = slice(None)) -> None:
        """The sites become the stored one. Raises KeyError or ValueError if that is not a whole memory."""
        for name, own in self.arrays.items():
            if arrays[name].shape != own.shape[1:] or not (np.abs(arrays[name]) < 1e15).all():
                raise ValueError(f"the site memory's {name} is malformed")
        counts = [arrays[name][1] for name in ("lobe", "gain", "quirk")]
        counts += [arrays["travel"][..., 1], arrays["level"][:, 1:], arrays["places"]]
        squares = arrays["regression"][..., :4]
        rounding = 0.1 + 1e-3 * np.abs(squares).max()
        counts += [np.linalg.eigvalsh(squares, half) + rounding for half in ("L", "U")]
        if min(each.min() for each in counts) < 0:
            raise ValueError("the site memory holds a negative count or sum of squares")
        for name, own in self.arrays.items():
            own[rows] = arrays[name]
        self._begin_batch()

    def quirks(self, links: int) -> np.ndarray:
        """(links, beams, OFFSET_BINS) dB."""
        quirks = self._tables().quirks
        return quirks if links == len(quirks) else quirks.repeat(links, axis=0)

    def habits(self, course: Course, beams_a_radian: np.ndarray, period: np.ndarray) -> np.ndarray:
        """(n, KNOTS, fields of `Habits`). `beams_a_radian` (n, KNOTS) is 0 if unknown. `period`: s."""
        tables, features, known = self._tables(), _motion_features(course)[:, None], course.known[:, None]
        columns = features.swapaxes(1, 2)
        leverage = (columns * features).reshape(-1, 1, 16) @ tables.inverses / (features @ columns + 1e-6)
        fields = tables.habits * np.where(_IS_RATE, period[:, None], np.float32(1))
        fields[..., _FIELD.geometric_rate] = course.turn[:, None] * period * beams_a_radian
        fields[..., _FIELD.has_geometry] = known & (beams_a_radian > 0)
        fields[..., _FIELD.learnt_rate] = (features @ tables.slopes)[:, 0] * (10 * period)
        fields[..., _FIELD.learnt_support] = np.log(2 / (leverage[:, 0] + 1e-3)) * (known / 6)
        return fields

    def prior(self, course: Course) -> np.ndarray:
        """(n, beams) where the link was at this bearing before. With little to go by, it is faint."""
        # A slot's course comes twice: for its forecast, and later with its report.
        for earlier, prior in self._priors:
            if earlier is course:
                return prior
        apart, cells = _bearing_cells(course, _NEARBY)
        weights = np.exp(-1.2 * np.abs(_NEARBY + apart, dtype=np.float32)) * course.known[:, None]
        beliefs = (weights[:, None] @ self.arrays["places"][self._rows, cells])[:, 0]
        self._priors.appendleft((course, beliefs / (beliefs.sum(axis=1, keepdims=True) + 0.05)))
        return self._priors[0][1]

    def learn(self, lesson: Lesson) -> None:
        self._lessons.append(lesson)
        if (waiting := len(self._lessons) * len(lesson.heard)) >= min(
            self._batch, _BATCH_SHARE * self._learnt
        ):
            lessons = joined(self._lessons) if len(self._lessons) > 1 else lesson
            self._begin_batch()
            if lessons.heard.any():
                self._learn(lessons)
                self._learnt += waiting

    def _begin_batch(self) -> None:
        self._lessons = []
        self._read = None
        self._priors.clear()

    def _tables(self) -> _Tables:
        self._read = self._read or self._tabulated()
        return self._read

    def _tabulated(self) -> _Tables:
        own = self.arrays
        sums, travel, level = own["regression"], own["travel"], own["level"]
        inverses = np.linalg.inv(sums[..., :4] + _RIDGE)
        habits = np.zeros((len(sums), KNOTS, len(_FIELD)), np.float32)
        habits[..., [_FIELD.rising_rate, _FIELD.falling_rate]] = 10 * travel[..., 0] / (travel[..., 1] + 1)
        habits[..., [_FIELD.rising_support, _FIELD.falling_support]] = np.log1p(travel[..., 1]) / 4
        habits[..., _FIELD.level_slope] = level[..., 0] / (level[..., 1] + 20)
        habits[..., _FIELD.blockage] = np.sqrt(level[..., 2] / (level[..., 3] + 10))
        return _Tables(
            own["lobe"][:, 0, None] + own["gain"][:, 0, :, None] + own["quirk"][:, 0],
            inverses.reshape(-1, KNOTS, 16).swapaxes(1, 2),
            (inverses @ sums[..., 4:])[..., 0].swapaxes(1, 2),
            habits,
        )

    def _learn(self, lesson: Lesson) -> None:
        before, after = Estimate.of(lesson.before), Estimate.of(lesson.after)
        heard, course, tenths = lesson.heard, lesson.course, np.maximum(10 * lesson.seconds, 1e-3)
        weight = np.minimum(tenths, 1) * np.square(after.certainty) * heard
        # A few probes of a link that stands still would only confirm the filter's own error.
        comparable = lesson.comparable * heard
        news = np.minimum(6 * np.abs(after.rate) + comparable.sum(axis=1, keepdims=True) // 8, 1)
        self._learn_quirks(lesson.residuals, lesson.offset_bins.astype(int), comparable * news)
        self._learn_places(lesson.belief * weight, course)
        # A jump to another path is no motion.
        steady = np.abs(after.moved) < 2 * (after.width + np.abs(before.rate) + 1)
        place = (after.centre - after.moved / 2) * ((KNOTS - 1) / (self.size - 1))
        near = np.exp(-np.square(_KNOTS - place) / 0.7) * weight * before.started  # (n, KNOTS)
        self._learn_motion(near * steady * before.certainty, after.moved / tenths, after.rate, course)
        fall = (before.level - after.level).clip(-10, 10)
        blocked, ones = fall > SUDDEN_FALL, np.ones_like(fall)
        terms = np.stack([-fall * after.moved * steady, after.moved**2 * steady, blocked, ones], axis=2)
        _accumulate(self.arrays["level"], near[..., None] * terms, near[..., None] / _HABIT_TENTHS)

    def _learn_quirks(self, residuals: np.ndarray, bins: np.ndarray, weights: np.ndarray) -> None:
        rows, beams = np.nonzero(weights)
        offsets, left, weights = bins[rows, beams], residuals[rows, beams], weights[rows, beams]
        rows %= len(self._rows)
        # Outside the main lobe, a reading may be of another path.
        own = weights * (np.abs(offsets - OFFSET_BINS // 2) <= 1.4 * BINS_A_WIDTH)
        # Each part moves towards what the parts leave unexplained, the more slowly the more it has seen.
        for name, cell, weight, doubt, window in (
            ("lobe", (rows, offsets), weights, 30, 10 * settings.QUIRK_WINDOW),
            ("gain", (rows, beams), own, 10, 2 * settings.QUIRK_WINDOW),
            ("quirk", (rows, beams, offsets), own, 6, settings.QUIRK_WINDOW),
        ):
            means, counts = self.arrays[name].swapaxes(0, 1)
            np.add.at(counts, cell, weight)
            np.add.at(means, cell, weight * left / (np.minimum(counts[cell], window) + doubt))

    def _learn_places(self, belief: np.ndarray, course: Course) -> None:
        places, at = self.arrays["places"], (self._rows, _bearing_cells(course, _HERE)[1])
        added = belief * course.known[:, None]
        if len(added) > len(places):  # reports of one site, which may be at the same bearing
            added = (at[1] == at[1].T).astype(np.float32) @ added
        held = places[at] + added[:, None]
        places[at] = held / np.maximum(held.sum(axis=2, keepdims=True) / (10 * settings.PLACE_WINDOW), 1)

    def _learn_motion(self, near: np.ndarray, speed: np.ndarray, rate: np.ndarray, course: Course) -> None:
        """`speed` (n, 1) was just seen, in beams a tenth of a second. Standing still erases nothing."""
        features = _motion_features(course)
        products = features[:, :, None] * np.concatenate([features, speed], axis=1)[:, None]
        informative = np.minimum(np.square(features).sum(axis=1), 1)[:, None, None, None]
        share = near[..., None, None]
        _accumulate(self.arrays["regression"], share * products[:, None], share * informative / _HABIT_TENTHS)
        going = np.concatenate([rate > 0, rate < 0], axis=1) * np.minimum(np.abs(rate) * 20, 1)
        share = share * going[:, None, :, None]
        terms = np.concatenate([speed, np.ones_like(speed)], axis=1)[:, None, None]
        _accumulate(self.arrays["travel"], share * terms, share / _HABIT_TENTHS)


def _accumulate(sums: np.ndarray, terms: np.ndarray, fading: np.ndarray) -> None:
    if len(terms) > len(sums):  # several reports of one site
        terms, fading = terms.sum(axis=0), np.minimum(fading.sum(axis=0), 1)
    sums += terms - fading * sums


def _motion_features(course: Course) -> np.ndarray:
    """(n, 4), each about 1 for a car in a street. The speed lets two lanes have their own rates."""
    velocity = course.velocity / 5
    return np.array([4 * course.turn, velocity.real, velocity.imag, np.abs(velocity)], np.float32).T


def _bearing_cells(course: Course, offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(n, 1) degrees from the bearing to the nearest whole one, and (n, offsets) rows of "places" around it.

    GNSS lags, so the direction of travel counts.
    """
    degrees = np.degrees(course.bearing)[:, None]
    nearest, first = np.rint(degrees), BEARINGS * (course.turn < 0)[:, None]
    return nearest - degrees, (nearest.astype(int) + offsets) % BEARINGS + first
