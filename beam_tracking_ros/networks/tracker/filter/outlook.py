"""The filter's forecast: each beam's probability of being best, and its expected loss."""

import torch
from torch import Tensor, nn

from beam_tracking_ros.networks.layers import Tensors
from beam_tracking_ros.networks.tracker.filter.beam_axis import BeamAxis
from beam_tracking_ros.networks.tracker.filter.evidence import mark_features, prior_features
from beam_tracking_ros.networks.tracker.filter.lobes import Lobe
from beam_tracking_ros.networks.tracker.filter.prediction import Prediction
from beam_tracking_ros.networks.tracker.filter.state import HIDDEN, MARKS, FilterState
from beam_tracking_ros.tracking.filter.interface import OFFSET_BINS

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
        leads, state = inputs["leads"], FilterState.unpacked(inputs)
        travels, own = state.travel(leads), state.estimate

        def each_lead(tensor: Tensor) -> Tensor:
            return tensor[:, None].expand(-1, leads.shape[1], *[-1] * (tensor.dim() - 1)).flatten(0, 1)

        # From here on there is a row for each link and lead.
        axis = BeamAxis.of(state.belief, each_lead(inputs["wraps"]))
        lead, travel, hidden = leads.reshape(-1, 1), travels.reshape(-1, 1), each_lead(state.hidden)
        width, depth = each_lead(own.width.detach()), each_lead(own.depth.detach())
        belief = self.prediction(each_lead(state.belief), hidden, lead, travel, axis)
        offsets = axis.shortest(axis.places - each_lead(own.centre) - travel)
        lobe = Lobe.around(offsets, each_lead(inputs["quirks"]), width, depth)
        with torch.no_grad():
            further = (travels - travels[:, :1]).reshape(-1, 1)
            priors = axis.moved(each_lead(prior_features(inputs, axis)), further)
            held, fresh = state.marks.unbind(2)
            marks = each_lead(torch.stack(mark_features(held, fresh, own.level), 2))
            # Among neighbours that all cover the link, the one with the most gain of its own tends to win.
            gains = inputs["quirks"][:, :, OFFSET_BINS // 2 - 1 : OFFSET_BINS // 2 + 2].mean(2)
            gains = each_lead(gains - sum(gains.roll(apart, 1) for apart in (-2, -1, 0, 1, 2)) / 5)
            reach = 1 + 1.5 * width
            within_lobe = (axis.smoothed(belief, reach) * reach).clamp(min=0)
        log_belief, log_loss = belief.log(), (lobe.plain + 0.3).log()
        features = [
            log_belief / 5 + 1,
            2 * belief.sqrt(),
            log_loss,
            (offsets / (width + 1) * (5 * travel).tanh()).tanh(),  # ahead of the link, or behind it
            2 * lobe.quirks,
            axis.edge(width + 1).abs(),
            (within_lobe + 1e-3).log() / 3,
        ]
        scalars = [(lead + 0.3).log(), (lead - each_lead(leads[:, :1]) + 1).log(), width.log(), depth / 10]
        steering = self.modulation(self.steering(torch.cat([hidden, *scalars], 1)).relu())
        scale, bias, sharpen, follow, lift, favour, spare = steering.split([HEAD, HEAD, 1, 1, 1, 1, 1], 1)
        channels = self.entry(torch.cat([torch.stack(features, 2), priors, marks], 2))
        channels = torch.addcmul(bias[:, None], channels, 1 + scale[:, None]).relu()
        likelier, costlier = self.exit(channels + self.middle(channels).relu()).unbind(2)
        logits = 2 * sharpen.sigmoid() * log_belief + 3 * likelier + 8 * favour.sigmoid() * gains
        losses = (
            ((follow + 1).sigmoid() * log_loss + lift + 2 * costlier - 2 * spare.sigmoid() * gains)
            .clamp(-5, 4)
            .exp()
        )
        shape = (-1, leads.shape[1], belief.shape[1])
        return {"logits": logits.reshape(shape), "losses": losses.reshape(shape)}
