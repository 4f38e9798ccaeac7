"""The one training loop: schedule, validation, early stopping, checkpoints and workers."""

import copy
import io
import logging
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from beam_tracking_ros.common.errors import InputError
from beam_tracking_ros.common.outputs import whole_output
from beam_tracking_ros.common.progress import progress_bar
from beam_tracking_ros.learning.settings import TrainingSettings
from beam_tracking_ros.learning.workers import Workers

logger = logging.getLogger(__name__)


@dataclass
class Stage:
    name: str
    network: nn.Module
    batches: Callable[[np.random.Generator], Iterator[Any]]  # endless; asked for anew each round
    loss: Callable[[Any], Tensor]
    validate: Callable[[], float]  # lower is better
    steps: int
    learning_rate: float
    weight_decay: float = 0.0
    anneal: bool = True
    tolerance: float = 0.0  # a later round is preferred unless it validates worse by this share
    rounds: int = 12  # it validates and saves after each
    most_steps: int | None = None  # however many the settings ask for
    # From the trainable parameters. The schedule scales each optimiser's own rates. Default: one AdamW.
    optimisers: Callable[[list[nn.Parameter]], list[torch.optim.Optimizer]] | None = None


class _Objective(nn.Module):
    """DistributedDataParallel needs the loss to pass through one `forward`."""

    def __init__(self, stage: Stage) -> None:
        super().__init__()
        self.network, self._loss = stage.network, stage.loss

    def forward(self, batch: Any) -> Tensor:
        return self._loss(batch)


@dataclass
class Trainer:
    """`job` identifies the data and settings: a checkpoint of another job is not resumed."""

    settings: TrainingSettings
    workers: Workers
    checkpoint: Path | None = None
    job: str = ""
    history: dict[str, list[float]] = field(default_factory=dict)  # each stage's validation figures

    def __post_init__(self) -> None:
        if not self.workers.agree(self.job):
            raise InputError(
                "the workers have different drives or settings: give each the same command and bags"
            )
        self._saved: dict[str, Any] = self.workers.from_leader(self._load() if self.workers.leads else None)

    def fit(self, stage: Stage) -> None:
        """Leaves the weights that validated best in `stage.network`, in evaluation mode."""
        network, mixed = stage.network.to(self.workers.device), self.workers.mixed_precision
        steps = self.settings.steps or stage.steps
        steps = min(steps, stage.most_steps or steps)
        trainable = [parameter for parameter in network.parameters() if parameter.requires_grad]
        optimisers = stage.optimisers(trainable) if stage.optimisers else [_adam(trainable, stage)]
        scale = (self.settings.learning_rate or stage.learning_rate) / stage.learning_rate
        peak_rates = [scale * group["lr"] for each in optimisers for group in each.param_groups]
        scores: list[float] = []
        best = copy.deepcopy(network.state_dict())
        if saved := self._saved.get(stage.name):
            network.load_state_dict(saved["weights"])
            for optimiser, state in zip(optimisers, saved["optimisers"], strict=True):
                optimiser.load_state_dict(state)
            scores, best = saved["scores"], saved["best"]
        groups = [group for each in optimisers for group in each.param_groups]
        objective: nn.Module = _Objective(stage)
        if self.workers.count > 1:
            objective = DistributedDataParallel(objective, find_unused_parameters=True)
        bounds = np.unique(
            np.linspace(0, steps, min(stage.rounds, math.ceil(steps / 16)) + 1).astype(int)
        ).tolist()

        with progress_bar() as bar:
            task = bar.add_task(
                stage.name, total=steps, completed=bounds[len(scores)], visible=self.workers.leads
            )
            while len(scores) < len(bounds) - 1 and not self._stalled(scores, stage):
                # Each round has its own seed, so that a resumed run equals an unbroken one.
                random = np.random.default_rng([self.settings.seed, self.workers.rank, len(scores)])
                torch.manual_seed(int(random.integers(2**32)))
                batches = stage.batches(random)
                for step in range(bounds[len(scores)], bounds[len(scores) + 1]):
                    batch = next(batches)
                    network.train()
                    for group, rate in zip(groups, peak_rates, strict=True):
                        group["lr"] = rate * (_one_cycle(step / steps) if stage.anneal else 1)
                    with torch.autocast("cuda", torch.bfloat16, enabled=mixed):
                        loss = objective(batch)
                    network.zero_grad()
                    loss.backward()
                    norm = nn.utils.clip_grad_norm_(trainable, 1.0, foreach=True)
                    for optimiser in (
                        optimisers if norm.isfinite() else ()
                    ):  # one freak batch must not end a run
                        optimiser.step()
                    bar.advance(task)
                network.eval()
                with torch.no_grad():
                    score = self.workers.from_leader(stage.validate() if self.workers.leads else None)
                if not math.isfinite(score):
                    raise InputError(f"training of the {stage.name} diverged: lower `learning_rate`")
                if _kept_round([*scores, score], stage) == len(scores):
                    best = copy.deepcopy(network.state_dict())
                scores.append(score)
                logger.debug("%s: step %d, validation %.4f", stage.name, bounds[len(scores)], score)
                state = {
                    "weights": network.state_dict(),
                    "optimisers": [each.state_dict() for each in optimisers],
                }
                self._save(stage.name, copy.deepcopy(state) | {"scores": scores, "best": best})
        # Buffers such as batch statistics differ between workers, and the next stage builds on them.
        network.load_state_dict(self.workers.from_leader({name: each.cpu() for name, each in best.items()}))
        network.eval()
        self.history[stage.name] = scores

    def _stalled(self, scores: list[float], stage: Stage) -> bool:
        # An annealed run gains most as its rate falls, so it is given at least two thirds of its steps.
        early = stage.anneal and len(scores) < 2 * stage.rounds / 3
        return (
            not early
            and bool(scores)
            and len(scores) - 1 - _kept_round(scores, stage) >= self.settings.patience
        )

    def _load(self) -> dict[str, Any]:
        if self.checkpoint is None or not self.checkpoint.is_file():
            return {}
        try:
            saved = torch.load(self.checkpoint, map_location="cpu", weights_only=True)
            job, stages = saved["job"], saved["stages"]
        except Exception as error:  # torch raises many kinds for a foreign file
            raise InputError(f"{self.checkpoint} is not a checkpoint: move it away") from error
        if job != self.job:
            logger.info("%s is of other data or settings: starting afresh", self.checkpoint)
            return {}
        logger.info("Resuming from %s", self.checkpoint)
        return stages

    def _save(self, name: str, state: dict[str, Any]) -> None:
        self._saved[name] = state
        if self.checkpoint is not None and self.workers.leads:
            # Writing by itself, torch would report a full disk as an internal error.
            torch.save({"job": self.job, "stages": self._saved}, saved := io.BytesIO())
            with whole_output(self.checkpoint, overwrite=True) as draft:
                draft.write_bytes(saved.getbuffer())


def _adam(parameters: list[nn.Parameter], stage: Stage) -> torch.optim.Optimizer:
    return torch.optim.AdamW(
        parameters, stage.learning_rate, (0.9, 0.98), weight_decay=stage.weight_decay, fused=True
    )


def _kept_round(scores: list[float], stage: Stage) -> int:
    bound = min(scores) + stage.tolerance * abs(min(scores))
    if not stage.tolerance:
        return scores.index(bound)
    return max(index for index, score in enumerate(scores) if score <= bound)


def _one_cycle(done: float) -> float:
    return min(0.1 + done / 0.05, 1) * (0.01 + 0.99 * (1 + math.cos(math.pi * done)) / 2)
