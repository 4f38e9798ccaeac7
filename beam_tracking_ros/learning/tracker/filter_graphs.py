"""Exports the filter's two networks."""

from dataclasses import replace

import numpy as np

from beam_tracking_ros.learning.export import TOLERANCE, as_network, export_graph, load_weights
from beam_tracking_ros.networks.tracker.filter.network import FilterNetwork
from beam_tracking_ros.networks.tracker.site_filter import BeamTraits, SiteFilter
from beam_tracking_ros.tracking.filter.belief import BeliefFilter, Sensed
from beam_tracking_ros.tracking.filter.interface import KNOTS, PRIOR_SOURCES, Timing
from beam_tracking_ros.tracking.filter.memory import SiteMemory
from beam_tracking_ros.tracking.inputs.features import Arrays, Network
from beam_tracking_ros.tracking.inputs.geometry import PLACE_SIZE, Course
from beam_tracking_ros.tracking.model.file import ModelFile

_ROWS = 32
_BY_BEAM = ("per_beam", "quirks", "site_prior", "sensor_prior", "readings", "asked")


def export_filter(network: FilterNetwork | SiteFilter, size: int | None = None) -> dict[str, bytes]:
    """For `size` beams. Without it, each graph is traced on one codebook size and checked on another."""
    network = network.cpu().eval()
    traced, checked = _inputs(network, size or 24, 2), _inputs(network, size or 41, 5)
    free = dict.fromkeys(() if size else _BY_BEAM, "beams") | {"leads": "leads"}
    # The two round a running sum over the beams differently, which shows more in a thinly spread belief.
    tolerance = TOLERANCE * max((size or 0) / 256, 1)
    return {
        name: export_graph(getattr(network, name), checked[name], traced[name], free, tolerance)
        for name in traced
    }


def exported_again(model: ModelFile) -> ModelFile:
    """With its filter, if it has one, exported from its stored weights."""
    if "update" not in model.graphs:
        return model
    load_weights("filter", general := FilterNetwork(), model.arrays)
    if not model.arrays_under("weights/beams/"):
        return replace(model, graphs=model.graphs | export_filter(general))
    size = len(model.arrays["weights/beams/likelier"])
    load_weights("beams", traits := BeamTraits(size), model.arrays)
    return replace(model, graphs=model.graphs | export_filter(SiteFilter(general, traits), size))


def _inputs(network: FilterNetwork | SiteFilter, size: int, leads: int) -> dict[str, Arrays]:
    """What each network is given after a few noisy reports of a moving lobe."""
    random, given = np.random.default_rng(0), {}

    def noted(name: str) -> Network:
        def run(inputs: Arrays) -> Arrays:
            given[name] = inputs
            return as_network(getattr(network, name))(inputs)

        return run

    ones = np.ones((_ROWS, 1), np.float32)
    wraps = random.random((_ROWS, 1)) < 0.5
    filter = BeliefFilter(
        noted("update"), noted("outlook"), SiteMemory(_ROWS, size), np.tile(20 * ones, KNOTS), wraps
    )
    belief, centres = filter.start(), random.uniform(0, size, (_ROWS, 1))
    for slot in range(4):
        powers = -np.minimum(np.square(np.arange(size) - centres - slot), 15) + random.normal(
            0, 0.5, (_ROWS, size)
        )
        asked = (random.random(powers.shape) < 0.3) | (slot == 0)
        priors = random.dirichlet(np.ones(size), (_ROWS, PRIOR_SOURCES)).astype(np.float32)
        sensed = Sensed(Course.of(random.normal(5, 3, (_ROWS, PLACE_SIZE))), priors)
        readings = np.where(asked, powers, np.nan).astype(np.float32)
        belief = filter.update(
            belief, readings, asked, Timing(ones, ones / 10, 0 * ones, wraps * ones), sensed
        )
    filter.outlook(belief, ones * np.arange(1, leads + 1, dtype=np.float32), sensed)
    return given
