"""Operations along the beams that work for any number of them. Tensors are (rows, beams, ...)."""

from typing import NamedTuple

import torch
from torch import Tensor


def total(values: Tensor) -> Tensor:
    """(rows, 1) the sum over the beams."""
    return values.sum(1, keepdim=True)


class BeamAxis(NamedTuple):
    places: Tensor  # (1, beams): 0, 1, 2 and so on
    size: Tensor  # (1, 1)
    wraps: Tensor  # (rows, 1): 1 where the last beam is beside the first

    @classmethod
    def of(cls, per_beam: Tensor, wraps: Tensor) -> "BeamAxis":
        counted = torch.ones_like(per_beam[:1]).cumsum(1)
        return cls(counted - 1, counted[:, -1:], wraps)

    def shortest(self, difference: Tensor) -> Tensor:
        """A difference (rows, any) of places, the short way round."""
        return difference - self.wraps * self.size * (difference.detach() / self.size).round()

    def inside(self, place: Tensor) -> Tensor:
        """A place (rows, any), wrapped or held at the edge, in [0, size)."""
        turns = self.wraps * (place.detach() / self.size).floor()
        return torch.minimum((place - turns * self.size).clamp(min=0), self.size - 1e-3)

    def edge(self, width: Tensor) -> Tensor:
        """(rows, beams): -1 at the first beam and 1 at the last, fading within about `width` beams."""
        return (1 - self.wraps) * (
            ((self.places + 1 - self.size) / width).exp() - (-self.places / width).exp()
        )

    def box_means(self, values: Tensor, shift: Tensor, widths: Tensor) -> Tensor:
        """(rows, boxes, beams): `values` moved by `shift` (rows, 1) and averaged over `widths` (rows, boxes).

        Each mean is a difference of the running sum, so a wide box costs no more than a narrow one. A box of
        width 1 is linear interpolation.
        """
        sums = values.cumsum(1)
        ends = (torch.cat([widths, -widths], 1) / 2 - shift + 0.5)[:, :, None] + self.places[:, None]
        ends = ends.flatten(1)
        turns = self.wraps * (ends.detach() / self.size).floor()
        ends = self.inside(ends)
        cells = ends.detach().floor()
        index = cells.long()
        below = sums.gather(1, index) - (cells + 1 - ends) * values.gather(1, index) + turns * sums[:, -1:]
        upper, lower = below.reshape(-1, 2, widths.shape[1], values.shape[1]).unbind(1)
        return (upper - lower) / widths[:, :, None]

    def smoothed(self, values: Tensor, width: Tensor) -> Tensor:
        return self.box_means(values, torch.zeros_like(width), width)[:, 0]

    def moved(self, features: Tensor, shift: Tensor) -> Tensor:
        """`features` (rows, beams, channels), moved by the nearest whole number of beams to `shift`."""
        index = self.inside(self.places - shift.detach() + 0.5).long()
        return features.gather(1, index[:, :, None].expand(-1, -1, features.shape[2]))
