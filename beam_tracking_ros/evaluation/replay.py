"""Plays recorded drives to a tracker, answering its probes from the recorded sweeps."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np
from pydantic import Field

from beam_tracking_ros.common.errors import InputError
from beam_tracking_ros.common.settings import Settings
from beam_tracking_ros.drives.corpus import median_step
from beam_tracking_ros.drives.drives import Drive, read_drives
from beam_tracking_ros.radio.codebook import Codebook
from beam_tracking_ros.sensing.readings import SECOND
from beam_tracking_ros.sensing.site import Site
from beam_tracking_ros.tracking.inputs.features import Arrays
from beam_tracking_ros.tracking.link import KEPT_FRAMES, TOP_BEAMS, top_beams
from beam_tracking_ros.tracking.losses import best_of
from beam_tracking_ros.tracking.model.card import HORIZONS
from beam_tracking_ros.tracking.model.model import Model
from beam_tracking_ros.tracking.policy import Policy
from beam_tracking_ros.tracking.tracker import State, Step, Tracker

BATCH_DRIVES = 256
BATCH_FRAMES = 256  # sensed at once
CANDIDATE_SHARE = 0.9


class Impairments(Settings):
    probe_noise: float = Field(0.0, ge=0, description="dB, standard deviation added to each measurement")
    probe_delay: int = Field(0, ge=0, le=KEPT_FRAMES - 2, description="frames by which reports come late")
    latency: float = Field(0.0, ge=0, le=60, description="s from a frame's stamp to its forecast's delivery")


Sense = Callable[[Sequence[tuple[Drive, int]]], Arrays]  # the senses of some (drive, frame) pairs


class System(Protocol):
    """Something to evaluate: a model, a baseline or a user's predictor."""

    name: str

    def step(self, drives: Sequence[Drive]) -> float:
        """s between its horizons."""

    def at(self, drive: Drive, policy: Policy, step: float) -> tuple[Sense, Tracker]:
        """It, set up for this drive's site."""


class ModelSystem:
    def __init__(self, model: Model) -> None:
        self.model, self.name = model, model.name

    def step(self, drives: Sequence[Drive]) -> float:
        return self.model.card.step if self.model.trained else median_step(drives)

    def at(self, drive: Drive, policy: Policy, step: float) -> tuple[Sense, Tracker]:
        codebook = codebook_of(drive, self.model)
        extractor = self.model.extractor(drive.site, codebook, step)

        def sense(frames: Sequence[tuple[Drive, int]]) -> Arrays:
            views = self.model.stack_views([drive.views(index) for drive, index in frames])
            return extractor(*motion_and_elapsed(frames, step), views)

        return sense, self.model.tracker(drive.site, codebook, policy, step)


def codebook_of(drive: Drive, model: Model) -> Codebook:
    try:
        codebook = model.codebook_at(drive.site, drive.powers.shape[1] or None)
    except InputError as error:
        raise InputError(f"{drive.bag}: {error}") from None
    if codebook is None:
        raise InputError(f"{drive.bag} has no radio/powers and states no codebook: set site.codebook")
    return codebook


def read_for(
    model: Model, drives: Sequence[Drive], overrides: Site, topics: dict[str, str] | None = None
) -> list[Drive]:
    """The same frames, as fusion would prepare them for another model, with its own site and views."""
    numbers: dict[Path, set[int]] = {}
    for drive in drives:
        numbers.setdefault(drive.bag, set()).add(drive.number)
    read: dict[tuple[Path, int], list[Drive]] = {}  # a looped recording repeats its numbers
    for bag, wanted in numbers.items():
        for whole in _read_some(bag, wanted, model, overrides, topics):
            read.setdefault((bag, whole.number), []).append(whole)

    def again(drive: Drive) -> Drive:
        frames, candidates = slice(drive.first, drive.first + len(drive)), read[drive.bag, drive.number]
        whole = next(each for each in candidates if np.array_equal(each.stamps[frames], drive.stamps))
        return whole.block(frames, drive.episode)

    return [again(drive) for drive in drives]


def _read_some(
    bag: Path, numbers: set[int], model: Model, overrides: Site, topics: dict[str, str] | None
) -> list[Drive]:
    return read_drives(bag, model.card.views, overrides, model.card.site, topics, lambda n, _: n in numbers)


def motion_and_elapsed(frames: Sequence[tuple[Drive, int]], step: float) -> tuple[np.ndarray, np.ndarray]:
    elapsed = [(drive.stamps[i] - drive.stamps[i - 1]) / SECOND if i else step for drive, i in frames]
    return np.array([drive.motion[index] for drive, index in frames]), np.array(elapsed)


@dataclass
class Run:
    """What a tracker did on one drive. Every array has the frames first."""

    drive: Drive
    beams: np.ndarray  # (frames, horizons, up to 10), best first
    confidence: np.ndarray  # the best forecast's probability at horizon 0
    covered: np.ndarray  # the fewest beams that hold 90% of the probability include the best beam
    probes: np.ndarray  # how many were asked for
    opening: np.ndarray  # they were the opening sweep
    served: np.ndarray
    blocked: np.ndarray  # after this frame's own measurements
    doubted: np.ndarray
    chances: np.ndarray  # (frames, horizons, beams); like `measured`, empty unless kept
    measured: np.ndarray  # (frames, beams)


def replay(
    system: System,
    drives: Sequence[Drive],
    policy: Policy,
    impairments: Impairments | None = None,
    keep: bool = False,
) -> list[Run]:
    """One run for each drive, in order. With `keep`, runs hold whole forecasts and measurements."""
    step, random = system.step(drives), np.random.default_rng(0)
    by_site: dict[str, list[Drive]] = {}
    for drive in drives:
        by_site.setdefault(drive.site.model_dump_json(exclude={"episode", "note"}), []).append(drive)
    runs = {}
    for group in by_site.values():
        sense, tracker = system.at(group[0], policy, step)
        group.sort(key=len, reverse=True)  # the drives still going are then always the first ones
        for start in range(0, len(group), BATCH_DRIVES):
            batch = group[start : start + BATCH_DRIVES]
            for run in _replay_batch(batch, sense, tracker, impairments or Impairments(), random, keep):
                runs[id(run.drive)] = run
    return [runs[id(drive)] for drive in drives]


def _senses_by_frame(drives: Sequence[Drive], sense: Sense) -> Iterator[Arrays]:
    lengths = np.array([len(drive) for drive in drives])
    first = 0
    while first < lengths[0]:
        indices = range(first, min(first + max(BATCH_FRAMES // int((lengths > first).sum()), 1), lengths[0]))
        counts = [int((lengths > index).sum()) for index in indices]
        frames = [(d, index) for index, count in zip(indices, counts, strict=True) for d in drives[:count]]
        senses = sense(frames)
        for end, count in zip(np.cumsum(counts), counts, strict=True):
            yield {name: array[end - count : end] for name, array in senses.items()}
        first = indices.stop


def _replay_batch(
    drives: Sequence[Drive],
    sense: Sense,
    tracker: Tracker,
    impairments: Impairments,
    random: np.random.Generator,
    keep: bool,
) -> Iterator[Run]:
    size = len(tracker.loss_table)
    lengths = np.array([len(drive) for drive in drives])
    starts, total = np.cumsum(lengths) - lengths, int(lengths.sum())
    powers = np.concatenate(
        [d.powers if d.powers.size else np.full((len(d), size), np.nan, "f4") for d in drives]
    )
    best = best_of(powers)
    out: Arrays = {
        "beams": np.zeros((total, HORIZONS, min(TOP_BEAMS, size)), np.int16),
        "confidence": np.zeros(total, np.float32),
        **{name: np.zeros(total, int) for name in ("probes", "served")},
        **{name: np.zeros(total, bool) for name in ("covered", "opening", "blocked", "doubted")},
        "chances": np.zeros((total, HORIZONS, size * keep), np.float32),
        "measured": np.zeros((total, size * keep), np.float32),
    }
    # At delivery, a forecast made `lag` frames ago is the newest, and its horizon `lag` is the present.
    lag = int(np.ceil(impairments.latency / tracker.step_seconds - 0.5))
    delivered: deque[Step] = deque(maxlen=lag + 1)
    unsettled: deque[tuple[Arrays, np.ndarray]] = deque()  # frames whose previous report is still on its way
    settled, reported = tracker.start(len(drives)), np.full((len(drives), size), np.nan, np.float32)
    for index, senses in enumerate(_senses_by_frame(drives, sense)):
        count = len(senses["cues"])
        rows = starts[:count] + index
        unsettled.append((senses, reported))
        state = settled.first(count)
        if len(unsettled) > impairments.probe_delay:
            step = _step(tracker, state, *unsettled.popleft())
            state = settled = step.state
        for waiting, _ in unsettled:
            step = _step(tracker, state, waiting, np.full_like(reported, np.nan))
            state = step.state
        delivered.append(step)
        step, stale = delivered[0], len(delivered) - 1
        chances = step.probabilities[:count]
        if stale:
            chances = chances[:, np.minimum(np.arange(HORIZONS) + stale, HORIZONS - 1)]
        probes = step.probes[:count]
        reported = powers[rows]
        if impairments.probe_noise:
            reported = reported + random.normal(0, impairments.probe_noise, reported.shape).astype(np.float32)
        if tracker.policy.probing:
            reported = np.where(probes, reported, np.float32("nan"))

        beams, now = top_beams(chances), chances[:, 0]
        strongest = best_of(reported) if tracker.policy.probing else np.full(count, -1)
        out["beams"][rows], out["confidence"][rows] = beams, now.max(axis=1)
        out["served"][rows] = np.where(strongest >= 0, strongest, beams[:, 0, 0])
        out["covered"][rows] = holds_best(now, best[rows])
        healths, blocked = step.state.healths[:count], [health.blocked for health in state.healths]
        out["probes"][rows] = probes.sum(axis=1)
        out["opening"][rows] = [not health.answered for health in healths]
        out["doubted"][rows] = [health.doubted for health in healths]
        out["blocked"][rows] = blocked  # until the next step has seen this frame's report
        if index:
            out["blocked"][rows - 1] = blocked
        if keep:
            out["chances"][rows], out["measured"][rows] = chances, reported
    for drive, start in zip(drives, starts, strict=True):
        yield Run(drive, **{name: array[start : start + len(drive)] for name, array in out.items()})


def _step(tracker: Tracker, state: State, senses: Arrays, reported: np.ndarray) -> Step:
    count = len(state.memory)
    return tracker.step(state, {name: array[:count] for name, array in senses.items()}, reported[:count])


def holds_best(chances: np.ndarray, best: np.ndarray) -> np.ndarray:
    """(n,) whether the fewest beams that add up to 90% of `chances` (n, beams) include the best."""
    likelier = chances > chances[np.arange(len(best)), best][:, None]
    return (chances * likelier).sum(axis=1) < CANDIDATE_SHARE
