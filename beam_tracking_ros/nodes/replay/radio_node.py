"""The radio node: it answers the tracker's probes from a bag's recorded sweeps, which closes the loop."""

import time
from collections import deque
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from beam_tracking_ros.common.errors import InputError
from beam_tracking_ros.evaluation.radios import slot_readings
from beam_tracking_ros.nodes.replay.sensor_node import SensorNode
from beam_tracking_ros.nodes.ros.base import Alarm, qos
from beam_tracking_ros.nodes.ros.messages import (
    FORECAST,
    RESULT_TYPES,
    ForecastMessage,
    queue_depth,
    read_forecast,
)
from beam_tracking_ros.nodes.ros.needs import Needs, follow_announcements
from beam_tracking_ros.radio.measuring import radio_named
from beam_tracking_ros.radio.numbering import as_listed, as_reported
from beam_tracking_ros.recordings import topics
from beam_tracking_ros.recordings.codecs import decode, encode
from beam_tracking_ros.recordings.reader import Topic
from beam_tracking_ros.sensing.powers import PowerScale, in_unit
from beam_tracking_ros.sensing.readings import SECOND, Report
from beam_tracking_ros.sensing.site import Site
from beam_tracking_ros.sensing.synchroniser import DRIVE_GAP
from beam_tracking_ros.tracking.timing.radio_record import Pace

FORECAST_WAIT = 0.1  # s that a report waits for the forecast of its own frame
MOST_WAITING = 8


def blank(report: Report) -> Report:
    """A report that tells the time and the number of beams, and nothing else."""
    return Report(report.stamp, np.full_like(report.powers, np.nan))


class RecordedTurn(NamedTuple):
    """What the bag holds of one of the radio's turns. The two numbers seed its noise, as in `evaluate`."""

    report: Report
    drive: int
    slot: int


class RadioNode(SensorNode):
    """It measures and reports as the radio that the parameter `radio` names."""

    def __init__(self, held: Mapping[str, Topic], site: Site, on_forecast: Callable[[], None]) -> None:
        """It measures in dB, and publishes in the unit and order of `site`, as the recorded radio did."""
        super().__init__("radio", held)
        self._unit, self._site, self._codebook = site.power_unit, site, site.codebook
        self.radio, self.probing = radio_named(self.settings.radio), self.settings.probing
        self.forecasts = 0
        self.next_drive = 0  # its number
        self._latest: ForecastMessage | None = None
        self._turn: RecordedTurn | None = None
        self._turns = Pace(SECOND // 10)
        self._waiting: deque[RecordedTurn] = deque()  # for a forecast
        self._on_the_way: deque[tuple[float, Report]] = deque()  # each with its time on the steady clock
        self._notify = on_forecast
        self._patience, self._delivery = Alarm(self, self._answer_oldest), Alarm(self, self._deliver)
        self.subscribe(RESULT_TYPES[FORECAST], FORECAST, self._on_forecast, qos(queue_depth(FORECAST)))
        follow_announcements(self, self._meet)

    @property
    def busy(self) -> bool:
        return bool(self._waiting or self._on_the_way)

    def measure(self, turn: RecordedTurn) -> Report:
        """Under probing, only the latest forecast's probes. Its beams are as the codebook lists them."""
        stamp, codebook = turn.report.stamp, self._codebook
        powers = as_listed(turn.report.powers, codebook)
        asked = np.ones(len(powers), bool)
        if self.probing and self._latest is not None:
            ids = codebook.beam_ids if codebook and codebook.size == len(powers) else np.arange(len(powers))
            asked = np.isin(ids, self._latest.probes)
        return Report(stamp, slot_readings(self.radio, powers, asked, turn.drive, turn.slot))

    def publish(self, report: Report) -> None:
        report = Report(report.stamp, as_reported(report.powers, self._codebook))
        self.outputs[topics.POWERS].publish(encode(in_unit(report, self._unit))[2])

    def play(self, raw: bytes, with_frame: bool) -> None:
        """A recorded report at its own time, which it may share with a frame."""
        try:
            altered = self.probing or self.settings.radio != "ideal"
            report = decode(topics.POWERS, topics.IMAGE_TYPE, raw) if altered else None
            if isinstance(report, Report) and self._unit:
                report = PowerScale().in_decibels(report, self._unit)
        except InputError:
            report = None  # the fusion node will say what is wrong with it
        if not isinstance(report, Report):
            self.outputs[topics.POWERS].publish(raw)
            return
        if with_frame and self._latest is None:  # a forecast needs the number of beams
            self.publish(blank(report))
        turn = self._numbered(report)
        if not self.probing or not (with_frame or self._waiting) or self._has_forecast_for(report):
            self._answer(turn)
            return
        self._waiting.append(turn)
        self._patience.set_if_idle(FORECAST_WAIT)
        if len(self._waiting) > MOST_WAITING:
            self._answer_oldest()

    def _numbered(self, report: Report) -> RecordedTurn:
        last = self._turn
        if last is None or abs(report.stamp - last.report.stamp) > DRIVE_GAP:
            self._turn = RecordedTurn(report, self.next_drive, 0)
            self.next_drive += 1
        else:
            self._turn = RecordedTurn(report, last.drive, last.slot + (report.stamp != last.report.stamp))
        self._turns.note(report.stamp)
        return self._turn

    def _answer(self, turn: RecordedTurn) -> None:
        """A late report arrives half a slot before the first decision that is to have it."""
        slots = max(self.radio.delay - 0.5, 0)
        due = time.monotonic() + slots * self._turns.period / SECOND / self.settings.rate
        self._on_the_way.append((due, self.measure(turn)))
        self._deliver()

    def _deliver(self) -> None:
        while self._on_the_way and (left := self._on_the_way[0][0] - time.monotonic()) <= 0:
            self.publish(self._on_the_way.popleft()[1])
        if self._on_the_way:
            self._delivery.set(left)

    def _has_forecast_for(self, report: Report) -> bool:
        """Whether the latest slot is the report's own, or a later one."""
        if self._latest is None:
            return False
        return -self._turns.period / 4 <= self._latest.slot - report.stamp < FORECAST_WAIT * SECOND

    def _answer_oldest(self) -> None:
        self._answer(self._waiting.popleft())
        if self._waiting:
            self._patience.set(FORECAST_WAIT)
        else:
            self._patience.cancel()

    def _meet(self, needs: Needs) -> None:
        self.probing, self._codebook = needs.probing, self._site.over(needs.card.site).codebook

    def _on_forecast(self, raw: bytes) -> None:
        try:
            self._latest = read_forecast(raw)
        except InputError as error:
            self.complain(error)
            return
        self.forecasts += 1
        while self._waiting and self._has_forecast_for(self._waiting[0].report):
            self._answer_oldest()
        self._notify()
