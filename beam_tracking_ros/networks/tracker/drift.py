"""How fast the beam moves, from the vehicle's velocity and the beam that it is on.

GNSS errs most along the track: real receivers lag by up to two seconds. The speed, the course and the
track's distance from the array do not suffer from that, and with the measured beam they are enough.
"""

import numpy as np
import torch
from torch import Tensor, nn

from beam_tracking_ros.radio.codebook import Codebook
from beam_tracking_ros.tracking.inputs.geometry import PLACE_SIZE

NEAR_MISS = 2.0  # m; a track that passes closer to the array than this says little
FASTEST = 8.0  # ranks a step


class Drift(nn.Module):
    forms: Tensor  # (3, beams): what vx², 2 vx vy and vy² add to each beam's rate

    def __init__(self, codebook: Codebook, step: float) -> None:
        """`codebook` is in rank order, and `step` in s."""
        super().__init__()
        self.last = codebook.beams - 1
        angles, forms = codebook.beam_angles, np.zeros((3, codebook.beams))
        if angles is not None:
            ranks_a_radian = 1 / np.maximum(np.gradient(angles), 1e-4)
            sines, cosines = np.sin(angles), np.cos(angles)
            forms = np.array([sines * sines, -sines * cosines, cosines * cosines]) * ranks_a_radian * step
        self.register_buffer("forms", torch.tensor(forms, dtype=torch.float32), persistent=False)

    def forward(self, place: Tensor, here: Tensor, steps: Tensor) -> Tensor:
        """(n, horizons) ranks travelled from `here` (n, 1) in `steps` (n, horizons). `place` has no NaN."""
        x, y, _, vx, vy, _ = place.split([1, 1, 1, 1, 1, PLACE_SIZE - 5], 1)
        moment, xx, yy = x * vy - y * vx, vx * vx, vy * vy
        # On a straight track the bearing turns at the squared speed across the beam, over this moment.
        scale = moment / (moment * moment + NEAR_MISS**2 * (xx + yy) + 1e-3)
        rates = ((torch.cat([xx, 2 * vx * vy, yy], 1) * scale) @ self.forms).clamp(-FASTEST, FASTEST)
        halfway = here + 0.5 * steps * self._at(rates, here)
        return steps * self._at(rates, halfway)

    def _at(self, rates: Tensor, ranks: Tensor) -> Tensor:
        return rates.gather(1, (ranks + 0.5).clamp(0, self.last).long())
