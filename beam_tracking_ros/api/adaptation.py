"""`adapt`: a model for a new site from a few labelled drives, without gradient steps and without torch."""

from pathlib import Path

from beam_tracking_ros.adaptation.adapting import adapted
from beam_tracking_ros.api.options import Drives, PathLike, as_model, as_site, as_topics, files_read
from beam_tracking_ros.common.errors import InputError
from beam_tracking_ros.common.outputs import MODEL, check_writable
from beam_tracking_ros.drives.drives import read_drives
from beam_tracking_ros.drives.splits import Selection
from beam_tracking_ros.sensing.site import Site
from beam_tracking_ros.tracking.model.model import Model


def adapt(
    bag: PathLike,
    model: PathLike | Model,
    out: PathLike,
    *,
    drives: Drives = None,
    fold: str | None = None,
    shots: int | None = None,
    site: PathLike | Site | None = None,
    topics: dict[str, str] | None = None,
    overwrite: bool = False,
) -> Path:
    """Write `model` with this site's background and memory, and its labelled frames as the only supports.

    With `shots`, at most so many frames are kept for each beam.
    """
    check_writable(Path(out), overwrite, MODEL, files_read(bag, models=[model], site=site))
    selection, model = Selection.parse(drives, fold), as_model(model)
    if shots is not None and shots < 1:
        raise InputError("--shots must be 1 or more")
    topics, site = as_topics(site, topics), as_site(site)
    everything = read_drives(bag, model.card.views, site, model.card.site, topics, selection.may_need)
    chosen = selection.for_learning(everything)
    try:
        codebook = model.codebook_at(chosen[0].site, chosen[0].powers.shape[1] or None)
    except InputError as error:
        raise InputError(f"{bag}: {error}") from None
    if codebook is None:
        raise InputError(f"{bag} has no sweeps or labels to adapt with: record with feedback:=sweep")
    adapted(model, chosen, codebook, shots).write(Path(out), overwrite)
    return Path(out)
