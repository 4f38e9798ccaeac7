"""When slots begin, on made-up times of arrival."""

import heapq
from itertools import pairwise

import numpy as np
import pytest

from beam_tracking_ros.nodes.tracker.slot_pacer import SlotPacer

MS = 1_000_000
START = 1_700_000_000_000 * MS
DECIDING = 2 * MS


def frames(period, end=6000, begin=0, latency=5, sensed=True):
    """Events are (arrival, kind, stamp), in ms from the start."""
    return [(at + latency, "frame" if sensed else "lone", at) for at in range(begin, end, period)]


def reports(period, delay, end=6000, begin=7, offset=0, jitter=0):
    random = np.random.default_rng(0)
    return [
        (at + delay + random.uniform(-jitter, jitter), "report", at + offset)
        for at in range(begin, end, period)
    ]


def slots_of(events, answer_after=None, same_clock=True, answers=None):
    """(begun, slot, cause) in ms. With `answer_after(n)`, a radio answers forecast n so many ms later."""
    pacer, slots = SlotPacer(), []
    events = [*events, *((at, "timer", 0) for at in range(50, int(max(events)[0]), 100))]
    heapq.heapify(events)
    while events and len(slots) < 5000:
        at, kind, stamp = heapq.heappop(events)
        now, stamp = START + round(at * MS), START + round(stamp * MS)
        if kind == "report":
            pacer.note_report(stamp, now, answers)
        elif kind != "timer":
            pacer.note_frame(stamp, now, now - stamp if same_clock else 10**18, kind == "frame")
        if slot := pacer.due(now):
            pacer.note_forecast(now + DECIDING)
            slots.append((at, (slot.stamp - START) / MS, (slot.cause - START) / MS))
            if answer_after:
                heapq.heappush(events, (at + 2 + answer_after(len(slots)), "report", at + 3))
    return slots


def settled(slots, begin=2500, end=5500):
    return [slot for slot in slots if begin <= slot[0] < end]


def gaps(slots):
    return {round(later[1] - earlier[1]) for earlier, later in pairwise(slots)}


@pytest.mark.parametrize("frame_period", [50, 100, 1000, 2500])
@pytest.mark.parametrize(("delay", "turns"), [(25, 1), (75, 2)])
def test_each_report_begins_a_slot_for_the_first_turn_that_can_use_it(frame_period, delay, turns):
    slots = settled(slots_of(frames(frame_period) + reports(50, delay)))
    assert len(slots) == 60 and gaps(slots) == {50}
    assert {slot - cause for _, slot, cause in slots} == {50 * turns}


@pytest.mark.parametrize(("answers", "ahead"), [(None, 0), (False, 50)])
def test_a_prompt_report_begins_a_slot_only_if_it_is_known_to_answer_an_earlier_forecast(answers, ahead):
    slots = settled(slots_of(frames(50) + reports(50, 5), answers=answers))
    assert len(slots) == 60 and {slot - cause for _, slot, cause in slots} == {ahead}


def test_a_radio_of_200_hz_gets_a_slot_for_each_turn():
    assert gaps(settled(slots_of(frames(100) + reports(5, 2)))) == {5}


def test_frames_set_the_pace_for_a_slower_radio():
    slots = settled(slots_of(frames(50) + reports(200, 30)))
    assert [slot for _, slot, _ in slots] == list(range(2500, 5500, 50))


@pytest.mark.parametrize("same_clock", [True, False])
@pytest.mark.parametrize("offset", [-800, -500, -200, 200, 500, 800])
def test_slots_stay_on_the_frames_clock_when_the_radios_is_off(offset, same_clock):
    slots = slots_of(frames(100) + reports(50, 25, offset=offset), same_clock=same_clock)
    assert gaps(settled(slots, 1000)) == {50} and min(gaps(slots)) >= 0
    assert all(0 < slot - begun <= 50 for begun, slot, _ in settled(slots, 1000))


def test_jitter_about_a_whole_period_of_delay_does_not_move_the_slots():
    assert gaps(settled(slots_of(frames(100) + reports(50, 50, jitter=15)))) == {50}


def test_the_parts_of_one_turn_begin_one_slot():
    parts = [event for part in range(4) for event in reports(50, 25, begin=7 + 2 * part)]
    slots = settled(slots_of(frames(100) + parts))
    assert len(slots) == 60 and gaps(slots) == {50}


@pytest.mark.parametrize("held_up", [(), (20,), range(20, 26)])
def test_a_radio_that_answers_each_forecast_at_once_does_not_spin_the_loop(held_up):
    slots = slots_of(frames(100), lambda number: 60 if number in held_up else 2)
    assert len(slots) <= 60 + len(held_up)
    assert [slot for _, slot, _ in settled(slots, 3500)] == list(range(3500, 5500, 100))


@pytest.mark.parametrize(
    ("events", "period"),
    [(frames(100) + reports(50, 25, end=3000), 100), (frames(50, end=3000) + reports(200, 30), 200)],
)
def test_when_the_source_of_the_pace_dies_the_other_takes_over(events, period):
    slots = slots_of(events)
    assert max(later[0] - earlier[0] for earlier, later in pairwise(slots)) <= 2 * period
    assert gaps(settled(slots, 3500)) == {period} and min(gaps(slots)) >= 0


def test_a_radio_alone_sets_the_pace():
    lone = frames(50, begin=7, latency=25, sensed=False)
    slots = settled(slots_of(lone + reports(50, 25)))
    assert len(slots) == 60 and {slot - cause for _, slot, cause in slots} == {50}


@pytest.mark.parametrize("length", [1000, 3000])
def test_slots_go_back_with_a_bag_that_loops(length):
    once = frames(100, end=length) + reports(50, 25, end=length)
    slots = slots_of(once + [(at + length, kind, stamp) for at, kind, stamp in once], same_clock=False)
    first, second = settled(slots, 500, length), settled(slots, length + 500, 2 * length)
    assert len(first) >= 10 and [slot[1:] for slot in first] == [slot[1:] for slot in second]
