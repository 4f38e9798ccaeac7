"""An FMCW radar. Each ray of a fan that hits a surface is a point scatterer.

A scatterer at range R, moving away at v and seen at direction sine s, adds to antenna a, chirp m, sample n

    exp(2j pi (2 slope R n / (c sample_rate) + 2 (R + v m period) / wavelength - a s / 2)).
"""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
from scipy.constants import speed_of_light

from beam_tracking_ros.radio.arrays import steering
from beam_tracking_ros.sensing.readings import RadarCube
from beam_tracking_ros.simulation.scene import Radar
from beam_tracking_ros.simulation.sensors.base import LinkEnds, Moment, MountedInstrument, ray_fan

_RAY_SPACING = np.radians(1.0)
_ELEVATIONS = np.radians(np.arange(-20, 5))
_VEHICLE_ECHO = 20.0  # ADC counts from one ray that meets a vehicle squarely at 1 m
_SCENERY_ECHO = 4.0
_WET_RADOME = 10 ** (-60 / 20)  # of the echoes' amplitude: enough to sink them in the noise


class SimulatedRadar(MountedInstrument[Radar]):
    name = "radar"

    @cached_property
    def _directions(self) -> np.ndarray:
        view = self.settings.field_of_view
        return ray_fan(np.linspace(-view / 2, view / 2, int(view / _RAY_SPACING) + 2), _ELEVATIONS)

    def read(self, moment: Moment, link: LinkEnds, noise: Sequence[bool]) -> Iterator[RadarCube]:
        world, pose, chirp = self.stage.world, self.pose(moment, link), self.settings.chirp
        directions = pose.outwards(self._directions)
        hits = world.cast(pose.position, directions)
        seen = hits.ranges < chirp.sample_rate * speed_of_light / (2 * chirp.slope)  # the IF filter's edge
        if pose.carrier is not None:
            seen &= world.vehicles[hits.faces] != pose.carrier
        ranges, faces, directions = hits.ranges[seen].astype(float), hits.faces[seen], directions[seen]

        vehicles = world.vehicles[faces]
        velocities = np.vstack([moment.vehicles.velocities, np.zeros(3)])[vehicles]  # -1 is scenery
        speeds = np.einsum("ij,ij->i", velocities - pose.velocity, directions)
        # A ray's patch grows with R^2, so of the radar equation's 1/R^4 in power, 1/R^2 remains.
        facing = np.abs(np.einsum("ij,ij->i", world.normals[faces], directions))
        amplitudes = np.where(vehicles >= 0, _VEHICLE_ECHO, _SCENERY_ECHO) * np.sqrt(facing) / ranges.clip(1)
        cube = beat_signal(self.settings, amplitudes, ranges, speeds, self._directions[seen, 1])

        for noisy in noise:
            parts = cube.view(np.float32)
            if noisy:
                if moment.blinded == self.name:
                    parts = parts * _WET_RADOME
                errors = self.random.standard_normal(parts.shape, np.float32)
                parts = parts + self.settings.sample_error * errors
            yield RadarCube(0, self.name, (np.rint(parts) + 0).view(np.complex64))  # + 0 turns -0 into 0


def beat_signal(
    radar: Radar, amplitudes: np.ndarray, ranges: np.ndarray, speeds: np.ndarray, sines: np.ndarray
) -> np.ndarray:
    """(antennas * chirps, samples) complex64, summed over scatterers."""
    chirp = radar.chirp
    wavelength = speed_of_light / chirp.carrier
    echoes = amplitudes * np.exp(4j * np.pi * ranges / wavelength) * np.sqrt(chirp.antennas)
    by_antenna = (echoes * steering(chirp.antennas, sines).T).astype(np.complex64)
    by_sample = _tones(2 * chirp.slope * ranges / (speed_of_light * chirp.sample_rate), radar.samples)
    # Most scatterers stand still, and give every chirp the same samples.
    moving = speeds != 0
    still = by_antenna[:, ~moving] @ by_sample[~moving]
    by_chirp = _tones(2 * speeds[moving] * chirp.period / wavelength, radar.chirps).T
    cube = (by_antenna[:, None, moving] * by_chirp) @ by_sample[moving] + still[:, None]
    return cube.reshape(-1, radar.samples)


def _tones(cycles: np.ndarray, count: int) -> np.ndarray:
    """(tones, count) exp(2j pi cycles n), through float32 sines, which are many times faster."""
    phases = np.outer((2 * np.pi * cycles).astype(np.float32), np.arange(count, dtype=np.float32))
    tones = np.empty(phases.shape, np.complex64)
    tones.real, tones.imag = np.cos(phases), np.sin(phases)
    return tones
