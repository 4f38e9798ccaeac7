"""The filter's forecast: each beam's probability of being best, and its expected loss."""

import torch
from torch import Tensor, nn

from beam_tracking_ros.networks.layers import Tensors
from beam_tracking_ros.networks.tracker.filter.beam_axis import BeamAxis
from beam_tracking_ros.networks.tracker.filter.evidence import mark_features, prior_features
from beam_tracking_ros.networks.tracker.filter.features import Feature, Features, joined
from beam_tracking_ros.networks.tracker.filter.lobes import Lobe
from beam_tracking_ros.networks.tracker.filter.prediction import Prediction
from beam_tracking_ros.networks.tracker.filter.state import HIDDEN, MARKS, FilterState
from beam_tracking_ros.tracking.filter.interface import OFFSET_BINS, STATE_SIZE, Estimate

HEAD = 16  # channels of each beam


class Outlook(nn.Module):
    def __init__(self, prediction: Prediction) -> None:
        super().__init__()
        self.prediction = prediction
        self.steering = nn.Linear(HIDDEN + 4, 32)
        self.modulation = nn.Linear(32, 2 * HEAD + 5)
        self.entry = nn.Linear(9 + MARKS, HEAD)
        self.middle = nn.Linear(HEAD, HEAD)
        self.exit = nn.Linear(HEAD, 2)
        for layer in (self.modulation, self.exit):
            layer.weight.data *= 0.1
            nn.init.zeros_(layer.bias)

    def forward(self, inputs: Tensors) -> Tensors:
        """Gives "logits" and "losses" (dB), each (n, leads, beams), so many periods after the last report.

        The priors are those of the first lead, and move on with the link for the others.
        """
        state = FilterState.unpacked(
            inputs["per_beam"][:, None], inputs["state"].reshape(-1, 1, 1, STATE_SIZE)
        )
        axis = BeamAxis.of(inputs["per_beam"], inputs["wraps"].reshape(-1, 1, 1, 1))
        lead, own = inputs["leads"][:, :, None, None], state.estimate
        own, travel = own._replace(width=own.width.detach(), depth=own.depth.detach()), state.travel(lead)
        belief = self.prediction(state.belief, state.hidden, lead, travel, axis)
        lobe = Lobe.at(axis.places, own.centre + travel, inputs["quirks"], own, axis)
        with torch.no_grad():
            priors = axis.moved(prior_features(inputs, axis)[:, None], travel - travel[:, :1])
            marks = mark_features(state.held.expand_as(belief), state.fresh.expand_as(belief), own.level)
            # Among neighbours that all cover the link, the one with the most gain of its own tends to win.
            gains = inputs["quirks"][:, None, None, :, OFFSET_BINS // 2 - 1 : OFFSET_BINS // 2 + 2].mean(4)
            gains = gains - gains[..., axis.beside(range(-2, 3))].mean(3)
            within_lobe = axis.box_sums(belief, (1 + 1.5 * own.width).expand_as(lead)).relu()
        log_belief, log_loss = belief.log(), (lobe.plain + 0.3).log()
        features: Features = [
            Feature(log_belief + 5) / 5,
            Feature(belief.sqrt()) * 2,
            log_loss,
            (
                lobe.offsets * ((5 * travel).tanh() / (own.width + 1))
            ).tanh(),  # ahead of the link, or behind it
            Feature(lobe.quirks) * 2,
            axis.edge(own.width + 1).abs().expand_as(belief),
            Feature((within_lobe + 1e-3).log()) / 3,
            priors,
            *marks,
        ]
        channels = _each_beam(self.entry, joined(features, -2))
        steering = self._steering(state.hidden, lead, own).transpose(2, 3)
        scale, bias, sharpen, follow, lift, favour, spare = steering.split([HEAD, HEAD, 1, 1, 1, 1, 1], 2)
        channels = (channels * (1 + scale) + bias).relu()
        likelier, costlier = _each_beam(self.exit, channels + _each_beam(self.middle, channels).relu()).split(
            1, 2
        )
        logits = 2 * sharpen.sigmoid() * log_belief + 3 * likelier + 8 * favour.sigmoid() * gains
        log_losses = (follow + 1).sigmoid() * log_loss + lift + 2 * (costlier - spare.sigmoid() * gains)
        return {"logits": logits[:, :, 0], "losses": log_losses.clamp(-5, 4).exp()[:, :, 0]}

    def _steering(self, hidden: Tensor, lead: Tensor, own: Estimate) -> Tensor:
        of_link, of_lead = (own.width.log(), own.depth / 10), (lead + 0.3, lead - lead[:, :1] + 1)
        every = torch.ones_like(lead)
        scalars = [hidden * every, torch.cat(of_lead, 3).log(), torch.cat(of_link, 3) * every]
        return self.modulation(self.steering(torch.cat(scalars, 3)).relu())


def _each_beam(layer: nn.Linear, channels: Tensor) -> Tensor:
    # With a plain matrix, torch would first copy the channels into another order.
    return layer.weight[None, None] @ channels + layer.bias[:, None]
