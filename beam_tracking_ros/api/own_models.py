"""For researchers who bring a model of their own: our training examples, and a wrapper for `evaluate`."""

from collections.abc import Callable, Sequence
from typing import Any

from beam_tracking_ros.api.options import Bags, Drives, PathLike, as_policy, as_site, as_topics, bag_paths
from beam_tracking_ros.common.errors import InputError
from beam_tracking_ros.drives.corpus import common_codebook
from beam_tracking_ros.drives.drives import read_drives
from beam_tracking_ros.drives.splits import Selection
from beam_tracking_ros.evaluation.custom import (
    HISTORY,
    CustomModel,
    Examples,
    Inputs,
    ProbeChoice,
    make_examples,
)
from beam_tracking_ros.radio.measuring import radio_named
from beam_tracking_ros.sensing.site import Site
from beam_tracking_ros.tracking.inputs.views import VIEWS


def examples(
    bags: Bags,
    feedback: str = "best",
    *,
    radio: str = "ideal",
    history: int = HISTORY,
    views: Sequence[str] = (),
    drives: Drives = None,
    fold: str | None = None,
    site: PathLike | Site | None = None,
    topics: dict[str, str] | None = None,
) -> Examples:
    """Every slot outside the test fold, in memory, with the noise and the delay of `radio`.

    Under probing the history holds whole sweeps.
    """
    if unknown := set(views) - set(VIEWS):
        raise InputError(f"there is no view '{unknown.pop()}': choose from {', '.join(VIEWS)}")
    selection, topics, site = Selection.parse(drives, fold), as_topics(site, topics), as_site(site)
    everything = []
    for path in bag_paths(bags):
        everything += read_drives(path, views, site, None, topics, selection.may_need)
    chosen = selection.for_learning(everything)
    common_codebook(chosen)
    return make_examples(chosen, as_policy(feedback), radio_named(radio), history, views)


def as_tensors(inputs: Inputs, device: Any = None) -> Inputs:
    import torch

    views = {name: torch.tensor(view, device=device) for name, view in inputs.views.items()}
    powers, position, velocity = (torch.tensor(part, device=device) for part in inputs[:3])
    return Inputs(powers, position, velocity, views)


def own_model(
    name: str,
    forecast: Callable[[Inputs], Any],
    trained_on: Examples | None = None,
    *,
    probes: ProbeChoice | None = None,
) -> CustomModel:
    """Wrap a function or a torch module for `evaluate`. It gets the history and views of `trained_on`.

    `probes(inputs, probabilities)` gives the beams to probe in a slot, the most wanted first.
    """
    function = _through_torch(forecast) if hasattr(forecast, "parameters") else forecast
    if trained_on is None:
        return CustomModel(name, function, probes=probes)
    views = [view for view in trained_on.inputs.views if view in VIEWS]
    return CustomModel(
        name, function, trained_on.inputs.powers.shape[1], views, trained_on.learnt_from, probes
    )


def _through_torch(module: Any) -> Callable[[Inputs], Any]:
    import torch

    device = next(module.parameters(), torch.zeros(0)).device

    @torch.no_grad()
    def forecast(inputs: Inputs) -> Any:
        return module.eval()(as_tensors(inputs, device)).cpu().numpy()

    return forecast
