"""What real radios get wrong, and a radio that speaks UDP. The fault run and the long live run share them."""

import json
import socket
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

import numpy as np

from beam_tracking_ros.sensing.readings import SECOND, Report

LOOPBACK = "127.0.0.1"
Fault = Callable[[Report, np.random.Generator], list[Report]]


def _powers(change: Callable[[np.ndarray, np.random.Generator], np.ndarray]) -> Fault:
    return lambda report, random: [replace(report, powers=change(report.powers, random).astype(np.float32))]


def _stamps(change: Callable[[int], int]) -> Fault:
    return lambda report, _: [replace(report, stamp=change(report.stamp))]


def _one_by_one(report: Report, _: np.random.Generator) -> list[Report]:
    beams, heard = np.arange(len(report.powers)), np.flatnonzero(np.isfinite(report.powers))[:4]
    return [replace(report, powers=np.where(beams == beam, report.powers, np.nan)) for beam in heard]


# By name: what is sent in a report's place.
RADIO_FAULTS: dict[str, Fault] = {
    "NaN powers": _powers(lambda powers, _: powers * np.nan),
    "infinite powers": _powers(lambda powers, _: powers * np.inf),
    "huge powers": _powers(lambda powers, _: powers * np.float32(-1e35)),
    "wrong length": _powers(lambda powers, random: powers[: random.integers(1, 20)]),
    "one beam short": _powers(lambda powers, _: powers[:-1]),
    "linear powers": _powers(lambda powers, _: 10 ** (powers / 10)),
    "zeros for unmeasured beams": _powers(lambda powers, _: np.nan_to_num(powers)),
    "only noise": _powers(lambda powers, random: powers * 0 + random.normal(-110, 1, len(powers))),
    "saturated": _powers(lambda powers, _: powers * 0 - 20),
    "gain steps": _powers(lambda powers, random: powers + random.choice([-30, 30])),
    "other beams than asked": _powers(lambda powers, _: np.roll(powers, 7)),
    "a report for each probe": _one_by_one,
    "radio silent": lambda *_: [],
    "reports twice": lambda report, _: [report, report],
    "reports 0.3 s late": _stamps(lambda stamp: stamp - 3 * SECOND // 10),
    "radio's clock since boot": _stamps(lambda stamp: stamp % (1000 * SECOND)),
    "radio's clock stands": _stamps(lambda stamp: stamp - stamp % SECOND),
}


class UdpRadio:
    """Both ends are free ports on this machine. Give `parameters` to the nodes."""

    def __init__(self) -> None:
        self._socket = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        self._socket.bind((LOOPBACK, 0))
        self._socket.setblocking(False)
        with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as free:
            free.bind((LOOPBACK, 0))
            self._bridge = free.getsockname()
        ends = {"bridge": self._socket.getsockname(), "bridge_listen": self._bridge}
        self.parameters = {name: f"{host}:{port}" for name, (host, port) in ends.items()}
        self.decisions = 0

    @staticmethod
    def datagram(report: Report, period: float) -> bytes:
        powers = [None if np.isnan(power) else power for power in report.powers.tolist()]
        time = report.stamp / SECOND
        return json.dumps({"time": time, "slot": time + period, "powers": powers}).encode()

    def send(self, report: Report | bytes, period: float) -> None:
        self._socket.sendto(
            report if isinstance(report, bytes) else self.datagram(report, period), self._bridge
        )

    def receive(self) -> list[dict]:
        """The decisions that have come."""
        decisions = []
        with suppress(BlockingIOError):
            while True:
                decisions.append(json.loads(self._socket.recv(65535)))
        self.decisions += len(decisions)
        return decisions
