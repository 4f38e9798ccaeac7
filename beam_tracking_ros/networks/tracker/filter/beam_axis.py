"""Operations along the beams that work for any number of them."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor


def total(values: Tensor) -> Tensor:
    """The sum along the last axis, which stays."""
    return values.sum(-1, keepdim=True)


def highest(values: Tensor) -> Tensor:
    return values.amax(-1, keepdim=True)


def dot(values: Tensor, weights: Tensor) -> Tensor:
    """(n, a, b) the `total` of each of a channels times each of b."""
    return values @ weights.transpose(-1, -2)


class BeamAxis(NamedTuple):
    numbers: Tensor  # (beams,): 0, 1, 2 and so on
    places: Tensor  # the same as floats
    last: Tensor  # ()
    size: Tensor  # ()
    wraps: Tensor  # of each link: 1 where the last beam is beside the first

    @classmethod
    def of(cls, per_beam: Tensor, wraps: Tensor) -> "BeamAxis":
        """`per_beam` is (n, beams, any)."""
        places = (numbers := torch.arange(per_beam.shape[1], device=per_beam.device)).float()
        return cls(numbers, places, places[-1], places[-1] + 1, wraps)

    def shortest(self, difference: Tensor) -> Tensor:
        """A difference of places, the short way round."""
        return difference - self.wraps * self.size * (difference.detach() / self.size).round()

    def inside(self, place: Tensor) -> Tensor:
        """A place, wrapped or held at the edge, in [0, size)."""
        place = place - self.wraps * self.size * (place.detach() / self.size).floor()
        return place.clamp(place.new_zeros(()), self.size - 1e-3)

    def beside(self, steps: Sequence[int]) -> Tensor:
        """(steps, beams) the number of the beam so many steps on, round the ends."""
        return (self.numbers + self.numbers.new_tensor([[step] for step in steps])) % self.numbers.shape[0]

    def edge(self, width: Tensor) -> Tensor:
        """-1 at the first beam and 1 at the last, fading within about `width` beams."""
        return (1 - self.wraps) * (((self.places - self.last) / width).exp() - (-self.places / width).exp())

    def box_sums(self, values: Tensor, widths: Tensor, shift: Tensor | float = 0.0) -> Tensor:
        """`values`, moved by `shift` and summed over boxes of `widths`, which have a channel each.

        Each is a difference of the running sum, so a wide box costs no more than a narrow one. A box of
        width 1 is linear interpolation.
        """
        signs = widths.new_tensor([1, -1]).reshape(2, *[1] * widths.dim())
        ends = widths * (signs / 2) - shift + (self.places + 0.5)
        turns, ends = (ends.detach() / self.size).floor(), self.inside(ends)
        cells = ends.detach().floor()
        sums = values.cumsum(-1)
        before, own = (each.expand_as(ends).gather(-1, cells.long()) for each in (sums - values, values))
        below = before + (ends - cells) * own + turns * (self.wraps * sums[..., -1:])
        return (below * signs).sum(0)

    def moved(self, features: Tensor, shift: Tensor) -> Tensor:
        """`features`, moved by the nearest whole number of beams to `shift`."""
        index = self.inside(self.places + 0.5 - shift.detach()).long()
        index = torch.cat([index] * int(features.shape[-2]), -2)
        return features.expand_as(index).gather(-1, index)
