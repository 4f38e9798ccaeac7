"""What each worker of test_training.py runs under torchrun."""

import itertools
import json
import sys
from pathlib import Path

import torch

from beam_tracking_ros import api
from beam_tracking_ros.learning.loop import Stage, Trainer
from beam_tracking_ros.learning.settings import TrainingSettings
from beam_tracking_ros.learning.tracker.passages import SitePassages
from beam_tracking_ros.learning.workers import Workers, joined_workers


def fitted_line(workers):
    """A line fitted to noise, so that either half of the rows alone would give another."""
    torch.manual_seed(0)
    network, inputs, targets = torch.nn.Linear(3, 1), torch.randn(8, 3), torch.randn(8, 1)

    def loss(rows):
        return (network(inputs[rows]) - targets[rows]).square().mean()

    own = slice(workers.rank, None, workers.count)
    stage = Stage("line", network, lambda _: itertools.repeat(own), loss, lambda: float(loss(...)), 32, 0.05)
    Trainer(TrainingSettings(), workers).fit(stage)
    return network.weight.flatten().tolist()


def main(bag, folder):
    with joined_workers() as workers:
        found = {"together": fitted_line(workers), "alone": fitted_line(Workers(0, 1, workers.device))}
        try:
            Trainer(TrainingSettings(), workers, job=str(workers.rank))
        except api.InputError as error:
            found["refusal"] = str(error)

    drawn, endless = set(), SitePassages.endless

    def watched(passages, drives, random, varied):
        drawn.update(drives.tolist() if varied else ())
        return endless(passages, drives, random, varied)

    SitePassages.endless = watched
    api.train(bag, folder / "model.beam", steps=16)
    (folder / f"{workers.rank}.json").write_text(json.dumps(found | {"drives": sorted(drawn)}))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
