"""The filter's prediction step."""

import torch
from torch import Tensor, nn

from beam_tracking_ros.networks.tracker.filter.beam_axis import BeamAxis, total
from beam_tracking_ros.networks.tracker.filter.state import HIDDEN


class Prediction(nn.Module):
    """Carries the belief forward in time."""

    spans: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.controls = nn.Linear(HIDDEN, 7)
        self.register_buffer("spans", torch.tensor([[0.5], [1.6], [5.0]]), persistent=False)
        nn.init.zeros_(self.controls.weight)
        self.controls.bias.data = torch.tensor([-0.5, -1.0, 0.5, 1.0, 0.5, -1.0, -5.0])

    def forward(self, belief: Tensor, hidden: Tensor, lead: Tensor, travel: Tensor, axis: BeamAxis) -> Tensor:
        drift, slip, growth, shares, jump = self.controls(hidden).clamp(-12, 4).split([1, 1, 1, 3, 1], -1)
        blur = (drift + (0.4 + growth.sigmoid()) * (lead + 1e-3).log()).exp() + slip.exp() * travel.abs()
        # Three boxes of growing width make a kernel with heavy tails.
        widths = 1 + blur * self.spans
        moved = (shares.softmax(-1) @ (axis.box_sums(belief, widths, travel) / widths)).relu()
        moved = moved + (jump.exp() * lead + 1e-4) / axis.size
        return moved / total(moved)
