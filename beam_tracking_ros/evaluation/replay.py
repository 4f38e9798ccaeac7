"""The closed loop: plays recorded drives to a rule, and answers its probes from the recorded sweeps."""

from collections import Counter, deque
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np

from beam_tracking_ros.common.errors import InputError
from beam_tracking_ros.drives.corpus import median_step
from beam_tracking_ros.drives.drives import Drive, read_drives
from beam_tracking_ros.evaluation.radios import Conditions, slot_readings
from beam_tracking_ros.radio.codebook import Codebook
from beam_tracking_ros.sensing.readings import Report
from beam_tracking_ros.sensing.site import Site
from beam_tracking_ros.tracking.forecast import TOP_BEAMS, Forecast
from beam_tracking_ros.tracking.inputs.observation import Observation
from beam_tracking_ros.tracking.link import Link
from beam_tracking_ros.tracking.model.card import HORIZONS
from beam_tracking_ros.tracking.model.installation import searched_sensors
from beam_tracking_ros.tracking.model.model import Model
from beam_tracking_ros.tracking.monitor import LinkStatus, State
from beam_tracking_ros.tracking.policy import Policy

CANDIDATE_SHARE = 0.9


class Rule(Protocol):
    """What chooses beams and probes at one site: a `Link`, a baseline or a user's predictor."""

    def begin_drive(self) -> None: ...

    def observe(self, observation: Observation) -> None: ...

    def report(self, report: Report) -> None: ...

    def decide(self, stamp: int) -> Forecast:
        """Begin a slot. The same stamp again revises its beam with the report that has come since."""

    def status(self, stamp: int) -> LinkStatus: ...


class System(Protocol):
    """Something to evaluate. It makes a rule for each site."""

    name: str

    @property
    def views(self) -> Collection[str]:
        """Those that it takes of a frame."""

    def step(self, drives: Sequence[Drive]) -> float:
        """s between its horizons."""

    def rule(self, drive: Drive, policy: Policy, conditions: Conditions, step: float) -> Rule:
        """A new one, for this drive's site."""


class ModelSystem:
    def __init__(self, model: Model) -> None:
        self.model, self.name, self.views = model, model.name, model.card.frame_views

    def step(self, drives: Sequence[Drive]) -> float:
        return self.model.card.step if self.model.trained else median_step(drives)

    def rule(self, drive: Drive, policy: Policy, conditions: Conditions, step: float) -> Link:
        link = Link(self.model, policy)
        link.site = drive.site.model_copy(update={"codebook": codebook_of(drive, self.model)})
        return link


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
    """The same slots, as fusion would prepare them for another model, with its own site and views."""
    numbers: dict[Path, set[int]] = {}
    for drive in drives:
        numbers.setdefault(drive.bag, set()).add(drive.number)
    read: dict[tuple[Path, int], list[Drive]] = {}  # a looped recording repeats its numbers
    for bag, wanted in numbers.items():
        for whole in _read_some(bag, wanted, model, overrides, topics):
            read.setdefault((bag, whole.number), []).append(whole)

    def again(drive: Drive) -> Drive:
        slots, candidates = slice(drive.first, drive.first + len(drive)), read[drive.bag, drive.number]
        whole = next(each for each in candidates if np.array_equal(each.stamps[slots], drive.stamps))
        return whole.block(slots, drive.episode)

    return [again(drive) for drive in drives]


def _read_some(
    bag: Path, numbers: set[int], model: Model, overrides: Site, topics: dict[str, str] | None
) -> list[Drive]:
    card, searched = model.card, searched_sensors(model.card)
    return read_drives(
        bag, card.frame_views, overrides, card.site, topics, lambda n, _: n in numbers, searched
    )


class PlayedSlot(NamedTuple):
    forecast: Forecast  # the decision that began the slot
    served: int  # the beam in use
    readings: np.ndarray  # (beams,) dB that the radio measured; NaN for the other beams
    reports: int  # how many the rule has had in this drive, up to the choice of `served`
    status: LinkStatus


def play(
    system: System, drives: Sequence[Drive], policy: Policy, conditions: Conditions | None = None
) -> Iterator[PlayedSlot]:
    """Every slot of every drive, in order. A site's drives share one rule, so it learns as it would live."""
    conditions, step = conditions or Conditions(), system.step(drives)
    rules: dict[str, tuple[Rule, Site]] = {}
    for drive in drives:
        key = drive.site.model_dump_json(exclude={"episode", "note"})
        if key not in rules:
            rule = system.rule(drive, policy, conditions, step)
            # Without feedback no report would tell the rule how many beams there are.
            site = drive.site.model_copy(update={"codebook": drive.codebook} if drive.powers.size else {})
            rules[key] = rule, site
        rule, site = rules[key]
        yield from _play_drive(rule, replace(drive, site=site), system.views, policy, conditions)


def _play_drive(
    rule: Rule, drive: Drive, views: Collection[str], policy: Policy, conditions: Conditions
) -> Iterator[PlayedSlot]:
    radio, lag = conditions.radio, conditions.lag
    frames, reports = drive.observations(views), 0
    on_the_way: deque[tuple[int, Report]] = deque()  # each with the first slot that may use it
    # A slot in which nothing was recorded is no turn of the radio.
    turns = (drive.measured_count > 0) & (policy.mode != "none")
    # Sweeps that were recorded in whole dB are exact on no radio, so there the rule's own revision counts.
    exact = not (radio.noise or radio.step) and bool(np.nan_to_num(drive.powers % 1).any())
    instant = policy.probing and not (radio.delay or lag)
    candidates = drive.arrived_candidates()
    rule.begin_drive()
    for slot, stamp in enumerate(drive.stamps.tolist()):
        if slot >= lag and drive.new_frame[slot - lag]:
            rule.observe(next(frames))
        if slot >= lag and isinstance(rule, Link):  # no baseline has a use for them
            for each in candidates[slot - lag]:
                rule.see(each)
        while on_the_way and on_the_way[0][0] <= slot:
            rule.report(on_the_way.popleft()[1])
            reports += 1

        forecast = rule.decide(stamp)
        served, readings = forecast.beam, np.full(len(forecast.probes), np.nan, np.float32)
        asked = forecast.probes if policy.probing else np.ones_like(forecast.probes)
        if turns[slot]:
            readings = slot_readings(radio, drive.powers[slot], asked, drive.number, drive.first + slot)
            if instant and np.isfinite(readings).any():
                rule.report(Report(stamp, readings))
                revised, reports = rule.decide(stamp), reports + 1
                served = int(np.nanargmax(readings)) if exact else revised.beam
            else:
                on_the_way.append((slot + conditions.wait, Report(stamp, readings)))
        yield PlayedSlot(forecast, served, readings, reports, rule.status(stamp))


@dataclass
class Run:
    """What a rule did on one drive. Every array has the slots first."""

    drive: Drive
    beams: np.ndarray  # (slots, horizons, up to 10), best first
    confidence: np.ndarray  # the best forecast's probability at horizon 0
    covered: np.ndarray  # the fewest beams that hold 90% of the probability include the best beam
    probes: np.ndarray  # how many were asked for
    served: np.ndarray
    in_hand: np.ndarray  # a report had arrived when the served beam was chosen
    blocked: np.ndarray
    mismatch: np.ndarray
    probabilities: np.ndarray  # (slots, horizons, beams); like `measured`, empty unless kept
    measured: np.ndarray  # (slots, beams)
    unused_reports: Counter[str]  # by reason

    @classmethod
    def blank(cls, drive: Drive, size: int, keep: bool) -> "Run":
        count = len(drive)
        return cls(
            drive,
            beams=np.zeros((count, HORIZONS, min(TOP_BEAMS, size)), np.int16),
            confidence=np.zeros(count, np.float32),
            **{name: np.zeros(count, int) for name in ("probes", "served")},
            **{name: np.zeros(count, bool) for name in ("covered", "in_hand", "blocked", "mismatch")},
            probabilities=np.zeros((count, HORIZONS, size * keep), np.float32),
            measured=np.zeros((count, size * keep), np.float32),
            unused_reports=Counter(),
        )

    def note(self, slot: int, played: PlayedSlot) -> None:
        forecast, now = played.forecast, played.forecast.probabilities[:1]
        self.beams[slot], self.confidence[slot] = forecast.beams, now.max()
        self.covered[slot] = holds_best(now, self.drive.true_best[slot : slot + 1])[0]
        self.probes[slot], self.served[slot] = forecast.probes.sum(), played.served
        self.in_hand[slot], self.mismatch[slot] = played.reports > 0, played.status.mismatch
        self.blocked[slot] = played.status.state is State.BLOCKED
        if self.measured.size:
            self.probabilities[slot], self.measured[slot] = forecast.probabilities, played.readings


def replay(
    system: System,
    drives: Sequence[Drive],
    policy: Policy,
    conditions: Conditions | None = None,
    keep: bool = False,
    advance: Callable[[int], None] = lambda _: None,
) -> list[Run]:
    """One run for each drive, in order. With `keep`, runs hold whole forecasts and measurements."""
    slots, runs = play(system, drives, policy, conditions), []
    for drive in drives:
        first = last = next(slots)
        runs.append(run := Run.blank(drive, len(first.readings), keep))
        run.note(0, first)
        advance(1)
        for slot, last in enumerate(islice(slots, len(drive) - 1), 1):
            run.note(slot, last)
            advance(1)
        run.unused_reports = last.status.unused_reports - first.status.unused_reports
    return runs


def holds_best(probabilities: np.ndarray, best: np.ndarray) -> np.ndarray:
    """(n,) whether the fewest beams that add up to 90% of `probabilities` (n, beams) include the best."""
    likelier = probabilities > probabilities[np.arange(len(best)), best][:, None]
    return (probabilities * likelier).sum(axis=1) < CANDIDATE_SHARE
