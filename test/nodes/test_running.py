"""What a running tracker tells of itself, and what can be changed while it runs."""

import re
import runpy
import time
from dataclasses import replace
from itertools import count
from pathlib import Path

import numpy as np
import pytest
from diagnostic_msgs.msg import DiagnosticStatus
from nodes.harness import beamtrack, probes_of, recorded, rows_of, stamp_of
from rcl_interfaces.srv import GetParameters, SetParameters
from rclpy.parameter import Parameter
from sensor_msgs.msg import NavSatFix, PointCloud2
from std_msgs.msg import Int32, String
from std_srvs.srv import Trigger
from synthetic import BEAMS, STEP, street_drive, street_site

from beam_tracking_ros.sensing.readings import SECOND, Report
from beam_tracking_ros.tracking.filter.memories import SiteMemories

ROOT = Path(__file__).parents[2]
START = 1_700_000_000 * SECOND


class Radio:
    """It measures what the last forecast asked for, and waits for the forecast that its report begins."""

    def __init__(self, rig, with_fixes=False):
        self.rig, self.forecasts, self.beams = rig, rig.listen("beam_forecast"), rig.listen("beam", Int32)
        self._drive = street_drive(0, frames=3000)
        self._with_fixes = with_fixes
        self.losses = []

    def send(self):
        fix, sweep = next(self._drive)
        asked = probes_of(self.forecasts[-1]) if self.forecasts else range(BEAMS)
        powers = np.where(np.isin(np.arange(BEAMS), asked), sweep.powers, np.nan)
        if self.beams:
            self.losses.append(sweep.powers.max() - sweep.powers[self.beams[-1].data])
        self.rig.send(*[fix] * self._with_fixes, Report(sweep.stamp, powers))

    def turns(self, number):
        for _ in range(number):
            before = len(self.forecasts)
            self.send()
            self.rig.until(lambda before=before: len(self.forecasts) > before and len(self.beams) > before)


def values_of(state):
    return {pair.key: pair.value for pair in state.values}


def set_parameter(rig, node, name, value):
    change = [Parameter(name, value=value).to_parameter_msg()]
    return rig.call(SetParameters, f"{node}/set_parameters", parameters=change).results[0]


def test_with_no_arguments_it_tracks_a_radio_alone_and_says_when_that_is_silent(rig):
    rig.start()
    states, radio = rig.listen("link_state", DiagnosticStatus), Radio(rig)
    rig.until(lambda: states and states[-1].message == "no_reports")
    rig.until(lambda: rig.status("tracker").get("state") == "no_reports")
    assert states[-1].level == rig.status("tracker")["level"] == DiagnosticStatus.ERROR

    radio.turns(60)
    assert np.mean(radio.losses[10:]) < 1 and len(probes_of(radio.forecasts[-1])) < BEAMS / 2
    assert rows_of(radio.forecasts[-1])[0]["ahead"] == pytest.approx(STEP / SECOND)
    rig.until(lambda: rig.status("tracker")["message"] == "working", lambda: radio.turns(1))
    rig.until(lambda: states[-1].message == "tracking", lambda: radio.turns(1))
    assert float(values_of(states[-1])["power"]) == pytest.approx(-40, abs=2)

    rig.until(lambda: states[-1].message == "no_reports")
    assert float(values_of(states[-1])["report_age"]) >= 0.9
    rig.until(lambda: "no_reports" in rig.status("tracker")["message"])


def test_a_radio_out_of_range_shows_no_signal(rig):
    rig.start()
    states, stamps = rig.listen("link_state", DiagnosticStatus), count(START, STEP)
    random = np.random.default_rng(0)
    rig.until(
        lambda: states and states[-1].message == "no_signal" == rig.status("tracker").get("state"),
        lambda: rig.send(Report(next(stamps), random.normal(-85, 0.3, BEAMS))),
    )
    assert rig.status("tracker")["level"] == DiagnosticStatus.ERROR


def test_a_model_for_another_codebook_serves_no_beam_until_one_that_fits_is_set(rig):
    rig.start(model="canyon")
    states, radio = rig.listen("link_state", DiagnosticStatus), Radio(rig)
    rig.until(lambda: "reports unused: wrong length" in rig.status("tracker"), radio.send)
    rig.until(lambda: "is for a codebook of" in rig.status("tracker")["message"], radio.send)
    assert not radio.beams and states[-1].message == "no_reports"
    assert "is for a codebook of" in set_parameter(rig, "tracker", "model", "roundabout").reason

    assert set_parameter(rig, "tracker", "model", "general").successful
    rig.until(lambda: states[-1].message == "tracking" and radio.beams, radio.send)


def test_the_policy_and_the_model_change_while_it_runs_and_bad_values_are_refused(rig, tmp_path):
    rig.start(split=True)
    radio = Radio(rig)
    rig.until(lambda: radio.beams, radio.send)
    (tmp_path / "notes.beam").write_text("not a model")
    for name, value, reason in (
        ("feedback", "probe:0", "probe:K"),
        ("tolerated_loss", -1.0, "greater than 0"),
        ("lead_time", "soon", "number"),
        ("model", "missing.beam", "no such file"),
        ("model", str(tmp_path / "notes.beam"), "not a model"),
        ("device", "cuda", "read-only"),
    ):
        result = set_parameter(rig, "tracker", name, value)
        assert not result.successful and reason in result.reason
    kept = rig.call(GetParameters, "tracker/get_parameters", names=["feedback", "model"]).values
    assert [each.string_value for each in kept] == ["adaptive", "general"]

    def asks_for(number):
        rig.until(lambda: len(probes_of(radio.forecasts[-1])) == number, radio.send)

    for feedback, probes in (("probe:5", 5), ("sweep", BEAMS), ("probe:2", 2)):
        assert set_parameter(rig, "tracker", "feedback", feedback).successful
        asks_for(probes)
    assert set_parameter(rig, "tracker", "probe_budget", 3).successful
    assert set_parameter(rig, "tracker", "model", "none").successful
    rig.until(lambda: rig.status("tracker").get("model") == "none", radio.send)
    asks_for(2)


def test_recording_starts_changes_and_stops_while_it_runs(rig, tmp_path):
    rig.start(feedback="sweep")
    rig.announce(street_site())
    radio = Radio(rig, with_fixes=True)
    radio.turns(3)
    for bag in ("first", "second"):
        assert set_parameter(rig, "fusion", "record", str(tmp_path / bag)).successful
        radio.turns(2)
        assert "exists" in set_parameter(rig, "fusion", "record", str(tmp_path)).reason
        radio.turns(3)
    assert set_parameter(rig, "fusion", "record", "").successful
    radio.turns(2)

    for bag, first in (("first", 3), ("second", 8)):
        fixes = recorded(tmp_path / bag, "/gnss/fix", NavSatFix)
        assert [(stamp_of(fix) - START) // STEP for fix in fixes] == list(range(first, first + 5))
        assert '"street"' in recorded(tmp_path / bag, "/site", String)[-1].data
        assert recorded(tmp_path / bag, "/beam_forecast", PointCloud2)


def remembered(path):
    return SiteMemories.read(path).snapshot().arrays


def differ(ours, theirs):
    return any(not np.array_equal(ours[name], theirs[name]) for name in ours)


def test_the_site_memory_outlasts_a_restart_and_is_forgotten_on_request(rig, tmp_path):
    path = tmp_path / "site.memory"
    rig.start(memory_file=str(path), adapt_period=0.2)
    radio = Radio(rig)
    radio.turns(10)
    early = rig.until(lambda: path.exists() and remembered(path))
    radio.turns(20)
    rig.processes[0].terminate()
    assert rig.processes.pop().wait() == 0
    assert differ(learnt := remembered(path), early)

    rig.until(lambda: not rig.node.count_publishers(f"/{rig.namespace}/beam"))
    rig.start(memory_file=str(path))
    inode = path.stat().st_ino
    assert rig.call(Trigger, "tracker/save_supports").success
    assert path.stat().st_ino != inode and not differ(learnt, remembered(path))
    assert rig.call(Trigger, "tracker/clear_supports").success
    assert differ(learnt, remembered(path))


def test_a_memory_file_that_holds_something_else_is_refused_and_kept(tmp_path):
    (notes := tmp_path / "notes").write_text("mine")
    result = beamtrack("run", "--set", f"memory_file={notes}")
    assert result.returncode == 2 and "is not a site memory" in result.stderr
    assert notes.read_text() == "mine"


def test_diagnostics_show_a_radio_whose_stamps_are_from_the_future(rig):
    rig.start(site=street_site().model_dump(exclude_none=True))
    fix, sweep = next(street_drive(0))
    rig.send(fix, sweep)  # waits for the nodes, which would age the stamps

    def send():
        now = time.time_ns()
        rig.send(replace(fix, stamp=now), replace(sweep, stamp=now + SECOND * 3 // 2))

    rig.until(lambda: -1.5 <= float(rig.status("fusion").get("radio clock correction (s)", 0)) < -1, send)
    assert {"gnss delay (s)", "radio delay (s)"} <= rig.status("fusion").keys()


def test_the_manuals_way_of_reading_a_forecast_works(rig, tmp_path):
    pytest.importorskip("sensor_msgs_py", reason="it comes only with a ROS installation")
    (code,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "radio.md").read_text(), re.S)
    (tmp_path / "reading.py").write_text(code)
    rig.start(feedback="probe:3")
    radio = Radio(rig)
    radio.turns(5)
    probes = runpy.run_path(str(tmp_path / "reading.py"))["probes_of"](radio.forecasts[-1])
    assert sorted(probes) == probes_of(radio.forecasts[-1]) and len(probes) == 3
