"""A radio for the bridge, with nothing but Python's own library. Put your driver in the place of `measure`.

beamtrack bridge 7261          # in one terminal
python examples/udp_radio.py   # in another; optionally TURNS, the radio's PORT and the bridge's PORT
"""

import json
import math
import socket
import sys
import time
from contextlib import suppress

PERIOD = 0.02  # s between the radio's turns
BEAMS = range(64)


def measure(t, beam):
    """dB, of a pretend array whose best beam swings to and fro."""
    return round(-50 - min((beam - 32 - 12 * math.sin(t)) ** 2, 25), 1)


def newest_decision(radio):
    """None if none has come. The radio never waits for one."""
    decision = None
    while True:
        try:
            decision = json.loads(radio.recv(65535))
        except (BlockingIOError, ConnectionRefusedError):  # the second: the bridge is not running
            return decision


def main(turns=500, port=7261, bridge=7260):
    radio = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
    radio.bind(("127.0.0.1", port))  # the bridge hears only the address that it was given
    radio.connect(("127.0.0.1", bridge))
    radio.setblocking(False)
    for _ in range(turns):
        t = time.time()
        turn = {"time": t, "slot": t + PERIOD}
        if decision := newest_decision(radio):
            print(f"{t:.3f} {decision['state']}: steer to {decision['beam']}, probe {decision['probes']}")
            turn["beams"] = decision["probes"]
        turn["powers"] = [measure(t, beam) for beam in turn.get("beams", BEAMS)]  # without a decision, sweep
        with suppress(ConnectionRefusedError):
            radio.send(json.dumps(turn).encode())
        time.sleep(max(t + PERIOD - time.time(), 0))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
