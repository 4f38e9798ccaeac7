"""The default tracker's view of one frame: a compact ResNet on each strip, and the position."""

import math
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from beam_tracking_ros.networks.layers import Residual, Standardise, Tensors, known_or_zero
from beam_tracking_ros.radio.codebook import Codebook
from beam_tracking_ros.tracking.inputs.geometry import PLACE_SIZE
from beam_tracking_ros.tracking.site.beam_directions import nominal_sines

EMBEDDING = 32
VIEW_FEATURES = 64
HIDDEN = 128
PEAK_WIDTH = 0.35  # beams, before training


class StripResNet(nn.Module):
    def __init__(self, shape: tuple[int, ...], occupancy: bool) -> None:
        super().__init__()
        self.occupancy = occupancy
        layers, along, across = shape
        self.body = nn.Sequential(
            nn.Conv2d(layers, 16, 3, (2, 1), 1),
            nn.BatchNorm2d(16),
            nn.ReLU(),
            Residual(16, 16, partial(nn.BatchNorm2d, 16), stride=2),
            Residual(16, 32, partial(nn.BatchNorm2d, 32), stride=2),
            nn.Conv2d(32, 16, 1),
            nn.ReLU(),
            nn.Flatten(),
            nn.Dropout(0.5),
            nn.Linear(16 * math.ceil(along / 8) * math.ceil(across / 4), VIEW_FEATURES),
            nn.ReLU(),
        )

    def forward(self, cells: Tensor) -> Tensor:
        values = cells.float()
        return self.body(values.abs().clamp(max=1) if self.occupancy else values / 3)


class PlaceFeatures(nn.Module):
    """Fourier features of the far end's position and of its direction sine."""

    SIZE = PLACE_SIZE + 2 * 40 + 1
    waves: Tensor

    def __init__(self, beams: int) -> None:
        super().__init__()
        self.standardise = Standardise(PLACE_SIZE)
        waves = torch.zeros(PLACE_SIZE + 1, 40)
        waves[:2, :24] = torch.randn(2, 24) * torch.logspace(-0.3, 0.8, 24)
        waves[5:7, 24:30] = torch.randn(2, 6) * 2
        waves[PLACE_SIZE, 30:] = math.pi * torch.logspace(0, math.log10(max(beams / 4, 2)), 10)
        self.register_buffer("waves", waves)

    def forward(self, place: Tensor, sine: Tensor, known: Tensor) -> Tensor:
        scaled = self.standardise(place)
        # Phases reach a hundred radians, which bfloat16 would round to half a radian.
        with torch.autocast(place.device.type, enabled=False):
            phases = torch.cat([scaled, sine], 1) @ self.waves
        return torch.cat([scaled, phases.sin() * known, phases.cos() * known, known], 1)


class DirectPath(nn.Module):
    """Mixes a peak at the direct path's beam into the evidence, so that only exceptions must be learnt."""

    sines: Tensor

    def __init__(self, codebook: Codebook) -> None:
        super().__init__()
        sines = nominal_sines(codebook)
        self.beams, self.wraps = codebook.beams, codebook.wraps
        self.spacing = max(float(np.ptp(sines)) / (codebook.beams - 1), 1e-4)
        self.register_buffer("sines", torch.tensor(sines), persistent=False)
        self.sizes = [1, 1, 1, codebook.receive_beams]  # the path is open, shift, width, receive beams
        self.controls = nn.Linear(HIDDEN, sum(self.sizes))

    def forward(self, hidden: Tensor, evidence: Tensor, sine: Tensor, known: Tensor) -> Tensor:
        gate, shift, width, receive = self.controls(hidden).float().split(self.sizes, 1)
        away = self.sines - sine
        if self.wraps:
            away = away - 2 * (away / 2).round()
        away = (away / self.spacing - 0.2 * shift) * (0.5 * width).clamp(-4, 1).exp() / PEAK_WIDTH
        peak = -away.square() if self.sizes[-1] == 1 else receive.repeat(1, self.beams) - away.square()
        share = gate.sigmoid() * known
        return (share * peak.softmax(1) + (1 - share) * evidence.float().softmax(1) + 1e-9).log()


class FrameEncoder(nn.Module):
    """Gives "evidence" (n, beams) logits, "embedding" (n, 32) and "encoded" (n,). Inputs may be missing."""

    def __init__(self, views: dict[str, tuple[int, ...]], codebook: Codebook) -> None:
        """`codebook` is in rank order."""
        super().__init__()
        self.place = PlaceFeatures(codebook.beams)
        self.views = nn.ModuleDict(
            {name: StripResNet(shape, name == "voxel_strip") for name, shape in views.items()}
        )
        self.mix = nn.Sequential(
            nn.Linear(PlaceFeatures.SIZE + VIEW_FEATURES * len(views), HIDDEN),
            nn.ReLU(),
            nn.Dropout(0.1),
            nn.Linear(HIDDEN, HIDDEN),
            nn.ReLU(),
        )
        self.evidence = nn.Linear(HIDDEN, codebook.size)
        self.direct = DirectPath(codebook)
        # Trained to tell how far off the direct path's beam is, which says whether the link is blocked.
        self.embedding = nn.Sequential(nn.Linear(HIDDEN, EMBEDDING), nn.Tanh())

    def forward(self, inputs: Tensors) -> Tensors:
        place = inputs["place"]
        known = (~place[:, :1].isnan()).float()
        sine = known_or_zero(place[:, 1:2] / (place[:, :3].square().sum(1, keepdim=True) + 1e-6).sqrt())
        features, encoded = [self.place(place, sine, known)], known[:, 0]
        for name, network in self.views.items():
            features.append(network(inputs[name]) * inputs[f"has_{name}"][:, None])
            encoded = torch.maximum(encoded, inputs[f"has_{name}"])
        hidden = self.mix(torch.cat(features, 1))
        evidence = self.direct(hidden, self.evidence(hidden), sine, known)
        return {"evidence": evidence, "embedding": self.embedding(hidden), "encoded": encoded}
