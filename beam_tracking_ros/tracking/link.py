"""One live link: frames and reports in, in any interleaving; forecasts out."""

from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from beam_tracking_ros.common.errors import InputError
from beam_tracking_ros.radio.codebook import Codebook
from beam_tracking_ros.sensing.readings import SECOND, Report
from beam_tracking_ros.sensing.site import Site
from beam_tracking_ros.tracking.inputs.features import Arrays
from beam_tracking_ros.tracking.inputs.observation import Observation
from beam_tracking_ros.tracking.model.card import HORIZONS
from beam_tracking_ros.tracking.model.model import Model
from beam_tracking_ros.tracking.policy import Policy
from beam_tracking_ros.tracking.reports import merged_powers, nearest_frame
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
        self._catch_up(observation)
        _advance([self], [observation])
        return self._conclude()

    @property
    def array_yaw(self) -> float | None:
        """The array's broadside as the model takes it: the site's, else the one that it fitted."""
        return self._senser.array_yaw if self._site is not None else None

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
        (health,) = self._past[-1].step.state.healths
        return LinkHealth(health.probes, health.contradictions, health.blocked, health.lost, health.doubted)

    def understudy(self, model: Model, earlier: "Link | None" = None) -> "Link":
        """A link that has run another model on the last few frames. Another thread may call this.

        An `earlier` understudy of that model is brought up to date, at the cost of what it has missed.
        """
        successor, pasts = earlier or Link(model, self.policy), list(self._past)
        successor._report_size = self._report_size
        if self._site is not None:
            successor._configure(self._site)
        unseen = {(past.observation.drive, past.observation.stamp): past for past in pasts}
        twins = [unseen.pop((own.observation.drive, own.observation.stamp), None) for own in successor._past]
        if twins and twins[-1] is None:
            successor._past.clear()
            return self.understudy(model, successor)
        changed = len(twins)
        for index, (own, twin) in enumerate(zip(successor._past, twins, strict=True)):
            if twin and twin.reports is not own.reports:
                own.reports, changed = twin.reports, min(changed, index)
        successor._replay_from(changed + 1)
        for past in unseen.values():
            observation = self._without_own_views(past.observation, model)
            _advance([successor], [observation], opened=past.step.state.healths[0].answered)
            successor._past[-1].reports = past.reports
        return successor

    def swap(self, model: Model, understudy: "Link | None" = None) -> None:
        """Go on with another model, which sees the last few frames first. If it fails, nothing changes."""
        successor = self.understudy(model, understudy)
        successor._inbox, successor.latest = self._inbox, self.latest
        vars(self).update(vars(successor))

    def _without_own_views(self, observation: Observation, model: Model) -> Observation:
        """Where the grid came from this model, `model` brings its own, so misfit views are no fault."""
        if observation.site.grid is not self.model.card.site.grid:
            return observation
        fitting = {
            name: view for name, view in observation.views.items() if model.card.views.get(name) == view.shape
        }
        return replace(observation, views=fitting)

    def _catch_up(self, observation: Observation) -> None:
        """Bring the past up to date with the reports, or leave it behind if a new drive begins."""
        self._configure(observation.site)
        if self._past:
            last = self._past[-1].observation
            # A drive's first frame may have been skipped under overload, so its index alone does not tell.
            follows = observation.drive == last.drive and observation.index > last.index
            if not follows or observation.stamp <= last.stamp:
                self._past.clear()
                fresh = [
                    r for r in self._inbox if abs(r.stamp - observation.stamp) <= abs(r.stamp - last.stamp)
                ]
                self._inbox = deque(fresh, MAX_REPORTS)
        self._replay_from(self._file_reports(observation.stamp) + 1)

    def _conclude(self) -> Forecast:
        assert self._codebook is not None
        observation, step = self._past[-1].observation, self._past[-1].step
        self.latest = Forecast(
            observation.stamp, observation.drive, observation.index, self._step_seconds(),
            self._codebook, step.probabilities[0], step.probes[0],
        )  # fmt: skip
        return self.latest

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
        self._rig = (id(self.model), repr((self.policy, codebook)), site.model_dump_json(exclude={"mounts"}))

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


def forecast_together(
    links: Sequence[Link], observations: Sequence[Observation]
) -> list[Forecast | InputError]:
    """`forecast` for several different links, with one batch for all those that share a model and a site."""
    results: dict[int, Forecast | InputError] = {}
    batches = defaultdict(list)
    for row, (link, observation) in enumerate(zip(links, observations, strict=True)):
        try:
            link._catch_up(observation)
            batches[link._rig].append(row)
        except InputError as error:
            results[row] = error
    for rows in batches.values():
        try:
            _advance([links[row] for row in rows], [observations[row] for row in rows])
            results |= {row: links[row]._conclude() for row in rows}
        except InputError as error:
            results |= dict.fromkeys(rows, error)
    return [results[row] for row in range(len(links))]


def _advance(links: Sequence[Link], observations: Sequence[Observation], opened: bool = False) -> None:
    """One tracker step for links on the same rig. `opened` says that the opening sweep is behind them."""
    model, senser, tracker = links[0].model, links[0]._senser, links[0]._tracker
    pasts = [link._past[-1] if link._past else None for link in links]
    elapsed = [
        (observation.stamp - past.observation.stamp) / SECOND if past else model.card.step
        for observation, past in zip(observations, pasts, strict=True)
    ]
    views = model.stack_views([each.views for each in observations])
    senses = senser(np.array([each.motion for each in observations]), np.array(elapsed), views)
    state = _joined([past.step.state if past else tracker.start(1) for past in pasts])
    if opened:
        state = State(state.memory, [replace(health, answered=True) for health in state.healths])
    reported = np.concatenate([link._reported(past) for link, past in zip(links, pasts, strict=True)])
    step = tracker.step(state, senses, reported)
    for row, (link, observation) in enumerate(zip(links, observations, strict=True)):
        own = slice(row, row + 1)
        state = State(step.state.memory[own], step.state.healths[own])
        own_step = Step(step.probabilities[own], step.probes[own], state)
        link._past.append(_Past(observation, {name: each[own] for name, each in senses.items()}, own_step))


def _joined(states: Sequence[State]) -> State:
    if len(states) == 1:
        return states[0]
    return State(np.concatenate([state.memory for state in states]), [state.healths[0] for state in states])
