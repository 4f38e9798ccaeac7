"""The drives of `rig`, past arrays that are more than one row of beams."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import rig
from scipy.interpolate import interpn

MAST = 7.0  # m, so that the car's elevation changes along the road
STATIONS = (-7.0, 7.0)  # m east, of two arrays of 64 beams


def with_codebook(scene, **codebook):
    return replace(scene, site=scene.site | {"codebook": codebook})


def row_gains(sines, aims, elements, seed):
    """`rig.beam_gains` without the element's own pattern."""
    gains = rig.beam_gains(sines, np.arcsin(aims), elements, np.random.default_rng(seed))
    return gains / np.sqrt(1 - sines**2 + 1e-9)[:, None]


def planar(seed=0, seconds=60.0, columns=21, rows=3, elements=(16, 8), **settings):
    """Beams are listed row after row."""
    grid = np.meshgrid(np.radians(np.linspace(-60, 60, columns)), np.radians(np.linspace(-32, -8, rows)))
    angles, elevations = (each.ravel() for each in grid)

    def gains(away, _):
        across = row_gains(-away[:, 0], np.sin(angles) * np.cos(elevations), elements[0], [seed, 6])
        return across * row_gains(away[:, 2], np.sin(elevations), elements[1], [seed, 7]) * away[:, 1:2]

    scene = rig.mixed_drive(seed, seconds, height=MAST, gains=gains, **settings)
    return with_codebook(scene, angles=angles.tolist(), elevations=elevations.tolist())


def pairs(seed=0, seconds=60.0, beams=16, receive_beams=8, elements=(12, 8), **settings):
    """The car has DFT beams on an array that looks ahead and behind, and turns with it."""
    angles = np.radians(np.linspace(-60, 60, beams))
    aims = (1 - 2 * np.arange(receive_beams) / receive_beams) % 2 - 1

    def gains(away, arrival):
        sent = rig.beam_gains(-away[:, 0], angles, elements[0], np.random.default_rng([seed, 6]))
        received = row_gains(np.sin(arrival), aims, elements[1], [seed, 7])
        return (sent[:, :, None] * received[:, None]).reshape(len(away), -1)

    scene = rig.mixed_drive(seed, seconds, gains=gains, **settings)
    return with_codebook(scene, angles=angles.tolist(), receive_beams=receive_beams)


def shuffled(seed=0, seconds=60.0):
    """The rig's row of 64 beams, numbered at random. The tracker is told nothing of them."""
    scene = rig.mixed_drive(seed, seconds)
    powers = scene.powers[:, np.random.default_rng(0).permutation(64)]
    return with_codebook(replace(scene, powers=powers), beams=64)


def stations(seed=0, seconds=60.0):
    """One drive past each of STATIONS alone. A truck hides the car from one, and then from the other."""
    track, trucks = rig.mixed_route(seed, seconds)
    return [
        rig.scene_along(
            track - [east, 0], [(time + east / speed, speed) for time, speed in trucks], seed=seed
        )
        for east in STATIONS
    ]


def two_stations(seed=0, seconds=60.0):
    scene, (west, east) = rig.mixed_drive(seed, seconds), stations(seed, seconds)
    arrays = [{"codebook": scene.site["codebook"], "position": [x, 0, 0]} for x in STATIONS]
    joined = replace(scene, powers=np.hstack([west.powers, east.powers]), blocked=west.blocked | east.blocked)
    return with_codebook(joined, arrays=arrays)


def measured_sectors(pan, tilt, decibels, seed=0, seconds=60.0, **settings):
    """Patterns (tilts, pans, sectors), under shuffled ids. The tracker is told nothing of them."""
    linear = 10 ** ((np.nan_to_num(decibels, nan=np.nanmin(decibels)) - np.nanmax(decibels)) / 10)
    linear = linear[:, :, np.random.default_rng([seed, 6]).permutation(linear.shape[2])]

    def gains(away, _):
        aims = np.c_[np.arcsin(away[:, 2]), np.arctan2(-away[:, 0], away[:, 1])]
        return interpn((tilt, pan), linear, aims)

    return with_codebook(rig.mixed_drive(seed, seconds, gains=gains, **settings), beams=linear.shape[2])


def undone_handovers(scene, outcome):
    """How often the link went back to a station within half a second, with no truck about."""
    slots = np.flatnonzero(np.diff(outcome.beam[1:] // 64)) + 2
    return sum(
        scene.times[back] - scene.times[away] < 0.5 and not scene.blocked[max(away - 4, 0) : back + 3].any()
        for away, back in pairwise(slots)
    )
