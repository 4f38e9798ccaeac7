"""The radio node: it answers the tracker's probes from a bag's recorded sweeps, which closes the loop."""

from collections import deque
from collections.abc import Callable, Mapping

import numpy as np

from beam_tracking_ros.common.errors import InputError
from beam_tracking_ros.nodes.replay.sensor_node import SensorNode
from beam_tracking_ros.nodes.ros.base import Alarm, qos
from beam_tracking_ros.nodes.ros.messages import (
    FORECAST,
    RESULT_TYPES,
    ForecastMessage,
    queue_depth,
    read_forecast,
)
from beam_tracking_ros.recordings import topics
from beam_tracking_ros.recordings.codecs import decode, encode
from beam_tracking_ros.recordings.reader import Topic
from beam_tracking_ros.sensing.readings import SECOND, Report

FORECAST_WAIT = 0.1  # s that a report waits for the forecast of its own frame
MOST_WAITING = 8


def blank(report: Report) -> Report:
    """A report that tells the time and the number of beams, and nothing else."""
    return Report(report.stamp, np.full_like(report.powers, np.nan))


class RadioNode(SensorNode):
    def __init__(self, held: Mapping[str, Topic], on_forecast: Callable[[], None]) -> None:
        super().__init__("radio", held)
        self.forecasts = 0
        self._latest: ForecastMessage | None = None
        self._waiting: deque[Report] = deque()
        self._notify = on_forecast
        self._patience = Alarm(self, self._answer_oldest)
        self.subscribe(RESULT_TYPES[FORECAST], FORECAST, self._on_forecast, qos(queue_depth(FORECAST)))

    @property
    def busy(self) -> bool:
        return bool(self._waiting)

    def answer(self, recorded: Report) -> None:
        """Publish what a radio would have measured: under probing, only the latest forecast's probes."""
        powers, latest = recorded.powers, self._latest
        if self.settings.probing and latest is not None:
            powers = np.where(np.isin(np.arange(len(powers)), latest.probes), powers, np.nan)
        self._publish(Report(recorded.stamp, powers))

    def play(self, raw: bytes, with_frame: bool, opens_frame: bool) -> None:
        """A recorded report at its own time. It may share it with a frame, or be all there is of one."""
        try:
            report = decode(topics.POWERS, topics.IMAGE_TYPE, raw) if self.settings.probing else None
        except InputError:
            report = None  # the fusion node will say what is wrong with it
        if not isinstance(report, Report):
            self.outputs[topics.POWERS].publish(raw)
            return
        if opens_frame or (with_frame and self._latest is None):  # model none needs the number of beams
            self._publish(blank(report))
        if not (with_frame or opens_frame or self._waiting) or self._has_forecast_for(report):
            self.answer(report)
            return
        self._waiting.append(report)
        self._patience.set_if_idle(FORECAST_WAIT)
        if len(self._waiting) > MOST_WAITING:
            self._answer_oldest()

    def _publish(self, report: Report) -> None:
        self.outputs[topics.POWERS].publish(encode(report)[2])

    def _has_forecast_for(self, report: Report) -> bool:
        return self._latest is not None and 0 <= self._latest.stamp - report.stamp < FORECAST_WAIT * SECOND

    def _answer_oldest(self) -> None:
        self.answer(self._waiting.popleft())
        if self._waiting:
            self._patience.set(FORECAST_WAIT)
        else:
            self._patience.cancel()

    def _on_forecast(self, raw: bytes) -> None:
        try:
            self._latest = read_forecast(raw)
        except InputError as error:
            self.complain(error)
            return
        self.forecasts += 1
        while self._waiting and self._has_forecast_for(self._waiting[0]):
            self._answer_oldest()
        self._notify()
