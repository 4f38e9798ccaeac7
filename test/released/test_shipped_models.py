"""Each shipped model on fresh drives of its scene, beside the rule that repeats the last best beam."""

import pytest
from simulation.staged import needs_sionna

from beam_tracking_ros import api

pytestmark = needs_sionna

EPISODES = {"canyon": 3, "roundabout": 2, "roadside": 1}
SEED = 77  # the models learn from seed 1


@pytest.fixture(scope="module", params=EPISODES)
def scene_and_bag(request, tmp_path_factory):
    bag = tmp_path_factory.mktemp(request.param) / "bag"
    api.simulate(request.param, bag, episodes=EPISODES[request.param], seed=SEED, jobs=1)
    return request.param, bag


def shares_of_the_rules_loss(scene, bag, feedback):
    """The model's loss over the rule's, by horizon."""
    evaluation = api.evaluate(bag, scene, feedback)
    ours, rule = evaluation.scores()["horizons"], evaluation.scores("repeat-last-beam")["horizons"]
    return [mine["loss_db"] / its["loss_db"] for mine, its in zip(ours, rule, strict=True)]


def test_with_the_rules_own_knowledge_it_loses_clearly_less(scene_and_bag):
    shares = shares_of_the_rules_loss(*scene_and_bag, "best")
    assert shares[0] < 0.75 and shares[4] < 0.4


def test_its_sensors_alone_look_four_frames_ahead_about_as_well_or_better(scene_and_bag):
    scene, bag = scene_and_bag
    # In the canyon a quarter of the frames are blocked, and only a measurement finds their reflections.
    assert shares_of_the_rules_loss(scene, bag, "none")[4] < (1.25 if scene == "canyon" else 0.6)
