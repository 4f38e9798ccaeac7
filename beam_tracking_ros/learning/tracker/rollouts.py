"""Runs the tracker in closed loop on crops, so that it learns from the probes that it chose itself."""

from collections.abc import Sequence

import numpy as np
import torch

from beam_tracking_ros.drives.corpus import Corpus
from beam_tracking_ros.learning.data.sequences import Crops
from beam_tracking_ros.learning.export import as_tensors
from beam_tracking_ros.networks.tracker.core import TrackerCore
from beam_tracking_ros.networks.tracker.reading import Reading
from beam_tracking_ros.tracking.inputs.features import Arrays
from beam_tracking_ros.tracking.model.card import Calibration
from beam_tracking_ros.tracking.monitor import Health
from beam_tracking_ros.tracking.policy import Policy
from beam_tracking_ros.tracking.model.predictor import NetworkPredictor
from beam_tracking_ros.tracking.tracker import Tracker, allowed_feedback

MODE_SHARES = {"none": 0.1, "best": 0.27, "sweep": 0.2, "probe": 0.25, "adaptive": 0.18}
PROBE_COUNTS = (1, 2, 2, 2, 3, 3, 3, 5)
LOST_REPORTS = 0.03
DISPLACED_PROBES = 0.04
FALSE_FIRST_SWEEPS = 0.04


class _EveryMode(Tracker):
    """Each row has a feedback mode of its own."""

    modes: np.ndarray
    counts: np.ndarray

    def feedback(self, reported: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        labels, is_label = allowed_feedback(Policy(feedback="best"), reported)
        is_label &= self.modes == "best"
        return np.where(is_label[:, None], labels, reported), is_label

    def probes(self, chances: np.ndarray, healths: Sequence[Health]) -> np.ndarray:
        probes = np.zeros(chances.shape, bool)
        probes[self.modes != "none"] = True
        if rows := np.flatnonzero(self.modes == "probe").tolist():
            own = [healths[row] for row in rows]
            probes[rows] = self.fixed_probes(chances[rows], own, self.counts[rows].tolist())
        if rows := np.flatnonzero(self.modes == "adaptive").tolist():
            probes[rows] = super().probes(chances[rows], [healths[row] for row in rows])
        return probes


@torch.no_grad()
def roll_out(
    core: TrackerCore, corpus: Corpus, crops: Crops, random: np.random.Generator, disturb: bool
) -> Reading:
    """What the core read at each step, (n, frames, ...). Opening frames leave `crops.scored`."""
    count, length, size = crops.powers.shape
    readings: list[Reading] = []

    def network(inputs: Arrays) -> Arrays:
        outputs, reading = core.step(as_tensors(inputs, core.strength.device), slice(1))
        readings.append(reading)
        return {name: output.cpu().numpy() for name, output in outputs.items()}

    predictor = NetworkPredictor(network, core.memory_size, corpus.ranked, Calibration())
    tracker = _EveryMode(predictor, corpus.table, corpus.step, Policy(), normal_contradictions=1.0)
    tracker.modes = random.choice(list(MODE_SHARES), count, p=list(MODE_SHARES.values()))
    tracker.counts = random.choice(PROBE_COUNTS, count)
    if length == 1:
        tracker.modes[:] = "none"
    crops.scored[tracker.modes != "none", 0] = False

    def share(fraction: float) -> np.ndarray:
        return np.less(random.random(count), fraction * disturb)

    state, reported = tracker.start(count), np.full((count, size), np.nan, np.float32)
    # Some crops lose many reports, as with a radio that is slower than the frames or reports late.
    loss_rate = np.where(share(0.05), 0.5, LOST_REPORTS * disturb)
    for frame in range(length):
        step = tracker.step(state, {name: array[:, frame] for name, array in crops.senses.items()}, reported)
        probes, powers = step.probes, crops.powers[:, frame].copy()
        displaced = share(DISPLACED_PROBES)
        probes[displaced] = np.roll(
            probes[displaced], random.integers(-4, 5) * corpus.codebook.receive_beams, axis=1
        )
        if frame == 0:
            false = np.flatnonzero(share(FALSE_FIRST_SWEEPS))
            powers[false] = np.roll(powers[false], random.integers(size), axis=1)
        else:
            probes[random.random(count) < loss_rate] = False
        state, reported = step.state, np.where(probes, powers, np.float32("nan"))
    return Reading(*(torch.stack(parts, 1) for parts in zip(*readings, strict=True)))
