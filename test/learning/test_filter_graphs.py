import numpy as np
import pytest
import rig
import torch

from beam_tracking_ros import api
from beam_tracking_ros.learning.tracker.filter_graphs import exported_again
from beam_tracking_ros.networks.tracker.filter.beam_axis import BeamAxis
from beam_tracking_ros.networks.tracker.filter.features import Feature, joined, log, log1p, tanh


def test_the_stored_weights_give_the_shipped_filter_again(tmp_path):
    exported_again(api.load_model("general").file).write(again := tmp_path / "again.beam")
    scene = rig.mixed_drive(1, 1)
    shipped, ours = (
        rig.drive(api.LiveLink(site=scene.site, model=model, feedback="sweep"), scene)
        for model in ("general", again)
    )
    np.testing.assert_allclose(ours.power, shipped.power, atol=0.02)


@pytest.mark.parametrize("dim", [-1, -2])
def test_joined_features_keep_their_order(dim):
    a, b, c = torch.rand(3, 4, 2, 2, generator=torch.Generator().manual_seed(0))
    ours = joined([log1p(a, 3) / 2, b, tanh(c, 0.25), Feature(a) * 5, log(b, -1, 2)], dim)
    plain = [(3 * a).log1p() / 2, b, (c / 4).tanh(), 5 * a, (2 - b).log()]
    np.testing.assert_allclose(ours, torch.cat(plain, dim), atol=1e-6)


@pytest.mark.parametrize(("wraps", "mode"), [(0, "constant"), (1, "wrap")])
def test_box_sums_are_a_convolution(wraps, mode):
    values = torch.rand(1, 1, 9, generator=torch.Generator().manual_seed(0))
    axis = BeamAxis.of(values[0], torch.full((1, 1, 1), wraps))
    sums = axis.box_sums(values, torch.tensor([[[1.0], [4.0]]]), 2.0)[0]
    padded = np.pad(values[0, 0].numpy(), (4, 0), mode)
    for ours, kernel in zip(sums, ([0, 0, 1, 0, 0], [0.5, 1, 1, 1, 0.5]), strict=True):
        np.testing.assert_allclose(ours, np.convolve(padded, kernel, "valid"), atol=2e-3)
