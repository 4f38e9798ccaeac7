"""The general filter, fitted to one codebook at one site."""

import torch
from torch import Tensor, nn

from beam_tracking_ros.networks.layers import Tensors
from beam_tracking_ros.networks.tracker.filter.network import FilterNetwork
from beam_tracking_ros.networks.tracker.filter.state import TRAIL
from beam_tracking_ros.tracking.filter.interface import KNOTS, PER_BEAM, Habits

GAIN = 8.0  # these start from nothing, so they must learn faster than the general filter's weights


class BeamTraits(nn.Module):
    """What is particular to each beam, in the filter's order. At zero they change nothing."""

    temperature: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        self.likelier = nn.Parameter(torch.zeros(size))  # added to the log probability of being best
        self.costlier = nn.Parameter(torch.zeros(size))  # added to the log of the expected loss
        # The general filter treats all beams alike. These let it know where in the codebook the link is.
        self.landmarks = nn.Parameter(torch.zeros(size, TRAIL))
        self.habits = nn.Parameter(torch.zeros(KNOTS, len(Habits._fields)))
        self.register_buffer("temperature", torch.tensor(1.0))  # set on validation drives


class _SiteUpdate(nn.Module):
    def __init__(self, update: nn.Module, traits: BeamTraits) -> None:
        super().__init__()
        self.update, self.traits = update, traits

    def forward(self, inputs: Tensors) -> Tensors:
        landmarks = nn.functional.pad(GAIN * self.traits.landmarks, (PER_BEAM - TRAIL, 0))
        habits = inputs["habits"] + self.traits.habits
        return self.update(inputs | {"per_beam": inputs["per_beam"] + landmarks, "habits": habits})


class _SiteOutlook(nn.Module):
    def __init__(self, outlook: nn.Module, traits: BeamTraits) -> None:
        super().__init__()
        self.outlook, self.traits = outlook, traits

    def forward(self, inputs: Tensors) -> Tensors:
        outputs, traits = self.outlook(inputs), self.traits
        return outputs | {
            "logits": (outputs["logits"] + GAIN * traits.likelier) / traits.temperature,
            "losses": outputs["losses"] * (GAIN * traits.costlier).exp(),
        }


class SiteFilter(nn.Module):
    """Has the two networks of `FilterNetwork`, with the same inputs and outputs, for one number of beams."""

    def __init__(self, general: FilterNetwork, traits: BeamTraits) -> None:
        super().__init__()
        self.update, self.outlook = _SiteUpdate(general.update, traits), _SiteOutlook(general.outlook, traits)
