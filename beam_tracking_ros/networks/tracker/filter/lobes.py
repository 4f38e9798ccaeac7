"""Compares readings with the lobe that the filter expects: the plain one, plus the site's quirks.

Nothing here is learnt. Readings are in dB over the last level.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from beam_tracking_ros.networks.tracker.filter.beam_axis import BeamAxis
from beam_tracking_ros.tracking.filter.interface import BINS_A_WIDTH, OFFSET_BINS, Estimate, lobe_loss


class Lobe(NamedTuple):
    """What is expected of some beams, given their offsets from the link."""

    plain: Tensor  # dB lost
    quirks: Tensor  # dB to add to the plain lobe's reading
    bins: Tensor  # of the site memory's quirks
    within: Tensor  # 1 where the offset lies inside those bins

    @classmethod
    def at(cls, offsets: Tensor, quirks: Tensor, width: Tensor, depth: Tensor) -> "Lobe":
        """`offsets` are (n, beams, any) and `quirks` (n, beams, OFFSET_BINS); the last two are (n, 1)."""
        width, depth = width[:, :, None], depth[:, :, None]
        wanted = (offsets / width * BINS_A_WIDTH + OFFSET_BINS // 2).round()
        bins = wanted.clamp(0, OFFSET_BINS - 1)
        within = (wanted == bins).float()
        # Quirks shrink with the lobe's depth, since the noise floor is the same in every beam.
        found = quirks.gather(2, bins.long()) * within * (depth / 5).clamp(max=1.3)
        return cls(lobe_loss(offsets, width, depth, torch), found, bins, within)

    @classmethod
    def around(cls, offsets: Tensor, quirks: Tensor, width: Tensor, depth: Tensor) -> "Lobe":
        """For one offset of each beam, (n, beams)."""
        return cls(*(part[:, :, 0] for part in cls.at(offsets[:, :, None], quirks, width, depth)))

    def levels(self, readings: Tensor) -> Tensor:
        """The level that each reading implies."""
        return readings + self.plain - self.quirks

    def variance(self, noise: Tensor) -> Tensor:
        """Of those levels, in dB². The plain lobe is a poorer guide the further down it a reading lies."""
        return noise.square() + 0.05 + (0.22 * self.plain).square()


class LobeFits(NamedTuple):
    """For a link at each beam, (n, beams)."""

    misfit: Tensor  # the readings' squared error, in variances
    level: Tensor
    likelihood: Tensor  # its logarithm


def fit_lobes(
    quirks: Tensor, readings: Tensor, mask: Tensor, beams: Tensor, old: Estimate, axis: BeamAxis
) -> LobeFits:
    """Weighted least squares for the level, on the readings of `beams` (n, a few)."""
    values, present = readings.gather(1, beams)[:, :, None], mask.gather(1, beams)[:, :, None]
    offsets = axis.shortest((beams[:, :, None] - axis.places[:, None]).flatten(1))
    own_quirks = quirks.gather(1, beams[:, :, None].expand(-1, -1, OFFSET_BINS))
    lobe = Lobe.at(offsets.reshape(-1, beams.shape[1], readings.shape[1]), own_quirks, old.width, old.depth)
    levels, variances = lobe.levels(values), lobe.variance(old.noise[:, :, None])
    weights = present / variances
    precision = weights.sum(1) + 1e-6
    level = (levels * weights).sum(1) / precision
    misfit = ((levels - level[:, None]).square() * weights).sum(1)
    level_change, vagueness = level.square() / (1 / precision + 3), (variances.log() * present).sum(1)
    # Student-t tails, since another path or a blockage may be at work.
    return LobeFits(
        misfit, level, -3 * (misfit / 6).log1p() - 1.5 * (level_change / 3).log1p() - vagueness / 4
    )
