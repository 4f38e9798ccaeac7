"""Brings the radio's reports to dB, and notices a radio that plainly sends something else."""

import numpy as np

from beam_tracking_ros.common.errors import InputError
from beam_tracking_ros.sensing.readings import Report
from beam_tracking_ros.sensing.site import PowerUnit

DECIBELS_A_DECADE = {"linear": 10, "amplitude": 20}
MOST_DECIBELS = 300.0  # no reference level puts a received power above this
FEWEST_BEAMS = 4  # fewer probes may lie within 1 dB of each other for a long time
TINY = 1e-3  # no radio is so steady in dB, but watts often are
MOST_CONTRAST = 50.0  # dB from the median beam to the best; 4,096 elements would give 36
SWEEPS_TO_JUDGE = 10  # one flat sweep may be no more than a blocked link


def in_unit(report: Report, unit: PowerUnit | None) -> Report:
    """A report in dB, as a radio with this unit would send it."""
    if unit is None or unit == "dB":
        return report
    return Report(report.stamp, 10 ** (report.powers / DECIBELS_A_DECADE[unit]))


def _is_plainly_linear(measured: np.ndarray) -> bool:
    """A whole sweep that is peaked and yet all between 0 and 1, or more peaked than any array is in dB."""
    peak, usual = measured.max(), np.median(measured)
    is_sweep = len(measured) >= 4 * FEWEST_BEAMS and usual > 0
    return bool(is_sweep and (1 >= peak > 3 * usual or peak - usual > MOST_CONTRAST))


class PowerScale:
    """One radio's reports. A stated unit is believed; without one they are dB, unless they cannot be."""

    def __init__(self) -> None:
        self._plausible = 0  # reports that could be dB
        self._implausible = 0  # those that could not, since the last that could

    def in_decibels(self, report: Report, unit: PowerUnit | None) -> Report:
        if unit is None and self._plausible < SWEEPS_TO_JUDGE:
            self._judge(report.powers[np.isfinite(report.powers)])
        if unit is None or unit == "dB":
            return report
        powers = report.powers
        if (powers < 0).any() and not (powers > -np.nanmin(powers)).any():  # more than noise around zero
            raise InputError(f"radio/powers: negative values are not {unit}: set site.power_unit to dB")
        # Zero has no logarithm, and is what a radio leaves in the beams that it did not measure.
        return Report(report.stamp, DECIBELS_A_DECADE[unit] * np.log10(np.where(powers > 0, powers, np.nan)))

    def _judge(self, measured: np.ndarray) -> None:
        """In dB, a radio whose beams always lie between 0 and 1 would have nothing to choose from."""
        if (measured < 0).any():
            self._plausible = SWEEPS_TO_JUDGE
        elif (measured == np.rint(measured)).all() or (
            len(measured) < FEWEST_BEAMS and measured.max() > TINY
        ):
            return  # labels, a chip's own steps and a few probes tell nothing
        elif not (is_plain := _is_plainly_linear(measured)) and 1 < measured.max() <= MOST_DECIBELS:
            self._plausible, self._implausible = self._plausible + 1, 0
        else:
            self._implausible += SWEEPS_TO_JUDGE if is_plain else 1
            if self._implausible >= SWEEPS_TO_JUDGE:
                raise InputError(
                    f"radio/powers: values from {measured.min():.3g} to {measured.max():.3g} are not dB: "
                    "set site.power_unit to linear or amplitude (or to dB, if they are)"
                )
