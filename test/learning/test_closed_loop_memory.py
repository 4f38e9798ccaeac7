"""A large batch works its activations out again in the backward pass, which must change no gradient."""

import numpy as np
import pytest

torch = pytest.importorskip("torch")

from beam_tracking_ros.learning.general.random_links import random_passages  # noqa: E402
from beam_tracking_ros.learning.tracker import closed_loop  # noqa: E402
from beam_tracking_ros.learning.tracker.filter_objective import filter_objective  # noqa: E402
from beam_tracking_ros.networks.tracker.filter.network import FilterNetwork  # noqa: E402


def gradients_and_kept_numbers():
    torch.manual_seed(0)
    network, random, kept = FilterNetwork(), np.random.default_rng(0), []
    runs = [random_passages(16, random) for _ in range(3)]
    loop = closed_loop.ClosedLoop(
        network, runs, 16, lambda rig: closed_loop.random_terms(random, rig, (0, 0, 0.5, 0, 0.5)), random
    )
    with torch.autograd.graph.saved_tensors_hooks(
        lambda each: kept.append(each.numel()) or each, lambda x: x
    ):
        outcome = loop.run(6)
    filter_objective(outcome).backward()
    return torch.cat([each.grad.flatten() for each in network.parameters()]), sum(kept)


def test_a_large_batch_keeps_little_and_has_the_same_gradients(monkeypatch):
    plain, kept = gradients_and_kept_numbers()
    monkeypatch.setattr(closed_loop, "MOST_KEPT_CELLS", 0)
    recomputed, fewer = gradients_and_kept_numbers()
    assert plain.abs().max() > 0
    torch.testing.assert_close(recomputed, plain)
    assert fewer < kept / 10
