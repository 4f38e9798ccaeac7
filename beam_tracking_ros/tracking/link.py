"""One live link: frames and reports in, in any interleaving; forecasts out."""

from collections import deque
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from beam_tracking_ros.common.errors import InputError
from beam_tracking_ros.radio.codebook import Codebook
from beam_tracking_ros.sensing.readings import SECOND, Report
from beam_tracking_ros.sensing.site import Site
from beam_tracking_ros.tracking.card import HORIZONS
from beam_tracking_ros.tracking.model import Model
from beam_tracking_ros.tracking.observation import Observation
from beam_tracking_ros.tracking.policy import Policy
from beam_tracking_ros.tracking.reports import merged_powers, nearest_frame
from beam_tracking_ros.tracking.senses import Arrays
from beam_tracking_ros.tracking.tracker import State, Step, served_beams

TOP_BEAMS = 10
KEPT_FRAMES = 8  # how far back a late report, or a new model, can replay
MAX_REPORTS = 512  # a frame; the oldest beyond it are dropped


def top_beams(probabilities: np.ndarray) -> np.ndarray:
    """The ten likeliest beams along the last axis, best first."""
    return np.argsort(-probabilities, axis=-1, kind="stable")[..., :TOP_BEAMS]


@dataclass(frozen=True, eq=False)
class Forecast:
    stamp: int
    drive: int
    index: int
    step: float  # s between horizons
    codebook: Codebook
    probabilities: np.ndarray  # (horizons, beams)
    probes: np.ndarray  # (beams,) bool: measure these now

    @cached_property
    def beams(self) -> np.ndarray:
        """(horizons, up to 10), best first."""
        return top_beams(self.probabilities)


@dataclass(frozen=True)
class LinkHealth:
    probes_per_frame: float  # recent mean
    contradictions: float  # recent share of measurements that beat the forecast by over 1 dB
    blocked: bool
    lost: bool
    mismatch: bool  # the model does not know this site; adaptive probes more


@dataclass
class _Past:
    observation: Observation
    senses: Arrays
    step: Step
    reports: list[Report] = field(default_factory=list)


class Link:
    def __init__(self, model: Model, policy: Policy) -> None:
        self.model, self.policy = model, policy
        self.latest: Forecast | None = None
        self._past: deque[_Past] = deque(maxlen=KEPT_FRAMES)
        self._inbox: deque[Report] = deque(maxlen=MAX_REPORTS)  # not yet known to belong to a past frame
        self._site: Site | None = None
        self._codebook: Codebook | None = None
        self._report_size: int | None = None

    def forecast(self, observation: Observation) -> Forecast:
        """Raises InputError when no forecast can be made; the link stays usable."""
        self._configure(observation.site)
        if observation.index == 0 or (self._past and observation.stamp <= self._past[-1].observation.stamp):
            self._past.clear()
        self._replay_from(self._file_reports(observation.stamp) + 1)
        step = self._advance(observation)
        assert self._codebook is not None
        self.latest = Forecast(
            observation.stamp, observation.drive, observation.index, self._step_seconds(),
            self._codebook, step.probabilities[0], step.probes[0],
        )  # fmt: skip
        return self.latest

    def report(self, report: Report) -> None:
        """Raises InputError for a report of the wrong length, which is then left out."""
        if len(report.powers) != self._report_size or self._codebook is None:
            self.model.codebook_at(self._site or Site(), len(report.powers))
            if self._codebook is not None and len(report.powers) != self._codebook.size and self._past:
                raise InputError(f"radio/powers has {len(report.powers)} values, not {self._codebook.size}")
            self._report_size = len(report.powers)
        self._inbox.append(report)

    def beam_at(self, stamp: int) -> int | None:
        """The beam to use at `stamp`: under probing the strongest fresh probe, else the forecast for then."""
        latest = self.latest
        if latest is None:
            return None
        horizon = min(max(round((stamp - latest.stamp) / SECOND / latest.step), 0), HORIZONS - 1)
        if not self.policy.probing:
            return int(latest.beams[horizon, 0])
        fresh = [report for report in self._inbox if abs(report.stamp - stamp) <= latest.step * SECOND / 2]
        measured = merged_powers(self._of_size(fresh), stamp, latest.codebook.size)
        return int(served_beams(latest.probabilities[horizon], measured))

    def health(self) -> LinkHealth | None:
        if not self._past:
            return None
        step = self._past[-1].step
        health = step.state.health
        flags = (bool(each[0]) for each in (health.blocked, health.lost, step.doubted))
        return LinkHealth(float(health.probes[0]), float(health.contradictions[0]), *flags)

    def swap(self, model: Model) -> None:
        """Go on with another model, which is shown the last few frames first. If it fails, nothing changes."""
        successor = Link(model, self.policy)
        successor._report_size = self._report_size
        if self._site is not None:
            successor._configure(self._site)
        for past in self._past:
            successor._advance(past.observation, opened=bool(past.step.state.health.answered[0]))
            successor._past[-1].reports = past.reports
        successor._inbox, successor.latest = self._inbox, self.latest
        vars(self).update(vars(successor))

    def _configure(self, site: Site) -> None:
        learnt_size = not self.model.trained and site.codebook is None
        unchanged = self._codebook is not None and not (
            learnt_size and self._codebook.size != self._report_size
        )
        if unchanged and (site is self._site or site == self._site):
            return
        codebook = self.model.codebook_at(site, self._report_size if learnt_size else None)
        if codebook is None:
            raise InputError(
                "the number of beams is not known yet: set site.codebook, or publish radio/powers"
            )
        if codebook != self._codebook:
            self._past.clear()
        self._senser = self.model.senser(site, codebook)
        self._tracker = self.model.tracker(site, codebook, self.policy)
        self._site, self._codebook = site, codebook

    def _of_size(self, reports: list[Report]) -> list[Report]:
        return [report for report in reports if self._codebook and len(report.powers) == self._codebook.size]

    def _file_reports(self, stamp: int) -> int:
        """Move reports to their past frames. Those of the frame at `stamp` or later stay hidden.

        Gives the index of the earliest past frame that got one.
        """
        stamps = [*(past.observation.stamp for past in self._past), stamp]
        earliest = len(self._past)
        reports = self._of_size(list(self._inbox))
        self._inbox.clear()
        for report in reports:
            index = nearest_frame(stamps, report.stamp)
            if index == len(self._past):
                self._inbox.append(report)
            elif index is not None and (index > 0 or len(self._past) < KEPT_FRAMES):
                self._past[index].reports = [*self._past[index].reports[1 - MAX_REPORTS :], report]
                earliest = min(earliest, index)
        return earliest

    def _replay_from(self, first: int) -> None:
        """Run past frames again, now that a late report has changed what came before them."""
        for index in range(first, len(self._past)):
            past, previous = self._past[index], self._past[index - 1]
            past.step = self._tracker.step(previous.step.state, past.senses, self._reported(previous))

    def _advance(self, observation: Observation, opened: bool = False) -> Step:
        previous = self._past[-1] if self._past else None
        elapsed = (
            (observation.stamp - previous.observation.stamp) / SECOND if previous else self.model.card.step
        )
        views = self.model.stack_views([observation.views])
        senses = self._senser(observation.motion[None], np.array([elapsed]), views)
        state = previous.step.state if previous else self._tracker.start(1)
        if opened:
            state = State(state.memory, state.health._replace(answered=np.ones(1, bool)))
        step = self._tracker.step(state, senses, self._reported(previous))
        self._past.append(_Past(observation, senses, step))
        return step

    def _reported(self, past: _Past | None) -> np.ndarray:
        assert self._codebook is not None
        reports, stamp = (past.reports, past.observation.stamp) if past else ([], 0)
        return merged_powers(reports, stamp, self._codebook.size)[None]

    def _step_seconds(self) -> float:
        """The untrained filter counts in frames, so its step is theirs."""
        if self.model.trained or len(self._past) < 2:
            return self.model.card.step
        return (
            (self._past[-1].observation.stamp - self._past[0].observation.stamp)
            / SECOND
            / (len(self._past) - 1)
        )
