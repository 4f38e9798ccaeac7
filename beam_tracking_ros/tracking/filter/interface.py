"""What crosses the boundary to the filter's networks. Torch and onnxruntime both go by this."""

from typing import Any, NamedTuple

import numpy as np

PER_BEAM, STATE_SIZE = 7, 144  # numbers in the networks' state: for each beam, and for the link
PRIOR_SOURCES = 3
KNOTS = 12  # places along the codebook at which the site memory knows the beam's motion
OFFSET_BINS = 25  # places across a beam's pattern at which it knows that beam's quirk
BINS_A_WIDTH = 3  # so they reach four lobe widths to either side, past the first side lobes


class Estimate(NamedTuple):
    """The filter's view of n links after a report. Each field is (n, 1)."""

    started: Any  # 1 once a report has held a reading
    centre: Any  # the link's direction, as a fractional place in the filter's order of beams
    moved: Any  # beams that it went since the report before
    rate: Any  # beams a report period
    certainty: Any  # the share of the belief within one lobe of `centre`
    level: Any  # dB on the best beam
    width: Any  # beams from the main lobe's peak to where its power is down to 1/e
    depth: Any  # dB from the best beam down to those that miss the link
    noise: Any  # dB, standard deviation of a reading
    floor: Any  # dB read on beams that miss the link
    floor_support: Any  # how many readings stand behind that
    stepped: Any  # 1 while all readings have been whole dB

    @classmethod
    def of(cls, state: np.ndarray) -> "Estimate":
        """From the networks' state (n, STATE_SIZE), which begins with it."""
        return cls._make(state.T[: len(cls._fields), :, None])


class Habits(NamedTuple):
    """What usually happens in each part of the codebook. Rates are in beams a report period."""

    geometric_rate: Any  # from the GNSS bearing's rate and the beams' angles
    has_geometry: Any
    learnt_rate: Any  # from the GNSS velocity, by regression on earlier drives
    learnt_support: Any  # how much experience stands behind that; 0 without GNSS
    rising_rate: Any  # the usual speed towards later beams
    falling_rate: Any  # and towards earlier ones
    rising_support: Any
    falling_support: Any
    level_slope: Any  # dB that the level usually gains a beam
    blockage: Any  # how often the level has fallen suddenly


class Timing(NamedTuple):
    elapsed: Any  # report periods since the report before
    period: Any  # s
    is_label: Any  # 1 where the report names the best beam and says nothing of power
    wraps: Any  # 1 where the codebook's first and last beams are neighbours


def lobe_loss(offsets: Any, width: Any, depth: Any, maths: Any = np) -> Any:
    """dB lost by a beam that points `offsets` beams beside the link; `maths` is numpy or torch.

    The lobe is a Gaussian above a floor f = 10^(-depth / 10):

        -10 log10(f + (1 - f) exp(-(offset / width)²))
    """
    floor = maths.exp(-0.2302585 * depth)
    return -4.342945 * maths.log(floor + (1 - floor) * maths.exp(-((offsets / width) ** 2).clip(None, 30)))
