"""What the filter carries from one report to the next."""

from typing import NamedTuple

import torch
from torch import Tensor

from beam_tracking_ros.networks.layers import Tensors
from beam_tracking_ros.networks.tracker.filter.beam_axis import total
from beam_tracking_ros.tracking.filter.interface import STATE_SIZE, Estimate

HIDDEN = 64  # units of the LSTM
HINTS = 3  # rates that GNSS and the site suggest: geometric, learnt, and usual
MARKS = 2  # of each beam: `held` and `fresh`
TRAIL = 4  # learnt features of each beam that travel with the link

_FIELDS, _WIDTH = len(Estimate._fields), Estimate._fields.index("width")
_FIRST_LOBE = Estimate(*[0.0] * _FIELDS)._replace(width=2.0, depth=10.0, noise=0.5)


class FilterState(NamedTuple):
    belief: Tensor
    held: Tensor  # dB, each beam's strongest recent reading
    fresh: Tensor  # how recent its last reading is; 0 if it has none
    trail: Tensor  # (n, TRAIL, beams)
    estimate: Estimate
    acceleration: Tensor  # beams a period squared
    hints: Tensor  # (n, 1, HINTS) as at the last report
    hidden: Tensor
    cell: Tensor

    @classmethod
    def unpacked(cls, per_beam: Tensor, state: Tensor) -> "FilterState":
        """From (n, beams, any) and (n, 1, any). Before a drive begins they are zero, which stands for an
        even belief, and a middling lobe and noise."""
        belief, *of_beams = per_beam.transpose(-1, -2).split([1, 1, 1, TRAIL], -2)
        first = state.new_tensor([*_FIRST_LOBE, *[0.0] * (STATE_SIZE - _FIELDS)])
        state = state + (state[..., _WIDTH : _WIDTH + 1] == 0).float() * first
        *own, acceleration, hints, hidden, cell = state.split(
            [1] * (_FIELDS + 1) + [HINTS, HIDDEN, HIDDEN], -1
        )
        held, fresh, trail = of_beams
        belief = belief + 1e-9
        return cls(
            belief / total(belief), held, fresh, trail, Estimate(*own), acceleration, hints, hidden, cell
        )

    def packed(self) -> Tensors:
        of_link = torch.cat([*self.estimate, self.acceleration, self.hints, self.hidden, self.cell], 2)
        return {
            "next_per_beam": torch.cat([self.belief, self.held, self.fresh, self.trail], 1).transpose(1, 2),
            "next_state": of_link.flatten(1),
        }

    def travel(self, lead: Tensor) -> Tensor:
        """Beams gone in `lead` periods. An acceleration is trusted less the further ahead it reaches."""
        return lead * (self.estimate.rate + self.acceleration * lead / (2 + 0.3 * lead))
