"""Compares readings with the lobe that the filter expects: the plain one, plus the site's quirks.

Nothing here is learnt. Readings are in dB over the last level.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from beam_tracking_ros.networks.tracker.filter.beam_axis import BeamAxis
from beam_tracking_ros.tracking.filter.interface import BINS_A_WIDTH, OFFSET_BINS, Estimate, lobe_loss


class Lobe(NamedTuple):
    """What is expected of some beams, given where the link is."""

    offsets: Tensor  # beams by which they lie beyond it
    plain: Tensor  # dB lost
    quirks: Tensor  # dB to add to the plain lobe's reading
    bins: Tensor  # of the site memory's quirks
    within: Tensor  # 1 where the offset lies inside those bins

    @classmethod
    def at(cls, beams: Tensor, link: Tensor, quirks: Tensor, shape: Estimate, axis: BeamAxis) -> "Lobe":
        """`beams` and `link` are places, which broadcast. `quirks` are (n, beams, OFFSET_BINS)."""
        offsets = axis.shortest(beams - link)
        wanted = (offsets / shape.width * BINS_A_WIDTH + OFFSET_BINS // 2).round()
        bins = wanted.clamp(0, OFFSET_BINS - 1)
        within = (wanted == bins).float()
        found = quirks.flatten(1).gather(1, (bins + OFFSET_BINS * beams).long().flatten(1)).view_as(bins)
        # Quirks shrink with the lobe's depth, since the noise floor is the same in every beam.
        found = found * within * (shape.depth / 5).clamp(max=1.3)
        return cls(offsets, lobe_loss(offsets, shape.width, shape.depth, torch), found, bins, within)

    def levels(self, readings: Tensor) -> Tensor:
        """The level that each reading implies."""
        return readings + self.plain - self.quirks

    def variance(self, noise: Tensor) -> Tensor:
        """Of those levels, in dB². The plain lobe is a poorer guide the further down it a reading lies."""
        return noise.square() + 0.05 + (0.22 * self.plain).square()


class LobeFits(NamedTuple):
    """For a link at each beam."""

    misfit: Tensor  # the readings' squared error, in variances
    level: Tensor
    likelihood: Tensor  # its logarithm, but for a constant


def fit_lobes(
    quirks: Tensor, readings: Tensor, mask: Tensor, beams: Tensor, old: Estimate, axis: BeamAxis
) -> LobeFits:
    """Weighted least squares for the level, on the readings of `beams` (n, 1, a few)."""
    lobe = Lobe.at(beams.float().transpose(1, 2), axis.places, quirks, old, axis)  # a channel a reading
    levels, variances = lobe.levels(readings.gather(2, beams).transpose(1, 2)), lobe.variance(old.noise)
    present = mask.gather(2, beams)  # a product with it sums over the readings
    precision = present @ variances.reciprocal() + 1e-6
    level = present @ (levels / variances) / precision
    misfit = present @ ((levels - level).square() / variances)
    level_change, vagueness = level.square() / (precision.reciprocal() + 3), present @ variances.log()
    # Student-t tails, since another path or a blockage may be at work.
    return LobeFits(misfit, level, -3 * (misfit + 6).log() - 1.5 * (level_change + 3).log() - vagueness / 4)
