import json
import math
import re
import runpy
import subprocess
import sys
from contextlib import closing, contextmanager
from pathlib import Path

import pytest
from bridge import radios
from bridge.radios import free_ports, send, turn_at, udp

from beam_tracking_ros import api
from beam_tracking_ros.bridge.addresses import Endpoints
from beam_tracking_ros.bridge.port import RadioPort
from beam_tracking_ros.bridge.serving import answer

ROOT = Path(__file__).parents[2]
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
WITHOUT_ROS = "import sys; sys.modules['rclpy'] = None; from beam_tracking_ros.cli.main import main; main()"


@contextmanager
def process(*arguments):
    with subprocess.Popen([sys.executable, *map(str, arguments)], **PIPES) as child:
        try:
            yield child
        finally:
            child.kill()


@contextmanager
def bridge_process(radio, listen, *options):
    with process("-c", WITHOUT_ROS, "bridge", radio, "--listen", listen, *options) as bridge:
        assert bridge.stderr.readline().startswith(f"Listening on 127.0.0.1:{listen} for the radio at")
        yield bridge


@pytest.fixture
def ends():
    """The radio's socket, and the bridge's port with its number."""
    with udp() as radio:
        (number,) = free_ports(1)
        with closing(RadioPort(Endpoints.parse(str(radio.getsockname()[1]), str(number)))) as port:
            yield radio, port, number


def test_two_processes_give_the_decisions_of_a_live_link_also_after_the_radio_restarts(tmp_path):
    own, listen = free_ports(2)
    lives = []
    with bridge_process(own, listen, "--set", f"memory_file={tmp_path / 'memory'}") as bridge:
        for turns in (150, 40, 60):  # each is killed, and the next counts its time from 0 again
            with process(radios.__file__, own, listen) as radio:
                print("\n" * (turns - 2), file=radio.stdin, flush=True)
                lives.append([json.loads(radio.stdout.readline()) for _ in range(turns)])
        bridge.terminate()
        assert bridge.communicate()[0] == "250 turns, 250 decisions, 0 bad, 0 huge, 0 foreign, 0 unanswered\n"
    assert (tmp_path / "memory").exists()

    link = api.LiveLink()
    for life in lives:
        for turn, got in life:
            powers = turn["powers"]
            link.report(
                turn["time"], dict(zip(turn["beams"], powers, strict=True)) if "beams" in turn else powers
            )
            decision = link.decide(turn["slot"])
            assert (got["slot"], got["beam"], got["state"]) == (turn["slot"], decision.beam, decision.state)
            assert got["probes"] == list(decision.probes)
        for turn, got in life[10:]:
            assert abs(got["beam"] - radios.best(turn["slot"])) < 2
            assert got["state"] == "tracking" and len(got["probes"]) < radios.BEAMS / 2


BAD = [
    b"",
    b"\xff\xfe",
    b"[" * 5000,
    b'{"time": NaN, "slot": 1, "powers": [1, 2]}',
    b'{"time": 1, "slot": 1, "powers": [1e999, 2], "beams": [1, 2]}',
    turn_at(1) | {"time": "1"},
    turn_at(1) | {"time": 1000, "slot": 1020},  # ms
    turn_at(1) | {"reply_to\x1b[2J": "127.0.0.1:9"},
    turn_at(1) | {"powers": [-50.0] * 5},
    turn_at(1) | {"powers": [0] * 5000},
    turn_at(1) | {"powers": []},
    turn_at(1, [1, 2]) | {"beams": [1]},
    turn_at(1, [1, 1]),
    turn_at(1, [-1]),
    turn_at(1, [2**70]),
    turn_at(1, [1.5]),
]


def test_bad_huge_and_foreign_datagrams_are_counted_and_change_nothing(ends, caplog):
    radio, port, number = ends
    link, undisturbed = (api.LiveLink(site={"codebook": {"beams": radios.BEAMS}}) for _ in range(2))
    with udp() as stranger:
        for sender, datagram in [
            (radio, first := turn_at(0.48)),
            *((radio, each) for each in BAD),
            (radio, json.dumps(turn_at(1)).encode().ljust(65_001)),
            (stranger, turn_at(1)),
        ]:
            send(sender, number, datagram)
            answer(port, link)
        send(radio, number, turn := turn_at(0.5))
        answer(port, link)
        radio.recv(65535)
        undisturbed.report(0.48, first["powers"])
        undisturbed.decide(first["slot"])
        undisturbed.report(0.5, turn["powers"])
        expected, got = undisturbed.decide(0.52), json.loads(radio.recv(65535))
        assert (got["slot"], got["beam"], got["probes"]) == (0.52, expected.beam, list(expected.probes))
        stranger.setblocking(False)
        with pytest.raises(BlockingIOError):
            stranger.recv(1)
    assert port.counts == {
        "turns": 2,
        "decisions": 2,
        "bad": len(BAD),
        "huge": 1,
        "foreign": 1,
        "unanswered": 0,
    }
    assert [record.message.split()[0] for record in caplog.records] == ["bad", "huge", "foreign"]


def test_of_turns_that_queued_up_only_the_newest_is_answered(ends):
    radio, port, number = ends
    for turn in (turn_at(0), turn_at(0.02, []), turn_at(0.04, [15, 17]) | {"powers": [None, -50]}):
        send(radio, number, turn)
    answer(port, api.LiveLink())
    assert json.loads(radio.recv(65535))["slot"] == 0.06
    assert (port.counts["turns"], port.counts["decisions"]) == (3, 1)


def test_beams_go_by_the_radios_own_ids_and_the_answer_names_the_array(ends):
    radio, port, number = ends
    ids = [100 + 3 * place for place in range(radios.BEAMS)]
    link = api.LiveLink(site={"codebook": {"beams": radios.BEAMS, "ids": ids, "arrays": [{}, {}]}})
    probes = ids
    for count in range(20):
        send(radio, number, turn_at(1.5 + count / 50, list(map(ids.index, probes))) | {"beams": probes})
        answer(port, link)
        probes = (got := json.loads(radio.recv(65535)))["probes"]
    assert got["beam"] in (169, 172) and got["array"] == 1


def test_the_manuals_datagrams_are_those_on_the_wire(ends):
    radio, port, number = ends
    turn, decision = re.findall(r"```json\n(.*)\n```", (ROOT / "docs/bridge.md").read_text())
    send(radio, number, turn.encode())
    answer(port, api.LiveLink(site={"codebook": {"beams": 64}}))
    assert json.loads(radio.recv(65535)).keys() == json.loads(decision).keys()


@pytest.mark.parametrize(
    ("radio", "listen", "cause"),
    [
        ("192.0.2.1:7261", "7260", "cannot reach loopback"),  # only parsed: no socket is opened
        ("0.0.0.0:7261", "7260", "not one radio"),
        ("7260", "127.0.0.1:7260", "where the bridge listens"),
        ("127.0.0.1", "7260", "write HOST:PORT"),
        ("7261", "70000", "write HOST:PORT"),
        ("[::1]:7261", "127.0.0.1:7260", "both as IPv6"),
    ],
)
def test_addresses_that_cannot_work_are_refused(radio, listen, cause):
    with pytest.raises(api.InputError, match=cause):
        Endpoints.parse(radio, listen)


def test_a_port_that_is_taken_is_refused(ends):
    with pytest.raises(api.InputError, match=r"cannot listen on 127\.0\.0\.1"):
        RadioPort(ends[1].ends)


def beam_errors(printed):
    steps = re.findall(r"^([\d.]+) tracking: steer to (\d+)", printed, re.M)
    return sorted(abs(int(beam) - 32 - 12 * math.sin(float(t))) for t, beam in steps)


def test_the_example_radio_follows_its_beam():
    own, listen = free_ports(2)
    with (
        bridge_process(own, listen),
        process("-u", ROOT / "examples/udp_radio.py", 10**6, own, listen) as radio,
    ):
        errors = beam_errors("".join(radio.stdout.readline() for _ in range(60)))
    assert errors[len(errors) // 2] < 1


def test_the_example_link_follows_its_beam(capsys):
    runpy.run_path(str(ROOT / "examples/live_link.py"))
    errors = beam_errors(capsys.readouterr().out)
    assert len(errors) > 180 and errors[len(errors) // 2] < 1
