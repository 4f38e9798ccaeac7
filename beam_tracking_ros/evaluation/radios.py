"""The radios through which recorded sweeps are played, and what else is late."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from pydantic import Field

from beam_tracking_ros.common.settings import Settings
from beam_tracking_ros.drives.corpus import median_step
from beam_tracking_ros.drives.drives import Drive
from beam_tracking_ros.radio.measuring import RADIOS, Radio, radio_named

RECORDED = "recorded"  # the radio that adds nothing but the delay that the bag shows
CUSTOM = "custom"  # the ideal radio with the single options
SAME_SLOT = 0.1  # share of a slot; a report that is no later than this shows no delay


class Impairments(Settings):
    """Added to each radio's own."""

    probe_noise: float = Field(0.0, ge=0, description="dB, standard deviation added to each measurement")
    probe_delay: int = Field(0, ge=0, le=6, description="slots by which reports come late")
    latency: float = Field(0.0, ge=0, le=60, description="s from a frame's stamp to its forecast's delivery")


@dataclass(frozen=True)
class Conditions:
    radio: Radio = RADIOS["ideal"]
    lag: int = 0  # slots from a decision to its delivery: all that it rests on is so much older

    @property
    def wait(self) -> int:
        """Slots from a measurement to the first decision that can rest on it."""
        return max(self.radio.delay, 1) + self.lag


def slot_readings(radio: Radio, powers: np.ndarray, asked: np.ndarray, drive: int, slot: int) -> np.ndarray:
    """(beams,) dB that `radio` reports of the `asked` beams, NaN for the rest.

    The noise is seeded by drive and slot, so every rule and the replay nodes meet the same.
    """
    return radio.measure(powers, asked, np.random.default_rng([drive % 2**32, slot]))


def named_radios(names: str | Sequence[str] | None) -> dict[str, Radio]:
    listed = [names] if isinstance(names, str) else names or ()
    return {name.strip().lower(): radio_named(name) for name in listed}


def conditions_for(
    drives: Sequence[Drive], radios: dict[str, Radio], impairments: Impairments
) -> dict[str, Conditions]:
    """Without `radios`: the ideal one, beside the delay that the drives show or else the typical one."""
    period = median_step(drives)
    if not radios and (impairments.probe_noise or impairments.probe_delay):
        radios = {CUSTOM: RADIOS["ideal"]}
    elif not radios:
        shown = math.ceil(np.median([drive.report_delay for drive in drives]) / period - SAME_SLOT)
        late = {RECORDED: Radio().model_copy(update={"delay": shown})} if shown else named_radios("typical")
        radios = named_radios("ideal") | late
    lag = math.ceil(impairments.latency / period - 0.5)
    return {name: Conditions(_impaired(radio, impairments), lag) for name, radio in radios.items()}


def _impaired(radio: Radio, impairments: Impairments) -> Radio:
    # Even an instant report is first used by the next slot's decision, so the extra delay counts from there.
    delay = max(radio.delay, 1) + impairments.probe_delay if impairments.probe_delay else radio.delay
    noise = math.hypot(radio.noise, impairments.probe_noise)
    return radio.model_copy(update={"noise": noise, "delay": delay})
