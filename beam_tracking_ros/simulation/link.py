"""From a link's paths to the power of each beam, and to what a radio measures of it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from beam_tracking_ros.common.limits import MAX_ARRAYS
from beam_tracking_ros.radio.arrays import direction_sine
from beam_tracking_ros.radio.channel import beam_powers, element_grid
from beam_tracking_ros.radio.codebook import Array, Codebook
from beam_tracking_ros.simulation.scene import BaseStation, RadioSensor, Scene
from beam_tracking_ros.simulation.world.world import Rays

ANTENNA_HEIGHT = 0.3  # m above the roof
_SUBCARRIERS = 32
_BACK_LOBE = 10 ** (-25 / 10)
_ROOF_SHADOW = np.radians(10)  # below the horizon, where a roof antenna has fallen to its back lobe
_NO_SIGNAL = 1e-20  # mW; keeps the dB of a null finite


def link_codebook(radio: RadioSensor, stations: Sequence[BaseStation]) -> Codebook:
    """Each station is an array of the link, placed from the first."""
    if len(stations) == 1:
        return radio.codebook
    own, origin = radio.codebook.replaced(receive_beams=1, receive_codebook=None), stations[0].position
    arrays = [
        Array(codebook=own, position=np.subtract(station.position, origin).tolist(), yaw=station.yaw)
        for station in stations
    ]
    return Codebook(arrays=arrays, **radio.codebook.model_dump(include={"receive_beams", "receive_codebook"}))


@dataclass(frozen=True, eq=False)
class ArrayFaults:
    """How a tracked array differs from what its codebook and its site state."""

    phases: np.ndarray  # (rows, columns) of the elements
    yaw: float
    spacing: float  # times half a wavelength
    gains: np.ndarray  # (beams,) of power

    @classmethod
    def drawn(cls, radio: RadioSensor, codebook: Codebook, random: np.random.Generator) -> "ArrayFaults":
        yaw, stretch = random.normal(0, (radio.yaw_error, radio.spacing_error))
        phases = random.normal(0, radio.phase_error, element_grid(codebook))
        return cls(
            phases, yaw, np.exp(stretch), 10 ** (random.normal(0, radio.beam_error, codebook.size) / 10)
        )

    def echoes(self) -> tuple[np.ndarray, np.ndarray]:
        """Amplitudes (n,), and shifts (2, n) of sine and rise.

        To an array with phase errors, a ray is what its copies in these directions are to a faultless one.
        """
        if not self.phases.any():
            return np.ones(1), np.zeros((2, 1))
        rises, sines = np.meshgrid(
            *(-2 * np.fft.fftfreq(count) for count in self.phases.shape), indexing="ij"
        )
        return np.fft.fft2(np.exp(1j * self.phases), norm="forward").ravel(), np.array(
            [sines.ravel(), rises.ravel()]
        )


def true_powers(scene: Scene, rays: Rays, station: BaseStation, vehicle_yaw: float) -> np.ndarray:
    """(beams,) mW between a car and one base station, averaged over the band."""
    radio, station_yaw = scene.radio, station.yaw
    codebook, powers = radio.codebook, []
    random = scene.faults_of("array", None if radio.array_on_vehicle else station)
    for array, part in zip(codebook.arrays_stated, codebook.parts, strict=True):
        at_station, on_vehicle = station_yaw, radio.vehicle_yaw
        if array.yaw is not None:
            at_station, on_vehicle = (
                (at_station, array.yaw) if radio.array_on_vehicle else (array.yaw, on_vehicle)
            )
        own = _with_far_end(part, codebook.receive_beams, codebook.receive_codebook)
        faults = ArrayFaults.drawn(radio, own, random)
        if radio.array_on_vehicle:
            on_vehicle += faults.yaw
        else:
            at_station += faults.yaw
        powers.append(_array_powers(radio, own, faults, rays, at_station, vehicle_yaw + on_vehicle))
    return np.concatenate(powers)


@lru_cache(maxsize=MAX_ARRAYS)
def _with_far_end(part: Codebook, receive_beams: int, receive_codebook: Codebook | None) -> Codebook:
    return part.replaced(receive_beams=receive_beams, receive_codebook=receive_codebook, ids=None)


def _array_powers(
    radio: RadioSensor,
    codebook: Codebook,
    faults: ArrayFaults,
    rays: Rays,
    station_yaw: float,
    vehicle_yaw: float,
) -> np.ndarray:
    """The yaws are those of the two ends' broadsides, from east."""
    gains = rays.gains * 10 ** (radio.transmit_power / 20)
    if not radio.isotropic:
        gains = gains * np.sqrt(_sector_gain(rays.departures, station_yaw) * _roof_gain(rays.arrivals[1]))
        if radio.array_on_vehicle and len(radio.codebook.parts) > 1:  # panels each face their own way
            gains = gains * np.sqrt(_sector_gain(rays.arrivals, vehicle_yaw))
    band = radio.carrier + radio.bandwidth * ((np.arange(_SUBCARRIERS) + 0.5) / _SUBCARRIERS - 0.5)
    gains = gains * np.exp(-2j * np.pi * band[:, None] * rays.delays)
    at_station, at_vehicle = (
        np.array([direction_sine(azimuths, yaw, zeniths), np.cos(zeniths)])
        for (azimuths, zeniths), yaw in ((rays.departures, station_yaw), (rays.arrivals, vehicle_yaw))
    )
    tracked, far = (at_vehicle, at_station) if radio.array_on_vehicle else (at_station, at_vehicle)
    amplitudes, shifts = faults.echoes()
    gains = (gains[..., None] * amplitudes).reshape(_SUBCARRIERS, -1)
    tracked = (faults.spacing * tracked[..., None] + shifts[:, None]).reshape(2, -1)
    return faults.gains * beam_powers(codebook, gains, tracked, far.repeat(len(amplitudes), axis=1)).mean(
        axis=0
    )


def measured_powers(radio: RadioSensor, powers: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """The mean of |signal + noise|^2 over a measurement's samples, times a gain error."""
    floor = 10 ** (radio.noise_floor / 10)
    freedom = 2 * radio.averages
    detected = random.noncentral_chisquare(freedom, freedom * powers / floor) * floor / freedom
    return detected * 10 ** (random.normal(0, radio.gain_error, len(powers)) / 10)


def decibels(powers: np.ndarray) -> np.ndarray:
    return (10 * np.log10(powers + _NO_SIGNAL)).astype(np.float32)


def _sector_gain(directions: np.ndarray, yaw: float) -> np.ndarray:
    """A patch: 6 dBi, falling with the cosine of the angle from broadside."""
    azimuths, zeniths = directions
    return 4 * np.maximum(np.cos(azimuths - yaw) * np.sin(zeniths), _BACK_LOBE)


def _roof_gain(zeniths: np.ndarray) -> np.ndarray:
    """0 dBi above the horizon. The roof is this antenna's ground plane, and shields it from below."""
    return _BACK_LOBE ** np.clip((zeniths - np.pi / 2) / _ROOF_SHADOW, 0, 1)
