"""Drives the filter in closed loop on many links at once, so that it learns from its own probes.

Each row is an endless run of drives. Its belief and its site memory last from batch to batch, as they do
on the road; gradients reach back to the start of the batch.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from beam_tracking_ros.networks.layers import Tensors
from beam_tracking_ros.networks.tracker.filter.network import FilterNetwork
from beam_tracking_ros.networks.tracker.site_filter import SiteFilter
from beam_tracking_ros.radio.measuring import measured
from beam_tracking_ros.tracking import settings
from beam_tracking_ros.tracking.filter.belief import Belief, BeliefFilter, Sensed
from beam_tracking_ros.tracking.filter.interface import KNOTS, Timing
from beam_tracking_ros.tracking.filter.memory import SiteMemory
from beam_tracking_ros.tracking.inputs.features import Arrays
from beam_tracking_ros.tracking.inputs.geometry import Course
from beam_tracking_ros.tracking.lines.probing import Allowance, best_probes

LONGEST_DELAY, FARTHEST = 4, 8  # slots: from a report to the decision that has it, and to the last horizon
MODES = ("none", "best", "sweep", "probe", "adaptive")
# Links times beams times slots. A larger batch keeps only each slot's inputs, and the backward pass works
# the rest out again: the gradients are the same, for about a third more time.
MOST_KEPT_CELLS = 50_000


class Rig(NamedTuple):
    period: float  # s a slot
    wraps: bool
    beams_a_radian: np.ndarray  # (KNOTS,)
    jitter: float  # dB of noise that the true powers hold already
    has_sensors: bool
    memory: Arrays | None = None  # what is known of the site before its first drive
    agreement: np.ndarray | float = 0.0  # (PRIOR_SOURCES,) with which a drive begins


class Passage(NamedTuple):
    """One drive. Beams are in the filter's order."""

    rig: Rig
    new_site: bool  # another radio from here on, and mostly an empty site memory
    powers: np.ndarray  # (slots, beams) dB, true
    scored: np.ndarray  # (slots,) whether they are known
    elapsed: np.ndarray  # (slots,) periods since the slot before
    places: np.ndarray  # (slots, 7), see `link_place`
    priors: np.ndarray  # (slots, PRIOR_SOURCES, beams)


class Terms(NamedTuple):
    """How a link is run: its feedback and its radio. In a batch, each field is (n, 1)."""

    mode: Any  # in MODES
    probes: Any  # K of probe:K
    price: Any  # dB that an adaptive probe must save
    delay: Any  # slots from a report to the first decision that has it; 0 without feedback
    noise: Any  # this and the next two are `Radio`'s
    step: Any
    top: Any
    floor: Any  # dB under the drive's median level
    holes: Any  # share of the readings that are lost
    silence: Any  # share of the reports
    remembers: Any


def random_terms(random: np.random.Generator, rig: Rig, shares: Sequence[float]) -> Terms:
    """`shares` are those of MODES."""
    mode = int(random.choice(len(MODES), p=shares))
    exact = random.random() < (0.6 if MODES[mode] in ("best", "sweep") else 0.24)
    delay = 1 if exact else int(random.choice([1, 2, 3, LONGEST_DELAY], p=[0.5, 0.38, 0.08, 0.04]))

    def sometimes(share: float, value: float) -> float:
        return value * (not exact and random.random() < share)

    return Terms(
        mode=mode,
        probes=int(random.choice([1, 2, 2, 3, 3, 3, 5])),
        price=float(np.exp(random.uniform(np.log(0.025), np.log(0.15)))),
        delay=delay * (MODES[mode] != "none"),
        noise=sometimes(1, random.choice([0.5, 1.0, random.uniform(0.1, 1.2), random.uniform(0, 2)])),
        step=sometimes(0.75, 1),
        top=int(sometimes(0.12, random.choice([1, 2, 4, 4, 8]))),
        floor=sometimes(0.1, random.uniform(3, 20)) or np.inf,
        holes=sometimes(0.12, random.uniform(0, 0.25)),
        silence=sometimes(0.15, random.choice([0.03, 0.1, 0.5])),
        remembers=bool(random.random() < 0.92),
    )


class Rollout(NamedTuple):
    """What the networks said at each slot of a batch, beside the truth. Each is (slots, n, ...)."""

    state: Tensor  # after the slot's report
    belief: Tensor
    logits: Tensor  # (slots, n, 2, beams): at the decision that first has this report, and at a later horizon
    losses: Tensor
    powers: np.ndarray  # (slots, n, 3, beams): at the slot itself and at those two
    scored: np.ndarray  # (slots, n, 3)
    noise: np.ndarray  # dB; NaN where no powers are measured
    wraps: np.ndarray
    served: np.ndarray  # at that decision
    probes: np.ndarray  # how many it asked for


class ClosedLoop:
    def __init__(
        self,
        network: FilterNetwork | SiteFilter,
        runs: Sequence[Iterator[Passage]],
        size: int,
        draw_terms: Callable[[Rig], Terms],
        random: np.random.Generator,
    ) -> None:
        count = len(runs)
        self._network, self._runs, self._draw_terms, self._random = network, runs, draw_terms, random
        self._device = next(network.parameters()).device
        self._filter = BeliefFilter(
            self._update,
            self._outlook,
            SiteMemory(count, size),
            np.zeros((count, KNOTS), np.float32),
            np.zeros((count, 1), bool),
        )
        self._belief = self._filter.start()
        self._own = {name: self._tensor(getattr(self._belief, name)) for name in ("per_beam", "state")}
        self._queues: list[Arrays] = [{} for _ in runs]
        self._rigs: list[list[tuple[Rig, bool]]] = [[] for _ in runs]  # of the drives in each queue
        self._terms = np.zeros((count, len(Terms._fields)), np.float32)
        self._period, self._jitter, self._floor = (np.ones((count, 1), np.float32) for _ in range(3))
        self._asked = np.zeros((count, LONGEST_DELAY + 1, size), bool)  # of this slot and the next ones
        self._served, self._regret = np.full(count, -1), np.zeros((count, size), np.float32)
        self._made: list[Tensors] = []
        self._recomputes = False

    def run(self, slots: int) -> Rollout:
        data, rows = self._take(slots), np.arange(len(self._runs))
        self._own = {name: tensor.detach().requires_grad_() for name, tensor in self._own.items()}
        self._made, noted = [], []
        self._recomputes = torch.is_grad_enabled() and slots * self._regret.size > MOST_KEPT_CELLS
        clock = data["elapsed"].cumsum(axis=1)
        for slot in range(slots):
            self._begin_drives(np.flatnonzero(data["index"][:, slot] == 0), data["powers"][:, slot:])
            terms = Terms(*self._terms.T[:, :, None])
            self._hear(terms, data, slot)
            due = slot + terms.delay[:, 0].astype(int)
            later = np.minimum(due + self._random.integers(1, 5, len(rows)), slot + FARTHEST)
            targets = np.stack([np.full_like(due, slot), due, later], axis=1)
            leads = (clock[rows[:, None], targets[:, 1:]] - clock[:, slot, None]).astype(np.float32)
            probes = self._decide(terms, leads, _sensed(data, rows, due))
            self._asked[rows, due - slot] = probes
            self._asked = np.roll(self._asked, -1, axis=1)
            self._asked[:, -1] = False
            same_drive = (
                data["index"][rows[:, None], targets] - data["index"][:, slot, None] == targets - slot
            )
            measures = (terms.mode >= MODES.index("sweep")) & (self._belief.estimate.started > 0)
            noise = np.sqrt(terms.noise**2 + terms.step**2 / 12 + self._jitter**2)
            noted.append(
                {
                    "powers": data["powers"][rows[:, None], targets],
                    "scored": same_drive & data["scored"][rows[:, None], targets],
                    "noise": np.where(measures, noise, np.nan),
                    "wraps": self._filter.wraps.copy(),
                    "served": self._served,
                    "probes": probes.sum(axis=1),
                }
            )
        state, belief, logits, losses = (
            torch.stack([each[name] for each in self._made])
            for name in ("next_state", "belief", "logits", "losses")
        )
        truth = {name: np.stack([each[name] for each in noted]) for name in noted[0]}
        return Rollout(state, belief, logits, losses, **truth)

    def _hear(self, terms: Terms, data: Arrays, slot: int) -> None:
        random, powers = self._random, data["powers"][:, slot]
        labels = terms.mode == MODES.index("best")
        asked = self._asked[:, 0] | labels | (terms.mode == MODES.index("sweep"))
        asked &= (terms.mode != MODES.index("none")) & (random.random(labels.shape) >= terms.silence)
        asked &= data["scored"][:, slot, None]
        heard = asked & (random.random(asked.shape) >= terms.holes)
        readings = measured(
            powers, heard, random, terms.noise, terms.step, np.where(labels, 1, terms.top), self._floor
        )
        readings = np.where(labels, readings * 0, readings)
        timing = Timing(data["elapsed"][:, slot, None], self._period, labels, self._filter.wraps)
        sensed = _sensed(data, slice(None), slot)
        self._belief = self._filter.update(self._belief, readings, asked & ~labels, timing, sensed)
        if (forgetful := np.flatnonzero((terms.remembers[:, 0] == 0) & (slot % 4 == 0))).size:
            self._filter.memory.forget(forgetful)

    def _decide(self, terms: Terms, leads: np.ndarray, sensed: Sensed) -> np.ndarray:
        probabilities, losses = (each[:, 0] for each in self._filter.outlook(self._belief, leads, sensed))
        rows, best = np.arange(len(losses)), losses.argmin(axis=1)
        stay = (self._served >= 0) & (losses[rows, self._served] - losses[rows, best] < settings.SWITCH_COST)
        self._served = np.where(stay, self._served, best)
        estimate, adaptive = self._belief.estimate, terms.mode == MODES.index("adaptive")
        count = np.where(terms.mode == MODES.index("probe"), terms.probes, 1).astype(int)
        allowance = Allowance(
            count,
            np.where(adaptive, losses.shape[1], count),
            np.where(adaptive, terms.price, np.inf),
            (terms.delay <= 1) & (estimate.stepped == 0),
        )
        pending = np.logical_or.reduce(self._asked[:, 1:], axis=1)
        bids = self._filter.bids(
            self._belief, probabilities, losses, self._served, allowance, pending, self._regret
        )
        probes = best_probes(np.maximum(bids.nearby, bids.searching), allowance)
        self._regret = bids.regret_after(probes)
        return probes | ((estimate.started == 0) & ~pending.all(axis=1, keepdims=True))

    def _begin_drives(self, rows: np.ndarray, powers: np.ndarray) -> None:
        if not len(rows):
            return
        agreement = self._belief.agreement.copy()
        for row in rows:
            rig, new_site = self._rigs[row].pop(0)
            agreement[row] = rig.agreement
            if new_site:
                self._terms[row] = np.array(self._draw_terms(rig))
                self._filter.wraps[row], self._filter.beams_a_radian[row] = rig.wraps, rig.beams_a_radian
                self._period[row], self._jitter[row] = rig.period, rig.jitter
                if rig.memory is not None:
                    self._filter.memory.fill(rig.memory, row)
                # Now and then the memory is another site's, as after a mast has been moved.
                elif self._random.random() < 0.93:
                    self._filter.memory.forget(row)
            self._floor[row] = np.median(powers[row, :FARTHEST].max(axis=1)) - Terms(*self._terms[row]).floor
        self._asked[rows], self._served[rows], self._regret[rows] = False, -1, 0
        self._asked[rows, 0] = True
        kept = np.ones((len(self._runs), 1), np.float32)
        kept[rows] = 0
        self._belief = Belief(self._belief.per_beam, self._belief.state * kept, agreement)
        mask = self._tensor(kept)
        self._own = {"per_beam": self._own["per_beam"] * mask[:, :, None], "state": self._own["state"] * mask}

    def _take(self, slots: int) -> Arrays:
        """The next slots of every row, and FARTHEST more that stay in the queues."""
        for run, queue, rigs in zip(self._runs, self._queues, self._rigs, strict=True):
            while len(queue.get("index", ())) < slots + FARTHEST:
                rig, new_site, *parts = next(run)
                rigs.append((rig, new_site))
                arrays = dict(zip(Passage._fields[2:], parts, strict=True)) | {
                    "index": np.arange(len(parts[0]))
                }
                queue |= {
                    name: np.concatenate([queue[name], part]) if name in queue else part
                    for name, part in arrays.items()
                }
        data = {
            name: np.stack([queue[name][: slots + FARTHEST] for queue in self._queues])
            for name in self._queues[0]
        }
        for queue in self._queues:
            queue |= {name: array[slots:] for name, array in queue.items()}
        return data

    def _tensor(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(np.ascontiguousarray(array, np.float32)).to(self._device)

    def _update(self, inputs: Arrays) -> Arrays:
        outputs = self._call(self._network.update, inputs)
        self._own = {"per_beam": outputs["next_per_beam"], "state": outputs["next_state"]}
        self._made.append({name: outputs[name] for name in ("next_state", "belief")})
        return {name: tensor.detach().cpu().numpy() for name, tensor in outputs.items()}

    def _outlook(self, inputs: Arrays) -> Arrays:
        outputs = self._call(self._network.outlook, inputs)
        self._made[-1] |= outputs
        return {name: tensor.detach().cpu().numpy() for name, tensor in outputs.items()}

    def _call(self, network: torch.nn.Module, inputs: Arrays) -> Tensors:
        """The state comes from the last call's own tensors, so that gradients flow through time."""
        given = {name: array for name, array in inputs.items() if name not in self._own}
        if not self._recomputes:
            return network({name: self._tensor(array) for name, array in given.items()} | self._own)
        # Copies, since the site memory changes its arrays in place before the backward pass reads them.
        tensors = {name: self._tensor(array.copy()) for name, array in given.items()} | self._own
        return checkpoint(network, tensors, use_reentrant=False, preserve_rng_state=False)


def _sensed(data: Arrays, rows: np.ndarray | slice, slots: np.ndarray | int) -> Sensed:
    return Sensed(Course.of(data["places"][rows, slots]), data["priors"][rows, slots])
