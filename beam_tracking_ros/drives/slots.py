"""Where a recorded drive's slots lie, and what the recording shows of the radio's delay. Stamps are ns."""

from collections.abc import Mapping, Sequence
from operator import attrgetter

import numpy as np

from beam_tracking_ros.sensing.clocks import CLOCK_TOLERANCE
from beam_tracking_ros.sensing.readings import SECOND, Report
from beam_tracking_ros.tracking.reports import is_sweep, nearest_frame

CLEARLY_FASTER = 1.25  # turns a frame; jitter and a few lost frames give fewer
FRAMELESS = 0.75  # periods from any frame; a turn is within half of one unless a frame is missing
SAME_TURN = SECOND // 500  # probes that are reported this close together were measured in one go


def radio_turns(reports: Sequence[Report]) -> list[list[Report]]:
    """The reports of each turn, in the order of time. A radio may send a sweep, or its probes, in parts."""
    rounds: list[tuple[list[Report], np.ndarray]] = []  # runs of reports that measure no beam twice
    for report in sorted(reports, key=attrgetter("stamp")):
        measured = np.isfinite(report.powers)
        if not measured.any():
            continue
        if rounds and (rounds[-1][0][-1].stamp == report.stamp or np.isnan(rounds[-1][1][measured]).all()):
            rounds[-1][0].append(report)
            np.copyto(rounds[-1][1], report.powers, where=measured)
        else:
            rounds.append(([report], report.powers.copy()))
    turns: list[list[Report]] = []
    for parts, powers in rounds:
        whole = len(parts) == 1 or is_sweep(powers)
        turns.append(parts[:1])
        for part in parts[1:]:
            if whole or part.stamp - turns[-1][-1].stamp <= SAME_TURN:
                turns[-1].append(part)
            else:
                turns.append([part])
    return turns


def faster_slots(frames: np.ndarray, reports: Sequence[Report]) -> dict[int, list[Report]] | None:
    """Each slot's reports by its stamp, in order; None if the slots are just the `frames`.

    They follow the faster of the two. Where that one falls silent the other goes on, as it does live.
    """
    turns = {turn[0].stamp: turn for turn in radio_turns(reports) if turn[0].stamp >= frames[0]}
    newest = np.searchsorted(frames, list(turns), "right") - 1
    if not turns or len(turns) <= CLEARLY_FASTER * (newest[-1] - newest[0] + 2):
        return _with_frameless_turns(frames, list(turns), reports)
    silent: dict[int, list[Report]] = {stamp: [] for stamp in np.delete(frames, newest).tolist()}
    return dict(sorted((turns | silent).items()))


def _with_frameless_turns(
    frames: np.ndarray, turns: list[int], reports: Sequence[Report]
) -> dict[int, list[Report]] | None:
    if len(frames) < 2:
        return None
    reach, after = FRAMELESS * np.median(np.diff(frames)), np.searchsorted(frames, turns)
    before, behind = (np.abs(frames.take(each, mode="clip") - turns) for each in (after - 1, after))
    if not (frameless := np.compress(np.minimum(before, behind) > reach, turns).tolist()):
        return None
    stamps = sorted([*frames.tolist(), *frameless])
    slots: dict[int, list[Report]] = {stamp: [] for stamp in stamps}
    for report in reports:
        if (index := nearest_frame(stamps, report.stamp)) is not None:
            slots[stamps[index]].append(report)
    return slots


def carried(motion: np.ndarray, seconds: np.ndarray | float) -> np.ndarray:
    """`Observation.motion` (..., 7) so much later, at its own speed and turn rate."""
    later = motion.copy()
    later[..., :2] += np.nan_to_num(motion[..., 3:5]) * np.asarray(seconds)[..., None]
    later[..., 5] += np.nan_to_num(motion[..., 6]) * seconds
    return later


def report_delay(lateness: Mapping[str, Sequence[int]]) -> float:
    """s from a measurement to its report's arrival, from each sensor's times of recording minus its stamps.

    The recorder's clock may differ from the stamps', so it is counted from the promptest sensor.
    """
    usual = {sensor: float(np.median(each)) for sensor, each in lateness.items() if len(each)}
    if "radio" not in usual:
        return 0.0
    radio = usual.pop("radio")
    delay = radio - min((each for each in usual.values() if abs(each - radio) < CLOCK_TOLERANCE), default=0.0)
    return delay / SECOND if 0 < delay < CLOCK_TOLERANCE else 0.0
