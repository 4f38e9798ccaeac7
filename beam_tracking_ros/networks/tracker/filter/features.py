"""Joins a layer's features in few operators: all the logarithms are taken at once, and so on.

    joined([log1p(count) / 2, tanh(level, 0.25), flag], dim)

equals `torch.cat([count.log1p() / 2, (0.25 * level).tanh(), flag], dim)`.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor


@dataclass(frozen=True)
class Feature:
    """scale * squash(gain * values + plus), not yet computed."""

    values: Tensor
    squash: Callable[[Tensor], Tensor] | None = None
    gain: float = 1.0
    plus: float = 0.0
    scale: float = 1.0

    def __mul__(self, factor: float) -> "Feature":
        return replace(self, scale=self.scale * factor)

    def __truediv__(self, divisor: float) -> "Feature":
        return self * (1 / divisor)


Features = list[Feature | Tensor]


def log(values: Tensor, gain: float = 1.0, plus: float = 0.0) -> Feature:
    return Feature(values, torch.log, gain, plus)


def log1p(values: Tensor, gain: float = 1.0) -> Feature:
    return log(values, gain, 1.0)


def tanh(values: Tensor, gain: float = 1.0) -> Feature:
    return Feature(values, torch.tanh, gain)


def joined(features: Sequence[Feature | Tensor], dim: int) -> Tensor:
    """`dim` is -1 for numbers of the link, and -2 for channels of each beam."""
    parts = [each if isinstance(each, Feature) else Feature(each) for each in features]
    columns = [part for part in parts for _ in range(int(part.values.shape[dim]))]
    groups, order = [], []

    def constant(numbers: Sequence[float] | np.ndarray) -> Tensor:
        return torch.from_numpy(np.array(numbers, np.float32)).to(parts[0].values.device)

    for squash in dict.fromkeys(part.squash for part in parts):
        values = [part.values for part in parts if part.squash is squash]
        order += (own := [index for index, part in enumerate(columns) if part.squash is squash])
        if squash is not None:
            gain, plus = np.array([[columns[index].gain, columns[index].plus] for index in own]).T
            group, shape = torch.cat(values, dim), (-1, *[1] * (-1 - dim))
            group = group * constant(gain.reshape(shape)) if (gain != 1).any() else group
            values = [squash(group + constant(plus.reshape(shape)) if plus.any() else group)]
        groups += values
    # One product scales the features, and puts them back in their order.
    sorter, whole = np.diag([part.scale for part in columns])[order], torch.cat(groups, dim)
    return whole @ constant(sorter) if dim == -1 else constant(sorter.T) @ whole
