"""Trains the model `general` on random links."""

from collections.abc import Iterator
from itertools import cycle
from pathlib import Path

import numpy as np
import torch

from beam_tracking_ros.learning.export import weight_arrays
from beam_tracking_ros.learning.general.random_links import random_passages
from beam_tracking_ros.learning.loop import Stage, Trainer
from beam_tracking_ros.learning.settings import TrainingSettings
from beam_tracking_ros.learning.tracker.closed_loop import ClosedLoop, Rig, Terms, random_terms
from beam_tracking_ros.learning.tracker.filter_graphs import export_filter
from beam_tracking_ros.learning.tracker.filter_objective import filter_objective, objective_over
from beam_tracking_ros.learning.tracker.optimisers import filter_optimisers
from beam_tracking_ros.learning.workers import at_most_threads, joined_workers
from beam_tracking_ros.networks.tracker.filter.network import FilterNetwork
from beam_tracking_ros.tracking.model.card import ModelCard
from beam_tracking_ros.tracking.model.file import ModelFile
from beam_tracking_ros.tracking.model.model import GENERAL

STEPS = 12000
SIZES = (64, 32, 48, 16, 64, 128, 3, 64, 20, 48, 8, 256)  # of the codebooks, a batch of each in turn
BATCH_BEAMS, MOST_LINKS, SLOTS = 2560, 64, 12  # a batch has so many beams in all, and is so long
MODE_SHARES = (0.04, 0.09, 0.07, 0.15, 0.65)  # none, best, sweep, probe:K, adaptive


def train_general(out: Path, steps: int = STEPS, seed: int = 0, overwrite: bool = False) -> None:
    """Until the model is written, a checkpoint beside it lets the same call resume."""
    torch.manual_seed(seed)
    network, checkpoint = FilterNetwork(), out.with_name(f"{out.name}.checkpoint")
    # A short run is a trial, and need not wait for many sites to be drawn.
    sizes, most_links = (SIZES, MOST_LINKS) if steps >= 100 else (SIZES[:2], 4)

    def loop(size: int, random: np.random.Generator) -> ClosedLoop:
        def terms(rig: Rig) -> Terms:
            return random_terms(random, rig, MODE_SHARES)

        runs = [random_passages(size, random) for _ in range(min(BATCH_BEAMS // size, most_links))]
        return ClosedLoop(network, runs, size, terms, random)

    def batches(random: np.random.Generator) -> Iterator[ClosedLoop]:
        return cycle([loop(size, random) for size in sizes])

    def validate() -> float:
        return float(filter_objective(loop(sizes[0], np.random.default_rng(2**32)).run(min(steps, 150))))

    stage = Stage(
        GENERAL, network, batches, lambda links: objective_over(links, SLOTS), validate, steps, 2.5e-3,
        tolerance=1.0, rounds=6, optimisers=lambda _: filter_optimisers(network, 2.5e-3, 7e-3),
    )  # fmt: skip
    torch.set_flush_denormal(True)  # tiny probabilities would otherwise slow the CPU many times over
    try:
        with at_most_threads(1), joined_workers() as workers:
            trainer = Trainer(TrainingSettings(seed=seed), workers, checkpoint, f"{GENERAL} {steps} {seed}")
            trainer.fit(stage)
    finally:
        torch.set_flush_denormal(False)
    if workers.leads:
        training = {"steps": steps, "seed": seed, "simulated": True, "validation": trainer.history}
        card = ModelCard(preset=GENERAL, step=0.1, codebook=None, training=training)
        ModelFile(card, export_filter(network), weight_arrays("filter", network)).write(out, overwrite)
        checkpoint.unlink(missing_ok=True)
