from dataclasses import replace

import numpy as np
import pytest
from synthetic import BEAMS, GRID, STEP, street_drive, street_site

from beam_tracking_ros.common.errors import InputError
from beam_tracking_ros.radio.codebook import Codebook
from beam_tracking_ros.sensing.fusion import Fusion
from beam_tracking_ros.sensing.readings import Report
from beam_tracking_ros.tracking.inputs.observation import Observation
from beam_tracking_ros.tracking.link import Link, forecast_together
from beam_tracking_ros.tracking.model.model import load_model
from beam_tracking_ros.tracking.policy import Policy

SWEEP = Policy(feedback="sweep")


@pytest.fixture(scope="module", params=["none", "street"])
def model(request):
    return load_model("none" if request.param == "none" else request.getfixturevalue("street_model"))


def drive(model, number=0, frames=12, **settings):
    """Each frame's observation and sweep."""
    fusion, pairs = Fusion(street_site(grid=GRID)), []
    for *sensors, sweep in street_drive(number, frames=frames, lidar=True, **settings):
        (frame,) = [*(each for r in sensors for each in fusion.push(r, r.stamp)), *fusion.flush()]
        pairs.append((Observation.of(frame, model.card.views), sweep))
    return pairs


def play(link, pairs):
    forecasts = []
    for observation, sweep in pairs:
        forecasts.append(link.forecast(observation).probabilities)
        link.report(sweep)
    return np.array(forecasts)


def test_reports_that_come_early_stay_hidden_until_their_frames_forecast_is_out(model):
    pairs, link = drive(model), Link(model, SWEEP)
    early = []
    for index, (observation, _) in enumerate(pairs):
        for _, sweep in pairs[:2] if index == 0 else pairs[index + 1 : index + 2]:
            link.report(sweep)
        early.append(link.forecast(observation).probabilities)
    assert np.array_equal(early, play(Link(model, SWEEP), pairs))


def test_late_and_partial_reports_end_in_the_same_forecast(model):
    pairs, link = drive(model), Link(model, SWEEP)
    for index, (observation, _) in enumerate(pairs[:-1]):
        link.forecast(observation)
        for _, sweep in pairs[max(index - 3, 0) : index + 1] if index in (3, 7, 10) else ():
            for half, shift in ((0, -STEP // 3), (1, STEP // 3)):
                link.report(
                    Report(sweep.stamp + shift, np.where(np.arange(BEAMS) % 2 == half, sweep.powers, np.nan))
                )
    assert np.array_equal(link.forecast(pairs[-1][0]).probabilities, play(Link(model, SWEEP), pairs)[-1])


def test_a_short_loop_leaves_nothing_behind(model):
    pairs, link = drive(model, frames=4), Link(model, SWEEP)
    assert np.array_equal(play(link, pairs), play(link, pairs))


def test_a_new_drive_starts_afresh_even_if_its_first_frame_was_skipped(model):
    link = Link(model, SWEEP)
    play(link, drive(model)[:2])
    later = [(replace(observation, drive=1), sweep) for observation, sweep in drive(model, 1)[3:]]
    assert np.array_equal(play(link, later), play(Link(model, SWEEP), later))


def test_links_in_one_batch_get_the_forecasts_that_they_would_alone(model):
    drives = [drive(model, number) for number in range(4)]
    links, together = [Link(model, SWEEP) for _ in drives], [[] for _ in drives]
    for tick in range(12):
        rows = range(min(tick + 1, 4))  # they join one by one
        pairs = [drives[row][tick - row] for row in rows]
        for row, forecast in enumerate(forecast_together(links[: len(rows)], [each for each, _ in pairs])):
            together[row].append(forecast.probabilities)
            links[row].report(pairs[row][1])
    for row, own in enumerate(together):
        np.testing.assert_allclose(own, play(Link(model, SWEEP), drives[row][: len(own)]), atol=1e-4)


def test_one_links_fault_does_not_stop_the_others(street_model):
    model = load_model(street_model)
    observation, _ = drive(model)[0]
    misfit = replace(observation, site=street_site(codebook=Codebook(beams=7)))
    failed, forecast = forecast_together([Link(model, SWEEP), Link(model, SWEEP)], [misfit, observation])
    assert isinstance(failed, InputError) and "this radio has 7" in str(failed)
    assert forecast.stamp == observation.stamp


def test_the_beam_is_the_strongest_fresh_probe_and_later_the_forecast(model):
    pairs, link = drive(model), Link(model, Policy(feedback="probe:3"))
    play(link, pairs[:-1])
    forecast = link.forecast(pairs[-1][0])
    assert link.beam_at(forecast.stamp) == forecast.beams[0, 0]
    unlikely = forecast.beams[0, -1]
    link.report(
        Report(forecast.stamp, np.where(np.arange(BEAMS) == unlikely, np.float32(-40), np.float32("nan")))
    )
    assert link.beam_at(forecast.stamp) == unlikely
    assert link.beam_at(forecast.stamp + 3 * STEP) == forecast.beams[3, 0]


def test_a_report_of_the_wrong_length_is_refused_and_changes_nothing(model):
    pairs, link = drive(model), Link(model, SWEEP)
    play(link, pairs[:5])
    with pytest.raises(InputError, match="5"):
        link.report(Report(pairs[4][1].stamp, np.zeros(5, np.float32)))
    assert np.array_equal(play(link, pairs[5:]), play(Link(model, SWEEP), pairs)[5:])


def test_a_swapped_in_model_has_seen_the_recent_frames(model):
    pairs, link = drive(model), Link(load_model("none"), SWEEP)
    play(link, pairs[:6])
    link.swap(model)
    np.testing.assert_allclose(play(link, pairs[6:]), play(Link(model, SWEEP), pairs)[6:], atol=1e-6)
