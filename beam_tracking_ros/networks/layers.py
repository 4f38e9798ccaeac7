"""Layers that several networks use."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

Tensors = dict[str, Tensor]
Networks = dict[str, nn.Module]  # by their part in a model


class Residual(nn.Module):
    """conv, norm, ReLU, conv, norm, plus the input (through a 1x1 convolution if its shape changes), ReLU."""

    def __init__(self, inputs: int, outputs: int, norm: Callable[[], nn.Module], stride: int = 1) -> None:
        super().__init__()
        self.body = nn.Sequential(
            nn.Conv2d(inputs, outputs, 3, stride, 1),
            norm(),
            nn.ReLU(),
            nn.Conv2d(outputs, outputs, 3, 1, 1),
            norm(),
        )
        same = inputs == outputs and stride == 1
        self.skip = nn.Identity() if same else nn.Conv2d(inputs, outputs, 1, stride)

    def forward(self, maps: Tensor) -> Tensor:
        return torch.relu(self.body(maps) + self.skip(maps))


class Standardise(nn.Module):
    """Scales columns to the training data's spread. NaN becomes 0, and far values are clipped."""

    mean: Tensor
    scale: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(size))
        self.register_buffer("scale", torch.ones(size))

    def fit(self, rows: Tensor) -> None:
        rows = rows[rows.isfinite().all(dim=1)]
        if len(rows) > 1:
            self.mean, self.scale = rows.mean(dim=0), 1 / rows.std(dim=0).clamp(min=1.0)

    def forward(self, rows: Tensor) -> Tensor:
        return known_or_zero((rows - self.mean) * self.scale).clamp(-5, 5)


def known_or_zero(values: Tensor) -> Tensor:
    return torch.where(values.isnan(), 0.0, values)
