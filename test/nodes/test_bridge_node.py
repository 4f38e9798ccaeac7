import json
import time

import numpy as np
from bridge import radios
from bridge.radios import free_ports, send, turn_at, udp
from nodes.harness import powers_of, probes_of, stamp_of
from sensor_msgs.msg import Image
from std_msgs.msg import Int32


def test_datagrams_become_reports_and_the_results_datagrams_also_after_the_radio_restarts(rig):
    own, listen = free_ports(2)
    rig.start(bridge=own, bridge_listen=listen)
    reports, forecasts = rig.listen("radio/powers", Image), rig.listen("beam_forecast")
    beams, turns, decisions = rig.listen("beam", Int32, matched=False), [], []

    for first in (1000.0, 0.0):  # the radio's clock starts again
        with udp(own) as radio:
            radio.setblocking(False)
            start, known = time.monotonic(), len(decisions)

            def take_turn(radio=radio, start=start - first, known=known):
                while True:
                    try:
                        decisions.append(json.loads(radio.recv(65535)))
                    except BlockingIOError:
                        break
                probes = decisions[-1]["probes"] if decisions[known:] else None
                turns.append(turn_at(time.monotonic() - start, probes))
                send(radio, listen, turns[-1])

            def follows(known=known):
                last = decisions[known:][20:][-5:]
                return last and all(
                    each["state"] == "tracking"
                    and abs(each["beam"] - radios.best(each["slot"])) < 1.5
                    and len(each["probes"]) < radios.BEAMS / 2
                    for each in last
                )

            rig.until(follows, take_turn)
            send(radio, listen, turn_at(1, [radios.BEAMS]))
    with udp() as stranger:
        send(stranger, listen, turn_at(1))
    rig.until(lambda: rig.status("bridge").get("foreign") == "1")
    assert (rig.status("bridge")["bad"], rig.status("bridge")["turns"]) == ("2", str(len(turns)))

    rig.until(lambda: len(reports) == len(turns))
    for turn, report in zip(turns, reports, strict=True):
        expected = np.full(radios.BEAMS, np.nan, np.float32)
        expected[turn.get("beams", slice(None))] = turn["powers"]
        np.testing.assert_array_equal(powers_of(report), expected)
        assert stamp_of(report) == round(turn["time"] * 1e9)
    assert {each["array"] for each in decisions} == {0}
    assert decisions[-1]["probes"] in map(probes_of, forecasts)
    assert decisions[-1]["beam"] in [each.data for each in beams]
