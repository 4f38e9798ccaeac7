"""The bridge without ROS: each turn is a report to a link, and its decision is the answer."""

from typing import Any, NoReturn, Protocol

from beam_tracking_ros.bridge.port import RadioPort
from beam_tracking_ros.bridge.protocol import DecisionDatagram
from beam_tracking_ros.common.errors import InputError

PATIENCE = 1.0  # s of one wait for the radio


class Deciding(Protocol):
    """What is needed of `api.LiveLink`, which lies in a layer above."""

    def report(self, t: float, powers: Any) -> None: ...

    def decide(self, t: float) -> Any: ...


def answer(port: RadioPort, link: Deciding) -> None:
    """Turns that have queued up are all reported, but only the newest is answered: the others are past."""
    turn = port.receive(lambda turn: link.report(turn.time, turn.report), PATIENCE)
    if turn is not None:
        try:
            decision = link.decide(turn.slot)
            port.send(DecisionDatagram(slot=turn.slot, array=decision.array, **decision._asdict()))
        except InputError as error:
            port.drop("unanswered", error)


def serve(port: RadioPort, link: Deciding) -> NoReturn:
    while True:
        answer(port, link)
