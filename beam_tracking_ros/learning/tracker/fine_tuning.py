"""Fine-tunes the general filter on a site's drives, in closed loop."""

import copy
import logging
import math
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from beam_tracking_ros.drives.corpus import Corpus
from beam_tracking_ros.learning.calibration import trimmed_temperature
from beam_tracking_ros.learning.frames import own_drives
from beam_tracking_ros.learning.loop import Stage, Trainer
from beam_tracking_ros.learning.tracker.closed_loop import (
    MODES,
    ClosedLoop,
    Rig,
    Rollout,
    Terms,
    random_terms,
)
from beam_tracking_ros.learning.tracker.filter_objective import filter_objective, objective_over
from beam_tracking_ros.learning.tracker.optimisers import filter_optimisers
from beam_tracking_ros.learning.tracker.passages import SitePassages
from beam_tracking_ros.learning.workers import at_most_threads
from beam_tracking_ros.networks.tracker.filter.network import FilterNetwork
from beam_tracking_ros.networks.tracker.site_filter import BeamTraits, SiteFilter

logger = logging.getLogger(__name__)

MODE_SHARES = {"none": 0.1, "best": 0.22, "sweep": 0.16, "probe": 0.16, "adaptive": 0.36}
EXACT_RADIOS = 0.25  # share of the passages that get one, besides those that `random_terms` draws
STEPS, LEARNING_RATE, MUON_RATE = 240, 2e-3, 8e-3
FEW_FRAMES, FEW_STEPS = 500, 32  # with more steps than these, so few frames are only learnt by heart
FEWEST_SLOTS, MOST_SLOTS = 4, 12  # of a gradient step; a short run takes small ones, to be quick
MOST_ROWS, FEWEST_ROWS, MOST_CELLS = 64, 8, 4096  # links driven at once, and those times their beams
VALIDATION_STEPS = 5  # gradient steps' worth of slots


@at_most_threads(1)  # waking a second costs more than the filter's small operations do
def fine_tune(
    general: FilterNetwork, traits: BeamTraits, corpus: Corpus, passages: SitePassages, trainer: Trainer
) -> SiteFilter:
    """Changes `general` and `traits` in place, and calibrates them on the validation drives."""
    network = SiteFilter(general, traits).to(trainer.workers.device)
    steps = trainer.settings.steps or STEPS
    if corpus.fitted_count < FEW_FRAMES:
        steps = min(steps, FEW_STEPS)
    rows = int(np.clip(min(steps // 2, MOST_CELLS // corpus.codebook.size), FEWEST_ROWS, MOST_ROWS))
    slots = int(np.clip(steps // 8, FEWEST_SLOTS, MOST_SLOTS))
    shares = np.array([MODE_SHARES[mode] for mode in MODES])
    if corpus.bare.all():  # labels say nothing of powers, so reports of powers would be made up
        shares *= np.isin(MODES, ("none", "best"))

    def closed_loop(drives: np.ndarray, count: int, random: np.random.Generator, varied: bool) -> ClosedLoop:
        # The radios' noise depends on the probes, so it has a generator of its own: validation rounds
        # then differ only in the weights.
        generators = [np.random.default_rng(seed) for seed in random.integers(2**32, size=count + 1)]
        runs = [passages.endless(drives, own, varied) for own in generators[1:]]

        def draw_terms(rig: Rig) -> Terms:
            terms = random_terms(generators[0], rig, (shares / shares.sum()).tolist())
            return _exact(terms) if generators[0].random() < EXACT_RADIOS else terms

        return ClosedLoop(network, runs, corpus.codebook.size, draw_terms, random)

    def batches(random: np.random.Generator) -> Iterator[ClosedLoop]:
        count = max(rows // trainer.workers.count, 2)
        loop = closed_loop(own_drives(corpus, trainer.workers), count, random, True)
        while True:
            yield loop

    def loss(loop: ClosedLoop) -> Tensor:
        return objective_over(loop, slots)

    @torch.no_grad()
    def validation_run() -> Rollout:
        drives = np.unique(corpus.drive_of[corpus.fitted_count :][corpus.labelled[corpus.fitted_count :]])
        count = rows if rows * corpus.codebook.size > MOST_CELLS else 2 * rows
        loop = closed_loop(drives, count, np.random.default_rng(0), False)
        return loop.run(VALIDATION_STEPS * slots)

    def validate() -> float:
        return float(filter_objective(validation_run()))

    traits.temperature.fill_(1)
    # A few validation drives give a noisy score, which must not throw away the annealed weights.
    tolerance = float(0.1 / np.sqrt(len(corpus.drives) - corpus.fitted_drives))
    stage = Stage("tracker", network, batches, loss, validate, steps, LEARNING_RATE, tolerance=tolerance)
    stage.rounds, stage.most_steps = 3, steps
    caution = math.sqrt(rows * slots / (MOST_ROWS * MOST_SLOTS))  # a small batch gives a noisy gradient
    stage.optimisers = lambda _: filter_optimisers(network, caution * LEARNING_RATE, caution * MUON_RATE)
    first_weights, before = copy.deepcopy(network.state_dict()), validation_run()
    trainer.fit(stage)
    after = validation_run()
    if filter_objective(after) > (1 + tolerance) * filter_objective(before):
        logger.info("The drives did not improve the filter, so it stays as it was")
        network.load_state_dict(first_weights)
        after = before
    traits.temperature.fill_(_temperature(after))
    return network


def _exact(terms: Terms) -> Terms:
    return terms._replace(
        delay=min(terms.delay, 1), noise=0, step=0, top=0, floor=np.inf, holes=0, silence=0
    )  # fmt: skip


def _temperature(outcome: Rollout) -> float:
    scored = outcome.scored[:, :, 1]
    probabilities = outcome.logits[:, :, 0].softmax(2).cpu().numpy()
    return trimmed_temperature(probabilities[scored], outcome.powers[:, :, 1].argmax(axis=2)[scored])
