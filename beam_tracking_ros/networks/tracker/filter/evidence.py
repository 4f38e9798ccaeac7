"""What a report and the priors say of each beam. Nothing is learnt here, and the radio's offset drops out."""

from typing import NamedTuple

import torch
from torch import Tensor

from beam_tracking_ros.networks.layers import Tensors
from beam_tracking_ros.networks.tracker.filter.beam_axis import BeamAxis, dot, highest, total
from beam_tracking_ros.networks.tracker.filter.features import Feature, Features, joined, log, log1p, tanh
from beam_tracking_ros.networks.tracker.filter.lobes import Lobe, LobeFits, fit_lobes
from beam_tracking_ros.networks.tracker.filter.state import FilterState
from beam_tracking_ros.tracking.filter.interface import Estimate, Timing

EVIDENCE, SUMMARY = 14, 22  # features of each beam, and of the whole report
FITTED = 6  # the strongest readings, to which a lobe is fitted at every beam
HOLD_DECAY = 0.7  # dB/s by which a beam's strongest reading is forgotten
FRESH_SECONDS = 1.0


class Readings(NamedTuple):
    """One report. Tensors are zero where there is no reading."""

    raw: Tensor  # dB
    mask: Tensor  # 1 where there is a reading
    powered: Tensor  # and it is no bare label
    strongest: Tensor  # (n, 1, up to FITTED) beams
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
    def of(cls, reported: Tensor, is_label: Tensor, old: Estimate, fresh: Tensor) -> "Readings":
        unheard = reported.isnan()
        ranked, mask = reported.masked_fill(unheard, -1e4), (~unheard).float()
        raw, number = ranked * mask, total(mask)
        heard = number.clamp(max=1)
        has_powers = heard * (1 - is_label)
        powers, strongest = ranked.topk(ranked[..., :FITTED].shape[2], 2)
        peak, powered = highest(powers) * heard, mask * has_powers
        has_level = highest(fresh.sign()) * old.started
        reference = has_level * old.level + (1 - has_level) * peak
        relative = (raw - reference).clamp(-60, 60) * powered
        whole = (highest((raw - raw.round()).abs()) <= 1e-3).float()
        stepped = old.stepped + has_powers * (whole * torch.maximum(1 - has_level, old.stepped) - old.stepped)
        floor = _floor(raw, powered, old)
        return cls(
            raw,
            mask,
            powered,
            strongest,
            number,
            heard,
            has_powers,
            peak,
            reference,
            relative,
            stepped,
            *floor,
        )


class Evidence(NamedTuple):
    fits: LobeFits
    per_beam: Features  # EVIDENCE channels
    summary: Tensor  # (n, 1, SUMMARY)
    held: Tensor  # the next state's, like `fresh`
    fresh: Tensor
    offsets: Tensor  # of each beam from where the link was expected
    slide: Tensor  # beams by which the readings put the lobe beyond that place


def weigh_report(
    inputs: Tensors,
    report: Readings,
    old: Estimate,
    expected: Tensor,
    state: FilterState,
    timing: Timing,
    axis: BeamAxis,
) -> Evidence:
    """`expected` is where the link should be by now."""
    mask, number = report.mask, report.number
    fits = fit_lobes(inputs["quirks"], report.relative, report.powered, report.strongest, old, axis)
    lobe = Lobe.at(axis.places, expected, inputs["quirks"], old, axis)
    levels, weights = lobe.levels(report.relative), report.powered / lobe.variance(old.noise)
    level = _mean(levels, weights)
    innovations = (levels - level) * weights.sqrt()
    slide, information = _slide(lobe, levels - level, weights, old)
    under_peak = (report.raw - report.peak).clamp(-60, 0) * mask
    has_floor = report.floor_support.clamp(max=1)
    over_floor = ((report.raw - report.floor) * report.powered).clamp(min=-0.7) * has_floor
    # Asked for and not reported: under the radio's floor, not among its best, or merely lost.
    missing = inputs["asked"][:, None] * (1 - mask)
    smoothed, roughness = _among_neighbours(under_peak, mask, old.width + 1, axis)
    held, fresh = _faded(state, timing.elapsed * timing.period)
    per_beam: Features = [
        log1p(over_floor) / 2,
        mask,
        mask * (under_peak / 1.5).exp(),
        under_peak / (old.depth + 2),
        tanh(report.relative, 1 / 6),
        tanh(innovations, 1 / 2),
        missing,
        (smoothed / 3).exp() * mask,
        Feature(fits.likelihood - highest(fits.likelihood)) / 4,
        log1p(fits.misfit) / 2,
        tanh(fits.level, 1 / 4),
        lobe.quirks,
        *mark_features(held, fresh, report.reference),
    ]
    summary: Features = [
        log1p(highest(over_floor)) / 2,
        log1p((report.reference - report.floor).clamp(0, 60) * has_floor) / 2,
        report.heard,
        log1p(information) / 3,
        log1p(number) / 2,
        number / axis.size,
        log1p(total(missing)) / 2,
        tanh((report.peak - report.reference) * report.has_powers, 1 / 5),
        Feature(total(under_peak) / (number + 1e-3)) / 8,
        tanh(level, 1 / 4),
        log1p((dot(innovations, innovations) / (number + 1e-3)).sqrt()),
        total(roughness) / (number + 1),
        log1p(dot((under_peak / 2).exp(), mask)),  # how many beams the lobe spans
    ]
    summary += [old.started, report.stepped, timing.is_label, timing.wraps]
    summary += [log(timing.elapsed, plus=0.05), log(timing.period, 10) / 2]
    summary += [log(old.width), Feature(old.depth) / 10, old.noise]
    new_held = torch.maximum(torch.where(fresh > 0, held, report.raw), report.raw)
    held, fresh = held + report.powered * (new_held - held), torch.maximum(fresh, report.powered)
    return Evidence(fits, per_beam, joined(summary, -1), held, fresh, lobe.offsets, slide)


def _mean(values: Tensor, weights: Tensor) -> Tensor:
    return dot(values, weights) / (total(weights) + 1e-3)


def _slide(lobe: Lobe, errors: Tensor, weights: Tensor, old: Estimate) -> tuple[Tensor, Tensor]:
    """One Gauss-Newton step for the lobe's centre, and how much the readings tell of it.

    The belief has one value a beam. Under a lobe no wider than that, only this shows motion within a beam.
    """
    slopes = (
        lobe.offsets / old.width * 8.686 * (1 - (0.2302585 * (lobe.plain - old.depth)).exp())
    )  # dB a width
    slopes = slopes - _mean(slopes, weights)  # the level is unknown too
    information = dot(slopes, slopes * weights)
    return old.width * dot(errors, slopes * weights) / (information + 3), information


def _among_neighbours(values: Tensor, mask: Tensor, width: Tensor, axis: BeamAxis) -> tuple[Tensor, Tensor]:
    """The mean of the readings within `width`, and each one's distance from that of the two beside it."""
    both = torch.cat([values, mask], 1)
    sums, counts = axis.box_sums(both, torch.cat([width, width], 1)).split(1, 1)
    between, present = both[:, :, axis.beside([-1, 1])].mean(2).split(1, 1)
    return sums / (counts + 1e-3 * width), ((values - between).abs() * mask * present.floor()).clamp(max=3)


def mark_features(held: Tensor, fresh: Tensor, level: Tensor) -> Features:
    """They tell where another path was seen, or where the link was before a blockage."""
    return [Feature((held - level).clamp(-12, 12) * fresh.sign()) / 8, fresh]


def prior_features(inputs: Tensors, axis: BeamAxis) -> Tensor:
    """(n, 2, beams) the site memory's prior and the sensors', as log odds against chance; 0 where silent."""
    return (torch.stack([inputs["site_prior"], inputs["sensor_prior"]], 1) * (4 * axis.size)).log1p() / 3


def _faded(state: FilterState, seconds: Tensor) -> tuple[Tensor, Tensor]:
    """Freshness never quite reaches zero, which means that the beam was never measured."""
    fresh = (state.fresh * (seconds / -FRESH_SECONDS).exp()).clamp(min=1e-6) * state.fresh.sign()
    return state.held - HOLD_DECAY * seconds, fresh


def _floor(raw: Tensor, mask: Tensor, old: Estimate) -> tuple[Tensor, Tensor]:
    """The running mean of the weaker readings, and its support. Only wide reports reach past the lobe."""
    number = total(mask)
    weaker = mask * ((raw <= dot(raw, mask) / (number + 1e-6) + 0.01) & (number > 7))
    support = old.floor_support + total(weaker)
    return old.floor + dot(raw - old.floor, weaker) / support.clamp(min=1), support.clamp(max=40)
