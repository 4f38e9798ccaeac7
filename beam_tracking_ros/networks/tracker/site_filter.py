"""The general filter, fitted to one codebook at one site."""

import torch
from torch import Tensor, nn

from beam_tracking_ros.networks.layers import Tensors
from beam_tracking_ros.networks.tracker.filter import FilterNetwork


class BeamTraits(nn.Module):
    """What is particular to each beam, in the filter's order. At zero they change nothing."""

    temperature: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        self.likelier = nn.Parameter(torch.zeros(size))  # added to the log probability of being best
        self.costlier = nn.Parameter(torch.zeros(size))  # added to the log of the expected loss
        self.register_buffer("temperature", torch.tensor(1.0))  # set on validation drives


class _SiteOutlook(nn.Module):
    def __init__(self, outlook: nn.Module, traits: BeamTraits) -> None:
        super().__init__()
        self.outlook, self.traits = outlook, traits

    def forward(self, inputs: Tensors) -> Tensors:
        outputs, traits = self.outlook(inputs), self.traits
        return outputs | {
            "logits": (outputs["logits"] + traits.likelier) / traits.temperature,
            "losses": outputs["losses"] * traits.costlier.exp(),
        }


class SiteFilter(nn.Module):
    """Has the two networks of `FilterNetwork`, with the same inputs and outputs, for one number of beams."""

    def __init__(self, general: FilterNetwork, traits: BeamTraits) -> None:
        super().__init__()
        self.update, self.outlook = general.update, _SiteOutlook(general.outlook, traits)
