"""What a model says about itself: `card.json` in the model file."""

import hashlib
import math
from typing import Annotated, Any

from pydantic import Field

from beam_tracking_ros.common.settings import Settings
from beam_tracking_ros.radio.codebook import Codebook
from beam_tracking_ros.sensing.site import Site
from beam_tracking_ros.tracking.blockage.skyline import SKYLINE

FORMAT_VERSION = 2
HORIZONS = 5
SAME_SITE_DEGREES = 5e-4  # about 50 m


class Calibration(Settings):
    """Of a core that steps by frames, fitted on held-out drives.

    Blind frames are those before a drive's first measurement.
    """

    blind_temperature: float = Field(1.0, gt=0)
    temperatures: tuple[Annotated[float, Field(gt=0)], ...] = Field(
        (1.0,) * HORIZONS, min_length=HORIZONS, max_length=HORIZONS
    )
    blind_map_share: float = Field(0.0, ge=0, le=1)  # of the radio map in a blind forecast
    contradiction_rate: float = Field(0.1, ge=0, le=1)  # format 1 stored it; nothing reads it


class KnownSite(Settings):
    """A site that the model holds supports for."""

    name: str | None = None
    base_station: tuple[float, float, float] | None = None
    array_yaw: float | None = None  # fitted, for sites that do not state theirs
    adapted: bool = False  # the networks never trained here
    own_filter: bool = False  # the model's filter serves here; elsewhere `general`'s does

    def matches(self, site: Site) -> bool | None:
        """Whether `site` is this one; None when nothing tells."""
        signs = []  # two arrays may share a mast and look different ways, so a name must agree too
        if self.base_station is not None and site.base_station is not None:
            signs.append(math.dist(self.base_station[:2], site.base_station[:2]) < SAME_SITE_DEGREES)
        if self.name is not None and site.name is not None:
            signs.append(self.name == site.name)
        return all(signs) if signs else None


class ModelCard(Settings):
    format: int = FORMAT_VERSION
    preset: str
    step: float = Field(gt=0, le=2, description="s between horizons")
    codebook: Codebook | None = Field(description="None for a model that serves any")
    views: dict[str, tuple[int, ...]] = Field({}, description="the encoder's inputs and their shapes")
    uses_position: bool = False
    site: Site = Field(Site(), description="settings for where parameters and topics give none")
    sites: tuple[KnownSite, ...] = ()
    calibration: Calibration = Calibration()
    learnt_from: tuple[tuple[str, int, int], ...] = Field((), description="drive fingerprint, first, end")
    training: dict[str, Any] = Field({}, description="settings, data and validation figures")

    @property
    def frame_views(self) -> tuple[str, ...]:
        """What a running link takes of a frame: the encoder's inputs, and the view that no network needs."""
        return *self.views, SKYLINE

    @property
    def input_signature(self) -> str:
        """Equal for two models exactly when fusion prepares the same frames for both."""
        return hashlib.sha256(self.model_dump_json(include={"views", "site"}).encode()).hexdigest()[:16]

    def site_index(self, site: Site) -> int | None:
        """Which known site this is. With nothing to tell by, a model of one site takes it for its own.

        A model of a simulated site takes only a simulated one so: it has seen no place on Earth.
        """
        verdicts = [known.matches(site) for known in self.sites]
        if True in verdicts:
            return verdicts.index(True)
        made_up = self.training.get("simulated") and not any(known.adapted for known in self.sites)
        return 0 if verdicts == [None] and (site.simulated or not made_up) else None
