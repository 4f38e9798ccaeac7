"""Links that share their networks' calls decide as they would alone."""

import numpy as np
import rig

from beam_tracking_ros import api
from beam_tracking_ros.sensing.readings import SECOND, Report
from beam_tracking_ros.sensing.site import Site
from beam_tracking_ros.tracking.batches import Call, run_together
from beam_tracking_ros.tracking.link import Link


def test_links_in_one_batch_decide_as_they_would_alone():
    scenes, model = [rig.mixed_drive(seed, 1.5) for seed in (1, 2, 3)], api.load_model("none")
    alone, together = ([Link(model, api.Policy()) for _ in scenes] for _ in range(2))
    for link in alone + together:
        link.site = Site(**scenes[0].site)
    for slot, time in enumerate(scenes[0].times):
        stamp = round(time * SECOND)
        run_together(link.deciding(stamp) for link in together)
        for one, other, scene in zip(alone, together, scenes, strict=True):
            expected, actual = one.decide(stamp), other.latest
            np.testing.assert_allclose(actual.probabilities, expected.probabilities, atol=1e-3)
            assert (actual.beam, actual.probed.tolist()) == (expected.beam, expected.probed.tolist())
            for link in (one, other):
                link.report(Report(stamp, np.where(expected.probes, scene.powers[slot], np.nan).astype("f4")))


def test_calls_of_one_kind_are_joined_and_a_failure_reaches_only_its_own_jobs():
    sizes, results = [], {}

    def root(values):
        sizes.append(len(values))
        if (values < 0).any():
            raise api.InputError("negative")
        return np.sqrt(values)

    def job(kind, value):
        try:
            results[value] = (yield Call(kind, root, (np.array([value]),))).item()
        except api.InputError as error:
            results[value] = str(error)

    run_together([job("a", 4), job("b", -1), job("a", 9)])
    assert (sizes, results) == ([2, 1], {4: 2, 9: 3, -1: "negative"})
