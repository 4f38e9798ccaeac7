"""The few-shot paper's three baselines, which adapt by gradient steps: fine-tuning, MAML and Meta-SGD.

Each adapts a residual layer and a classifier on a frozen encoder's features. The classifier starts from where
each beam nominally points, which is the head start that our method has.
"""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

HIDDEN = 64
INNER_STEPS = {"fine-tuning": 50, "MAML": 5, "Meta-SGD": 1}  # as their authors have it
RATES = {
    "fine-tuning": np.logspace(-3.5, -0.5, 7),
    "MAML": np.logspace(-1, 2, 7),
    "Meta-SGD": np.logspace(0, 3, 7),
}
HEAD_STARTS = (0.0, 10.0, 30.0, 100.0)  # logits of a way's own nominal features
META_RATES = (1e-3, 1e-2)
META_ROUNDS = 4


@dataclass(frozen=True)
class EncodedTask:
    supports: Tensor  # (ways, shots, features)
    queries: Tensor  # (queries, features)
    answers: Tensor  # (queries,) ways
    nominal: Tensor  # (ways, features) of a vehicle right where the way's beam nominally points


class Learner(nn.Module):
    def __init__(self, method: str, features: int, ways: int, rate: float, head_start: float) -> None:
        super().__init__()
        self.method, self.rate, self.head_start = method, rate, head_start
        inward = torch.randn(features, HIDDEN) / features**0.5
        self.weights = nn.ParameterList([inward, torch.zeros(HIDDEN, features), torch.zeros(features, ways)])
        # Meta-SGD learns a factor on the rate for each weight.
        self.factors = nn.ParameterList(torch.ones_like(each) for each in self.weights)
        self.factors.requires_grad_(method == "Meta-SGD")

    def adapt(self, task: EncodedTask, differentiable: bool = False) -> list[Tensor]:
        """The weights after the steps on the task's supports."""
        ways, shots, _ = task.supports.shape
        inputs, answers = task.supports.flatten(0, 1), torch.arange(ways).repeat_interleave(shots)
        weights = list(self.weights)
        with torch.enable_grad():
            if self.method == "fine-tuning":
                weights = [each.detach().clone().requires_grad_() for each in weights]
                optimiser = torch.optim.Adam(weights, self.rate, fused=True)
                for _ in range(INNER_STEPS[self.method]):
                    optimiser.zero_grad()
                    cross_entropy(self._classify(weights, inputs, task), answers).backward()
                    optimiser.step()
                return weights
            for _ in range(INNER_STEPS[self.method]):
                loss = cross_entropy(self._classify(weights, inputs, task), answers)
                gradients = torch.autograd.grad(loss, weights, create_graph=differentiable)
                steps = zip(weights, self.factors, gradients, strict=True)
                weights = [weight - self.rate * factor * gradient for weight, factor, gradient in steps]
        return weights

    def forward(self, task: EncodedTask) -> Tensor:
        """(queries, ways) logits."""
        return self._classify(self.adapt(task, self.training), task.queries, task)

    def _classify(self, weights: Sequence[Tensor], features: Tensor, task: EncodedTask) -> Tensor:
        inward, outward, classifier = weights
        by_way = classifier[:, : len(task.nominal)] + self.head_start * task.nominal.T
        return (features + (features @ inward).relu() @ outward) @ by_way

    @torch.no_grad()
    def accuracy(self, tasks: Sequence[EncodedTask]) -> float:
        self.eval()
        return float(torch.cat([self(task).argmax(1) == task.answers for task in tasks]).float().mean())

    @torch.no_grad()
    def loss(self, tasks: Sequence[EncodedTask]) -> float:
        self.eval()
        return float(sum(cross_entropy(self(task), task.answers).nan_to_num(torch.inf) for task in tasks))


def tuned_learner(
    method: str, ways: int, draw: Callable[[], EncodedTask], validation: Sequence[EncodedTask], episodes: int
) -> Learner:
    """The best on `validation`, over all rates, head starts and rounds of meta-training on `draw`'s tasks."""
    features = validation[0].queries.shape[1]
    learners = [
        Learner(method, features, ways, float(rate), each) for rate in RATES[method] for each in HEAD_STARTS
    ]
    scored = [(learner.accuracy(validation), learner) for learner in learners]
    # Many rates rank the ways alike, so only the loss tells a good start.
    start = min(learners, key=lambda learner: learner.loss(validation))
    for meta_rate in META_RATES if method != "fine-tuning" else ():
        learner = copy.deepcopy(start)
        optimiser = torch.optim.Adam([each for each in learner.parameters() if each.requires_grad], meta_rate)
        for _ in range(META_ROUNDS):
            learner.train()
            for _ in range(max(episodes // META_ROUNDS, 1)):
                task = draw()
                optimiser.zero_grad()
                cross_entropy(learner(task), task.answers).backward()
                nn.utils.clip_grad_norm_(learner.parameters(), 1.0)
                optimiser.step()
            scored.append((learner.accuracy(validation), copy.deepcopy(learner)))
    return max(scored, key=lambda pair: pair[0])[1]
