"""What the filter carries from one report to the next."""

from typing import NamedTuple

import torch
from torch import Tensor

from beam_tracking_ros.networks.layers import Tensors
from beam_tracking_ros.tracking.filter.interface import Estimate

HIDDEN = 64  # units of the LSTM
HINTS = 3  # rates that GNSS and the site suggest: geometric, learnt, and usual
MARKS = 2  # of each beam: its strongest recent reading, and how fresh its last probe is
TRAIL = 4  # learnt features of each beam that travel with the link


class FilterState(NamedTuple):
    belief: Tensor  # (n, beams)
    marks: Tensor  # (n, beams, MARKS)
    trail: Tensor  # (n, beams, TRAIL)
    estimate: Estimate
    acceleration: Tensor  # (n, 1) beams a period squared
    hints: Tensor  # (n, HINTS) as at the last report
    hidden: Tensor
    cell: Tensor

    @classmethod
    def unpacked(cls, inputs: Tensors) -> "FilterState":
        """Before a drive begins the inputs are zero: an even belief, and a middling lobe and noise."""
        belief, marks, trail = inputs["per_beam"].split([1, MARKS, TRAIL], 2)
        own, *rest = inputs["state"].split([len(Estimate._fields), 1, HINTS, HIDDEN, HIDDEN], 1)
        estimate = Estimate(*own.split(1, 1))
        new = (estimate.width == 0).float()
        estimate = estimate._replace(
            width=estimate.width + 2 * new, depth=estimate.depth + 10 * new, noise=estimate.noise + new / 2
        )
        belief = belief[:, :, 0] + 1e-9
        return cls(belief / belief.sum(1, keepdim=True), marks, trail, estimate, *rest)

    def packed(self) -> Tensors:
        return {
            "next_per_beam": torch.cat([self.belief[:, :, None], self.marks, self.trail], 2),
            "next_state": torch.cat(
                [*self.estimate, self.acceleration, self.hints, self.hidden, self.cell], 1
            ),
        }

    def travel(self, lead: Tensor) -> Tensor:
        """Beams gone in `lead` periods. An acceleration is trusted less the further ahead it reaches."""
        return lead * (self.estimate.rate + self.acceleration * lead / (2 + 0.3 * lead))
