"""Where a link's arrays stand and where their beams point, in the site frame."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from beam_tracking_ros.radio.codebook import Codebook
from beam_tracking_ros.radio.directions import unit_vectors

UNKNOWN_SPAN = math.pi / 2  # beams without angles are spread over this, by index


class ArrayPose(NamedTuple):
    position: np.ndarray  # (3,) m
    broadside: float  # rad anticlockwise from east


def array_poses(
    codebook: Codebook, array_yaw: float, carrier: tuple[Sequence[float], float] | None = None
) -> list[ArrayPose]:
    """One for each array. `carrier` is the position and heading of the vehicle, if they ride on it."""
    origin, heading = carrier or ((0.0, 0.0, 0.0), 0.0)
    poses = []
    for array in codebook.arrays_stated:
        x, y, z = array.position or (0.0, 0.0, 0.0)
        shift = complex(x, y) * np.exp(1j * heading)
        yaw = array_yaw if array.yaw is None else array.yaw
        poses.append(ArrayPose(np.add(origin, (shift.real, shift.imag, z)), heading + yaw))
    return poses


def beam_direction(
    codebook: Codebook, beam: int, broadside: float, link: np.ndarray, turn: float = 0.0
) -> np.ndarray:
    """The unit vector to draw for a beam, plus `turn`, given the `link` (3,) from its array to the far end.

    A linear array's beam is a cone about its axis: this is the line on it that slopes like the link.
    """
    array = codebook.array_of[beam]
    part = codebook.parts[array]
    own = (beam - np.searchsorted(codebook.array_of, array)) // codebook.receive_beams
    known = part.beam_angles
    angle = turn + (UNKNOWN_SPAN * (own / (part.beams - 1) - 0.5) if known is None else known[own])
    if part.elevations:
        return unit_vectors(broadside + angle, part.elevations[own])
    rise = link[2] / (np.linalg.norm(link) or 1.0)
    flat = math.sqrt(max(1 - rise**2, 1e-6))
    if abs(angle) <= math.pi / 2:
        angle = math.asin(min(max(math.sin(angle) / flat, -1), 1))
        # The cone reaches behind the array too. Among several, each is drawn on the side that it serves.
        if len(codebook.parts) == 1 and link[0] * math.cos(broadside) + link[1] * math.sin(broadside) < 0:
            angle = math.pi - angle
    return unit_vectors(broadside + angle, math.asin(rise))
