"""Where the belief says that the link is, and how fast it moves."""

from typing import NamedTuple

import torch
from torch import Tensor

from beam_tracking_ros.networks.tracker.filter.beam_axis import BeamAxis, total
from beam_tracking_ros.networks.tracker.filter.state import HINTS, FilterState
from beam_tracking_ros.tracking.filter.interface import KNOTS, Habits

MOTION_GAINS = [2, HINTS, HINTS, HINTS + 2, 2]  # see `next_motion`


class Peak(NamedTuple):
    """The belief around its highest point. Other paths are left out, or the mean would lie between them."""

    weights: Tensor  # (n, beams) that part of the belief
    offsets: Tensor  # (n, beams) from `centre`
    centre: Tensor
    spread: Tensor  # beams, a standard deviation
    certainty: Tensor  # the sum of the weights

    @classmethod
    def of(cls, belief: Tensor, width: Tensor, axis: BeamAxis) -> "Peak":
        mode = belief.argmax(1, keepdim=True).float()
        offsets = axis.shortest(axis.places - mode)
        weights = belief / (1 + (offsets / (1.5 * width + 1.5)).square().square())
        certainty = total(weights)
        shift = total(weights * offsets) / certainty
        offsets = offsets - shift
        spread = (total(weights * offsets.square()) / certainty + 0.01).sqrt()
        return cls(weights, offsets, mode + shift, spread, certainty)


class Hints(NamedTuple):
    """The site's habits at the link's place."""

    rates: Tensor  # (n, HINTS) beams a period
    accelerations: Tensor  # their change a period, along the link's way
    context: Tensor  # (n, 7) how much experience stands behind them, and what the level usually does

    @classmethod
    def at(cls, fields: Tensor, centre: Tensor, rate: Tensor, axis: BeamAxis) -> "Hints":
        """`fields` are (n, KNOTS, fields of `Habits`). They are read here, and three periods further on."""
        places = torch.cat([centre + rate / 2, centre + 3.5 * rate], 1) * (KNOTS - 1) / (axis.size - 1)
        knots = torch.ones_like(fields[:1, :, 0]).cumsum(1) - 1
        weights = (1 - (places.clamp(0, KNOTS - 1)[:, :, None] - knots).abs()).clamp(min=0)
        habits, rate = Habits(*(weights @ fields).split(1, 2)), rate[:, None]
        # The way that the link goes; before it has moved, the way that most went here.
        one_way = habits.rising_support - habits.falling_support
        rising = (10 * rate + 3 * one_way).sigmoid()
        usual = rising * habits.rising_rate + (1 - rising) * habits.falling_rate
        here, there = (
            torch.cat([habits.geometric_rate, habits.learnt_rate, usual], 2).clamp(-20, 20).unbind(1)
        )
        support, blockage = habits.falling_support + rising * one_way, 3 * habits.blockage
        level_trend = (3 * habits.level_slope * rate).tanh()
        context = [habits.has_geometry, habits.learnt_support, support, one_way.abs(), level_trend, blockage]
        return cls(here, (there - here) / 3, torch.cat([torch.cat(context, 2)[:, 0], blockage[:, 1]], 1))


def next_motion(
    state: FilterState, gains: list[Tensor], surprise: Tensor, hints: Hints, elapsed: Tensor, axis: BeamAxis
) -> tuple[Tensor, Tensor]:
    """The rate and the acceleration: an alpha-beta filter whose gains the LSTM sets anew for each report.

    `surprise` is the beams by which the link lies beyond where it was expected.
    """
    correct, towards, follow, bend, keep = gains
    corrections = (correct - 1.5).sigmoid() * surprise / elapsed.clamp(min=1)
    rate = state.estimate.rate + state.acceleration * elapsed.clamp(max=2)
    rate = rate * (keep[:, :1] + 4).sigmoid() + 1.3 * corrections[:, :1]
    # A hint that is off by a constant still tells how the rate changes.
    changes = (hints.rates - state.hints) * (state.hints != 0)
    rate = rate + total((towards - 3).sigmoid() * (hints.rates - rate) + (follow - 2).sigmoid() * changes)
    bends = torch.cat([hints.accelerations, 0.3 * corrections[:, 1:], 0.1 * rate], 1)
    acceleration = (keep[:, 1:] - 1).sigmoid() * state.acceleration + total(bend.tanh() * bends)
    return torch.maximum(torch.minimum(rate, axis.size / 4), -axis.size / 4), acceleration.clamp(-2, 2)
