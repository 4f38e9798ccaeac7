"""`set_up_site`: a parameter file from one recorded drive."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from beam_tracking_ros.api.options import PathLike, files_read
from beam_tracking_ros.common.errors import InputError
from beam_tracking_ros.common.outputs import PARAMETERS, SIGNATURE, check_writable, whole_output
from beam_tracking_ros.common.settings import validated
from beam_tracking_ros.drives.corpus import common_codebook
from beam_tracking_ros.drives.drives import Drive, read_drives
from beam_tracking_ros.drives.site_guess import (
    antenna_level,
    direct_path_errors,
    grid_around,
    receive_beams_of,
    road_in_view,
    sector_from_bearings,
)
from beam_tracking_ros.radio.codebook import Codebook
from beam_tracking_ros.radio.numbering import has_own_ids
from beam_tracking_ros.recordings.codebook_files import read_codebook
from beam_tracking_ros.recordings.reader import Bag
from beam_tracking_ros.recordings.topics import GNSS, is_named
from beam_tracking_ros.sensing.navigation.height import roof_height
from beam_tracking_ros.sensing.site import Site
from beam_tracking_ros.tracking.site.array_yaw import fit_array_yaw


def set_up_site(
    bag: PathLike,
    out: PathLike,
    *,
    base_station: tuple[float, ...] | None = None,
    codebook_file: PathLike | None = None,
    receive_beams: int | None = None,
    receive_codebook_file: PathLike | None = None,
    array_on_vehicle: bool | None = None,
    airborne: bool | None = None,
    power_unit: str | None = None,
    topics: dict[str, str] | None = None,
    overwrite: bool = False,
) -> list[str]:
    """Write the nodes' parameters for the rig of `bag`. Gives its notes on what was fitted.

    Unless `receive_beams` or `receive_codebook_file` tells of the far end, the sweeps do.
    """
    check_writable(Path(out), overwrite, PARAMETERS, files_read(bag, codebook_file, receive_codebook_file))
    codebook, far_end = (
        None if file is None else read_codebook(file) for file in (codebook_file, receive_codebook_file)
    )
    options = {"base_station": base_station, "array_on_vehicle": array_on_vehicle, "airborne": airborne}
    given = validated(Site, options | {"power_unit": power_unit, "codebook": codebook}, "option")
    with Bag(bag, topics) as opened:
        found = {name: topic.name for name, topic in opened.topics.items()}
        stated = given.over(opened.first_site())
    notes: list[str] = []
    told = _far_end(receive_beams, far_end)
    if told and stated.codebook and stated.codebook != Codebook(beams=stated.codebook.size):
        given = given.model_copy(update={"codebook": _changed(stated.codebook, told)})
    drives = read_drives(bag, (), given, topics=topics)
    site = drives[0].site
    if GNSS in found and site.base_station is None:
        raise InputError(f"{bag} does not say where the base station is: pass --base-station LAT LON")
    drives = [drive for drive in drives if drive.site.base_station == site.base_station]
    codebook = _with_pairs(given.codebook or common_codebook(drives), told, drives, notes)
    if has_own_ids(codebook) and codebook != site.codebook:  # the ids of pairs put the reports in order
        drives = read_drives(bag, (), Site(codebook=codebook).over(given), topics=topics)
        drives = [drive for drive in drives if drive.site.base_station == site.base_station]
    site = site.model_copy(update={"codebook": codebook})
    site = _fit_geometry(site, drives, topics, notes)
    if site.grid is None and drives[0].sensors & {"lidar", "objects"}:
        placed = [replace(drive, site=site) for drive in drives]
        site = site.model_copy(update={"grid": grid_around(placed, topics)})
        notes.append("The grid covers this drive and the base station, with a margin.")

    parameters: dict[str, Any] = {"model": "none"}
    renamed = {name: own for name, own in found.items() if not is_named(own, name)}
    # Our own recordings have the inputs' names, and keep the drivers' in their `site`.
    if chosen := (site.driver_topics or {}) | renamed | (topics or {}):
        parameters["topics"] = chosen
    site = site.model_copy(update={"power_unit": stated.power_unit})  # the radio's; the drives hold dB
    parameters["site"] = site.model_dump(
        mode="json", exclude_none=True, exclude={"episode", "note", "driver_topics"}
    )
    notes.append("The model 'none' needs no training. Name your own here once you have trained it.")
    text = yaml.safe_dump({"/**": {"ros__parameters": parameters}}, sort_keys=False, default_flow_style=None)
    with whole_output(Path(out), overwrite, PARAMETERS) as draft:
        draft.write_text(
            "".join(f"# {note}\n" for note in [f"{SIGNATURE} setup.", *notes]) + text, encoding="utf-8"
        )
    return notes


def _far_end(receive_beams: int | None, codebook: Codebook | None) -> dict[str, Any]:
    """What the options say of it, as a codebook's settings."""
    if receive_beams is not None and receive_beams < 1:
        raise InputError("--receive-beams must be 1 or more")
    if codebook and receive_beams not in (None, codebook.beams):
        raise InputError(f"--receive-beams is {receive_beams}, but --receive-codebook has {codebook.beams}")
    count = codebook.beams if codebook else receive_beams
    return {"receive_beams": count, "receive_codebook": codebook} if count else {}


def _changed(codebook: Codebook, changes: dict[str, Any]) -> Codebook:
    return validated(Codebook, codebook.model_dump() | changes, "the codebook with these receive beams")


def _with_pairs(codebook: Codebook, told: dict[str, Any], drives: list[Drive], notes: list[str]) -> Codebook:
    """Reports may hold a value for each pair of a transmit and a receive beam."""
    sweeps = np.concatenate([drive.powers[drive.swept] for drive in drives])
    size = sweeps.shape[1] or codebook.size
    if size == codebook.size and codebook.receive_beams > 1 and not told:
        return codebook
    if codebook == Codebook(beams=size):  # nothing is known but the reports' length
        count = told.get("receive_beams") or receive_beams_of(sweeps)
        beams = size // count
    else:
        count, beams = told.get("receive_beams") or max(size // codebook.beams, 1), codebook.beams
    if beams * count != size:
        pairs = f" and the far end {count}" * bool(told)
        raise InputError(
            f"{drives[0].bag} has reports of {size} values, but the codebook has {beams} beams{pairs}"
        )
    if count > 1:
        notes.append(f"The reports hold pairs of {beams} transmit and {count} receive beams.")
    return _changed(codebook, {"beams": beams, "receive_beams": count} | told)


def _fit_geometry(site: Site, drives: list[Drive], topics: dict[str, str] | None, notes: list[str]) -> Site:
    """Fills in the road's level, the beams' angles and the orientation, where the drives tell them."""
    motion, best = (np.concatenate([getattr(drive, name) for drive in drives]) for name in ("motion", "best"))
    drive_of = np.repeat(np.arange(len(drives)), [len(drive) for drive in drives])
    on_vehicle, codebook, yaw = bool(site.array_on_vehicle), site.codebook, site.array_yaw
    assert codebook is not None
    ground = site.ground_z
    seeks_road = ground is None and site.grid is None and not site.airborne
    if seeks_road and (ground := road_in_view(drives[0], topics)) is not None:
        motion[:, 2] = ground + roof_height(site)
        notes.append(f"The sensors at the site see the road at {ground:.1f} m.")
    if len(codebook.parts) > 1:
        notes.append("Nothing is fitted for several arrays: state their poses in site.codebook.arrays.")
        return site.model_copy(update={"ground_z": ground})
    if codebook.beam_angles is None and (guessed := sector_from_bearings(motion, best, codebook, on_vehicle)):
        codebook, seeks_road = guessed, False  # fitted angles take up the mast's height
        notes.append("The beams' angles are fitted as evenly spaced. Prefer --codebook if you know them.")
    if yaw is None:
        yaw = fit_array_yaw(motion, best, drive_of, codebook, on_vehicle)
    if yaw is None:
        notes.append("No orientation could be fitted: that needs GNSS, sweeps and the angles (--codebook).")
        return site.model_copy(update={"codebook": codebook, "ground_z": ground})
    if seeks_road and ground is None and (level := antenna_level(motion, best, codebook, yaw, on_vehicle)):
        motion[:, 2], ground = level, round(level - roof_height(site), 1)
        notes.append(f"The best beams put the road at {ground:.1f} m. Correct ground_z if you know it.")
        if site.array_yaw is None:
            yaw = fit_array_yaw(motion, best, drive_of, codebook, on_vehicle) or yaw
    if len(errors := direct_path_errors(motion, best, codebook, yaw, on_vehicle)):
        notes.append(
            f"Broadside is at {np.degrees(yaw):.1f} degrees. The best beam lies a median of "
            f"{np.median(np.abs(errors)):.1f} beams from the direct path."
        )
    return site.model_copy(update={"codebook": codebook, "array_yaw": round(yaw, 4), "ground_z": ground})
