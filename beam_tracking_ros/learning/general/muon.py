"""Muon (Jordan et al., 2024): momentum whose step is made orthogonal. It suits small hidden layers.

torch has one from 2.9 on, but that iterates in bfloat16, which most CPUs only emulate.
"""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

MOMENTUM, DECAY = 0.92, 0.02
_QUINTIC = (3.4445, -4.775, 2.0315)  # five rounds of it take every singular value to about 1


class Muon(torch.optim.Optimizer):
    def __init__(self, matrices: Iterable[Tensor], rate: float) -> None:
        super().__init__(matrices, {"lr": rate})

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        for matrix in group["params"]:
            momentum = self.state[matrix].setdefault("momentum", torch.zeros_like(matrix))
            momentum.lerp_(matrix.grad, 1 - MOMENTUM)
            step, (rows, columns) = matrix.grad.lerp(momentum, MOMENTUM), matrix.shape
            step = _orthogonal(step) if rows <= columns else _orthogonal(step.T).T * (rows / columns) ** 0.5
            matrix.mul_(1 - group["lr"] * DECAY).sub_(step, alpha=group["lr"])


def _orthogonal(wide: Tensor) -> Tensor:
    wide = wide / (wide.norm() + 1e-7)
    for _ in range(5):
        gram = wide @ wide.T
        wide = _QUINTIC[0] * wide + (_QUINTIC[1] * gram + _QUINTIC[2] * gram @ gram) @ wide
    return wide
