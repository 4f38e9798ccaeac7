"""What is known of the DeepSense testbed and is not in its files."""

import math
import re

import numpy as np

from beam_tracking_ros.common.errors import InputError
from beam_tracking_ros.radio.codebook import Codebook
from beam_tracking_ros.sensing.readings import SECOND, Fix
from beam_tracking_ros.sensing.site import Site

BEAMS = 64
# Seen from above, the beam index rises clockwise: the GPS tracks of scenarios 1, 3, 5, 8 and 9 all say so.
CODEBOOK = Codebook(
    kind="listed",
    beams=BEAMS,
    elements=16,
    angles=tuple(np.linspace(np.pi / 4, -np.pi / 4, BEAMS).round(4).tolist()),
)
_DEFAULT_STEP = 0.1
_MEASURED_STEPS = {5: 0.125, 9: 0.111, 31: 0.092, 32: 0.092, 33: 0.092, 34: 0.092}  # s, by scenario
_NOT_READ = {
    "40 and 41, with distributed sensing nodes": range(40, 42),
    "42 to 44, on indoor sensing without a link": range(42, 45),
}


def check_is_read(scenario: int | None, source: object) -> None:
    for family, numbers in _NOT_READ.items():
        if scenario in numbers:
            raise InputError(f"{source}: scenarios {family}, are not supported: convert one of 1 to 39")


def scenario_in(*names: object) -> int | None:
    """The last scenario number in the first of these names that has one."""
    for name in names:
        if numbers := re.findall(r"scenario[ _]?(\d{1,4})", str(name), re.IGNORECASE):
            return int(numbers[-1])
    return None


def step_of(scenario: int | None, chosen: float | None) -> int:
    """Nanoseconds between samples that have no stamps."""
    return round((chosen or _MEASURED_STEPS.get(scenario or 0, _DEFAULT_STEP)) * SECOND)


def made_up_note(step: int) -> str:
    return f"stamps are made up, {step / SECOND:g} s apart"


def position_of(values: np.ndarray) -> tuple[float, float]:
    if values.shape not in ((2,), (3,)) or not (abs(values[0]) <= 90 and abs(values[1]) <= 180):
        raise InputError("it is not a latitude and a longitude")
    if not values[:2].any():
        raise InputError("the receiver had no fix")
    return float(values[0]), float(values[1])


def fix_at(stamp: int, position: tuple[float, float]) -> Fix:
    return Fix(stamp, *position, math.nan)


def testbed_site(
    scenario: int | None, episode: int, base_station: tuple[float, float] | None, note: str
) -> Site:
    return Site(
        name="deepsense" if scenario is None else f"deepsense-{scenario}",
        episode=episode,
        simulated=False,
        note=note,
        base_station=base_station and (*base_station, 0.0),
        codebook=CODEBOOK,
    )
