"""From a link's paths to the power of each beam, and to what a radio measures of it."""

import numpy as np

from beam_tracking_ros.radio.arrays import direction_sine
from beam_tracking_ros.radio.channel import beam_powers
from beam_tracking_ros.simulation.scene import RadioSensor
from beam_tracking_ros.simulation.world.world import Rays

ANTENNA_HEIGHT = 0.3  # m above the roof
_SUBCARRIERS = 32
_BACK_LOBE = 10 ** (-25 / 10)
_ROOF_SHADOW = np.radians(10)  # below the horizon, where a roof antenna has fallen to its back lobe
_NO_SIGNAL = 1e-20  # mW; keeps the dB of a null finite


def true_powers(radio: RadioSensor, rays: Rays, station_yaw: float, vehicle_yaw: float) -> np.ndarray:
    """(beams,) mW, averaged over the band."""
    gains = rays.gains * 10 ** (radio.transmit_power / 20)
    if not radio.isotropic:
        gains = gains * np.sqrt(_sector_gain(rays.departures, station_yaw) * _roof_gain(rays.arrivals[1]))
    band = radio.carrier + radio.bandwidth * ((np.arange(_SUBCARRIERS) + 0.5) / _SUBCARRIERS - 0.5)
    gains = gains * np.exp(-2j * np.pi * band[:, None] * rays.delays)
    at_station = direction_sine(rays.departures[0], station_yaw, rays.departures[1])
    at_vehicle = direction_sine(rays.arrivals[0], vehicle_yaw + radio.vehicle_yaw, rays.arrivals[1])
    tracked, far = (at_vehicle, at_station) if radio.array_on_vehicle else (at_station, at_vehicle)
    return beam_powers(radio.codebook, gains, tracked, far).mean(axis=0)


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
