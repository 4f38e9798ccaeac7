"""What the filter's training lowers."""

import torch
from torch import Tensor
from torch.nn.functional import smooth_l1_loss

from beam_tracking_ros.learning.tracker.closed_loop import ClosedLoop, Rollout
from beam_tracking_ros.networks.tracker.filter.beam_axis import BeamAxis
from beam_tracking_ros.tracking.filter.interface import Estimate, lobe_loss

SOFTNESS = 0.04  # dB; beams this close to the best share its label
COUNTED_LOSS = 12.0  # dB; beyond it the link is gone either way


def objective_over(loop: ClosedLoop, slots: int) -> Tensor:
    """Of the loop's next slots."""
    # A belief spans many orders of magnitude and is summed along the beams, which bfloat16 cannot do.
    with torch.autocast("cuda", enabled=False):
        return filter_objective(loop.run(slots))


def filter_objective(outcome: Rollout) -> Tensor:
    device = outcome.state.device
    powers, scored, noise, wraps = (
        torch.from_numpy(each).to(device, torch.float32).flatten(0, 1)
        for each in (outcome.powers, outcome.scored, outcome.noise, outcome.wraps)
    )
    state, belief, logits, expected = (each.flatten(0, 1) for each in outcome[:4])
    level = powers.amax(2, keepdim=True)
    true = level - powers
    labels, counted = (true[:, 1:].clamp(max=2) / -SOFTNESS).softmax(2), true.clamp(max=COUNTED_LOSS)[:, 1:]
    estimate = Estimate(*state[:, : len(Estimate._fields)].split(1, 1))
    # Without feedback there is far more to lose, and it must not drown the rest.
    weights = scored * (0.25 + 0.75 * estimate.started.detach())

    entropy = -(labels * logits.log_softmax(2)).sum(2)
    # This deviance is least at the mean loss, and cares most for the beams that are worth serving.
    root, goal = (expected + 0.1).sqrt(), counted + 0.1
    near = 1 / (expected.detach() - expected.detach().amin(2, keepdim=True) + 0.7)
    deviance = ((root + goal / root - 2 * goal.sqrt()) * near).sum(2) / near.sum(2)
    served = (
        (
            (expected - expected.detach().amin(2, keepdim=True))
            / (0.05 + 0.25 * expected.detach().amin(2, keepdim=True))
        )
        .neg()
        .softmax(2)
    )
    loss = (served * counted.clamp(max=6)).sum(2)
    forecasts = (entropy + 3 * deviance + 0.7 * loss) * weights[:, 1:] * entropy.new_tensor([1, 0.4])
    axis = BeamAxis.of(belief, wraps)
    offsets, width = axis.shortest(axis.places - true[:, 0].argmin(1, keepdim=True)), estimate.width.detach()
    # Under a narrow lobe the label is shared with the neighbour, so that the belief moves smoothly.
    softness = SOFTNESS + 0.5 / (width**4 + 0.02) * (offsets.abs() <= width + 1)
    present = (
        -0.25
        * ((true[:, 0].clamp(max=30) / -softness).softmax(1) * (belief + 1e-7).log()).sum(1)
        * weights[:, 0]
    )
    fits = _misfits(estimate, true[:, 0], level[:, 0], noise, axis) * scored[:, 0]
    return (forecasts.sum(1) + present + fits).mean()


def _misfits(estimate: Estimate, true: Tensor, level: Tensor, noise: Tensor, axis: BeamAxis) -> Tensor:
    """(n,) how badly the estimates of the lobe, the level and the noise fit the true losses (n, beams)."""
    best, width = true.argmin(1, keepdim=True), estimate.width.detach()
    offsets = axis.shortest(axis.places - best)
    top = (true.clamp(max=30) / -(1 + 1.5 / width.square())).exp() * (offsets.abs() <= width + 1)
    beside = (offsets * top).sum(1, keepdim=True) / top.sum(1, keepdim=True)
    offsets, missed = offsets - beside, axis.shortest(estimate.centre - best - beside)
    plain = lobe_loss(offsets, estimate.width, estimate.depth, torch)
    errors = smooth_l1_loss((plain + 1.5).log(), (true.clamp(max=30) + 1.5).log(), reduction="none", beta=0.2)
    weights = 1 / (1 + (offsets / (1.5 * estimate.width.detach() + 1)).square()) + 3 / axis.size
    lobe = (errors * weights).sum(1) / weights.sum(1)
    measures = noise.isfinite()
    levels = (1 + (estimate.level - level).square()).log()
    noises = ((estimate.noise + 0.1).log() - (noise.nan_to_num(1) + 0.1).log()).square()
    centres = (3 * missed / (width + 0.3)).square().log1p()
    return 3 * lobe + (measures * (0.45 * levels + 0.3 * noises + 0.2 * centres))[:, 0]
