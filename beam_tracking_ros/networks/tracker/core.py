"""The default tracker's recurrent core: an LSTM that steers a filter.

Its forecast is a mixture of three explanations: the beam goes on from where it was measured; it is the
direct path, corrected by the GNSS offset learnt on this drive; or it is somewhere else. The LSTM then
weighs what the site map, the encoder and earlier measurements say of each beam.
"""

import torch
from torch import Tensor, nn

from beam_tracking_ros.networks.layers import Tensors
from beam_tracking_ros.networks.tracker.reading import MOTIONS, Reader, Reading, wrapped
from beam_tracking_ros.radio.codebook import Codebook
from beam_tracking_ros.tracking.model.card import HORIZONS

# Gate, share of the offset, steps, widths, heights, gains on the motions.
FILTER_SIZES = [1, 1, 2, 2, 2, MOTIONS]
DROPOUT = 0.1


class TrackerCore(nn.Module):
    reach: Tensor

    def __init__(self, codebook: Codebook, step: float, embedding: int, hidden: int) -> None:
        """`codebook` is in rank order, and `step` in s."""
        super().__init__()
        size = codebook.size
        self.hidden = hidden
        self.reader = Reader(codebook, step, embedding)
        self.memory_size = sum(self.reader.note_sizes) + 2 * hidden
        self.entry = nn.Sequential(
            nn.Linear(self.reader.feature_count, hidden), nn.ReLU(), nn.Dropout(DROPOUT)
        )
        self.lstm = nn.LSTM(hidden, hidden, batch_first=True)
        self.summary = nn.Sequential(nn.Linear(2 * hidden, hidden), nn.ReLU())
        self.control_sizes = [*FILTER_SIZES, 2 * self.reader.per_beam_count, 4]
        self.controls = nn.Linear(hidden, (1 + HORIZONS) * sum(self.control_sizes))  # shared, then each's own
        self.elsewhere = nn.Linear(hidden, size)
        # Real beams point a little off their nominal angles, and some are stronger than others.
        self.pointing = nn.Parameter(torch.zeros(size))
        self.strength = nn.Parameter(torch.zeros(size))
        self.register_buffer("reach", torch.arange(1.0, HORIZONS + 1)[:, None], persistent=False)
        with torch.no_grad():
            self.controls.weight *= 0.1
            self.controls.bias.zero_()
            self.elsewhere.weight *= 0.1

    def forward(self, inputs: Tensors) -> Tensors:
        return self.step(inputs, slice(None))[0]

    def step(self, inputs: Tensors, horizons: slice) -> tuple[Tensors, Reading]:
        kept, hidden, cell = inputs["memory"].split([sum(self.reader.note_sizes), *[self.hidden] * 2], 1)
        reading, notes = self.reader(kept, inputs)
        entry = self.entry(reading.features)
        _, (hidden, cell) = self.lstm(entry[:, None], (hidden[None].contiguous(), cell[None].contiguous()))
        logits, centre = self._forecast(self.summary(torch.cat([entry, hidden[0]], 1)), reading, horizons)
        beams = self.reader.beams
        centre = (wrapped(centre - beams / 2, reading.flags[:, 3:], beams) + beams / 2).clamp(-2, beams + 1)
        memory = torch.cat([*notes._replace(centre=centre), hidden[0], cell[0]], 1)
        return {"logits": logits, "next_memory": memory}, reading

    def sequence(self, readings: Reading, horizons: slice) -> Tensor:
        """Logits (n * frames, horizons, beams) for readings (n, frames, ...) that `step` made earlier.

        Gradients flow through the LSTM but not through the filter's past, which is far cheaper and loses
        little: as with a Kalman filter, the best gain for the next frame is the best for later ones.
        """
        entry = self.entry(readings.features)
        summary = self.summary(torch.cat([entry, self.lstm(entry)[0]], 2)).flatten(0, 1)
        return self._forecast(summary, Reading(*(part.flatten(0, 1) for part in readings)), horizons)[0]

    def _forecast(self, summary: Tensor, reading: Reading, horizons: slice) -> tuple[Tensor, Tensor]:
        """Logits (n, horizons, beams), and the filter's centre (n, 1) at the first of the horizons."""
        size = len(self.strength)
        controls = self.controls(summary).reshape(-1, 1 + HORIZONS, sum(self.control_sizes)).float()
        controls = controls[:, :1] + 0.5 * controls[:, 1:][:, horizons]
        gate, offset_share, steps, widths, heights, gains, beam_weights, map_weights = controls.split(
            self.control_sizes, 2
        )
        count = controls.shape[1]
        direct_known, own, same_codebook, wraps = reading.flags[:, None].split(1, 2)

        followed = reading.centre[:, None] + (gate + 1).sigmoid() * reading.innovation[:, None]
        followed = followed + (0.5 * gains * reading.motions[:, horizons]).sum(2, keepdim=True)
        direct = reading.direct[:, horizons, None] + (0.5 + offset_share) * reading.offset[:, None]
        centres = torch.cat([followed, direct], 2) + steps * self.reach[horizons]
        ranks = self.reader.measurer.ranks + self.pointing * same_codebook
        away = wrapped(ranks[:, None] - centres[..., None], wraps[..., None], self.reader.beams)
        sharpness = 0.5 * widths.clamp(-6, 4).exp() / self.reach[horizons].sqrt()
        bumps = 1 / (1 + (away * sharpness[..., None]).square())
        heights = (2 * heights).clamp(-15, 15).exp() * torch.cat([torch.ones_like(own), direct_known], 2)
        bumps = (heights[..., None] * bumps * bumps * bumps).sum(2)  # Student-t with 5 degrees of freedom

        chances, losses = reading.mapped[:, horizons].unbind(2)
        mapped = torch.stack([(chances * 1000).log1p(), (losses * 4).log1p()], 2)
        scores = (beam_weights.reshape(-1, 2 * count, self.reader.per_beam_count) @ reading.per_beam).float()
        scores = scores.reshape(-1, count, 2, size)
        map_weights = map_weights.reshape(-1, count, 2, 2, 1)
        scores = scores + map_weights[:, :, 0] * mapped[:, :, :1] + map_weights[:, :, 1] * mapped[:, :, 1:]
        everywhere, elsewhere = scores.unbind(2)
        elsewhere = (elsewhere + self.elsewhere(summary)[:, None] * own - 6).clamp(-25, 25)
        return (bumps + elsewhere.exp()).log() + everywhere + self.strength * same_codebook, centres[:, 0, :1]
