"""Tracks from a Python program, without ROS. Put your driver in the place of `measure`.

python examples/live_link.py
"""

import math

from beam_tracking_ros import api

PERIOD = 0.02  # s between the radio's turns


def measure(t, beam):
    """dB, of a pretend array whose best beam swings to and fro."""
    return -50 - min((beam - 32 - 12 * math.sin(t)) ** 2, 25)


link = api.LiveLink(site={"codebook": {"beams": 64}})
for turn in range(200):
    t = turn * PERIOD
    decision = link.decide(t)
    print(f"{t:.3f} {decision.state}: steer to {decision.beam}, probe {list(decision.probes)}")
    link.report(t, {beam: measure(t, beam) for beam in decision.probes})
