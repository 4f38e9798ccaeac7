"""Turns one step's measurements and senses into the LSTM's inputs. All of it is relative to the beam in
use and to the strongest measurement, so it holds at any power level and carries over between sites.
Beams are in rank order, and every angle is in ranks.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from beam_tracking_ros.networks.layers import Standardise, Tensors, known_or_zero
from beam_tracking_ros.tracking import senses as cue
from beam_tracking_ros.tracking.card import HORIZONS
from beam_tracking_ros.tracking.geometry import PLACE_SIZE

WINDOW = 5  # beams to either side of the strongest
CENTROID_SOFTNESS = 1.0  # dB
RATE_MEMORIES = (0.5, 0.8, 0.92)  # of the running rates, each frame
MOTIONS = 3 + len(RATE_MEMORIES)
NOTE_SIZES = [1, 1, 1, 1, 1, 1, 1, 3, 3, 3, 1]  # see `Reader.forward`; the two per-beam traces follow


class Reading(NamedTuple):
    features: Tensor  # (n, features)
    centre: Tensor  # (n, 1) where the last forecast put the beam
    innovation: Tensor  # (n, 1) where it was measured, less that
    direct: Tensor  # (n, horizons) the direct path's rank
    offset: Tensor  # (n, 1) measured less direct, averaged over the drive: the GNSS error
    motions: Tensor  # (n, horizons, 6) the beam's travel by the direct path, map, encoder and running rates
    flags: Tensor  # (n, 4) direct path known, trained here, same codebook, wraps
    per_beam: Tensor  # (n, features, beams)
    mapped: Tensor  # (n, horizons, 2, beams)


def squash(values: Tensor) -> Tensor:
    """Linear for small values, and bounded by 4."""
    return values / (1 + 0.25 * values.abs())


def wrapped(difference: Tensor, wraps: Tensor, beams: int) -> Tensor:
    return difference - (difference / beams).round() * (wraps * beams)


class Reader(nn.Module):
    ranks: Tensor
    receive: Tensor
    window: Tensor
    family: Tensor
    spans: Tensor
    memories: Tensor

    def __init__(self, beams: int, receive_beams: int, embedding: int) -> None:
        super().__init__()
        self.beams, self.receive_beams, self.embedding = beams, receive_beams, embedding
        size = beams * receive_beams
        self.note_size = sum(NOTE_SIZES) + 2 * size
        self.feature_count = 2 * (2 * WINDOW + 1) + 57 + PLACE_SIZE + embedding
        self.per_beam_count = 5 + (receive_beams > 1) + (embedding > 0)
        self.standardise = Standardise(PLACE_SIZE)
        self.register_buffer("ranks", (torch.arange(size) // receive_beams).float(), persistent=False)
        self.register_buffer("receive", (torch.arange(size) % receive_beams).float(), persistent=False)
        self.register_buffer("window", torch.arange(-WINDOW, WINDOW + 1.0), persistent=False)
        # The guides' columns: the direct path at each horizon, the map at each horizon, the encoder.
        self.register_buffer("family", torch.tensor([0] * HORIZONS + [1] * HORIZONS + [2]), persistent=False)
        self.register_buffer(
            "spans", torch.tensor([*range(1, HORIZONS + 1)] * 2 + [1]).float(), persistent=False
        )
        self.register_buffer("memories", torch.tensor(RATE_MEMORIES), persistent=False)

    def forward(self, notes: Tensor, inputs: Tensors) -> tuple[Reading, list[Tensor]]:
        """`notes` is what the last step kept. Gives the new notes too; the caller sets their centre."""
        size = self.beams * self.receive_beams
        *kept, recall, trace = notes.split([*NOTE_SIZES, size, size], 1)
        started, centre, last_level, floor, offset, last_found, dwell, last_guides, travel, time, unseen = (
            kept
        )
        place, direct, distances, elapsed, trained_here, same_codebook, wraps, encoded = inputs["cues"].split(
            [PLACE_SIZE, HORIZONS, 2, *[1] * (cue.CUE_SIZE - cue.ELAPSED)], 1
        )
        is_label = inputs["is_label"][:, None]

        def wrap(difference: Tensor) -> Tensor:
            return wrapped(difference, wraps, self.beams)

        # What was measured.
        missing = inputs["measured"].isnan()
        mask = (~missing).float()
        count = mask.sum(1, keepdim=True)
        seen = count.clamp(max=1)
        powers = torch.where(missing, -1e4, inputs["measured"].clamp(-1e3, 1e3))
        level, peak = powers.max(1, keepdim=True)
        below = ((level - powers) * mask).clamp(max=40)  # dB
        peak_rank, peak_receive = self.ranks[peak], self.receive[peak]
        around = peak_rank + self.window
        inside = torch.maximum(((around >= 0) & (around < self.beams)).float(), wraps)
        around = (around - (around / self.beams).floor() * self.beams) * self.receive_beams + peak_receive
        near_mask = mask.gather(1, around.long()) * inside
        near_below = below.gather(1, around.long()) * near_mask
        weights = (near_below / -CENTROID_SOFTNESS).exp() * near_mask
        shift = (weights * self.window).sum(1, keepdim=True) / (weights.sum(1, keepdim=True) + 1e-6)
        found = peak_rank + shift
        has_level = seen * (1 - is_label)
        prominence = below.sum(1, keepdim=True) / count.clamp(min=1)
        first = seen * (1 - started)
        floor = torch.where(first > 0, level - prominence, floor)
        level_change = (level - last_level) * has_level * started

        # What the sensors expect.
        chances, losses = inputs["map"].unbind(2)
        evidence = inputs["evidence"].log_softmax(1) if self.embedding else None
        opinions = chances[:, :1] * 0 if evidence is None else evidence.exp()[:, None]
        certainty, modes = self._modes(torch.cat([chances, opinions], 1), wraps)
        direct_known, map_known = (~direct[:, :1].isnan()).float(), (~distances[:, :1].isnan()).float()
        direct = known_or_zero(direct)
        known = torch.cat([direct_known, map_known, encoded], 1)
        guides = torch.cat([direct[:, :1], modes[:, :1], modes[:, -1:]], 1)
        # Guides are kept shifted, so that zero can mean "unknown".
        were_known, last_guides = (last_guides > 0).float(), last_guides - 1e3
        last_guides = torch.where(were_known > 0, last_guides, guides)
        moved = wrap(torch.cat([direct, modes], 1) - last_guides[:, self.family]) * known[:, self.family]

        blind_centre = torch.where(
            map_known > 0, modes[:, :1], torch.where(direct_known > 0, direct[:, :1], modes[:, -1:])
        )
        centre = torch.where(started > 0, centre, torch.where(seen > 0, found, blind_centre))
        innovation = wrap(found - centre) * seen
        here = centre + innovation
        residuals = wrap(here - last_guides) * known
        surprise = residuals[:, :1] - offset
        offset = offset + surprise * seen * direct_known * (0.15 + 0.35 * first) / (
            1 + (surprise / 3).square()
        )
        stride = wrap(found - last_found) * seen * started
        # Running rates, from ranks travelled over steps taken. A far jump is another path, not travel.
        steady = seen * started / (1 + (innovation / 6).square().square())
        travel = travel * self.memories + stride * steady
        time = time * self.memories + unseen * steady
        unseen = unseen * (1 - seen) + elapsed
        rates = travel / (time + 0.05)
        dwell = (dwell + 1) * (stride.abs() < 0.5)
        is_peak = (below == 0).float() * mask
        recall = torch.where(missing, 0.9 * recall, (below / -4).exp())
        trace = torch.maximum(is_peak, 0.97 * trace)

        own = trained_here * same_codebook
        phase = here * (2 * torch.pi / self.beams)
        waves = torch.cat([phase, 2 * phase], 1)
        signed = [innovation, 3 * innovation, stride, 2 * shift, moved / self.spans, 4 * moved[:, :1]]
        signed += [residuals, offset, surprise, rates, 4 * rates[:, 2:]]
        signed += [level_change, level_change / 4, (level - floor) * has_level / 5, prominence / 5]
        sizes = [
            count,
            dwell,
            time[:, 2:],
            elapsed,
            known_or_zero(distances),
            (losses[:, 0] * is_peak).sum(1, keepdim=True),
        ]
        sizes += [known_or_zero(place[:, 3:5].square().sum(1, keepdim=True).sqrt())]
        features = [
            (near_below / 0.3).log1p() / 2,
            near_mask,
            squash(torch.cat(signed, 1)),
            torch.cat(sizes, 1).log1p() / 2,
            torch.cat(
                [seen, is_label, started, known, own, certainty[:, :1], certainty[:, -1:] * encoded], 1
            ),
            wrap(here - centre.round()).clamp(-1, 1),
            here * (4 / self.beams) - 2,
            self.standardise(place) * own,
            torch.cat([waves.sin(), waves.cos()], 1) * own,
            torch.cat([direct[:, :1] - direct[:, :1].round(), (residuals[:, :1].abs() < 0.6).float()], 1)
            * direct_known,
            (here - here.round()) * 2,
            (residuals[:, 1:].abs() + 0.1).log() * known[:, 1:] / 2,
        ]
        per_beam = [(below / 0.3).log1p(), mask, is_peak, recall, trace]
        if self.receive_beams > 1:
            per_beam.append((self.receive == peak_receive).float() * seen)
        if evidence is not None:
            features.append(inputs["embedding"] * encoded)
            per_beam.append(evidence.clamp(min=-12) * encoded)
        carried = torch.cat([moved[:, -1:], rates], 1)[:, None] * (
            self.spans[:HORIZONS, None] + elapsed[:, None] - 1
        )
        motions = torch.cat([moved[:, :HORIZONS, None], moved[:, HORIZONS:-1, None], carried], 2)
        reading = Reading(
            torch.cat(features, 1), centre, innovation, direct, offset, motions.clamp(-24, 24),
            torch.cat([direct_known, own, same_codebook, wraps], 1), torch.stack(per_beam, 1), inputs["map"],
        )  # fmt: skip
        return reading, [
            torch.maximum(started, seen), centre, torch.where(has_level > 0, level, last_level), floor, offset,
            torch.where(seen > 0, found, last_found), dwell, (guides + 1e3) * known, travel, time, unseen, recall, trace,
        ]  # fmt: skip

    def _modes(self, chances: Tensor, wraps: Tensor) -> tuple[Tensor, Tensor]:
        """The height and the local centroid of each distribution's peak: (n, rows, beams) to (n, rows)."""
        height, peak = chances.max(2)
        peak_rank = self.ranks[peak]
        away = wrapped(self.ranks - peak_rank[..., None], wraps[..., None], self.beams)
        weights = chances * (away.abs() <= WINDOW)
        return height, peak_rank + (weights * away).sum(2) / (weights.sum(2) + 1e-6)
