"""Whether a model fits the rig whose frames and reports arrive. It is asked before the model takes over."""

from collections import deque
from collections.abc import Iterable
from statistics import mode

import numpy as np

from beam_tracking_ros.common.errors import InputError
from beam_tracking_ros.nodes.ros.handover import Delivery
from beam_tracking_ros.sensing.readings import Report
from beam_tracking_ros.sensing.site import Site
from beam_tracking_ros.tracking.inputs.observation import Observation
from beam_tracking_ros.tracking.model.model import Model, shipped_models

COUNTED_REPORTS = 16  # so that one malformed report does not decide the radio's size


class ModelFit:
    """`parameters` is the site as the node's parameters give it. The checks may run in any thread."""

    def __init__(self, parameters: Site) -> None:
        self._parameters = self._site = parameters
        self._sizes: deque[int] = deque(maxlen=COUNTED_REPORTS)

    def observe(self, deliveries: Iterable[Delivery]) -> None:
        """Learn what rig this is, even while the model in use cannot serve it."""
        for _, item, _ in deliveries:
            if isinstance(item, Observation):
                self._site = item.site
            elif isinstance(item, Report):
                self._sizes.append(len(item.powers))

    def check(self, model: Model, in_use: Model) -> None:
        """Raises InputError if `model` could serve no beam here."""
        site = self._stated_site(in_use)
        model.codebook_at(site, self._report_size)
        for view, grid in (("voxels", site.grid), ("coordinates", site.coordinate_grid or site.grid)):
            shape = model.card.views.get(view)
            if (
                shape
                and grid
                and tuple(grid.shape) != (shape if view == "voxels" else (*shape[:2], grid.shape[2]))
            ):
                raise InputError(
                    f"{model.name} takes {view} of shape {shape}, but this site's grid has {grid.shape} cells"
                )

    def check_unattended(self, model: Model, in_use: Model) -> None:
        """Nobody chose this model for this rig, so its beams must also be the same ones.

        Where the site does not say what they are, the model in use does, unless that is a stand-in.
        """
        self.check(model, in_use)
        stated, ours, theirs = self._stated_site(in_use).codebook, in_use.card.codebook, model.card.codebook
        if theirs is None:
            return
        if stated and stated.kind != "indexed":
            if not stated.turned_like(theirs).same_beams(theirs):
                raise InputError(
                    f"{model.name} is for another codebook: its beams are not those of site.codebook"
                )
        elif (
            ours is not None
            and in_use.name not in shipped_models()
            and self._report_size in (None, ours.size)
            and not (ours.same_beams(theirs) and np.array_equal(ours.ranks, theirs.ranks))
        ):
            raise InputError(
                f"{model.name} is for another codebook than {in_use.name}: "
                "set site.codebook if the radio has changed"
            )

    @property
    def _report_size(self) -> int | None:
        sizes = list(self._sizes)
        return mode(sizes) if sizes else None

    def _stated_site(self, in_use: Model) -> Site:
        """Without what the frames may have from the model in use: the next one brings its own."""
        site, fallback = self._site, in_use.card.site
        lent = {name: None for name in Site.model_fields if getattr(site, name) == getattr(fallback, name)}
        return self._parameters.over(site.model_copy(update=lent))
