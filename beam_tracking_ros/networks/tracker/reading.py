"""Turns one step's measurements and senses into the LSTM's inputs. Nearly all of it is relative to the beam
in use, so it carries over between sites. Beams are in rank order, and every angle is in ranks.

A *guide* is a sensor's idea of where the beam is. There are three: direct path, site map and encoder.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from beam_tracking_ros.networks.layers import Standardise, Tensors, known_or_zero
from beam_tracking_ros.networks.tracker.drift import Drift
from beam_tracking_ros.networks.tracker.measurement import WINDOW, Measurement, Measurer
from beam_tracking_ros.radio.codebook import Codebook
from beam_tracking_ros.tracking.inputs import features as cue
from beam_tracking_ros.tracking.inputs.geometry import PLACE_SIZE
from beam_tracking_ros.tracking.model.card import HORIZONS

RATE_MEMORIES = (0.5, 0.8, 0.92)  # of the running rates, each frame
MOTIONS = 4 + len(RATE_MEMORIES)
SCALAR_FEATURES = 63
GUIDE_SHIFT = 1e3  # guides are noted with this added, so that zero can mean "unknown"


class Cues(NamedTuple):
    """The columns of the "cues" array; `tracking.senses` describes them."""

    place: Tensor
    direct: Tensor
    distances: Tensor
    elapsed: Tensor
    trained_here: Tensor
    same_codebook: Tensor
    wraps: Tensor
    encoded: Tensor


class Notes(NamedTuple):
    """What one step keeps for the next, beside the LSTM's state. All zero at first; (n, 1) unless said."""

    started: Tensor  # 1 once anything was measured
    centre: Tensor  # where the last forecast put the beam
    level: Tensor  # dB, last measured
    floor: Tensor  # dB, the mean of the first measurement
    offset: Tensor  # measured less direct, averaged over the drive: the GNSS error
    found: Tensor  # where the beam was last measured
    dwell: Tensor  # frames since that moved
    guides: Tensor  # (n, 3)
    travel: Tensor  # (n, 3) fading sums of ranks travelled
    time: Tensor  # (n, 3) and of the steps that it took
    unseen: Tensor  # steps since the last measurement
    recall: Tensor  # (n, beams) each beam's last relative power, fading
    trace: Tensor  # (n, beams) 1 at the strongest, fading


class Guides(NamedTuple):
    known: Tensor  # (n, 3)
    now: Tensor  # (n, 3)
    before: Tensor  # (n, 3) at the frame that was measured
    moved: Tensor  # (n, 11) since then: the direct path by horizon, the map by horizon, the encoder
    certainty: Tensor  # (n, 6) the highest chance of the map by horizon, and of the encoder


class Reading(NamedTuple):
    features: Tensor  # (n, features)
    centre: Tensor  # (n, 1) where the last forecast put the beam
    innovation: Tensor  # (n, 1) where it was measured, less that
    direct: Tensor  # (n, horizons) the direct path's rank
    offset: Tensor  # (n, 1)
    motions: Tensor  # (n, horizons, 7) the beam's travel by the guides, the drift and the running rates
    flags: Tensor  # (n, 4) direct path known, trained here, same codebook, wraps
    per_beam: Tensor  # (n, features, beams)
    mapped: Tensor  # (n, horizons, 2, beams)


def squash(values: Tensor) -> Tensor:
    """Linear for small values, and bounded by 4."""
    return values / (1 + 0.25 * values.abs())


def wrapped(difference: Tensor, wraps: Tensor, beams: int) -> Tensor:
    return difference - (difference / beams).round() * (wraps * beams)


class Reader(nn.Module):
    family: Tensor  # which guide each column of `Guides.moved` belongs to
    spans: Tensor  # and how many steps it covers
    memories: Tensor

    def __init__(self, codebook: Codebook, step: float, embedding: int) -> None:
        super().__init__()
        beams, receive_beams = codebook.beams, codebook.receive_beams
        self.beams, self.receive_beams, self.embedding = beams, receive_beams, embedding
        self.note_sizes = [*[1] * 7, 3, 3, 3, 1, *[beams * receive_beams] * 2]
        self.feature_count = 2 * (2 * WINDOW + 1) + SCALAR_FEATURES + PLACE_SIZE + embedding
        self.per_beam_count = 5 + (receive_beams > 1) + (embedding > 0)
        self.measurer = Measurer(beams, receive_beams)
        self.drift = Drift(codebook, step)
        self.standardise = Standardise(PLACE_SIZE)
        constants = {
            "family": torch.tensor([0] * HORIZONS + [1] * HORIZONS + [2]),
            "spans": torch.tensor([*range(1, HORIZONS + 1)] * 2 + [1]).float(),
            "memories": torch.tensor(RATE_MEMORIES),
        }
        for name, values in constants.items():
            self.register_buffer(name, values, persistent=False)

    def forward(self, kept: Tensor, inputs: Tensors) -> tuple[Reading, Notes]:
        """The caller moves the new notes' centre to its forecast."""
        old = Notes(*kept.split(self.note_sizes, 1))
        cues = Cues(*inputs["cues"].split([PLACE_SIZE, HORIZONS, 2, *[1] * (cue.CUE_SIZE - cue.ELAPSED)], 1))
        is_label = inputs["is_label"][:, None]
        measured = self.measurer(inputs["measured"], cues.wraps)
        evidence = inputs["evidence"].log_softmax(1) if self.embedding else None
        direct = known_or_zero(cues.direct)
        guides = self._guides(old, cues, direct, inputs["map"][:, :, 0], evidence)

        def wrap(difference: Tensor) -> Tensor:
            return wrapped(difference, cues.wraps, self.beams)

        # Where the beam was, against the last forecast and against each guide.
        by_direct, by_map, by_encoder = guides.now.split(1, 1)
        direct_known, map_known, _ = guides.known.split(1, 1)
        guessed = torch.where(map_known > 0, by_map, torch.where(direct_known > 0, by_direct, by_encoder))
        centre = torch.where(
            old.started > 0, old.centre, torch.where(measured.seen > 0, measured.found, guessed)
        )
        innovation = wrap(measured.found - centre) * measured.seen
        here = centre + innovation
        residuals = wrap(here - guides.before) * guides.known
        surprise = residuals[:, :1] - old.offset
        stride = wrap(measured.found - old.found) * measured.seen * old.started
        has_level, is_peak = measured.seen * (1 - is_label), (measured.below == 0).float() * measured.mask
        notes = self._noted(old, measured, cues, guides, has_level, is_peak, innovation, stride, surprise)
        rates = notes.travel / (notes.time + 0.05)
        place, steps = known_or_zero(cues.place), self.spans[:HORIZONS] - 1 + cues.elapsed
        drift = self.drift(place, here, steps) * direct_known

        own = cues.trained_here * cues.same_codebook
        fall = (measured.level - old.level) * has_level * old.started
        signed = [innovation, 3 * innovation, stride, 2 * measured.shift, guides.moved / self.spans]
        signed += [4 * guides.moved[:, :1], residuals, notes.offset, surprise, rates, 4 * rates[:, 2:]]
        signed += [drift / steps, 4 * drift[:, :1]]
        signed += [fall, fall / 4, (measured.level - notes.floor) * has_level / 5, measured.prominence / 5]
        sizes = [measured.size, notes.dwell, notes.time[:, 2:], cues.elapsed, known_or_zero(cues.distances)]
        sizes.append((inputs["map"][:, 0, 1] * is_peak).sum(1, keepdim=True))
        sizes.append(place[:, 3:5].square().sum(1, keepdim=True).sqrt())
        phase = here * (2 * torch.pi / self.beams)
        waves = torch.cat([phase, 2 * phase], 1)
        features = [
            (measured.near_below / 0.3).log1p() / 2,
            measured.near_mask,
            squash(torch.cat(signed, 1)),
            torch.cat(sizes, 1).log1p() / 2,
            *(measured.seen, is_label, old.started, guides.known, own),
            *(guides.certainty[:, :1], guides.certainty[:, -1:] * cues.encoded),
            wrap(here - centre.round()).clamp(-1, 1),
            here * (4 / self.beams) - 2,
            torch.cat([self.standardise(cues.place), waves.sin(), waves.cos()], 1) * own,
            torch.cat([by_direct - by_direct.round(), (residuals[:, :1].abs() < 0.6).float()], 1)
            * direct_known,
            (here - here.round()) * 2,
            (residuals[:, 1:].abs() + 0.1).log() * guides.known[:, 1:] / 2,
        ]
        per_beam = [(measured.below / 0.3).log1p(), measured.mask, is_peak, notes.recall, notes.trace]
        if self.receive_beams > 1:
            per_beam.append((self.measurer.receive == measured.receive).float() * measured.seen)
        if evidence is not None:
            features.append(inputs["embedding"] * cues.encoded)
            per_beam.append(evidence.clamp(min=-12) * cues.encoded)
        flags = torch.cat([direct_known, own, cues.same_codebook, cues.wraps], 1)
        motions = self._motions(guides.moved, drift, rates, steps)
        return Reading(
            torch.cat(features, 1), centre, innovation, direct, notes.offset, motions, flags,
            torch.stack(per_beam, 1), inputs["map"],
        ), notes  # fmt: skip

    def _guides(
        self, old: Notes, cues: Cues, direct: Tensor, chances: Tensor, evidence: Tensor | None
    ) -> Guides:
        """The map and the encoder point at the centroid around their likeliest beam."""
        opinion = chances[:, :1] * 0 if evidence is None else evidence.exp()[:, None]
        chances, ranks = torch.cat([chances, opinion], 1), self.measurer.ranks
        certainty, peak = chances.max(2)
        away = wrapped(ranks - ranks[peak][..., None], cues.wraps[..., None], self.beams)
        weights = chances * (away.abs() <= WINDOW)
        modes = ranks[peak] + (weights * away).sum(2) / (weights.sum(2) + 1e-6)

        present = ~torch.cat([cues.direct[:, :1], cues.distances[:, :1]], 1).isnan()
        known = torch.cat([present.float(), cues.encoded], 1)
        now = torch.cat([direct[:, :1], modes[:, :1], modes[:, -1:]], 1)
        before = torch.where(old.guides > 0, old.guides - GUIDE_SHIFT, now)
        moved = wrapped(torch.cat([direct, modes], 1) - before[:, self.family], cues.wraps, self.beams)
        return Guides(known, now, before, moved * known[:, self.family], certainty)

    def _noted(
        self, old: Notes, measured: Measurement, cues: Cues, guides: Guides, has_level: Tensor,
        is_peak: Tensor, innovation: Tensor, stride: Tensor, surprise: Tensor,
    ) -> Notes:  # fmt: skip
        seen = measured.seen
        first = seen * (1 - old.started)
        # Both gains fade for far jumps, which are another path and not travel or GNSS error.
        offset_gain = seen * guides.known[:, :1] * (0.15 + 0.35 * first) / (1 + (surprise / 3).square())
        steady = seen * old.started / (1 + (innovation / 6).square().square())
        return Notes(
            started=torch.maximum(old.started, seen),
            centre=old.centre,
            level=torch.where(has_level > 0, measured.level, old.level),
            floor=torch.where(first > 0, measured.level - measured.prominence, old.floor),
            offset=old.offset + surprise * offset_gain,
            found=torch.where(seen > 0, measured.found, old.found),
            dwell=(old.dwell + 1) * (stride.abs() < 0.5),
            guides=(guides.now + GUIDE_SHIFT) * guides.known,
            travel=old.travel * self.memories + stride * steady,
            time=old.time * self.memories + old.unseen * steady,
            unseen=old.unseen * (1 - seen) + cues.elapsed,
            recall=torch.where(measured.mask > 0, (measured.below / -4).exp(), 0.9 * old.recall),
            trace=torch.maximum(is_peak, 0.97 * old.trace),
        )

    def _motions(self, moved: Tensor, drift: Tensor, rates: Tensor, steps: Tensor) -> Tensor:
        by_direct, by_map, by_encoder = moved.split([HORIZONS, HORIZONS, 1], 1)
        carried = torch.cat([by_encoder, rates], 1)[:, None] * steps[..., None]
        return torch.cat([torch.stack([by_direct, by_map, drift], 2), carried], 2).clamp(-24, 24)
