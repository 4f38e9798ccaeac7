"""Datagrams become `radio/powers`; `beam`, the probes and the link's state go back as datagrams."""

import threading
import time
from collections.abc import Iterator

import numpy as np

from beam_tracking_ros.bridge.addresses import Endpoints
from beam_tracking_ros.bridge.port import RadioPort
from beam_tracking_ros.bridge.protocol import DecisionDatagram, TurnDatagram
from beam_tracking_ros.common.errors import InputError
from beam_tracking_ros.nodes.ros import messages
from beam_tracking_ros.nodes.ros.base import PROBLEM_LIFE, BaseNode, qos
from beam_tracking_ros.nodes.ros.diagnostics import STATUS_TYPE, Diagnostics, Status
from beam_tracking_ros.nodes.ros.parameters import BridgeParameters
from beam_tracking_ros.radio.codebook import Codebook
from beam_tracking_ros.radio.numbering import fits, places_of, report_of
from beam_tracking_ros.recordings import topics
from beam_tracking_ros.recordings.codecs import encode
from beam_tracking_ros.recordings.codecs.cdr import deserialize
from beam_tracking_ros.sensing.readings import SECOND, Report
from beam_tracking_ros.tracking.monitor import State
from beam_tracking_ros.tracking.reports import ReportLengths

STOP_CHECK = 0.1  # s that the listening thread waits at a time


class BridgeNode(BaseNode):
    """An executor cannot wait on a socket, so a thread of its own listens and publishes."""

    def __init__(self) -> None:
        super().__init__("bridge", (BridgeParameters,))
        settings = self.settings
        if not settings.bridge:
            raise InputError("bridge_node needs the radio's address: set the parameter bridge to HOST:PORT")
        self._stated = self._codebook = settings.full_site().codebook
        self._lengths = ReportLengths()
        self._slot: float | None = None  # of the newest turn
        self._probes: list[int] | None = None
        self._state = State.SEARCHING.value
        self._heard = -PROBLEM_LIFE  # on the steady clock
        self._port = RadioPort(Endpoints.parse(settings.bridge, settings.bridge_listen))
        topic = settings.topics.get(topics.POWERS) or topics.POWERS
        self._reports = self.advertise(topics.IMAGE_TYPE, topic, qos(messages.queue_depth(topics.POWERS)))
        # The executor serves these in this order, so a slot's forecast is read before its beam.
        self.subscribe(topics.POINT_CLOUD_TYPE, messages.FORECAST, self._on_forecast, qos(1))
        self.subscribe(STATUS_TYPE, messages.LINK_STATE, self._on_state, qos(1))
        self.subscribe(topics.INT32_TYPE, messages.BEAM, self._on_beam, qos(1))
        Diagnostics(self, self._statuses)
        self._stopping = threading.Event()
        self._listener = threading.Thread(target=self._listen, name="bridge", daemon=True)
        self._listener.start()
        self.get_logger().info(str(self._port))

    def finish(self) -> None:
        self._stopping.set()
        self._listener.join()
        self._port.close()

    def _listen(self) -> None:
        while not self._stopping.is_set():
            self._port.receive(self._publish, STOP_CHECK)

    def _publish(self, turn: TurnDatagram) -> None:
        report = Report(round(turn.time * SECOND) or 1, self._row(turn))  # a zero stamp would mean 'unknown'
        self._slot, self._heard = turn.slot, time.monotonic()
        self._reports.publish(encode(report)[2])

    def _row(self, turn: TurnDatagram) -> np.ndarray:
        """One value for each beam. Without a codebook, the sweeps tell how many there are."""
        powers = np.array(turn.powers, np.float32)
        if turn.beams is not None:
            return report_of(turn.beams, powers, self._codebook)
        if self._stated is None:
            self._lengths.note(len(powers))
            self._codebook = Codebook(beams=self._lengths.usual() or len(powers))
        elif not fits(len(powers), self._stated):
            raise InputError(f"the sweep has {len(powers)} values, not {self._stated.size}")
        return powers

    def _on_forecast(self, raw: bytes) -> None:
        try:
            self._probes = sorted(messages.read_forecast(raw).probes.tolist())
        except InputError as error:
            self.complain(error)

    def _on_state(self, raw: bytes) -> None:
        self._state = deserialize(STATUS_TYPE, raw).message

    def _on_beam(self, raw: bytes) -> None:
        if self._slot is not None and self._probes is not None:
            beam = messages.read_beam(raw)
            codebook = self._stated
            array = int(codebook.array_of[places_of(beam, codebook)]) if codebook else 0
            self._port.send(
                DecisionDatagram(
                    slot=self._slot, beam=beam, array=array, probes=self._probes, state=self._state
                )
            )

    def _statuses(self) -> Iterator[Status]:
        silent = time.monotonic() - self._heard >= PROBLEM_LIFE
        problems = [f"nothing usable arrives from the radio at {self.settings.bridge}"] * silent
        yield Status.of(not silent, problems + self.problems, dict(self._port.counts))
