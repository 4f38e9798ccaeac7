"""The UDP socket. It hears one radio and answers only that one, whatever else arrives."""

import logging
import math
import select
import socket
import time
from collections.abc import Callable

from beam_tracking_ros.bridge.addresses import Endpoints, as_text
from beam_tracking_ros.bridge.protocol import DecisionDatagram, TurnDatagram
from beam_tracking_ros.common.errors import InputError
from beam_tracking_ros.common.limits import MAX_DATAGRAM_BYTES

logger = logging.getLogger(__name__)

MOST_AT_ONCE = 64  # datagrams between two decisions, so that a flood cannot hold back the answer
LOG_PERIOD = 10.0  # s between two log lines on one count


class RadioPort:
    """`counts` has the turns taken and decisions made, and by cause what was dropped."""

    def __init__(self, ends: Endpoints) -> None:
        self.ends = ends
        self.counts = dict.fromkeys(("turns", "decisions", "bad", "huge", "foreign", "unanswered"), 0)
        self._logged: dict[str, float] = {}
        self._socket = socket.socket(ends.family, socket.SOCK_DGRAM)
        self._socket.setblocking(False)
        try:
            self._socket.bind(ends.own)
        except OSError as error:
            self.close()
            raise InputError(
                f"cannot listen on {as_text(ends.own)}: {error.strerror}; "
                "choose another address with --listen or the parameter bridge_listen"
            ) from None

    def __str__(self) -> str:
        return f"Listening on {as_text(self.ends.own)} for the radio at {as_text(self.ends.radio)}"

    def receive(self, take: Callable[[TurnDatagram], None], wait: float) -> TurnDatagram | None:
        """Pass all waiting turns to `take`, and give the last that it did not refuse with an InputError."""
        newest = None
        select.select([self._socket], [], [], wait)
        for _ in range(MOST_AT_ONCE):
            try:
                datagram, sender = self._socket.recvfrom(MAX_DATAGRAM_BYTES + 1)
            except OSError:  # nothing is left
                break
            if sender[:2] != self.ends.radio[:2]:
                self.drop("foreign", f"it is from {as_text(sender)}, not from {as_text(self.ends.radio)}")
            elif len(datagram) > MAX_DATAGRAM_BYTES:
                self.drop("huge", f"it is over the limit of {MAX_DATAGRAM_BYTES:,} bytes")
            else:
                try:
                    take(turn := TurnDatagram.parse(datagram))
                except InputError as error:
                    self.drop("bad", error)
                else:
                    newest = turn
                    self.counts["turns"] += 1
        return newest

    def send(self, decision: DecisionDatagram) -> None:
        self.counts["decisions"] += 1
        try:
            self._socket.sendto(decision.to_bytes(), self.ends.radio)
        except OSError as error:  # such as a cable that is pulled; the radio may come back
            self.drop("unanswered", error)

    def drop(self, count: str, cause: object) -> None:
        self.counts[count] += 1
        if (now := time.monotonic()) - self._logged.get(count, -math.inf) >= LOG_PERIOD:
            self._logged[count] = now
            # The cause may quote the datagram, whose control characters must not reach a terminal.
            text = str(cause)[:200].encode("unicode_escape").decode()
            logger.warning("%s datagram (%d so far): %s", count, self.counts[count], text)

    def close(self) -> None:
        self._socket.close()
