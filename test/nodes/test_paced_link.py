"""Fusion, the pacer and a link in closed loop with a radio that keeps its own time. No clock runs."""

from functools import cache

import numpy as np
import pytest
import rig as roadside

from beam_tracking_ros import api
from beam_tracking_ros.nodes.tracker.slot_pacer import SlotPacer
from beam_tracking_ros.sensing.fusion import Fusion
from beam_tracking_ros.sensing.readings import SECOND, Fix, Report
from beam_tracking_ros.tracking.inputs.observation import Observation
from beam_tracking_ros.tracking.link import Link


@cache
def scene_with(gnss_rate):
    return roadside.mixed_drive(seed=2, seconds=6, gnss_rate=gnss_rate)


@cache
def loss_in_lockstep(gnss_rate):
    scene = scene_with(gnss_rate)
    return roadside.drive(api.LiveLink(site=scene.site), scene, roadside.SLOW).mean_loss


def paced_loss(scene, radio, stamp_offset):
    fusion, pacer = Fusion(api.Site(**scene.site)), SlotPacer()
    link, readings = Link(api.load_model("general"), api.Policy()), radio.readings(scene)
    delay = (radio.delay - 0.5) * (scene.times[1] - scene.times[0])
    # A fix arrives just after the turn that shares its stamp.
    events = [(at + 0.001, "fix", index) for index, at in enumerate(scene.fixes[:, 0])]
    events += [(at, "measure", slot) for slot, at in enumerate(scene.times)]
    events += [(at + delay, "report", slot) for slot, at in enumerate(scene.times)]
    reports, losses = [], []
    for at, event, index in sorted(events):
        now = round(at * SECOND)
        if event == "measure":
            powers = np.where(link.latest.probes if link.latest else True, readings[index], np.nan)
            reports.append(Report(now + round(stamp_offset * SECOND), powers.astype(np.float32)))
            if index >= radio.delay:
                losses.append(scene.powers[index].max() - scene.powers[index, link.latest.beam])
            continue
        stamp, *place = scene.fixes[index] if event == "fix" else (0,)
        reading = Fix(round(stamp * SECOND), *place) if place else reports[index]
        for item in (*fusion.push(reading, now), *fusion.flush()):
            if isinstance(item, Report):
                link.report(item)
                pacer.note_report(item.stamp, now, repeats=True)
            else:
                link.observe(Observation.of(item, ()))
                pacer.note_frame(item.stamp, now, now - item.stamp, bool(item.ages))
            if slot := pacer.due(now):
                link.decide(slot.stamp)
                pacer.note_forecast(now)
            elif link.latest:
                link.decide(link.latest.stamp)
    return np.mean(losses)


@pytest.mark.parametrize(
    ("gnss_rate", "stamp_offset"), [(10, 0), (1, 0), (0.4, 0), (10, -0.8), (10, -0.2), (10, 0.2), (1, 0.8)]
)
def test_a_slow_gnss_or_a_wrong_radio_clock_costs_no_more_than_in_lockstep(gnss_rate, stamp_offset):
    """The margin is for so short a drive. A radio that is paced wrongly loses several dB."""
    assert paced_loss(scene_with(gnss_rate), roadside.SLOW, stamp_offset) < loss_in_lockstep(gnss_rate) + 0.3
