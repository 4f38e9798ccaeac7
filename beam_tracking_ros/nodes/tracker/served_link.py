"""One link as the tracker node serves it: it begins the slots, and publishes what the link decides."""

import time
from collections import deque
from dataclasses import replace

import numpy as np

from beam_tracking_ros.common.errors import InputError
from beam_tracking_ros.nodes.ros.base import BaseNode, qos
from beam_tracking_ros.nodes.ros.messages import (
    BEAM,
    FORECAST,
    RESULT_TYPES,
    beam_bytes,
    forecast_bytes,
    queue_depth,
)
from beam_tracking_ros.nodes.tracker.link_reporter import LinkReporter
from beam_tracking_ros.nodes.tracker.slot_pacer import SlotPacer, SlotStart
from beam_tracking_ros.sensing.readings import SECOND, Report
from beam_tracking_ros.tracking import settings
from beam_tracking_ros.tracking.batches import Steps
from beam_tracking_ros.tracking.forecast import Forecast
from beam_tracking_ros.tracking.inputs.observation import Observation
from beam_tracking_ros.tracking.link import Link
from beam_tracking_ros.tracking.model.model import Model
from beam_tracking_ros.tracking.monitor import State
from beam_tracking_ros.tracking.reports import is_sweep
from beam_tracking_ros.tracking.timing.radio_record import Pace
from beam_tracking_ros.tracking.timing.slots import LATE_REPORTS

SPARSE_SLOTS = 1.5  # steps of the model between slots, from which `beam` moves on through the horizons


def with_views_for(model: Model, observation: Observation) -> Observation:
    """A frame that was prepared for another model, without the views that this one cannot take."""
    wanted = model.card.views
    views = {name: view for name, view in observation.views.items() if view.shape == wanted.get(name)}
    return replace(observation, views=views)


class ServedLink:
    """`rate` is that of the stamps, in times real time. At 0 a player begins the slots, in lockstep."""

    def __init__(self, node: BaseNode, name: str, link: Link, rate: float) -> None:
        self._node, self.link, self.rate = node, link, rate
        self._forecasts, self._beams = (
            node.advertise(RESULT_TYPES[topic], f"{name}/{topic}".lstrip("/"), qos(queue_depth(topic)))
            for topic in (FORECAST, BEAM)
        )
        self.reporter = LinkReporter(node, name)
        self.observation: Observation | None = None
        self._pacer, self._slots = SlotPacer(), Pace(0)
        self._slot: SlotStart | None = None
        self._forecast: Forecast | None = None  # None while the link can make none
        self._beam: int | None = None  # the last that was sent in this slot
        self._heard = time.monotonic()  # the last usable report, or the link's beginning
        self._measured: set[int] = set()  # the beams of that report
        self._asked: tuple[set[int], set[int]] = (set(), set())  # in the slot before, and in this one
        self._frame_stamps: deque[int] = deque(maxlen=LATE_REPORTS)  # of the sensors' last frames
        self._revisable = False  # a report has come since the last decision

    def close(self) -> None:
        self.reporter.close()
        for publisher in (self._forecasts, self._beams):
            self._node.destroy_publisher(publisher)

    def set_rate(self, rate: float) -> None:
        """A slot that a player began in lockstep is not served in real time."""
        if rate and not self.rate:
            self._slot = self._forecast = self._beam = None
        self.rate = rate

    def use(self, model: Model) -> None:
        """The belief carries over."""
        self.link.model = model
        if self.observation is not None:
            self.link.observe(with_views_for(model, self.observation))

    def observe(self, observation: Observation, arrived: int) -> None:
        before, self.observation = self.observation, observation
        self.link.observe(observation)
        # Live, one wild stamp makes fusion begin a drive, which is no reason to lose the belief.
        if before and (observation.stamp <= before.stamp if self.rate else observation.drive != before.drive):
            self.link.begin_drive()
        if observation.ages:
            self._frame_stamps.append(observation.stamp)
        if self.rate:
            age = self._node.clock_at(arrived) - observation.stamp
            self._paced().note_frame(observation.stamp, arrived, age, sensed=bool(observation.ages))

    def report(self, report: Report, arrived: int) -> None:
        try:
            self.link.report(report)
        except InputError as error:
            self._node.complain(error)
            return
        self._heard, self._revisable = time.monotonic(), True
        before, self._measured = self._measured, set(np.flatnonzero(np.isfinite(report.powers)).tolist())
        if self.rate:
            repeats = not (before and self._measured and before.isdisjoint(self._measured))
            self._paced().note_report(report.stamp, arrived, self._answers(report), repeats)

    def advance(self, now: int) -> Steps[None]:
        """In real time: begin a slot if one is due, else revise the beam with the reports that have come."""
        if (slot := self._pacer.due(now)) is not None:
            yield from self.begin(slot)
        elif not self._revisable:
            return
        elif self._forecast is None and self._slot is not None:  # a report may tell what was missing
            yield from self.begin(self._slot)
        else:
            yield from self.revise()
        self.serve()

    def begin(self, slot: SlotStart) -> Steps[bool]:
        """Decide, and publish the forecast. False if the link can make none."""
        self._slot, self._beam = slot, None
        self._slots.note(slot.stamp)
        if (forecast := (yield from self._decide(slot.stamp))) is not None:
            message = forecast_bytes(forecast, self._node.settings.array_frame, slot.cause)
            self._pacer.note_forecast(now := time.time_ns())
            self._forecasts.publish(message)
            self._asked = self._asked[1], set(np.flatnonzero(forecast.probes).tolist())
            self.reporter.note_forecast(now - slot.arrived)
        return forecast is not None

    def revise(self) -> Steps[None]:
        if self._revisable and self._forecast is not None:
            yield from self._decide(self._forecast.stamp)

    def serve(self, kept: int | None = None) -> None:
        """Publish `beam`: once for each slot, and again whenever it changes.

        `kept` is the strongest probe, where a replayed radio is known to be exact and instant.
        """
        if (forecast := self._forecast) is not None:
            beam = kept if kept is not None and kept < len(forecast.probes) else self._beam_now(forecast)
            if beam != self._beam:
                self._beams.publish(beam_bytes(int(forecast.codebook.beam_ids[beam])))
                self._beam = beam
        if self.reporter.has_listeners:
            self.tell_state(always=False)

    @property
    def moves_on_in(self) -> float | None:
        """Seconds until `serve` should look at the forecast again; None if it holds until the next slot."""
        forecast = self._forecast
        if forecast is None or not self._is_sparse(forecast):
            return None
        return forecast.step / 2 / self.rate if self._horizon(forecast) < len(forecast.choices) - 1 else None

    def tell_state(self, always: bool = True) -> None:
        """On `link_state`. Without `always`, only if the state has changed."""
        link, forecast = self.link, self._forecast
        status = link.status(self._stamp_now())
        silence = (time.monotonic() - self._heard) * self.rate
        # The link itself notices a silence only within a drive, and only once it has made a forecast.
        if link.policy.mode != "none" and silence > settings.SILENCE:
            status = status._replace(state=State.NO_REPORTS)
        elif forecast is None and status.state is not State.NO_REPORTS:
            status = status._replace(state=State.SEARCHING)
        self.reporter.tell(link, status, forecast, self.observation, self._beam, always)

    def _paced(self) -> SlotPacer:
        self._pacer.rate, self._pacer.follows_radio = self.rate, self.link.policy.mode != "none"
        return self._pacer

    def _answers(self, report: Report) -> bool | None:
        """Whether the report belongs to a slot that a frame began; None if nothing tells."""
        if not self.link.policy.probing or is_sweep(report.powers):  # it waits for no probes
            return report.stamp in self._frame_stamps or None
        before, asked = self._asked
        if self._measured == before != asked:
            return False
        shares_stamp = self._slot is not None and report.stamp == self._slot.stamp == self._slot.cause
        return (shares_stamp and self._measured <= asked) or None

    def _decide(self, stamp: int) -> Steps[Forecast | None]:
        self._revisable = False
        try:
            self._forecast = yield from self.link.deciding(stamp)
        except InputError as error:
            self._forecast = None
            self._node.complain(error)
        return self._forecast

    def _stamp_now(self) -> int:
        if self.rate:
            return self._pacer.stamp_at(time.time_ns())
        return self._slot.stamp if self._slot else 0

    def _is_sparse(self, forecast: Forecast) -> bool:
        return bool(self.rate) and self._slots.period > SPARSE_SLOTS * forecast.step * SECOND

    def _horizon(self, forecast: Forecast) -> int:
        ahead = (self._stamp_now() - forecast.stamp) / SECOND + self.link.policy.lead_time
        return round(ahead / forecast.step)

    def _beam_now(self, forecast: Forecast) -> int:
        if self._is_sparse(forecast):
            horizon = min(self._horizon(forecast), len(forecast.choices) - 1)
            if horizon > round(self.link.policy.lead_time / forecast.step):
                return int(forecast.choices[horizon])
        return forecast.beam
