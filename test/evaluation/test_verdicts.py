"""The verdict claims what the episodes show, and no more."""

import logging
from dataclasses import replace

import numpy as np
import pytest
from synthetic import write_street_bag

from beam_tracking_ros import api
from beam_tracking_ros.evaluation.metrics import chance_of
from beam_tracking_ros.evaluation.summary import certainty, notes, verdicts
from beam_tracking_ros.sensing.readings import Report
from beam_tracking_ros.tracking.model.model import Model


def always(beam):
    return api.own_model(f"beam-{beam}", lambda inputs: np.eye(32)[[beam]])


def compared(tmp_path, losses):
    """Beam 0 is the best. Beams 1 and 2 lose so many dB, by episode."""

    def staged(number, frame, reading):
        powers = np.float32([0, *-np.array(losses[number]), *[-20] * 29]) - 40
        return replace(reading, powers=powers) if isinstance(reading, Report) else reading

    bag = write_street_bag(tmp_path / "bag", len(losses), change=staged, frames=4)
    results = api.evaluate(bag, [always(2), always(1)], "sweep", radio="ideal").results
    (verdict,) = verdicts(results)
    assert "model beam-1 loses" in verdict.claim
    return verdict.comparisons[0], certainty(results)


@pytest.mark.parametrize(
    ("losses", "words"),
    [
        ([(0.6, 7.6)], "better here than model beam-2 (7.600 dB"),
        ([(0.6, 7.6)] * 5, "better here than"),
        ([(loss, loss + 0.1) for loss in range(1, 8)], "clearly better than"),  # the intervals overlap widely
        ([(1, 9), (2, 1), (1, 2), (2, 1), (1, 2), (2, 1), (1, 1.5)], "but that may be chance"),
    ],
)
def test_two_models_are_compared_episode_by_episode(tmp_path, losses, words):
    comparison, trust = compared(tmp_path, losses)
    assert words in comparison
    assert ("may rank them otherwise" in trust) == (len(losses) < 6)


@pytest.mark.parametrize("episodes", [7, 40])
def test_equal_rules_are_seldom_told_apart(episodes):
    gains = np.random.default_rng(1).standard_t(2, (400, episodes))
    assert 0.02 < np.mean([chance_of(each) < 0.05 for each in gains]) < 0.08


def test_models_of_different_steps_score_together_as_alone_and_progress_is_logged(
    street_bag, street_model, caplog, monkeypatch
):
    file = api.load_model(street_model).file
    slow = Model(replace(file, card=file.card.model_copy(update={"step": 0.2})), "slow")
    choice = {"radio": "ideal", "drives": "0"}
    alone = api.evaluate(street_bag, slow, **choice)
    monkeypatch.setattr("beam_tracking_ros.common.progress.LOG_PERIOD", 0)
    with caplog.at_level(logging.INFO, "beam_tracking_ros"):
        both = api.evaluate(street_bag, [street_model, slow], **choice)
    assert both.scores("slow") == alone.scores()
    assert [each["horizons"][4]["frames"] for each in both.results["models"].values()] == [29 - 4, 29 - 8]
    assert any("slow steps by 0.2 s" in note for note in notes(both.results))
    assert caplog.messages[-1].startswith("Evaluating: 100%") and len(caplog.messages) > 2
