"""The filter's network: a ResNet across the beams and an LSTM through time, around a Bayes filter.

    predict:  prior(j) = (1 - e) sum_i belief(i) K(j - i - travel) + e / beams
    update:   belief(j) ∝ prior(j)^a exp(ResNet(report)(j))

The LSTM sets the travel, the blur K and the chance e of a jump. No weight depends on the number of beams.
Time is counted in report periods and direction in beams, in the filter's order.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from beam_tracking_ros.networks.layers import Tensors
from beam_tracking_ros.networks.tracker.beam_axis import BeamAxis
from beam_tracking_ros.networks.tracker.evidence import (
    EVIDENCE,
    SUMMARY,
    quirks_at,
    read_report,
    reading_variance,
)
from beam_tracking_ros.tracking.filter.interface import KNOTS, Estimate, Habits, Timing, lobe_loss

CHANNELS, HIDDEN, HEAD = 24, 64, 16
TRAIL = 4  # learnt features of each beam that travel with the link
DILATIONS = (1, 2, 4)
HINTS = 3  # rates that the site and GNSS suggest: geometric, learnt, and usual
MARKS = 2  # the strongest recent reading of each beam, and how fresh its last probe is
_OWN = len(Estimate._fields)
STATE_SIZES = [_OWN, 1, HINTS, 2 * HIDDEN]  # the estimate, the acceleration, the last hints, the LSTM


class FilterState(NamedTuple):
    """All zero before a drive begins."""

    belief: Tensor  # (n, beams)
    marks: Tensor  # (n, beams, MARKS)
    trail: Tensor  # (n, beams, TRAIL)
    estimate: Estimate
    acceleration: Tensor
    hints: Tensor
    hidden: Tensor
    cell: Tensor

    @classmethod
    def unpacked(cls, inputs: Tensors) -> "FilterState":
        belief, marks, trail = inputs["per_beam"].split([1, MARKS, TRAIL], 2)
        own, acceleration, hints, lstm = inputs["state"].split(STATE_SIZES, 1)
        estimate = Estimate(*own.split(1, 1))
        fresh = (estimate.width == 0).float()
        estimate = estimate._replace(
            width=estimate.width + 2 * fresh,
            depth=estimate.depth + 10 * fresh,
            noise=estimate.noise + fresh / 2,
        )
        belief = belief[:, :, 0] + 1e-9
        return cls(
            belief / belief.sum(1, keepdim=True),
            marks,
            trail,
            estimate,
            acceleration,
            hints,
            *lstm.split(HIDDEN, 1),
        )

    def travel(self, lead: Tensor) -> Tensor:
        """Beams gone in `lead` periods. An acceleration is trusted less the further ahead it reaches."""
        return lead * (self.estimate.rate + self.acceleration * lead / (2 + 0.3 * lead))


def _signed_log(values: Tensor) -> Tensor:
    return values.sign() * values.abs().log1p()


def _prior_features(inputs: Tensors, axis: BeamAxis) -> Tensor:
    """(n, beams, 2) the site memory's prior and the sensors', as log odds against chance; 0 where silent."""
    return (torch.stack([inputs["site_prior"], inputs["sensor_prior"]], 2) * axis.size * 4).log1p() / 3


class Prediction(nn.Module):
    """Carries the belief forward in time."""

    spans: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.controls = nn.Linear(HIDDEN, 7)
        self.register_buffer("spans", torch.tensor([[0.5, 1.6, 5.0]]), persistent=False)
        nn.init.zeros_(self.controls.weight)
        self.controls.bias.data = torch.tensor([-0.5, -1.0, 0.5, 1.0, 0.5, -1.0, -5.0])

    def forward(self, belief: Tensor, hidden: Tensor, lead: Tensor, travel: Tensor, axis: BeamAxis) -> Tensor:
        drift, slip, growth, shares, jump = self.controls(hidden).clamp(-12, 4).split([1, 1, 1, 3, 1], 1)
        blur = (drift + (0.4 + growth.sigmoid()) * (lead + 1e-3).log()).exp() + slip.exp() * travel.abs()
        # Three boxes of growing width make a kernel with heavy tails.
        boxes = axis.box_means(belief, travel, 1 + blur * self.spans)
        moved = (shares.softmax(1)[:, None] @ boxes)[:, 0].clamp(min=0)
        moved = moved + (jump.exp() * lead + 1e-4) / axis.size
        return moved / moved.sum(1, keepdim=True)


class Update(nn.Module):
    """Takes one report into the state."""

    def __init__(self, prediction: Prediction) -> None:
        super().__init__()
        self.prediction = prediction
        scalars = SUMMARY + 9
        self.steering = nn.Linear(HIDDEN + scalars, 48)
        self.modulation = nn.Linear(48, 2 * CHANNELS + 2)
        self.entry = nn.Linear(EVIDENCE + 6 + MARKS + TRAIL, CHANNELS)
        self.blocks = nn.ModuleList(nn.Linear(3 * CHANNELS, CHANNELS) for _ in DILATIONS)
        self.exit = nn.Linear(CHANNELS, 1 + TRAIL)
        self.digest = nn.Linear(scalars + 2 * CHANNELS + 18 + 4 * HINTS + 7, 96)
        self.lstm = nn.Linear(96 + HIDDEN, 4 * HIDDEN)
        self.gain_sizes = [2, HINTS, HINTS, HINTS + 2, 2, 2, 3, 3]
        self.gains = nn.Linear(96 + HIDDEN, sum(self.gain_sizes))
        for layer in (self.modulation, self.exit, self.gains):
            layer.weight.data *= 0.1
            nn.init.zeros_(layer.bias)

    def forward(self, inputs: Tensors) -> Tensors:
        state, timing = FilterState.unpacked(inputs), Timing(*inputs["timing"].split(1, 1))
        axis = BeamAxis.of(state.belief, timing.wraps)
        old, travel = Estimate(*(each.detach() for each in state.estimate)), state.travel(timing.elapsed)
        prior = self.prediction(state.belief, state.hidden, timing.elapsed, travel, axis)
        expected = state.estimate.centre + travel
        with torch.no_grad():
            report = read_report(inputs, old, expected, state.marks, timing, axis)
            hinted = _prior_features(inputs, axis)
            scalars = torch.cat(
                [
                    report.summary, old.started, report.stepped, timing.is_label, timing.wraps,
                    (timing.elapsed + 0.05).log(), (10 * timing.period).log() / 2, old.width.log(),
                    old.depth / 10, old.noise,
                ], 1,
            )  # fmt: skip
        log_prior = prior.log()
        offsets = axis.shortest(axis.places - expected.detach()) / (old.width + 1)
        own = torch.stack(
            [log_prior / 5 + 1, prior.sqrt() * 2, (offsets / 2).tanh(), axis.edge(old.width + 1)], 2
        )
        features = torch.cat(
            [report.evidence, report.marks_seen, hinted, own, axis.moved(state.trail, travel)], 2
        )

        steering = self.modulation(self.steering(torch.cat([state.hidden, scalars], 1)).relu())
        scale, bias, keep, fit = steering.split([CHANNELS, CHANNELS, 1, 1], 1)
        x = torch.addcmul(bias[:, None], self.entry(features), 1 + scale[:, None]).relu()
        for block, apart in zip(self.blocks, DILATIONS, strict=True):
            x = x + block(torch.cat([x.roll(apart, 1), x, x.roll(-apart, 1)], 2)).relu()
        learnt, trail = self.exit(x).split([1, TRAIL], 2)
        logits = (
            1.2 * (keep + 1.5).sigmoid() * log_prior
            + 3 * learnt[:, :, 0]
            + (fit - 1).sigmoid() * report.likelihood
        )
        belief = logits.softmax(1)

        mode = belief.argmax(1, keepdim=True).float()
        away = axis.shortest(axis.places - mode)
        near = belief / (1 + (away / (1.5 * old.width + 1.5)).square().square())
        certainty = near.sum(1, keepdim=True)
        shift = (near * away).sum(1, keepdim=True) / certainty
        spread = ((near * (away - shift).square()).sum(1, keepdim=True) / certainty + 0.01).sqrt()
        centre = mode + shift
        # Before the filter knew where the link was, a change of its guess is no motion.
        surprise = axis.shortest(centre - expected) * old.certainty
        implied = (near * report.implied_levels).sum(1, keepdim=True).detach() / certainty.detach()
        hints, ahead, habits = _hints(inputs["habits"], centre.detach(), old.rate, axis)

        rate, width = state.estimate.rate, old.width
        pooled = torch.stack([belief, report.mask / (report.count + 1e-3)], 1) @ x
        agreement = (torch.stack([belief, belief * (away - shift) / spread], 1) @ hinted).flatten(1)
        seen = [
            _signed_log(torch.cat([3 * surprise, 5 * rate, 30 * state.acceleration, implied], 1)),
            (2 * torch.cat([surprise, rate], 1) / width).abs().log1p(), surprise.tanh() * (3 * rate).tanh(),
            spread.log(), (spread / width).log(), certainty, (1.001 - certainty).log() / 3,
            (belief * axis.edge(width + 1)).sum(1, keepdim=True) * (5 * rate).tanh(),
            agreement, hinted.amax(1), _signed_log(5 * (hints - rate)) * (5 * rate).tanh(), (5 * (hints - rate)).abs().log1p(),
            (5 * hints).abs().log1p(), (3 * (hints - rate)).tanh() * surprise.tanh(), habits,
        ]  # fmt: skip
        digest = self.digest(torch.cat([scalars, pooled.flatten(1), *seen], 1)).relu()
        admit, forget, show, fresh = self.lstm(torch.cat([digest, state.hidden], 1)).split(HIDDEN, 1)
        cell = (forget + 1.5).sigmoid() * state.cell + admit.sigmoid() * fresh.tanh()
        hidden = show.sigmoid() * cell.tanh()

        gains = self.gains(torch.cat([digest, hidden], 1)).split(self.gain_sizes, 1)
        correct, towards, follow, bend, decay, relevel, lobe, revise = gains
        correct = (correct - 1.5).sigmoid() * surprise / timing.elapsed.clamp(min=1)
        changes = (hints - state.hints) * (state.hints != 0)
        rate = rate + state.acceleration * timing.elapsed.clamp(max=2)
        rate = rate * (decay[:, :1] + 4).sigmoid() + 1.3 * correct[:, :1]
        rate = rate + ((towards - 3).sigmoid() * (hints - rate) + (follow - 2).sigmoid() * changes).sum(
            1, keepdim=True
        )
        bends = torch.cat([ahead, 0.3 * correct[:, 1:], 0.1 * rate], 1)
        acceleration = (decay[:, 1:] - 1).sigmoid() * state.acceleration + (bend.tanh() * bends).sum(
            1, keepdim=True
        )
        # The level follows the fitted lobe, and is at least about the strongest reading.
        level = relevel[:, :1].sigmoid() * implied
        level = report.reference + report.has_powers * (
            level + relevel[:, 1:].sigmoid() * (report.peak - level).relu()
        )
        # A few probes cannot show the lobe's shape, so the estimates from the last sweep must be able to last.
        width, depth, noise = lobe.split(1, 1)
        guesses = [
            2 * (4 * (width / 4).tanh()).exp() + 0.2,
            30 * (depth - 0.7).sigmoid() + 0.1,
            2.5 * (noise - 1.4).sigmoid() + 0.02,
        ]
        earlier = torch.cat([state.estimate.width, state.estimate.depth, state.estimate.noise], 1)
        share = 1 - old.started * (1 - (revise - 1).sigmoid())
        width, depth, noise = (earlier + share * (torch.cat(guesses, 1) - earlier)).split(1, 1)
        limit = axis.size / 4
        estimate = Estimate(
            started=torch.maximum(old.started, report.heard),
            centre=axis.inside(centre + 0.5) - 0.5,
            moved=axis.shortest(centre - old.centre),
            rate=torch.maximum(torch.minimum(rate, limit), -limit),
            certainty=certainty,
            level=level,
            width=width,
            depth=depth,
            noise=noise,
            floor=report.floor,
            floor_support=report.floor_support,
            stepped=report.stepped,
        )
        with torch.no_grad():
            offsets = axis.shortest(axis.places - centre)
            quirks, bins, within = quirks_at(inputs["quirks"], offsets / estimate.width, estimate.depth)
            plain = lobe_loss(offsets, estimate.width, estimate.depth, torch)
            misses, weights = (
                report.readings + plain - quirks,
                report.mask / reading_variance(plain, estimate.noise),
            )
            # The level is not known exactly, so a reading tells only against the others of its report.
            shared = (misses * weights).sum(1, keepdim=True) + level - report.reference
            misses = misses - shared / (weights.sum(1, keepdim=True) + 1)
            comparable = report.mask * within * (certainty > 0.8) * report.has_powers
        return {
            "next_per_beam": torch.cat([belief[:, :, None], report.marks, trail.tanh()], 2),
            "next_state": torch.cat(
                [*estimate, acceleration.clamp(-2, 2), hints, hidden, cell.clamp(-8, 8)], 1
            ),
            "belief": belief,
            "heard": report.heard,
            "residuals": misses.clamp(-2, 2),
            "offset_bins": bins,
            "comparable": comparable,
        }


def _hints(fields: Tensor, centre: Tensor, rate: Tensor, axis: BeamAxis) -> tuple[Tensor, Tensor, Tensor]:
    """The suggested rates at the link (n, HINTS), their change a period along its way, and the other habits."""
    places = torch.cat([centre + rate / 2, centre + 3.5 * rate], 1) * (KNOTS - 1) / (axis.size - 1)
    knots = torch.ones_like(fields[:1, :, 0]).cumsum(1) - 1
    weights = (1 - (places.clamp(0, KNOTS - 1)[:, :, None] - knots).abs()).clamp(min=0)
    habits: Any = Habits(*(weights @ fields).split(1, 2))
    # The way that the link goes; before it has moved, the way that most went here.
    rising = (10 * rate[:, None] + 3 * (habits.rising_support - habits.falling_support)).sigmoid()
    usual = rising * habits.rising_rate + (1 - rising) * habits.falling_rate
    here, there = torch.cat([habits.geometric_rate, habits.learnt_rate, usual], 2).clamp(-20, 20).unbind(1)
    others = [
        habits.has_geometry, habits.learnt_support, rising * habits.rising_support + (1 - rising) * habits.falling_support,
        (habits.rising_support - habits.falling_support).abs(), (3 * habits.level_slope * rate[:, None]).tanh(), 3 * habits.blockage,
    ]  # fmt: skip
    return here, (there - here) / 3, torch.cat([torch.cat(others, 2)[:, 0], 3 * habits.blockage[:, 1]], 1)


class Outlook(nn.Module):
    """From the state to each beam's chance of being best and its expected loss, `leads` periods later."""

    def __init__(self, prediction: Prediction) -> None:
        super().__init__()
        self.prediction = prediction
        self.steering = nn.Linear(HIDDEN + 4, 32)
        self.modulation = nn.Linear(32, 2 * HEAD + 3)
        self.entry = nn.Linear(9 + MARKS, HEAD)
        self.middle = nn.Linear(HEAD, HEAD)
        self.exit = nn.Linear(HEAD, 2)
        for layer in (self.modulation, self.exit):
            layer.weight.data *= 0.1
            nn.init.zeros_(layer.bias)

    def forward(self, inputs: Tensors) -> Tensors:
        """The priors are those of the first lead. Gives "logits" and "losses" (dB), each (n, leads, beams)."""
        leads, first = inputs["leads"], FilterState.unpacked(inputs)
        count = leads.shape[1]

        def each_lead(tensor: Tensor) -> Tensor:
            return tensor[:, None].expand(-1, count, *[-1] * (tensor.dim() - 1)).flatten(0, 1)

        travels, own = first.travel(leads), first.estimate
        wraps = inputs["wraps"]
        hinted = _prior_features(inputs, BeamAxis.of(first.belief, wraps))
        axis, lead, travel = (
            BeamAxis.of(first.belief, each_lead(wraps)),
            leads.reshape(-1, 1),
            travels.reshape(-1, 1),
        )
        hidden, width, depth = (
            each_lead(first.hidden),
            each_lead(own.width).detach(),
            each_lead(own.depth).detach(),
        )
        chances = self.prediction(each_lead(first.belief), hidden, lead, travel, axis)
        offsets = axis.shortest(axis.places - each_lead(own.centre) - travel)
        plain = (lobe_loss(offsets, width, depth, torch) + 0.3).log()
        with torch.no_grad():
            quirks = quirks_at(each_lead(inputs["quirks"]), offsets / width, depth)[0]
            hinted = axis.moved(each_lead(hinted), (travels - travels[:, :1]).reshape(-1, 1))
            held = ((first.marks[:, :, 0] - own.level) / 8).clamp(-1.5, 1.5) * (first.marks[:, :, 1] > 0)
            marks = each_lead(torch.stack([held, first.marks[:, :, 1]], 2))
            covered = axis.box_means(chances, torch.zeros_like(width), 1 + 1.5 * width)[:, 0] * (
                1 + 1.5 * width
            )
        logs = chances.log()
        features = [
            logs / 5 + 1, 2 * chances.sqrt(), plain, (offsets / (width + 1) * (5 * travel).tanh()).tanh(),
            2 * quirks, axis.edge(width + 1).abs(), (covered.clamp(min=0) + 1e-3).log() / 3,
        ]  # fmt: skip
        scalars = [(lead + 0.3).log(), (lead - each_lead(leads[:, :1]) + 1).log(), width.log(), depth / 10]
        steering = self.modulation(self.steering(torch.cat([hidden, *scalars], 1)).relu())
        scale, bias, sharpen, follow, lift = steering.split([HEAD, HEAD, 1, 1, 1], 1)
        x = self.entry(torch.cat([torch.stack(features, 2), hinted, marks], 2))
        x = torch.addcmul(bias[:, None], x, 1 + scale[:, None]).relu()
        likelier, costlier = self.exit(x + self.middle(x).relu()).unbind(2)
        logits = 2 * sharpen.sigmoid() * logs + 3 * likelier
        losses = ((follow + 1).sigmoid() * plain + lift + 2 * costlier).clamp(-5, 4).exp()
        return {
            "logits": logits.reshape(-1, count, logs.shape[1]),
            "losses": losses.reshape(-1, count, logs.shape[1]),
        }


class FilterNetwork(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        prediction = Prediction()
        self.update, self.outlook = Update(prediction), Outlook(prediction)
