"""Carries the supports that `adapt` gave a vehicle's model over to a model from the store."""

import numpy as np

from beam_tracking_ros.common.errors import InputError
from beam_tracking_ros.sensing.site import Site
from beam_tracking_ros.tracking.inputs.features import Arrays
from beam_tracking_ros.tracking.model.file import ModelFile
from beam_tracking_ros.tracking.model.model import Model

PER_FRAME = ("places", "losses", "sightings", "features")


def with_own_supports(model: Model, own: Model, device: str = "cpu") -> Model:
    """They join the new model's supports if it has learnt the site, and else become a site of its own."""
    ours, theirs = own.card.codebook, model.card.codebook
    adapted = [index for index, site in enumerate(own.card.sites) if site.adapted]
    same_rig = bool(own.card.site.array_on_vehicle) == bool(model.card.site.array_on_vehicle)
    if not (adapted and ours and theirs and ours.same_beams(theirs) and same_rig):
        return model
    sites = {index: (known, _site_arrays(model, index)) for index, known in enumerate(model.card.sites)}
    for index in adapted:
        known, supports = own.card.sites[index], _encoded_for(model, own, _site_arrays(own, index))
        place = Site(name=known.name, base_station=known.base_station)
        twin = next((i for i, (each, _) in sites.items() if each.matches(place)), None)
        if twin is None:
            if place == Site():  # with nothing to tell it by, it is only recognised as a model's one site
                sites.clear()
            sites[len(sites)] = known.model_copy(update={"own_filter": False}), supports
        else:
            learnt, parts = sites[twin]
            turn = (known.array_yaw or 0.0) - (learnt.array_yaw or 0.0)
            sites[twin] = learnt, _joined(parts, supports | {"places": _turned(supports["places"], turn)})
    arrays = {name: array for name, array in model.file.arrays.items() if not name.startswith("sites/")}
    for index, (_, parts) in sites.items():
        arrays |= {f"sites/{index}/{part}": array for part, array in parts.items()}
    defaults = Site(base_station=own.card.site.base_station).over(model.card.site)
    known_sites = tuple(each for each, _ in sites.values())
    card = model.card.model_copy(update={"sites": known_sites, "site": defaults})
    return Model(ModelFile(card, model.file.graphs, arrays), model.name, device)


def _site_arrays(model: Model, index: int) -> Arrays:
    prefix, arrays = f"sites/{index}/", model.file.arrays
    return {name.removeprefix(prefix): arrays[name] for name in arrays if name.startswith(prefix)}


def _encoded_for(model: Model, own: Model, supports: Arrays) -> Arrays:
    """Places, losses and sighted directions mean the same to every network; features do not."""
    if "relation" in model.graphs and model.file.graphs["window"] != own.file.graphs.get("window"):
        raise InputError(
            f"{model.name} cannot encode the supports of {own.name}: pull it, and adapt it to this site"
        )
    if "pointing" in model.file.arrays:
        return {"sightings": np.zeros((len(supports["losses"]), 2), np.float16)} | supports
    return supports


def _turned(places: np.ndarray, angle: float) -> np.ndarray:
    """Places are in the array's frame, and two models may have fitted different directions for the array."""
    turned = places.copy()
    rotation = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    turned[:, 0:2], turned[:, 3:5] = places[:, 0:2] @ rotation, places[:, 3:5] @ rotation
    return turned


def _joined(learnt: Arrays, own: Arrays) -> Arrays:
    joined = {part: np.concatenate([learnt[part], own[part]]) for part in PER_FRAME if part in learnt}
    return own | learnt | joined
