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
from beam_tracking_ros.common.defaults import DEFAULT_MODEL
from beam_tracking_ros.common.errors import InputError
from beam_tracking_ros.common.outputs import FORECASTS, check_writable, whole_output
from beam_tracking_ros.drives.drives import read_drives
from beam_tracking_ros.drives.splits import Selection
from beam_tracking_ros.evaluation.radios import Conditions
from beam_tracking_ros.evaluation.replay import ModelSystem, play
from beam_tracking_ros.radio.measuring import radio_named
from beam_tracking_ros.sensing.readings import SECOND
from beam_tracking_ros.sensing.site import Site
from beam_tracking_ros.tracking.forecast import Forecast, top_beams
from beam_tracking_ros.tracking.model.card import HORIZONS
from beam_tracking_ros.tracking.model.installation import searched_sensors
from beam_tracking_ros.tracking.model.model import Model
from beam_tracking_ros.tracking.policy import Policy

COLUMNS = ("drive", "frame", "stamp", "horizon", "beams", "probabilities", "probes", "served")


def forecasts(
    bag: PathLike,
    model: PathLike | Model = DEFAULT_MODEL,
    feedback: str | Policy = "best",
    *,
    radio: str = "ideal",
    drives: Drives = None,
    fold: str | None = None,
    site: PathLike | Site | None = None,
    topics: dict[str, str] | None = None,
) -> Iterator[tuple[Forecast, int | None]]:
    """Each slot's forecast and, under probing, the beam served. Beams have the radio's own ids."""
    policy, selection, model = as_policy(feedback), Selection.parse(drives, fold), as_model(model)
    topics, site, conditions = as_topics(site, topics), as_site(site), Conditions(radio_named(radio))
    card, searched = model.card, searched_sensors(model.card)
    everything = read_drives(bag, card.frame_views, site, card.site, topics, selection.may_need, searched)
    chosen = selection.for_testing(everything)
    numbers = (drive.first + slot for drive in chosen for slot in range(len(drive)))
    for number, played in zip(numbers, play(ModelSystem(model), chosen, policy, conditions), strict=True):
        served = int(played.forecast.codebook.beam_ids[played.served])
        yield replace(played.forecast, index=number).by_id(), served if policy.probing else None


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
    """Write a CSV row for each slot and horizon, or the first `horizons`. `choice` is as for `forecasts`."""
    if horizons is not None and not 1 <= horizons <= HORIZONS:
        raise InputError(f"--horizons must be from 1 to {HORIZONS}")
    check_writable(Path(out), overwrite, FORECASTS, files_read(bag, models=[model], site=choice.get("site")))
    with whole_output(Path(out), overwrite) as draft, draft.open("w", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(COLUMNS)
        for forecast, served in forecasts(bag, model, feedback, **choice):
            seconds, nanoseconds = divmod(forecast.stamp, SECOND)
            slot = (forecast.drive, forecast.index, f"{seconds}.{nanoseconds:09d}")
            top = np.take_along_axis(
                forecast.probabilities, top_beams(forecast.probabilities), axis=1
            ).tolist()
            for horizon, beams in enumerate(forecast.beams[:horizons].tolist()):
                probing = ("", "")
                if horizon == 0 and served is not None:
                    probing = (" ".join(map(str, forecast.probed)), str(served))
                lists = (" ".join(map(str, beams)), " ".join(f"{each:.5g}" for each in top[horizon]))
                writer.writerow((*slot, horizon, *lists, *probing))
    return Path(out)
