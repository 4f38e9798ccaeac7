"""The site memory: what the tracker has learnt of a site from its own reports.

It is a set of running means of fixed size, so it is bounded, and old experience fades as new comes in.
It serves n links at once: in training each has a site of its own, and live they all share one.
"""

import numpy as np

from beam_tracking_ros.tracking import settings
from beam_tracking_ros.tracking.filter.interface import BINS_A_WIDTH, KNOTS, OFFSET_BINS, Estimate, Habits
from beam_tracking_ros.tracking.inputs.geometry import Course

BEARINGS = 360  # one a degree, for each of the two directions of travel
SUDDEN_FALL = 3.0  # dB from one report to the next
_NEARBY = np.arange(-5, 7)  # bearings that are read together, since a fast vehicle skips some
_HABIT_TENTHS = 10 * settings.HABIT_WINDOW  # sums count time in tenths of a second
_HERE = np.zeros(1, int)
_KNOTS = np.arange(KNOTS, dtype=np.float32)
_RIDGE = 0.5 * np.eye(4, dtype=np.float32)


class SiteMemory:
    """Beams are in the filter's order."""

    def __init__(self, count: int, size: int) -> None:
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

    def forget(self, rows: np.ndarray | slice = slice(None)) -> None:
        for array in self.arrays.values():
            array[rows] = 0

    def fill(self, arrays: dict[str, np.ndarray]) -> None:
        """Every site becomes the stored one. Raises KeyError or ValueError if that is not a whole memory."""
        for name, own in self.arrays.items():
            if arrays[name].shape != own.shape[1:] or not np.isfinite(arrays[name]).all():
                raise ValueError(f"the site memory's {name} is malformed")
        for name, own in self.arrays.items():
            own[:] = arrays[name]

    def quirks(self, links: int) -> np.ndarray:
        """(links, beams, OFFSET_BINS) dB."""
        own = self.arrays
        quirks = own["lobe"][:, 0, None] + own["gain"][:, 0, :, None] + own["quirk"][:, 0]
        return quirks.repeat(links // len(quirks), axis=0)

    def habits(self, course: Course, beams_a_radian: np.ndarray, period: np.ndarray) -> np.ndarray:
        """(n, KNOTS, fields of `Habits`). `beams_a_radian` (n, KNOTS) is 0 if unknown. `period`: s."""
        sums, travel, level = (self.arrays[name] for name in ("regression", "travel", "level"))
        features, tenths = _motion_features(course)[:, None, :, None], 10 * period
        # By symmetry, x (X + ridge)⁻¹ serves both the prediction and its leverage.
        solved = np.linalg.solve(sums[..., :4] + _RIDGE, features)[..., 0]
        leverage = (solved * features[..., 0]).sum(axis=2) / (np.square(features).sum(axis=(2, 3)) + 1e-6)
        speeds = travel[..., 0] / (travel[..., 1] + 1) * tenths[..., None]
        support = np.log1p(travel[..., 1]) / 4
        known = course.known[:, None]
        habits = Habits(
            geometric_rate=course.turn[:, None] * period * beams_a_radian,
            has_geometry=known & (beams_a_radian > 0),
            learnt_rate=(solved * sums[..., 4]).sum(axis=2) * tenths,
            learnt_support=known * np.log(2 / (leverage + 1e-3)) / 6,
            rising_rate=speeds[..., 0],
            falling_rate=speeds[..., 1],
            rising_support=support[..., 0],
            falling_support=support[..., 1],
            level_slope=level[..., 0] / (level[..., 1] + 20),
            blockage=np.sqrt(level[..., 2] / (level[..., 3] + 10)),
        )
        fields = np.empty((len(period), KNOTS, len(habits)), np.float32)
        for index, field in enumerate(habits):
            fields[:, :, index] = field
        return fields

    def prior(self, course: Course) -> np.ndarray:
        """(n, beams) where the link was at this bearing before. With little to go by, it is faint."""
        cells, apart = _bearing_cells(course, _NEARBY)
        weights = np.exp(-1.2 * apart) * course.known[:, None]
        beliefs = (weights[:, None] @ self.arrays["places"][self._rows, cells])[:, 0]
        return (beliefs / (beliefs.sum(axis=1, keepdims=True) + 0.05)).astype(np.float32)

    def learn(
        self,
        before: Estimate,
        after: Estimate,
        outputs: dict[str, np.ndarray],
        course: Course,
        seconds: np.ndarray,
    ) -> None:
        """Take in the update network's `outputs` for a report that came `seconds` (n, 1) after the last."""
        heard = outputs["heard"]
        tenths = np.maximum(10 * seconds, 1e-3)
        weight = np.minimum(tenths, 1) * np.square(after.certainty) * heard
        # A few probes of a link that stands still would only confirm the filter's own error.
        comparable = outputs["comparable"] * heard
        news = np.minimum(6 * np.abs(after.rate) + comparable.sum(axis=1, keepdims=True) // 8, 1)
        self._learn_quirks(outputs["residuals"], outputs["offset_bins"].astype(int), comparable * news)
        self._learn_places(outputs["belief"] * weight, course)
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
        places, at = self.arrays["places"], (self._rows, _bearing_cells(course, _HERE)[0])
        held = places[at] + (belief * course.known[:, None])[:, None]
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
    if len(terms) > len(sums):  # several links at one site
        terms, fading = terms.sum(axis=0), np.minimum(fading.sum(axis=0), 1)
    sums += terms - fading * sums


def _motion_features(course: Course) -> np.ndarray:
    """(n, 4), each about 1 for a car in a street. The speed lets two lanes have their own rates."""
    vx, vy = course.velocity.real / 5, course.velocity.imag / 5
    return np.array([4 * course.turn, vx, vy, np.hypot(vx, vy)], np.float32).T


def _bearing_cells(course: Course, offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(n, nearby) rows of "places", and their degrees from the bearing. GNSS lags, so direction counts."""
    degrees = np.degrees(course.bearing)[:, None]
    nearby = np.rint(degrees).astype(int) + offsets
    return nearby % BEARINGS + BEARINGS * (course.turn < 0)[:, None], np.abs(nearby - degrees)
