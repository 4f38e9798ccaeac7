"""A researcher's model meets the radios as ours does, and may choose its probes."""

import numpy as np
import pytest
from synthetic import write_street_bag

from beam_tracking_ros import api

SLOTS = 12


@pytest.fixture(scope="module")
def bag(tmp_path_factory):
    return write_street_bag(tmp_path_factory.mktemp("own") / "bag", 1, frames=SLOTS)


def histories(bag, feedback, radio, probes=None):
    """(slots, history, beams) of the powers that the model was given."""
    seen = []

    def forecast(inputs):
        seen.append(inputs.powers[0])
        return np.eye(32)[[9]]

    api.evaluate(bag, api.own_model("mine", forecast, probes=probes), feedback, radio=radio)
    return np.array(seen)


@pytest.mark.parametrize(("radio", "missing"), [("ideal", 0), ("typical", 0), ("slow", 1)])
def test_it_trains_on_the_noise_and_the_delay_that_it_is_scored_with(bag, radio, missing):
    seen = histories(bag, "sweep", radio)
    assert np.isnan(seen[-1, :, 0]).tolist() == [False] * (4 - missing) + [True] * missing
    assert np.nan_to_num(seen % 1).any() == (radio == "ideal")
    np.testing.assert_array_equal(api.examples(bag, "sweep", radio=radio).inputs.powers, seen)


@pytest.mark.parametrize("radio", ["ideal", "slow"])
@pytest.mark.parametrize(
    ("feedback", "measured"),
    [("adaptive", [2, 9, 30]), ("probe:2", [9, 30]), (api.Policy(probe_budget=1), [30])],
)
def test_it_gets_the_probes_that_it_asks_for_as_far_as_the_feedback_allows(bag, radio, feedback, measured):
    seen = histories(bag, feedback, radio, lambda _, probabilities: [30, 30, probabilities.argmax(), 2])
    assert np.flatnonzero(np.isfinite(seen[-1, 0])).tolist() == measured


@pytest.mark.parametrize("beams", [[32], [-1], [0.5], np.ones(32, bool), None])
def test_probes_that_are_no_beams_are_refused(bag, beams):
    with pytest.raises(api.InputError, match="integers from 0 to 31"):
        histories(bag, "adaptive", "ideal", lambda *_: beams)
