"""A radio written from the manual alone, for the bridge with and without ROS."""

import json
import math
import socket
from contextlib import ExitStack

PERIOD = 0.02
BEAMS = 32


def udp(port=0):
    """A socket on loopback."""
    own = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
    own.bind(("127.0.0.1", port))
    own.settimeout(60)
    return own


def free_ports(count):
    with ExitStack() as sockets:
        return [sockets.enter_context(udp()).getsockname()[1] for _ in range(count)]


def best(t):
    return 16 + 8 * math.sin(t)


def turn_at(t, probes=None):
    """Without probes, a sweep."""
    powers = [-50 - min((beam - best(t)) ** 2, 25) for beam in (range(BEAMS) if probes is None else probes)]
    return {"time": t, "slot": t + PERIOD, "powers": powers} | ({} if probes is None else {"beams": probes})


def send(radio, port, turn):
    radio.sendto(turn if isinstance(turn, bytes) else json.dumps(turn).encode(), ("127.0.0.1", port))


if __name__ == "__main__":  # it waits for each answer, and prints it with its turn; its clock starts at 0
    import sys

    own, bridge = map(int, sys.argv[1:])
    radio, probes = udp(own), None
    for count in range(10**6):
        send(radio, bridge, turn := turn_at(count * PERIOD, probes))
        decision = json.loads(radio.recv(65535))
        probes = decision["probes"]
        print(json.dumps([turn, decision]), flush=True)
        sys.stdin.readline()
