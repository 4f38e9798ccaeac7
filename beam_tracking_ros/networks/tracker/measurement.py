"""One frame's measured powers, seen from the strongest of them, so that the absolute level drops out."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

WINDOW = 5  # beams to either side of the strongest
CENTROID_SOFTNESS = 1.0  # dB


class Measurement(NamedTuple):
    """Each is (n, 1) unless said otherwise. Beams are in rank order."""

    mask: Tensor  # (n, beams) 1 where measured
    below: Tensor  # (n, beams) dB under the strongest; 0 where not measured
    near_mask: Tensor  # (n, 11) the same two around the strongest
    near_below: Tensor
    size: Tensor  # how many were measured
    seen: Tensor  # 1 if any was
    level: Tensor  # dB of the strongest
    prominence: Tensor  # its dB over the mean
    receive: Tensor  # its receive beam
    shift: Tensor  # from its rank to the centroid around it
    found: Tensor  # that centroid's rank


class Measurer(nn.Module):
    ranks: Tensor
    receive: Tensor
    window: Tensor

    def __init__(self, beams: int, receive_beams: int) -> None:
        super().__init__()
        self.beams, self.receive_beams = beams, receive_beams
        ids = torch.arange(beams * receive_beams)
        self.register_buffer("ranks", (ids // receive_beams).float(), persistent=False)
        self.register_buffer("receive", (ids % receive_beams).float(), persistent=False)
        self.register_buffer("window", torch.arange(-WINDOW, WINDOW + 1.0), persistent=False)

    def forward(self, measured: Tensor, wraps: Tensor) -> Measurement:
        missing = measured.isnan()
        mask = (~missing).float()
        size = mask.sum(1, keepdim=True)
        powers = torch.where(missing, -1e4, measured.clamp(-1e3, 1e3))
        level, peak = powers.max(1, keepdim=True)
        below = ((level - powers) * mask).clamp(max=40)
        rank, receive = self.ranks[peak], self.receive[peak]

        around = rank + self.window
        inside = torch.maximum(((around >= 0) & (around < self.beams)).float(), wraps)
        ids = ((around - (around / self.beams).floor() * self.beams) * self.receive_beams + receive).long()
        near_mask = mask.gather(1, ids) * inside
        near_below = below.gather(1, ids) * near_mask
        weights = (near_below / -CENTROID_SOFTNESS).exp() * near_mask
        shift = (weights * self.window).sum(1, keepdim=True) / (weights.sum(1, keepdim=True) + 1e-6)
        prominence = below.sum(1, keepdim=True) / size.clamp(min=1)
        return Measurement(
            mask, below, near_mask, near_below, size, size.clamp(max=1), level, prominence, receive, shift,
            rank + shift,
        )  # fmt: skip
