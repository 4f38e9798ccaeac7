"""Where the belief says that the link is, and how fast it moves."""

from typing import NamedTuple

import torch
from torch import Tensor

from beam_tracking_ros.networks.tracker.filter.beam_axis import BeamAxis, dot, total
from beam_tracking_ros.networks.tracker.filter.features import Feature, Features, tanh
from beam_tracking_ros.networks.tracker.filter.gates import Gates
from beam_tracking_ros.networks.tracker.filter.state import HINTS, FilterState
from beam_tracking_ros.tracking.filter.interface import KNOTS, Habits


class Peak(NamedTuple):
    """The belief around its highest point. Other paths are left out, or the mean would lie between them."""

    weights: Tensor  # that part of the belief, scaled to a sum of 1
    offsets: Tensor  # of each beam from `centre`
    centre: Tensor
    spread: Tensor  # beams, a standard deviation
    certainty: Tensor  # that part's share of the belief

    @classmethod
    def of(cls, belief: Tensor, width: Tensor, axis: BeamAxis) -> "Peak":
        mode = belief.argmax(2, keepdim=True).float()
        offsets = axis.shortest(axis.places - mode)
        part = belief / (1 + (offsets / (1.5 * (width + 1))).square().square())
        certainty = total(part)
        weights = part / certainty
        shift = dot(offsets, weights)
        offsets = offsets - shift
        return cls(weights, offsets, mode + shift, (dot(offsets.square(), weights) + 0.01).sqrt(), certainty)


class Hints(NamedTuple):
    """The site's habits at the link's place."""

    rates: Tensor  # (n, 1, HINTS) beams a period
    changes: Tensor  # of those, three periods further along the link's way
    context: Features  # 7: how much experience stands behind them, and what the level usually does

    @classmethod
    def at(cls, fields: Tensor, centre: Tensor, rate: Tensor, axis: BeamAxis) -> "Hints":
        """`fields` are (n, KNOTS, fields of `Habits`). They are read here, and three periods further on."""
        places = (centre + rate * rate.new_tensor([[0.5], [3.5]])) / (axis.last / (KNOTS - 1))
        weights = (1 - (places.clamp(0, KNOTS - 1) - rate.new_tensor(range(KNOTS))).abs()).relu()
        habits = Habits(*(weights @ fields).split(1, 2))
        # The way that the link goes; before it has moved, the way that most went here.
        one_way = habits.rising_support - habits.falling_support
        rising = (10 * rate + 3 * one_way).sigmoid()
        usual = habits.falling_rate + rising * (habits.rising_rate - habits.falling_rate)
        rates = torch.cat([habits.geometric_rate, habits.learnt_rate, usual], 2)
        here, there = rates.clamp(-20, 20).split(1, 1)
        supports = [habits.has_geometry, habits.learnt_support, habits.falling_support + rising * one_way]
        context: Features = [
            torch.cat([*supports, one_way.abs()], 2)[:, :1],
            tanh(habits.level_slope[:, :1] * rate, 3),
            Feature(habits.blockage.transpose(1, 2)) * 3,
        ]
        return cls(here, there - here, context)


def next_motion(
    state: FilterState, gates: Gates, surprise: Tensor, hints: Hints, elapsed: Tensor, axis: BeamAxis
) -> tuple[Tensor, Tensor]:
    """The rate and the acceleration: an alpha-beta filter whose gains the LSTM sets anew for each report.

    `surprise` is the beams by which the link lies beyond where it was expected.
    """
    error = surprise / elapsed.clamp(min=1)
    rate = state.estimate.rate + state.acceleration * elapsed.clamp(max=2)
    rate = rate * gates.keep_rate + 1.3 * gates.correct_rate * error
    # A hint that is off by a constant still tells how the rate changes.
    changes = (hints.rates - state.hints) * (state.hints != 0)
    rate = rate + dot(gates.towards, hints.rates - rate) + dot(gates.follow, changes)
    bends = torch.cat([hints.changes, gates.correct_acceleration * error, rate], 2)
    bends = bends * rate.new_tensor([*[1 / 3] * HINTS, 0.3, 0.1])
    acceleration = gates.keep_acceleration * state.acceleration + dot(gates.bend.tanh(), bends)
    return rate.clamp(axis.size / -4, axis.size / 4), acceleration.clamp(-2, 2)
