"""`set_up_site`: a parameter file from one recorded drive."""

from pathlib import Path
from typing import Any

import numpy as np
import yaml

from beam_tracking_ros.api.options import PathLike
from beam_tracking_ros.common.errors import InputError
from beam_tracking_ros.common.outputs import check_writable, whole_output
from beam_tracking_ros.common.settings import validated
from beam_tracking_ros.drives.corpus import common_codebook
from beam_tracking_ros.drives.drives import Drive, read_drives
from beam_tracking_ros.drives.site_guess import grid_around, sector_from_bearings
from beam_tracking_ros.radio.codebook import Codebook
from beam_tracking_ros.recordings.codebook_files import read_codebook
from beam_tracking_ros.recordings.reader import Bag
from beam_tracking_ros.recordings.topics import GNSS, is_named
from beam_tracking_ros.sensing.site import Site
from beam_tracking_ros.tracking.inputs.geometry import DirectBeam, link_place
from beam_tracking_ros.tracking.site.array_yaw import fit_array_yaw


def set_up_site(
    bag: PathLike,
    out: PathLike,
    *,
    base_station: tuple[float, float, float] | None = None,
    codebook_file: PathLike | None = None,
    array_on_vehicle: bool | None = None,
    topics: dict[str, str] | None = None,
    overwrite: bool = False,
) -> list[str]:
    """Write the nodes' parameters for the rig of `bag`. Gives its notes on what was fitted."""
    check_writable(Path(out), overwrite)
    codebook = None if codebook_file is None else read_codebook(Path(codebook_file))
    given = {"base_station": base_station, "array_on_vehicle": array_on_vehicle, "codebook": codebook}
    with Bag(bag, topics) as opened:
        found = {name: topic.name for name, topic in opened.topics.items()}
    drives = read_drives(bag, (), validated(Site, given, "option"), topics=topics)
    site = drives[0].site
    if GNSS in found and site.base_station is None:
        raise InputError(f"{bag} does not say where the base station is: pass --base-station LAT LON ALT")
    drives = [drive for drive in drives if drive.site.base_station == site.base_station]
    fitted, notes = _fit_array(site, common_codebook(drives), drives)
    if site.grid is None and drives[0].sensors & {"lidar", "objects"}:
        fitted["grid"] = grid_around(drives)
        notes.append("The grid covers this drive and the base station, with a margin.")

    site = site.model_copy(update=fitted)
    parameters: dict[str, Any] = {"model": "none"}
    renamed = {name: own for name, own in found.items() if not is_named(own, name)}
    if chosen := renamed | (topics or {}):
        parameters["topics"] = chosen
    parameters["site"] = site.model_dump(mode="json", exclude_none=True, exclude={"episode", "note"})
    notes.append("The model 'none' needs no training. Name your own here once you have trained it.")
    text = yaml.safe_dump({"/**": {"ros__parameters": parameters}}, sort_keys=False, default_flow_style=None)
    with whole_output(Path(out), overwrite) as draft:
        draft.write_text("".join(f"# {note}\n" for note in notes) + text, encoding="utf-8")
    return notes


def _fit_array(site: Site, codebook: Codebook, drives: list[Drive]) -> tuple[dict[str, Any], list[str]]:
    motion, best = (np.concatenate([getattr(drive, name) for drive in drives]) for name in ("motion", "best"))
    drive_of = np.repeat(np.arange(len(drives)), [len(drive) for drive in drives])
    on_vehicle, notes = bool(site.array_on_vehicle), []
    if codebook.beam_angles is None and codebook.receive_beams == 1:
        guessed = sector_from_bearings(motion, best, codebook.beams, on_vehicle)
        if guessed is not None:
            codebook = guessed
            notes.append("The beams' angles are fitted as evenly spaced. Prefer --codebook if you know them.")
    if (yaw := site.array_yaw) is None:
        yaw = fit_array_yaw(motion, best, drive_of, codebook, on_vehicle)
    if yaw is None:
        notes.append("No orientation could be fitted: that needs GNSS, sweeps and the angles (--codebook).")
        return {"codebook": codebook}, notes
    place = link_place(motion, yaw, on_vehicle)[best >= 0]
    direct = DirectBeam(codebook)(place[:, None, :2], place[:, 2])[:, 0]
    errors = np.abs(codebook.rank_difference(direct, codebook.ranks[best[best >= 0]]))
    if np.isfinite(errors).any():
        notes.append(
            f"Broadside is at {np.degrees(yaw):.1f} degrees. The best beam lies a median of "
            f"{np.nanmedian(errors):.1f} beams from the direct path."
        )
    return {"codebook": codebook, "array_yaw": round(yaw, 4)}, notes
