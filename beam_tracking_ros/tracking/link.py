"""One link: frames and reports in, in the order of their arrival, and a forecast out for each slot.

The nodes, `predict`, `evaluate` and `api.LiveLink` all drive this class. It owns what outlasts a drive, and
turns the codebook's order into the filter's and back. Stamps are ns.
"""

import math
from collections import Counter, deque
from dataclasses import replace

import numpy as np

from beam_tracking_ros.common.errors import InputError
from beam_tracking_ros.radio.codebook import Codebook
from beam_tracking_ros.sensing.readings import SECOND, Candidates, OwnPrior, Report
from beam_tracking_ros.sensing.site import Site
from beam_tracking_ros.sensing.synchroniser import DRIVE_GAP
from beam_tracking_ros.tracking.batches import Steps, run_alone
from beam_tracking_ros.tracking.candidates.spotter import Sighting
from beam_tracking_ros.tracking.filter.belief import Sensed
from beam_tracking_ros.tracking.filter.interface import PRIOR_SOURCES
from beam_tracking_ros.tracking.filter.memories import SiteMemories
from beam_tracking_ros.tracking.forecast import Forecast
from beam_tracking_ros.tracking.inputs.observation import Observation
from beam_tracking_ros.tracking.lines.lattice import Lattice
from beam_tracking_ros.tracking.model.installation import Installation
from beam_tracking_ros.tracking.model.model import UNTRAINED, Model
from beam_tracking_ros.tracking.monitor import LinkStatus, State
from beam_tracking_ros.tracking.policy import Policy
from beam_tracking_ros.tracking.reports import MAX_DECIBELS, MAX_REPORTS, ReportLengths
from beam_tracking_ros.tracking.timing.radio_record import RadioRecord
from beam_tracking_ros.tracking.tracker import Tracker

UNREAD_CANDIDATES = 16  # readings kept for the next slot, so that a flood of them cannot slow it


class Link:
    """`model` and `policy` may be replaced between two calls. Links at one site should share `memories`."""

    def __init__(self, model: Model, policy: Policy, memories: SiteMemories | None = None) -> None:
        self.model, self.policy = model, policy
        self.memories = SiteMemories() if memories is None else memories
        self.site: Site = model.card.site  # until a frame tells more
        self.latest: Forecast | None = None
        self._observation: Observation | None = None
        self._inbox: deque[Report] = deque()
        self._candidates: deque[Candidates] = deque(maxlen=UNREAD_CANDIDATES)
        self._own_prior: OwnPrior | None = None
        self._lengths = ReportLengths()
        self._unused: Counter[str] = Counter()
        self._installation: Installation | None = None
        self._radio: RadioRecord | None = None
        self._tracker: Tracker | None = None
        self._outlived = False  # the slots are so far apart that each is a drive, and no report can be used

    @property
    def array_yaw(self) -> float | None:
        """The array's broadside as the model takes it: the site's, else the one that it fitted."""
        return self._installation.sources.array_yaw if self._installation else None

    def observe(self, observation: Observation) -> None:
        """The sensors only inform: the next slot uses the newest frame, whenever that is."""
        self._observation, self.site = observation, observation.site

    def see(self, hint: Candidates | OwnPrior) -> None:
        """These too only inform. They are no part of a frame, since a network is later than its sensor.

        Raises InputError for a prior of the wrong length.
        """
        if isinstance(hint, Candidates):
            self._candidates.append(hint)
        elif (size := self._report_size) in (None, len(hint.probabilities)):
            self._own_prior = hint
        else:
            raise InputError(f"the prior has {len(hint.probabilities)} values, not {size}: give one a beam")

    def sightings(self) -> list[Sighting]:
        """The candidates of the last slot."""
        if self._installation is None or self.latest is None:
            return []
        spotters = self._installation.lookout.spotters.values()
        return [each for spotter in spotters for each in spotter.sightings(self.latest.stamp)]

    def report(self, report: Report) -> None:
        """Raises InputError for a report of the wrong length, which is then counted and left out."""
        self._lengths.note(len(report.powers))
        try:
            if len(report.powers) != self._report_size:
                raise InputError(f"radio/powers has {len(report.powers)} values, not {self._report_size}")
            if self._installation is None or len(report.powers) != self._installation.codebook.size:
                self.model.codebook_at(self.site, len(report.powers))
        except InputError:
            self._unused["wrong length"] += 1
            raise
        if len(self._inbox) == MAX_REPORTS:
            self._inbox.popleft()
            self._unused["too many"] += 1
        powers = np.where(np.abs(report.powers) < MAX_DECIBELS, report.powers, np.float32("nan"))
        self._inbox.append(Report(report.stamp, powers))

    def begin_drive(self) -> None:
        """Forget the drive, but not the site. A gap of over 2 s, or time going backwards, does the same."""
        self._tracker = None

    def decide(self, stamp: int) -> Forecast:
        """Begin a slot. The same stamp again revises its beam with the reports that have come since.

        Raises InputError when no forecast can be made; the link stays usable.
        """
        return run_alone(self.deciding(stamp))

    def deciding(self, stamp: int) -> Steps[Forecast]:
        """`decide`, in steps that many links can take together."""
        place, latest = self._install(), self.latest
        assert self._radio is not None
        if latest is not None and not 0 <= stamp - latest.stamp <= DRIVE_GAP:
            self.begin_drive()
        reports = self._take_reports(place, stamp)
        step = place.step or self._radio.slots.period / SECOND
        sensed, own_forecast = yield from place.sources.at(stamp, self._observation, reports, self.policy)
        sensed = self._spot(place, stamp, sensed)
        tracker, index = self._tracker, 0
        if tracker is None or latest is None:
            lattice = Lattice(place.grids, place.filters, stamp)
            tracker = self._tracker = Tracker(lattice, self.policy, self._radio, stamp, sensed)
        else:
            tracker.policy, index = self.policy, latest.index + 1
            if stamp == latest.stamp:
                if reports and self.policy.probing:
                    beam, power = yield from tracker.revise(stamp, sensed, reports)
                    self._teach_spotters(place, tracker)
                    self.latest = replace(
                        latest, beam=int(place.order[beam]), power=power, state=self._state(stamp)
                    )
                else:
                    self._inbox.extend(Report(each.stamp, each.powers[place.by_id]) for each in reports)
                return self.latest or latest
        verdict = yield from tracker.decide(
            stamp, sensed, reports, step, place.sources.wanted, place.sources.guide
        )
        self._teach_spotters(place, tracker)
        probabilities, choices, beam = verdict.probabilities, verdict.losses.argmin(axis=1), verdict.beam
        if own_forecast is not None:
            probabilities, choices = own_forecast, own_forecast.argmax(axis=1)
            beam = choices[min(round(self.policy.lead_time / step), len(choices) - 1)]
        drive = self._observation.drive if self._observation else 0
        self.latest = Forecast(
            stamp, drive, index, step, place.codebook, probabilities[:, place.by_id], place.order[choices],
            verdict.probes[place.by_id], int(place.order[beam]), self._state(stamp), verdict.power,
        )  # fmt: skip
        return self.latest

    def status(self, stamp: int) -> LinkStatus:
        """As of `stamp`, which may be long after the last slot."""
        tracker, radio, place = self._tracker, self._radio, self._installation
        if tracker is None or radio is None or place is None or self.latest is None:
            state = State.NO_REPORTS if self._unused and not self._inbox else State.SEARCHING
            return LinkStatus(state, math.nan, math.nan, 0.0, 0.0, self._unused.copy(), False)
        age = math.nan if tracker.newest_report is None else (stamp - tracker.newest_report) / SECOND
        agreement = tracker.belief.agreement[:, :PRIOR_SOURCES]  # of the model's own sources
        mismatch = place.away or (place.step is not None and bool(agreement.sum() < 0))
        return LinkStatus(
            self._state(stamp), self.latest.power, age, tracker.probes_per_slot,
            radio.clock.offset / SECOND, self._unused + radio.unused, mismatch,
        )  # fmt: skip

    @property
    def _report_size(self) -> int | None:
        return self._lengths.usual(self.site.codebook.size if self.site.codebook else None)

    def _state(self, stamp: int) -> State:
        assert self._tracker is not None
        if self._outlived:
            return State.NO_REPORTS
        return self._tracker.state(stamp)

    def _spot(self, place: Installation, stamp: int, sensed: Sensed) -> Sensed:
        """`sensed`, with the priors of the candidates and the user's own. The model `none` takes neither."""
        lookout, own, self._own_prior = place.lookout, self._own_prior, None
        if self._tracker is None:
            lookout.begin_drive()
        if self.model.card.preset == UNTRAINED:
            return sensed
        while self._candidates:
            # One wild stamp must not make all that follow look late.
            is_recent = abs((candidates := self._candidates.popleft()).stamp - stamp) <= DRIVE_GAP
            # Without reports, nothing tells which candidate is the link.
            if is_recent and candidates.view in place.views and self.policy.mode != "none":
                lookout.see(candidates)
        if own is not None and len(own.probabilities) == place.codebook.size:
            lookout.see_own(own.stamp, own.probabilities[place.order])
        if lookout.is_idle:
            return sensed
        priors = sensed.priors.copy()
        priors[0, PRIOR_SOURCES:] = lookout.priors(stamp, self.policy.mode)
        return sensed._replace(priors=priors)

    @staticmethod
    def _teach_spotters(place: Installation, tracker: Tracker) -> None:
        """A blocked link may be on a reflection, which says nothing of where the vehicle is."""
        if place.lookout.is_idle or tracker.newest_report is None:
            return
        if tracker.lattice.monitor.state(expects_reports=False) is not State.BLOCKED:
            place.lookout.learn(tracker.newest_report, tracker.lattice.leading, tracker.belief.scalars)

    def _install(self) -> Installation:
        """The model at this site. A model that does not fit the radio serves no beam."""
        before, site, size = self._installation, self.site, self._report_size
        if (
            before
            and before.model is self.model
            and size in (None, before.codebook.size)
            and before.serves(site)
        ):
            return before
        codebook: Codebook | None = self.model.codebook_at(site, size)
        if codebook is None:
            raise InputError(
                "the number of beams is not known yet: set site.codebook.beams, or send a report first"
            )
        swapped = before is not None and before.model.name != self.model.name  # not merely adapted anew
        self._installation = Installation(self.model, site, codebook, self.memories, swapped)
        if before is None or before.layout != self._installation.layout:
            self._radio, self._tracker = RadioRecord(codebook.size, self.model.card.step), None
        elif self._tracker:
            self._tracker.lattice.use(self._installation.filters)
        return self._installation

    def _take_reports(self, place: Installation, stamp: int) -> list[Report]:
        """In the filter's order. At a new drive, those of the last one are left behind."""
        reports = [each for each in self._inbox if len(each.powers) == place.codebook.size]
        self._unused["wrong length"] += len(self._inbox) - len(reports)
        self._inbox.clear()
        self._outlived = False
        if self.policy.mode == "none":
            self._unused["feedback is none"] += len(reports)
            return []
        if self._tracker is None and self._radio is not None:
            now, newest = stamp - self._radio.clock.offset, max((each.stamp for each in reports), default=0)
            ended = self.latest.stamp - self._radio.clock.offset if self.latest else -math.inf
            own = [
                each
                for each in reports
                if abs(each.stamp - now) < abs(each.stamp - ended) and newest - each.stamp < DRIVE_GAP / 2
            ]
            self._unused["of an ended drive"] += len(reports) - len(own)
            self._outlived = bool(reports and not own and self.latest and not self.latest.index)
            reports = [each for each in own if np.isfinite(each.powers).any()]
        return [Report(each.stamp, each.powers[place.order]) for each in reports]
