"""A frame cut down to what one model needs. It is what crosses from the fusion node to the tracker node."""

import json
import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from beam_tracking_ros.common.errors import InputError
from beam_tracking_ros.common.settings import validated
from beam_tracking_ros.sensing.frame import Frame
from beam_tracking_ros.sensing.site import Site
from beam_tracking_ros.tracking.inputs.geometry import Motion
from beam_tracking_ros.tracking.inputs.views import VIEWS


@dataclass(frozen=True, eq=False)
class Observation:
    stamp: int
    drive: int
    index: int
    site: Site
    motion: np.ndarray  # (7,) one row of `Motion`
    views: dict[str, np.ndarray]  # those that could be made
    ages: dict[str, float]  # s, of the live sensors

    @classmethod
    def of(cls, frame: Frame, views: Iterable[str]) -> "Observation":
        east, north, up = (math.nan,) * 3 if frame.position is None else frame.position
        east_speed, north_speed = (math.nan,) * 2 if frame.velocity is None else frame.velocity
        heading = math.nan if frame.heading is None else frame.heading
        motion = np.array(Motion(east, north, up, east_speed, north_speed, heading, frame.turn_rate), float)
        made = {name: view for name in views if (view := VIEWS[name].make(frame)) is not None}
        return cls(frame.stamp, frame.drive, frame.index, frame.site, motion, made, frame.ages)

    def to_bytes(self, signature: str) -> bytes:
        """A line of JSON, then the views' cells. `signature` is the card's `input_signature`."""
        header = {
            "signature": signature,
            "frame": [self.stamp, self.drive, self.index],
            "site": self.site.model_dump(exclude_none=True),
            "motion": self.motion.tolist(),
            "views": {name: view.shape for name, view in self.views.items()},
            "ages": self.ages,
        }
        return b"".join([json.dumps(header).encode(), b"\n", *(v.tobytes() for v in self.views.values())])

    @classmethod
    def from_bytes(cls, packed: bytes, signature: str) -> "Observation":
        try:
            offset = packed.index(b"\n") + 1
            header = json.loads(packed[:offset])
            prepared_for = header["signature"]
            views: dict[str, np.ndarray] = {}
            for name, shape in header["views"].items():
                views[name] = np.frombuffer(packed, VIEWS[name].dtype, math.prod(shape), offset).reshape(
                    shape
                )
                offset += views[name].nbytes
            stamp, drive, index = map(int, header["frame"])
            motion = np.array(header["motion"], float).reshape(7)
            site, ages = header["site"], dict(header["ages"])
        except (ValueError, KeyError, TypeError, AttributeError, OverflowError, RecursionError) as error:
            raise InputError(f"fusion/frame: not a frame ({error})") from None
        if prepared_for != signature:
            raise InputError("fusion/frame was prepared for another model: give both nodes the same `model`")
        return cls(stamp, drive, index, validated(Site, site, "fusion/frame"), motion, views, ages)
