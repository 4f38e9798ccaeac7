"""The filter's update step: one report goes into the state."""

import torch
from torch import Tensor, nn

from beam_tracking_ros.networks.layers import Tensors
from beam_tracking_ros.networks.tracker.filter.beam_axis import BeamAxis, dot, highest, total
from beam_tracking_ros.networks.tracker.filter.evidence import (
    EVIDENCE,
    SUMMARY,
    Evidence,
    Readings,
    prior_features,
    weigh_report,
)
from beam_tracking_ros.networks.tracker.filter.features import Feature, Features, joined, log, log1p, tanh
from beam_tracking_ros.networks.tracker.filter.gates import GATES, Gates
from beam_tracking_ros.networks.tracker.filter.lobes import Lobe
from beam_tracking_ros.networks.tracker.filter.motion import Hints, Peak, next_motion
from beam_tracking_ros.networks.tracker.filter.prediction import Prediction
from beam_tracking_ros.networks.tracker.filter.state import HIDDEN, HINTS, TRAIL, FilterState
from beam_tracking_ros.tracking.filter.interface import Estimate, Timing

CHANNELS, DILATIONS = 24, (1, 2, 4)  # of the ResNet
DIGEST = 96  # features that the LSTM reads


class Update(nn.Module):
    def __init__(self, prediction: Prediction) -> None:
        super().__init__()
        self.prediction = prediction
        self.steering = nn.Linear(HIDDEN + SUMMARY, 48)
        self.modulation = nn.Linear(48, 2 * CHANNELS + 2)
        self.entry = nn.Linear(EVIDENCE + 6 + TRAIL, CHANNELS)
        self.blocks = nn.ModuleList(nn.Linear(3 * CHANNELS, CHANNELS) for _ in DILATIONS)
        self.exit = nn.Linear(CHANNELS, 1 + TRAIL)
        self.digest = nn.Linear(SUMMARY + 2 * CHANNELS + 20 + 4 * HINTS + 7, DIGEST)
        self.lstm = nn.Linear(DIGEST + HIDDEN, 4 * HIDDEN)
        self.gains = nn.Linear(DIGEST + HIDDEN, GATES)
        for layer in (self.modulation, self.exit, self.gains):  # so that it starts as a plain Bayes filter
            layer.weight.data *= 0.1
            nn.init.zeros_(layer.bias)

    def forward(self, inputs: Tensors) -> Tensors:
        state = FilterState.unpacked(inputs["per_beam"], inputs["state"][:, None])
        timing = Timing(*inputs["timing"][:, None].split(1, 2))
        axis = BeamAxis.of(inputs["per_beam"], timing.wraps)
        old, travel = Estimate(*(each.detach() for each in state.estimate)), state.travel(timing.elapsed)
        prior = self.prediction(state.belief, state.hidden, timing.elapsed, travel, axis)
        expected = state.estimate.centre + travel
        with torch.no_grad():
            report = Readings.of(inputs["readings"][:, None], timing.is_label, old, state.fresh)
            evidence = weigh_report(inputs, report, old, expected.detach(), state, timing, axis)
            priors, edge = prior_features(inputs, axis), axis.edge(old.width + 1)

        features = [*evidence.per_beam, priors, Feature(prior.log() + 5) / 5, Feature(prior.sqrt()) * 2]
        features += [tanh(evidence.offsets / (old.width + 1), 1 / 2), edge, axis.moved(state.trail, travel)]
        belief, channels, trail = self._resnet(joined(features, -2), prior, evidence, state.hidden, axis)

        peak = Peak.of(belief, old.width, axis)
        # Before the filter knew where the link was, a change of its guess is no motion.
        beyond = axis.shortest(peak.centre - expected)
        surprise, finer = beyond * old.certainty, (evidence.slide - beyond).clamp(-1, 1)
        implied = dot(evidence.fits.level, peak.weights).detach()
        hints = Hints.at(inputs["habits"], peak.centre.detach(), old.rate, axis)
        pooled = [belief @ channels, report.mask / (report.number + 1e-3) @ channels]
        seen = _digested(state, belief, peak, surprise, implied, priors, hints, edge)
        seen += [Feature(finer.abs()) * 2, Feature(finer * (5 * old.rate).tanh()) * 2]
        digest = self.digest(torch.cat([evidence.summary, *pooled, joined(seen, -1)], 2)).relu()
        hidden, cell = self._lstm(digest, state)

        gates = Gates.of(self.gains(torch.cat([digest, hidden], 2)))
        finer = finer * gates.refine * old.certainty
        centre = peak.centre + finer
        rate, acceleration = next_motion(state, gates, surprise + finer, hints, timing.elapsed, axis)
        width, depth, noise = _next_lobe(state.estimate, gates)
        estimate = Estimate(
            started=torch.maximum(old.started, report.heard),
            centre=axis.inside(centre + 0.5) - 0.5,
            moved=axis.shortest(centre - old.centre),
            rate=rate,
            certainty=peak.certainty,
            level=_next_level(report, implied, gates),
            width=width,
            depth=depth,
            noise=noise,
            floor=report.floor,
            floor_support=report.floor_support,
            stepped=report.stepped,
        )
        marks = evidence.held, evidence.fresh
        after = FilterState(belief, *marks, trail, estimate, acceleration, hints.rates, hidden, cell)
        told = {"belief": belief, "heard": report.heard} | _lessons(report, inputs, centre, estimate, axis)
        return after.packed() | {name: tensor.flatten(1) for name, tensor in told.items()}

    def _resnet(
        self, features: Tensor, prior: Tensor, evidence: Evidence, hidden: Tensor, axis: BeamAxis
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The new belief, the last layer (n, beams, CHANNELS), and the trail. The LSTM steers the first."""
        steering = self.modulation(self.steering(torch.cat([hidden, evidence.summary], 2)).relu())
        scale, bias, keep, fit = steering.split([CHANNELS, CHANNELS, 1, 1], 2)
        channels = first = (self.entry(features.transpose(1, 2)) * (1 + scale) + bias).relu()
        taps = axis.beside([side * apart for apart in DILATIONS for side in (-1, 0, 1)]).t().split(3, 1)
        for block, neighbours in zip(self.blocks, taps, strict=True):
            around = channels[:, neighbours.contiguous()].reshape(-1, 3 * CHANNELS)
            channels = channels + block(around).relu().view_as(first)
        learnt, trail = self.exit(channels).transpose(1, 2).split([1, TRAIL], 1)
        likelihood = 3 * learnt + (fit - 1).sigmoid() * evidence.fits.likelihood
        return (1.2 * (keep + 1.5).sigmoid() * prior.log() + likelihood).softmax(2), channels, trail.tanh()

    def _lstm(self, digest: Tensor, state: FilterState) -> tuple[Tensor, Tensor]:
        admit, forget, show, fresh = self.lstm(torch.cat([digest, state.hidden], 2)).split(HIDDEN, 2)
        cell = (forget + 1.5).sigmoid() * state.cell + admit.sigmoid() * fresh.tanh()
        return show.sigmoid() * cell.tanh(), cell.clamp(-8, 8)  # it must stay in range over hours


def _digested(
    state: FilterState,
    belief: Tensor,
    peak: Peak,
    surprise: Tensor,
    implied: Tensor,
    priors: Tensor,
    hints: Hints,
    edge: Tensor,
) -> Features:
    """What the LSTM is told of the update. Signs count against the direction of travel."""
    rate, width = state.estimate.rate, state.estimate.width.detach()
    forwards, disagreements = (5 * rate).tanh(), 5 * (hints.rates - rate)
    changes = torch.cat([surprise, rate, state.acceleration, implied], 2) * rate.new_tensor([3, 5, 30, 1])
    return [
        _signed_log(changes),
        log1p(torch.cat([surprise, rate], 2).abs() / width, 2),
        surprise.tanh() * (3 * rate).tanh(),
        log(peak.spread),
        log(peak.spread / width),
        peak.certainty,
        log(peak.certainty, -1, 1.001) / 3,
        dot(belief, edge) * forwards,  # it is about to leave the sector
        # How well each prior agrees with the belief, and to which side of it it lies.
        dot(belief, priors),
        dot(belief * peak.offsets, priors) / peak.spread,
        highest(priors).transpose(1, 2),
        _signed_log(disagreements) * forwards,
        disagreements.abs().log1p(),
        log1p(hints.rates.abs(), 5),
        (0.6 * disagreements).tanh() * surprise.tanh(),  # a hint foresaw the surprise
        *hints.context,
    ]


def _signed_log(values: Tensor) -> Tensor:
    return values.sign() * values.abs().log1p()


def _next_level(report: Readings, implied: Tensor, gates: Gates) -> Tensor:
    """The level follows the fitted lobe, and is at least about the strongest reading."""
    change = gates.follow_level * implied
    change = change + gates.raise_level * (report.peak - report.reference - change).relu()
    return report.reference + report.has_powers * change


def _next_lobe(old: Estimate, gates: Gates) -> tuple[Tensor, ...]:
    """Width, depth and noise. A few probes cannot show them, so what a sweep showed must be able to last."""
    guesses = torch.cat([(4 * (gates.width / 4).tanh()).exp(), gates.depth_and_noise], 2)
    guesses = guesses * guesses.new_tensor([2, 30, 2.5]) + guesses.new_tensor([0.2, 0.1, 0.02])
    earlier = torch.cat([old.width, old.depth, old.noise], 2)
    return (guesses + old.started.detach() * (1 - gates.revise) * (earlier - guesses)).split(1, 2)


@torch.no_grad()
def _lessons(
    report: Readings, inputs: Tensors, centre: Tensor, estimate: Estimate, axis: BeamAxis
) -> Tensors:
    """For the site memory: what the lobe and the known quirks leave unexplained of each reading."""
    lobe = Lobe.at(axis.places, centre, inputs["quirks"], estimate, axis)
    levels, weights = lobe.levels(report.relative), report.mask / lobe.variance(estimate.noise)
    # The level is not known exactly, so a reading tells only against the others of its report.
    level = (dot(levels, weights) + estimate.level - report.reference) / (total(weights) + 1)
    comparable = report.powered * lobe.within * (estimate.certainty > 0.8)
    return {"residuals": (levels - level).clamp(-2, 2), "offset_bins": lobe.bins, "comparable": comparable}
