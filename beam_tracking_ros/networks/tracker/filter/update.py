"""The filter's update step: one report goes into the state."""

import torch
from torch import Tensor, nn

from beam_tracking_ros.networks.layers import Tensors
from beam_tracking_ros.networks.tracker.filter.beam_axis import BeamAxis, total
from beam_tracking_ros.networks.tracker.filter.evidence import (
    EVIDENCE,
    SUMMARY,
    Evidence,
    Readings,
    prior_features,
    weigh_report,
)
from beam_tracking_ros.networks.tracker.filter.lobes import Lobe
from beam_tracking_ros.networks.tracker.filter.motion import MOTION_GAINS, Hints, Peak, next_motion
from beam_tracking_ros.networks.tracker.filter.prediction import Prediction
from beam_tracking_ros.networks.tracker.filter.state import HIDDEN, HINTS, TRAIL, FilterState
from beam_tracking_ros.tracking.filter.interface import Estimate, Timing

CHANNELS, DILATIONS = 24, (1, 2, 4)  # of the ResNet
DIGEST = 96  # features that the LSTM reads
GAINS = [*MOTION_GAINS, 1, 2, 3, 3]  # then the centre's, the level's, and those of `_next_lobe`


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
        self.gains = nn.Linear(DIGEST + HIDDEN, sum(GAINS))
        for layer in (self.modulation, self.exit, self.gains):  # so that it starts as a plain Bayes filter
            layer.weight.data *= 0.1
            nn.init.zeros_(layer.bias)

    def forward(self, inputs: Tensors) -> Tensors:
        state, timing = FilterState.unpacked(inputs), Timing(*inputs["timing"].split(1, 1))
        axis = BeamAxis.of(state.belief, timing.wraps)
        old, travel = Estimate(*(each.detach() for each in state.estimate)), state.travel(timing.elapsed)
        prior = self.prediction(state.belief, state.hidden, timing.elapsed, travel, axis)
        expected = state.estimate.centre + travel
        with torch.no_grad():
            report = Readings.of(inputs["readings"], timing.is_label, old, state.marks)
            evidence = weigh_report(inputs, report, old, expected, state.marks, timing, axis)
            priors = prior_features(inputs, axis)

        offsets = axis.shortest(axis.places - expected.detach()) / (old.width + 1)
        own = [prior.log() / 5 + 1, prior.sqrt() * 2, (offsets / 2).tanh(), axis.edge(old.width + 1)]
        features = [evidence.per_beam, priors, torch.stack(own, 2), axis.moved(state.trail, travel)]
        belief, channels, trail = self._resnet(torch.cat(features, 2), prior, evidence, state.hidden)

        peak = Peak.of(belief, old.width, axis)
        # Before the filter knew where the link was, a change of its guess is no motion.
        beyond = axis.shortest(peak.centre - expected)
        surprise, finer = beyond * old.certainty, (evidence.slide - beyond).clamp(-1, 1)
        implied = (total(peak.weights * evidence.fits.level) / peak.certainty).detach()
        hints = Hints.at(inputs["habits"], peak.centre.detach(), old.rate, axis)
        pooled = torch.stack([belief, report.mask / (report.number + 1e-3)], 1) @ channels
        seen = _digested(state, belief, peak, surprise, implied, priors, hints, axis)
        seen += [2 * finer.abs(), 2 * finer * (5 * old.rate).tanh()]
        digest = self.digest(torch.cat([evidence.summary, pooled.flatten(1), *seen], 1)).relu()
        hidden, cell = self._lstm(digest, state)

        *motion, refine, level, lobe, revise = self.gains(torch.cat([digest, hidden], 1)).split(GAINS, 1)
        finer = finer * (refine - 1).sigmoid() * old.certainty
        centre = peak.centre + finer
        rate, acceleration = next_motion(state, motion, surprise + finer, hints, timing.elapsed, axis)
        width, depth, noise = _next_lobe(state.estimate, lobe, revise)
        estimate = Estimate(
            started=torch.maximum(old.started, report.heard),
            centre=axis.inside(centre + 0.5) - 0.5,
            moved=axis.shortest(centre - old.centre),
            rate=rate,
            certainty=peak.certainty,
            level=_next_level(report, implied, level.sigmoid()),
            width=width,
            depth=depth,
            noise=noise,
            floor=report.floor,
            floor_support=report.floor_support,
            stepped=report.stepped,
        )
        after = FilterState(belief, evidence.marks, trail, estimate, acceleration, hints.rates, hidden, cell)
        lessons = _lessons(report, inputs["quirks"], centre, estimate, axis)
        return after.packed() | {"belief": belief, "heard": report.heard} | lessons

    def _resnet(
        self, features: Tensor, prior: Tensor, evidence: Evidence, hidden: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The new belief, the last layer's channels, and the trail. The LSTM steers the first layer."""
        steering = self.modulation(self.steering(torch.cat([hidden, evidence.summary], 1)).relu())
        scale, bias, keep, fit = steering.split([CHANNELS, CHANNELS, 1, 1], 1)
        channels = torch.addcmul(bias[:, None], self.entry(features), 1 + scale[:, None]).relu()
        for block, apart in zip(self.blocks, DILATIONS, strict=True):
            neighbours = [channels.roll(apart, 1), channels, channels.roll(-apart, 1)]
            channels = channels + block(torch.cat(neighbours, 2)).relu()
        learnt, trail = self.exit(channels).split([1, TRAIL], 2)
        likelihood = 3 * learnt[:, :, 0] + (fit - 1).sigmoid() * evidence.fits.likelihood
        return (1.2 * (keep + 1.5).sigmoid() * prior.log() + likelihood).softmax(1), channels, trail.tanh()

    def _lstm(self, digest: Tensor, state: FilterState) -> tuple[Tensor, Tensor]:
        admit, forget, show, fresh = self.lstm(torch.cat([digest, state.hidden], 1)).split(HIDDEN, 1)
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
    axis: BeamAxis,
) -> list[Tensor]:
    """What the LSTM is told of the update. Signs count against the direction of travel."""
    rate, width = state.estimate.rate, state.estimate.width.detach()
    forwards, disagreements = (5 * rate).tanh(), 5 * (hints.rates - rate)
    return [
        _signed_log(torch.cat([3 * surprise, 5 * rate, 30 * state.acceleration, implied], 1)),
        (2 * torch.cat([surprise, rate], 1) / width).abs().log1p(),
        surprise.tanh() * (3 * rate).tanh(),
        peak.spread.log(),
        (peak.spread / width).log(),
        peak.certainty,
        (1.001 - peak.certainty).log() / 3,
        total(belief * axis.edge(width + 1)) * forwards,  # it is about to leave the sector
        # How well each prior agrees with the belief, and to which side of it it lies.
        (torch.stack([belief, belief * peak.offsets / peak.spread], 1) @ priors).flatten(1),
        priors.amax(1),
        _signed_log(disagreements) * forwards,
        disagreements.abs().log1p(),
        (5 * hints.rates).abs().log1p(),
        (0.6 * disagreements).tanh() * surprise.tanh(),  # a hint foresaw the surprise
        hints.context,
    ]


def _signed_log(values: Tensor) -> Tensor:
    return values.sign() * values.abs().log1p()


def _next_level(report: Readings, implied: Tensor, gains: Tensor) -> Tensor:
    """The level follows the fitted lobe, and is at least about the strongest reading."""
    change = gains[:, :1] * implied
    change = change + gains[:, 1:] * (report.peak - report.reference - change).relu()
    return report.reference + report.has_powers * change


def _next_lobe(old: Estimate, outputs: Tensor, revise: Tensor) -> tuple[Tensor, ...]:
    """Width, depth and noise. A few probes cannot show them, so what a sweep showed must be able to last."""
    width, depth, noise = outputs.split(1, 1)
    width = 2 * (4 * (width / 4).tanh()).exp() + 0.2
    guesses = torch.cat([width, 30 * (depth - 0.7).sigmoid() + 0.1, 2.5 * (noise - 1.4).sigmoid() + 0.02], 1)
    earlier = torch.cat([old.width, old.depth, old.noise], 1)
    share = 1 - old.started.detach() * (1 - (revise - 1).sigmoid())
    return (earlier + share * (guesses - earlier)).split(1, 1)


@torch.no_grad()
def _lessons(report: Readings, quirks: Tensor, centre: Tensor, estimate: Estimate, axis: BeamAxis) -> Tensors:
    """For the site memory: what the lobe and the known quirks leave unexplained of each reading."""
    lobe = Lobe.around(axis.shortest(axis.places - centre), quirks, estimate.width, estimate.depth)
    levels, weights = lobe.levels(report.relative), report.mask / lobe.variance(estimate.noise)
    # The level is not known exactly, so a reading tells only against the others of its report.
    level = (total(levels * weights) + estimate.level - report.reference) / (total(weights) + 1)
    comparable = report.powered * lobe.within * (estimate.certainty > 0.8)
    return {"residuals": (levels - level).clamp(-2, 2), "offset_bins": lobe.bins, "comparable": comparable}
