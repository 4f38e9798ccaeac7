"""What one report says of each beam. Nothing here is learnt, and the radio's offset in dB drops out."""

from typing import NamedTuple

import torch
from torch import Tensor

from beam_tracking_ros.networks.layers import Tensors
from beam_tracking_ros.networks.tracker.beam_axis import BeamAxis
from beam_tracking_ros.tracking.filter.interface import BINS_A_WIDTH, OFFSET_BINS, Estimate, Timing, lobe_loss

EVIDENCE, SUMMARY = 12, 12  # features of each beam, and of the whole report
FITTED = 6  # the strongest readings, to which a lobe is fitted at every beam
HOLD_DECAY = 0.7  # dB/s by which a beam's strongest reading is forgotten
FRESH_SECONDS = 1.0


class ReadReport(NamedTuple):
    mask: Tensor  # (n, beams) 1 where there is a reading
    readings: Tensor  # (n, beams) dB over `reference`
    reference: Tensor  # (n, 1) dB: the level before this report
    count: Tensor
    peak: Tensor  # the strongest reading, in dB over `reference`
    heard: Tensor  # 1 if there is any reading
    has_powers: Tensor  # and it is no bare label
    stepped: Tensor
    floor: Tensor
    floor_support: Tensor
    likelihood: Tensor  # (n, beams) log, if the link is at that beam
    implied_levels: Tensor  # (n, beams) dB over `reference`, if the link is at that beam
    evidence: Tensor  # (n, beams, EVIDENCE)
    summary: Tensor  # (n, SUMMARY)
    marks_seen: Tensor  # (n, beams, 2) the marks before this report, as features
    marks: Tensor  # and after it, as state


def quirks_at(quirks: Tensor, offsets: Tensor, depth: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Each beam's quirk in dB at its `offsets` (n, beams) in lobe widths; the bins; and which lie inside them.

    Quirks shrink with the lobe's depth, since noise is the same in every beam.
    """
    bins = (offsets * BINS_A_WIDTH + OFFSET_BINS // 2).round()
    index = bins.clamp(0, OFFSET_BINS - 1)
    within = (bins == index).float()
    found = quirks.gather(2, index.long()[:, :, None])[:, :, 0]
    return found * within * (depth / 5).clamp(max=1.3), index.long(), within


def reading_variance(loss: Tensor, noise: Tensor) -> Tensor:
    """dB². The plain lobe is a poorer guide the further down it a reading lies."""
    return noise.square() + 0.05 + (0.22 * loss).square()


def read_report(
    inputs: Tensors, old: Estimate, expected: Tensor, marks: Tensor, timing: Timing, axis: BeamAxis
) -> ReadReport:
    """`expected` (n, 1) is where the link should be by now."""
    raw = inputs["readings"]
    measured = ~raw.isnan()
    mask = measured.float()
    count = mask.sum(1, keepdim=True)
    heard = count.clamp(max=1)
    has_powers = heard * (1 - timing.is_label)
    raw = torch.where(measured, raw, torch.zeros_like(raw))
    strongest, order = (raw - 1e4 * (1 - mask)).sort(dim=1, descending=True)
    peak = strongest[:, :1] * heard
    known = ((marks[:, :, 1].amax(1, keepdim=True) > 0) * old.started).float()
    reference = known * old.level + (1 - known) * peak
    powered = mask * has_powers
    readings = (raw - reference).clamp(-60, 60) * powered
    whole = 1 - ((raw - raw.round()).abs().amax(1, keepdim=True) > 1e-3).float()
    stepped = has_powers * whole * (1 - known + known * old.stepped) + (1 - has_powers) * old.stepped

    misfit, implied, likelihood = _fit_lobes(
        inputs["quirks"], readings, powered, order[:, :FITTED], old, axis
    )

    offsets = axis.shortest(axis.places - expected)
    quirks = quirks_at(inputs["quirks"], offsets / old.width, old.depth)[0]
    plain = lobe_loss(offsets, old.width, old.depth, torch)
    misses, weights = readings + plain - quirks, powered / reading_variance(plain, old.noise)
    mean_miss = (misses * weights).sum(1, keepdim=True) / (weights.sum(1, keepdim=True) + 1e-3)
    misses = (misses - mean_miss) * weights.sqrt()
    under = (raw - peak).clamp(-60, 0) * mask
    # Asked for and not reported: under the radio's floor, not among its best, or merely lost.
    missing = inputs["asked"] * (1 - mask)
    box, still = 1 + old.width, torch.zeros_like(old.width)
    smooth = axis.box_means(under, still, box)[:, 0] / (axis.box_means(mask, still, box)[:, 0] + 1e-3)
    floor, floor_support = _floor(raw, powered, old)
    has_floor = floor_support.clamp(max=1)
    above = (((raw - floor) * powered).clamp(min=-0.7) + 1).log() * has_floor / 2
    evidence = [
        above, mask, mask * (under / 1.5).exp(), under / (old.depth + 2), (readings / 6).tanh(), (misses / 2).tanh(), missing,
        (smooth * mask / 3).exp() * mask, (likelihood - likelihood.amax(1, keepdim=True)) / 4,
        misfit.log1p() / 2, (implied / 4).tanh(), quirks,
    ]  # fmt: skip
    rough = (
        (under - (under.roll(1, 1) + under.roll(-1, 1)) / 2).abs() * mask * mask.roll(1, 1) * mask.roll(-1, 1)
    ).clamp(max=3)
    summary = [
        above.amax(1, keepdim=True), ((reference - floor).clamp(0, 60) + 1).log() * has_floor / 2, heard, count.log1p() / 2, count / axis.size, missing.sum(1, keepdim=True).log1p() / 2,
        ((peak - reference) * has_powers / 5).tanh(), under.sum(1, keepdim=True) / (count + 1e-3) / 8,
        (mean_miss / 4).tanh(), (misses.square().sum(1, keepdim=True) / (count + 1e-3)).sqrt().log1p(),
        rough.sum(1, keepdim=True) / (count + 1), ((under / 2).exp() * mask).sum(1, keepdim=True).log1p(),
    ]  # fmt: skip

    seconds = timing.elapsed * timing.period
    held, fresh = marks.unbind(2)
    ever = (fresh > 0).float()
    held, fresh = (
        held - HOLD_DECAY * seconds,
        (fresh * (-seconds / FRESH_SECONDS).exp()).clamp(min=1e-6) * ever,
    )
    seen = torch.stack([((held - reference) / 8).clamp(-1.5, 1.5) * ever, fresh], 2)
    held = powered * (ever * torch.maximum(held, raw) + (1 - ever) * raw) + (1 - powered) * held
    return ReadReport(
        mask, readings, reference, count, (peak - reference) * has_powers, heard, has_powers, stepped, floor, floor_support, likelihood, implied,
        torch.stack(evidence, 2), torch.cat(summary, 1), seen, torch.stack([held, torch.maximum(fresh, powered)], 2),
    )  # fmt: skip


def _floor(raw: Tensor, mask: Tensor, old: Estimate) -> tuple[Tensor, Tensor]:
    """The running mean of the weaker readings of wide reports, and its support. A few probes all hit the lobe."""
    count = mask.sum(1, keepdim=True)
    weaker = mask * (raw <= (raw * mask).sum(1, keepdim=True) / (count + 1e-6) + 0.01) * (count > 7)
    weight = weaker.sum(1, keepdim=True)
    support = old.floor_support + weight
    floor = old.floor + ((raw - old.floor) * weaker).sum(1, keepdim=True) / support.clamp(min=1)
    return floor, support.clamp(max=40)


def _fit_lobes(
    quirks: Tensor, readings: Tensor, mask: Tensor, beams: Tensor, old: Estimate, axis: BeamAxis
) -> tuple[Tensor, Tensor, Tensor]:
    """For a link at each beam (n, beams): the misfit of the readings of `beams`, the level, the log likelihood."""
    values, weights = readings.gather(1, beams)[:, :, None], mask.gather(1, beams)[:, :, None]
    offsets = (beams[:, :, None] - axis.places[:, None]).flatten(1)
    offsets = axis.shortest(offsets).reshape(-1, beams.shape[1], readings.shape[1])
    width, depth = old.width[:, :, None], old.depth[:, :, None]
    bins = (offsets / width * BINS_A_WIDTH + OFFSET_BINS // 2).round()
    index = bins.clamp(0, OFFSET_BINS - 1)
    own = quirks.gather(1, beams[:, :, None].expand(-1, -1, OFFSET_BINS)).gather(2, index.long())
    plain = lobe_loss(offsets, width, depth, torch)
    levels = values + plain - own * (bins == index) * (depth / 5).clamp(max=1.3)
    variances = reading_variance(plain, old.noise[:, :, None])
    vagueness = (variances.log() * weights).sum(1)
    weights = weights / variances
    precision = weights.sum(1) + 1e-6
    level = (levels * weights).sum(1) / precision
    misfit = ((levels - level[:, None]).square() * weights).sum(1)
    # Student-t tails, since another path or a blockage may be at work.
    level_change = level.square() / (1 / precision + 3)
    return misfit, level, -3 * (misfit / 6).log1p() - 1.5 * (level_change / 3).log1p() - vagueness / 4
