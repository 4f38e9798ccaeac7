"""`api.LiveLink` on the test rig, whose physics `general` never trained on."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import rig
from rig import SLOW, TYPICAL

from beam_tracking_ros import api


def tracked(scene, radio=TYPICAL, **parameters):
    return rig.drive(api.LiveLink(site=scene.site, **parameters), scene, radio)


def first_slots(scene, count):
    return replace(scene, times=scene.times[:count], powers=scene.powers[:count])


@pytest.fixture(scope="module")
def scene():
    return rig.mixed_drive(1, 20)


@pytest.fixture(scope="module")
def clean(scene):
    return tracked(scene)


@pytest.mark.parametrize(
    ("settings", "share"), [({}, 0.1), ({"beams": 16}, 0.25), ({"beams": 256}, 0.1), ({"rate": 5}, 0.1)]
)
def test_it_loses_less_than_sweeping_every_slot_on_a_fraction_of_the_measurements(settings, share):
    scene = rig.mixed_drive(2, 400 / settings.get("rate", 20), **settings)
    ours = tracked(scene, SLOW)
    assert ours.mean_loss < rig.sweep_every_slot(scene, SLOW).mean_loss
    assert ours.mean_probes < share * scene.powers.shape[1]


def test_no_decision_depends_on_a_report_before_its_arrival(scene):
    short = first_slots(scene, 60)
    powers = short.powers.copy()
    powers[40:] = np.roll(powers[40:], 20, axis=1)
    plain, changed = tracked(short, SLOW), tracked(replace(short, powers=powers), SLOW)
    arrival = 40 + SLOW.delay
    for name in ("beam", "probes", "power"):
        np.testing.assert_array_equal(getattr(plain, name)[:arrival], getattr(changed, name)[:arrival])
    assert plain.power[arrival] != changed.power[arrival]


def test_a_slow_gnss_does_not_set_the_pace(clean):
    assert tracked(rig.mixed_drive(1, 20, gnss_rate=1)).mean_loss < clean.mean_loss + 0.1


@pytest.mark.parametrize("offset", [-0.8, -0.5, -0.2, 0.2, 0.5, 0.8, -3600])
def test_a_radio_with_a_wrong_clock_is_tracked_as_well(scene, clean, offset):
    link = api.LiveLink(site=scene.site)
    assert rig.drive(link, scene, replace(TYPICAL, stamp_offset=offset)).mean_loss < clean.mean_loss + 0.1
    assert link.status(scene.times[-1]).clock_offset == pytest.approx(-offset, abs=0.01)


def test_a_dead_radio_is_named_within_a_second_and_a_half():
    scene = rig.standing_still(seconds=5)
    states, since = tracked(scene, replace(TYPICAL, dies_after=2)).state, scene.times - rig.START
    assert set(states[(since > 0.5) & (since < 2.9)]) == {"tracking"}
    assert set(states[since > 3.5]) == {"no_reports"}


@pytest.mark.parametrize("radio", [TYPICAL, SLOW, replace(TYPICAL, floor=-82)])
def test_a_car_out_of_range_is_named_within_three_seconds(radio):
    scene = rig.leaving_range(seconds=12)
    states, gone = tracked(scene, radio).state, scene.times[scene.in_range][-1]
    assert "no_signal" not in states[scene.times < gone - 1]
    assert set(states[scene.times > gone + 3]) == {"no_signal"}


@pytest.mark.parametrize("model", ["general", "none"])
def test_a_parked_car_is_back_on_the_direct_path_two_seconds_after_a_truck(model):
    scene = rig.parked_behind_a_truck(seconds=16)
    outcome, cleared = tracked(scene, model=model), scene.times[scene.blocked][-1]
    assert "blocked" in outcome.state[scene.blocked]
    assert np.median(outcome.loss[scene.blocked]) < 1
    assert outcome.loss[scene.times > cleared + 2].max() < 1


@pytest.mark.parametrize(("reporting", "cost"), [({"top": 4}, 0.15), ({"floor": -70}, 0.15)])
def test_a_radio_that_reports_only_its_strong_beams_is_not_asked_to_sweep_for_ever(
    scene, clean, reporting, cost
):
    outcome = tracked(scene, replace(TYPICAL, **reporting))
    assert outcome.mean_probes <= 5
    assert outcome.mean_loss < clean.mean_loss + cost


@pytest.mark.parametrize("radio", [rig.IDEAL, SLOW])
def test_standing_still_the_beam_stays(radio):
    found = tracked(rig.standing_still(seconds=21), radio).beam[20:]  # the first second is the search
    assert np.count_nonzero(np.diff(found)) <= 4


def test_moving_it_switches_about_as_often_as_the_best_beam(scene, clean):
    assert clean.switches <= 1.3 * scene.best_switches


def test_the_expected_power_is_that_of_the_served_beam(scene, clean):
    true = scene.powers[np.arange(len(clean.beam)), clean.beam]
    assert np.isnan(clean.power[0])
    assert np.median(np.abs(clean.power - true)[1:]) < 1


def test_a_sweep_on_its_way_is_not_asked_for_again(scene):
    probes = tracked(first_slots(scene, 6), rig.Radio(delay=4)).probes
    assert probes[0] == 64
    assert probes[1:].max() < 32


def test_shuffled_beams_are_tracked_by_their_angles():
    angles = np.random.default_rng(0).permutation(np.linspace(-1, 1, 64))
    scene = rig.mixed_drive(1, 10, angles=angles)
    assert tracked(scene, SLOW).mean_loss < rig.sweep_every_slot(scene, SLOW).mean_loss


def test_nothing_but_reports_is_needed(scene):
    link, losses = api.LiveLink(), []
    probes = range(64)
    for time, powers in zip(scene.times[:100], scene.powers, strict=False):
        link.report(time, np.where(np.isin(np.arange(64), probes), powers, np.nan))
        decision = link.decide(time + 0.05)
        probes, losses = decision.probes, [*losses, powers.max() - powers[decision.beam]]
    assert np.median(losses) < 0.3
    assert len(probes) < 10


def test_late_and_partial_reports_end_in_the_same_forecast(scene):
    def forecast(delivered):
        link = api.LiveLink(site=scene.site, model="none", feedback="sweep")
        for slot, time in enumerate(scene.times[:12]):
            for index, half in delivered(slot):
                link.report(
                    scene.times[index], np.where(np.arange(64) % 2 == half, scene.powers[index], np.nan)
                )
            decision = link.decide(time)
        return decision.forecast.probabilities

    def in_order(slot):
        return [(slot - 1, 0), (slot - 1, 1)] if slot else []

    def scrambled(slot):
        late = [(index, half) for half in (1, 0) for index in (10, 8, 5, 9, 7, 6)]
        return in_order(slot) if slot < 6 else late if slot == 11 else []

    np.testing.assert_allclose(forecast(scrambled), forecast(in_order), atol=1e-4)


def test_a_gap_begins_a_new_drive_with_a_sweep(scene):
    link = api.LiveLink(site=scene.site)
    rig.drive(link, first_slots(scene, 20))
    decision = link.decide(scene.times[19] + 2.1)
    assert (len(decision.probes), decision.state) == (64, "searching")


def test_bad_input_is_refused_counted_and_changes_nothing(scene):
    links = [api.LiveLink(site=scene.site) for _ in range(2)]
    for link in links:
        link.decide(0.0)
        link.report(0.0, scene.powers[0])
    for call, cause in [
        (lambda link: link.report(0.0, np.zeros(5)), "5 values"),
        (lambda link: link.report(0.0, {64: -50.0}), "no beam 64"),
        (lambda link: link.report(0.0, {3: "loud"}), "numbers"),
        (lambda link: link.fix(float("nan"), 47, 8), "time"),
        (lambda link: link.cloud(0.0, [[1, 2]]), "x, y and z"),
    ]:
        with pytest.raises(api.InputError, match=cause):
            call(links[0])
    assert links[0].decide(0.05)[:4] == links[1].decide(0.05)[:4]
    assert links[0].status(0.05).unused_reports == {"wrong length": 1}


def test_a_bad_first_report_and_an_absurd_reading_leave_no_trace(scene):
    link, powers = api.LiveLink(site=scene.site), scene.powers[0].copy()
    with pytest.raises(api.InputError, match="5 values"):
        link.report(0.0, np.zeros(5))
    assert len(link.decide(0.0).probes) == 64
    powers[powers.argmin()] = 9e37
    link.report(0.0, powers)
    assert link.decide(0.05).power == pytest.approx(scene.powers[0].max(), abs=3)


def test_settings_may_be_numpy_arrays():
    link = api.LiveLink(site={"codebook": {"angles": np.radians([-20, 0, 20]), "ids": range(1, 4)}})
    assert link.decide(0.0).probes == (1, 2, 3)


def test_no_model_is_written_over_a_site_memory(scene, tmp_path):
    with api.LiveLink(site=scene.site, memory_file=tmp_path / "site.memory") as link:
        rig.drive(link, first_slots(scene, 5))
    bag = first_slots(scene, 20).write(tmp_path / "bag")
    with pytest.raises(api.InputError, match="is not a model"):
        api.adapt(bag, "general", tmp_path / "site.memory", overwrite=True)


def test_a_model_of_another_codebook_serves_no_beam():
    link = api.LiveLink(model="canyon")
    with pytest.raises(api.InputError, match="this radio has 63"):
        link.report(1.0, np.zeros(63))
    with pytest.raises(api.InputError, match="this radio has 63"):
        link.decide(1.1)


def test_a_simulated_model_takes_no_unnamed_site_for_its_own(scene):
    site = {"base_station": scene.site["base_station"]}
    link = api.LiveLink(site=site, model="canyon")
    link.decide(0.0)
    assert link.status(0.0).mismatch


def test_the_manuals_example_runs_as_written(capsys):
    page = (Path(__file__).parents[2] / "docs/live-link.md").read_text()
    exec(page.split("```python")[1].split("```")[0], {})
    beam, *_, state, power = capsys.readouterr().out.split()
    assert abs(int(beam) - (20 + 8 * 2.95)) <= 1
    assert state == "tracking" and abs(int(power) + 50) <= 2


def states_of(powers_at, beams, slots, period):
    link, states = api.LiveLink(site={"codebook": {"beams": beams}}), []
    for slot in range(slots):
        decision, powers = link.decide(slot * period), powers_at(slot)
        link.report(slot * period, {beam: powers[beam] for beam in decision.probes})
        states.append(decision.state)
    return states


@pytest.mark.parametrize("samples", [1, 4])
def test_thermal_noise_is_no_signal(samples):
    random = np.random.default_rng(0)
    states = states_of(lambda _: np.rint(10 * np.log10(random.gamma(samples, size=64)) - 90), 64, 125, 0.04)
    assert states[:25].count("tracking") <= 3
    assert states[50:].count("no_signal") > 0.8 * 75


@pytest.mark.parametrize(("beams", "period"), [(2, 0.04), (4, 0.04), (64, 1.2)])
def test_a_healthy_link_is_searched_for_once_and_then_tracked(beams, period):
    states = states_of(lambda _: -40.0 - np.minimum(11 * (np.arange(beams) - 1) ** 2, 20), beams, 60, period)
    assert states[0] == "searching"
    assert set(states[3:]) == {"tracking"}


def test_slots_so_far_apart_that_no_report_can_be_used_say_so():
    assert states_of(lambda _: -np.arange(64.0), 64, 3, 3.0) == ["searching", "no_reports", "no_reports"]
