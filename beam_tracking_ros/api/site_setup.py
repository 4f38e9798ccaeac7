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
    array_on_vehicle: bool | None = None,
    airborne: bool | None = None,
    power_unit: str | None = None,
    topics: dict[str, str] | None = None,
    overwrite: bool = False,
) -> list[str]:
    """Write the nodes' parameters for the rig of `bag`. Gives its notes on what was fitted."""
    check_writable(Path(out), overwrite, PARAMETERS, files_read(bag, codebook_file))
    codebook = None if codebook_file is None else read_codebook(Path(codebook_file))
    options = {"base_station": base_station, "array_on_vehicle": array_on_vehicle, "airborne": airborne}
    given = validated(Site, options | {"power_unit": power_unit}, "option")
    with Bag(bag, topics) as opened:
        found = {name: topic.name for name, topic in opened.topics.items()}
        power_unit = given.over(opened.first_site()).power_unit
    drives = read_drives(bag, (), given, topics=topics)
    site = drives[0].site
    if GNSS in found and site.base_station is None:
        raise InputError(f"{bag} does not say where the base station is: pass --base-station LAT LON")
    drives = [drive for drive in drives if drive.site.base_station == site.base_station]
    notes: list[str] = []
    site = site.model_copy(
        update={"codebook": _with_pairs(codebook or common_codebook(drives), drives, notes)}
    )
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
    site = site.model_copy(update={"power_unit": power_unit})  # the radio's; the drives hold dB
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


def _with_pairs(codebook: Codebook, drives: list[Drive], notes: list[str]) -> Codebook:
    """Reports may hold a value for each pair of a transmit and a receive beam."""
    sweeps = np.concatenate([drive.powers[drive.swept] for drive in drives])
    size = sweeps.shape[1] or codebook.size
    if codebook.receive_beams > 1 and size == codebook.size:
        return codebook
    if size % codebook.beams:
        raise InputError(
            f"{drives[0].bag} has reports of {size} values, but the codebook has {codebook.beams} beams"
        )
    count = size // codebook.beams
    if count == 1 and codebook.beam_angles is None:
        count = receive_beams_of(sweeps)
    if count == 1:
        return codebook
    notes.append(f"The reports hold pairs of {size // count} transmit and {count} receive beams.")
    return Codebook(**codebook.model_dump() | {"beams": size // count, "receive_beams": count})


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
