"""What a report and the priors say of each beam. Nothing is learnt here, and the radio's offset drops out."""

from typing import NamedTuple

import torch
from torch import Tensor

from beam_tracking_ros.networks.layers import Tensors
from beam_tracking_ros.networks.tracker.filter.beam_axis import BeamAxis, total
from beam_tracking_ros.networks.tracker.filter.lobes import Lobe, LobeFits, fit_lobes
from beam_tracking_ros.tracking.filter.interface import Estimate, Timing

EVIDENCE, SUMMARY = 14, 22  # features of each beam, and of the whole report
FITTED = 6  # the strongest readings, to which a lobe is fitted at every beam
HOLD_DECAY = 0.7  # dB/s by which a beam's strongest reading is forgotten
FRESH_SECONDS = 1.0


class Readings(NamedTuple):
    """One report. Tensors are (n, beams) or (n, 1), and zero where there is no reading."""

    raw: Tensor  # dB
    mask: Tensor  # 1 where there is a reading
    powered: Tensor  # and it is no bare label
    order: Tensor  # the beams, strongest first
    number: Tensor  # of readings
    heard: Tensor  # 1 if there is any
    has_powers: Tensor
    peak: Tensor  # dB, the strongest
    reference: Tensor  # dB: the level before this report, or else `peak`
    relative: Tensor  # dB over `reference`
    stepped: Tensor  # see `Estimate`, for these three
    floor: Tensor
    floor_support: Tensor

    @classmethod
    def of(cls, reported: Tensor, is_label: Tensor, old: Estimate, marks: Tensor) -> "Readings":
        measured = ~reported.isnan()
        raw, mask = torch.where(measured, reported, torch.zeros_like(reported)), measured.float()
        number = total(mask)
        heard = number.clamp(max=1)
        has_powers = heard * (1 - is_label)
        strongest, order = (raw - 1e4 * (1 - mask)).sort(dim=1, descending=True)
        peak, powered = strongest[:, :1] * heard, mask * has_powers
        has_level = (marks[:, :, 1].amax(1, keepdim=True) > 0) * old.started
        reference = has_level * old.level + (1 - has_level) * peak
        relative = (raw - reference).clamp(-60, 60) * powered
        whole = 1 - ((raw - raw.round()).abs().amax(1, keepdim=True) > 1e-3).float()
        stepped = (
            has_powers * whole * (1 - has_level + has_level * old.stepped) + (1 - has_powers) * old.stepped
        )
        floor = _floor(raw, powered, old)
        return cls(
            raw, mask, powered, order, number, heard, has_powers, peak, reference, relative, stepped, *floor
        )


class Evidence(NamedTuple):
    fits: LobeFits
    per_beam: Tensor  # (n, beams, EVIDENCE)
    summary: Tensor  # (n, SUMMARY)
    marks: Tensor  # the next state's
    slide: Tensor  # (n, 1) beams by which the readings put the lobe beyond where it was expected


def weigh_report(
    inputs: Tensors,
    report: Readings,
    old: Estimate,
    expected: Tensor,
    marks: Tensor,
    timing: Timing,
    axis: BeamAxis,
) -> Evidence:
    """`expected` (n, 1) is where the link should be by now."""
    mask, number = report.mask, report.number
    fits = fit_lobes(inputs["quirks"], report.relative, report.powered, report.order[:, :FITTED], old, axis)
    offsets = axis.shortest(axis.places - expected)
    lobe = Lobe.around(offsets, inputs["quirks"], old.width, old.depth)
    levels, weights = lobe.levels(report.relative), report.powered / lobe.variance(old.noise)
    level = total(levels * weights) / (total(weights) + 1e-3)
    innovations = (levels - level) * weights.sqrt()
    slide, information = _slide(offsets, lobe, levels - level, weights, old)
    under_peak = (report.raw - report.peak).clamp(-60, 0) * mask
    has_floor = report.floor_support.clamp(max=1) / 2
    over_floor = (((report.raw - report.floor) * report.powered).clamp(min=-0.7) + 1).log() * has_floor
    # Asked for and not reported: under the radio's floor, not among its best, or merely lost.
    missing = inputs["asked"] * (1 - mask)
    smoothed = axis.smoothed(under_peak, 1 + old.width) / (axis.smoothed(mask, 1 + old.width) + 1e-3)
    roughness = (under_peak - (under_peak.roll(1, 1) + under_peak.roll(-1, 1)) / 2).abs()
    roughness = (roughness * mask * mask.roll(1, 1) * mask.roll(-1, 1)).clamp(max=3)
    per_beam = [
        over_floor,
        mask,
        mask * (under_peak / 1.5).exp(),
        under_peak / (old.depth + 2),
        (report.relative / 6).tanh(),
        (innovations / 2).tanh(),
        missing,
        (smoothed * mask / 3).exp() * mask,
        (fits.likelihood - fits.likelihood.amax(1, keepdim=True)) / 4,
        fits.misfit.log1p() / 2,
        (fits.level / 4).tanh(),
        lobe.quirks,
    ]
    summary = [
        over_floor.amax(1, keepdim=True),
        ((report.reference - report.floor).clamp(0, 60) + 1).log() * has_floor,
        report.heard,
        information.log1p() / 3,
        number.log1p() / 2,
        number / axis.size,
        total(missing).log1p() / 2,
        ((report.peak - report.reference) * report.has_powers / 5).tanh(),
        total(under_peak) / (number + 1e-3) / 8,
        (level / 4).tanh(),
        (total(innovations.square()) / (number + 1e-3)).sqrt().log1p(),
        total(roughness) / (number + 1),
        total((under_peak / 2).exp() * mask).log1p(),  # how many beams the lobe spans
    ]
    summary += [old.started, report.stepped, timing.is_label, timing.wraps]
    summary += [(timing.elapsed + 0.05).log(), (10 * timing.period).log() / 2]
    summary += [old.width.log(), old.depth / 10, old.noise]
    held, fresh = _faded(marks, timing.elapsed * timing.period)
    per_beam += mark_features(held, fresh, report.reference)
    new_held = torch.where(fresh > 0, torch.maximum(held, report.raw), report.raw)
    marks = torch.stack(
        [torch.where(report.powered > 0, new_held, held), torch.maximum(fresh, report.powered)], 2
    )
    return Evidence(fits, torch.stack(per_beam, 2), torch.cat(summary, 1), marks, slide)


def _slide(
    offsets: Tensor, lobe: Lobe, errors: Tensor, weights: Tensor, old: Estimate
) -> tuple[Tensor, Tensor]:
    """One Gauss-Newton step for the lobe's centre, and how much the readings tell of it.

    The belief has one value a beam. Under a lobe no wider than that, only this shows motion within a beam.
    """
    slopes = 8.686 * offsets / old.width * (1 - (0.2302585 * (lobe.plain - old.depth)).exp())  # dB a width
    slopes = slopes - total(slopes * weights) / (total(weights) + 1e-3)  # the level is unknown too
    information = total(slopes.square() * weights)
    return old.width * total(slopes * errors * weights) / (information + 3), information


def mark_features(held: Tensor, fresh: Tensor, level: Tensor) -> list[Tensor]:
    """They tell where another path was seen, or where the link was before a blockage."""
    return [((held - level) / 8).clamp(-1.5, 1.5) * (fresh > 0), fresh]


def prior_features(inputs: Tensors, axis: BeamAxis) -> Tensor:
    """(n, beams, 2) the site memory's prior and the sensors', as log odds against chance; 0 where silent."""
    return (torch.stack([inputs["site_prior"], inputs["sensor_prior"]], 2) * axis.size * 4).log1p() / 3


def _faded(marks: Tensor, seconds: Tensor) -> tuple[Tensor, Tensor]:
    """Freshness never quite reaches zero, which means that the beam was never measured."""
    held, fresh = marks.unbind(2)
    return held - HOLD_DECAY * seconds, (fresh * (-seconds / FRESH_SECONDS).exp()).clamp(min=1e-6) * (
        fresh > 0
    )


def _floor(raw: Tensor, mask: Tensor, old: Estimate) -> tuple[Tensor, Tensor]:
    """The running mean of the weaker readings, and its support. Only wide reports reach past the lobe."""
    number = total(mask)
    weaker = mask * (raw <= total(raw * mask) / (number + 1e-6) + 0.01) * (number > 7)
    support = old.floor_support + total(weaker)
    return old.floor + total((raw - old.floor) * weaker) / support.clamp(min=1), support.clamp(max=40)
