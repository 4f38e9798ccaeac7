"""`predict`: a bag through the very `Link` that the tracker node runs."""

import csv
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from beam_tracking_ros.api.options import (
    Drives,
    PathLike,
    as_model,
    as_policy,
    as_site,
    as_topics,
    files_read,
)
from beam_tracking_ros.common.errors import InputError
from beam_tracking_ros.common.outputs import FORECASTS, check_writable, whole_output
from beam_tracking_ros.drives.drives import read_drives
from beam_tracking_ros.drives.splits import Selection
from beam_tracking_ros.evaluation.replay import codebook_of
from beam_tracking_ros.sensing.readings import SECOND, Report
from beam_tracking_ros.sensing.site import Site
from beam_tracking_ros.tracking.link import Forecast, Link
from beam_tracking_ros.tracking.model.card import HORIZONS
from beam_tracking_ros.tracking.model.model import Model
from beam_tracking_ros.tracking.policy import Policy
from beam_tracking_ros.tracking.tracker import served_beams

COLUMNS = ("drive", "frame", "stamp", "horizon", "beams", "probabilities", "probes", "served")


def forecasts(
    bag: PathLike,
    model: PathLike | Model,
    feedback: str | Policy = "best",
    *,
    drives: Drives = None,
    fold: str | None = None,
    site: PathLike | Site | None = None,
    topics: dict[str, str] | None = None,
) -> Iterator[tuple[Forecast, int | None]]:
    """Each frame's forecast and, under probing, the beam served."""
    policy, selection, model = as_policy(feedback), Selection.parse(drives, fold), as_model(model)
    topics, site = as_topics(site, topics), as_site(site)
    everything = read_drives(bag, model.card.views, site, model.card.site, topics, selection.may_need)
    for drive in selection.for_testing(everything):
        size = codebook_of(drive, model).size
        link = Link(model, policy)
        unmeasured = np.full(size, np.nan, np.float32)
        link.report(Report(int(drive.stamps[0]), unmeasured))  # tells the untrained filter the size
        for observation in drive.observations():
            forecast = link.forecast(observation)
            powers = drive.powers[observation.index] if drive.powers.size else unmeasured
            served = None
            if policy.probing:
                powers = np.where(forecast.probes, powers, unmeasured)
                served = int(served_beams(forecast.probabilities[0], powers))
            link.report(Report(observation.stamp, powers))
            yield (replace(forecast, index=forecast.index + drive.first) if drive.first else forecast), served


def predict(
    bag: PathLike,
    model: PathLike | Model,
    feedback: str | Policy,
    out: PathLike,
    *,
    horizons: int | None = None,
    overwrite: bool = False,
    **choice: Any,
) -> Path:
    """Write a CSV row for each frame and horizon, or the first `horizons`. `choice` is as for `forecasts`."""
    if horizons is not None and not 1 <= horizons <= HORIZONS:
        raise InputError(f"--horizons must be from 1 to {HORIZONS}")
    check_writable(Path(out), overwrite, FORECASTS, files_read(bag, models=[model], site=choice.get("site")))
    with whole_output(Path(out), overwrite) as draft, draft.open("w", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(COLUMNS)
        for forecast, served in forecasts(bag, model, feedback, **choice):
            seconds, nanoseconds = divmod(forecast.stamp, SECOND)
            frame = (forecast.drive, forecast.index, f"{seconds}.{nanoseconds:09d}")
            chances = np.take_along_axis(forecast.probabilities, forecast.beams, axis=1).tolist()
            for horizon, beams in enumerate(forecast.beams[:horizons].tolist()):
                probing = ("", "")
                if horizon == 0 and served is not None:
                    probing = (" ".join(map(str, np.flatnonzero(forecast.probes))), str(served))
                lists = (" ".join(map(str, beams)), " ".join(f"{each:.5g}" for each in chances[horizon]))
                writer.writerow((*frame, horizon, *lists, *probing))
    return Path(out)
