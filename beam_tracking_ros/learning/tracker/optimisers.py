"""What trains the filter: Muon for its hidden layers, and AdamW for the rest."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

MOMENTUM, DECAY = 0.92, 0.02
_QUINTIC = (3.4445, -4.775, 2.0315)  # five rounds of it take every singular value to about 1
_OUTPUT_LAYERS = (
    "controls",
    "exit",
    "gains",
    "modulation",
)  # their rows differ in scale, which Muon would undo


def filter_optimisers(network: nn.Module, adam_rate: float, muon_rate: float) -> list[torch.optim.Optimizer]:
    matrices = [
        layer.weight
        for name, layer in network.named_modules()
        if isinstance(layer, nn.Linear) and name.rpartition(".")[2] not in _OUTPUT_LAYERS
    ]
    rest = [each for each in network.parameters() if not any(each is matrix for matrix in matrices)]
    return [torch.optim.AdamW(rest, adam_rate, (0.9, 0.98), weight_decay=0.01), Muon(matrices, muon_rate)]


class Muon(torch.optim.Optimizer):
    """Momentum whose step is made orthogonal (Jordan et al., 2024). It suits small hidden layers.

    torch has one from 2.9 on, but that iterates in bfloat16, which most CPUs only emulate.
    """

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
