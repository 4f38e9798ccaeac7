"""What a site's fixed camera and LIDAR see when no vehicle is there."""

from dataclasses import dataclass, field

import numpy as np

from beam_tracking_ros.sensing.maps.birds_eye import learn_static_heights, without_static
from beam_tracking_ros.sensing.maps.camera import learn_backdrops, segmented
from beam_tracking_ros.tracking.inputs.sensor_views import SENSOR_VIEWS

BACKGROUND_FRAMES = 192  # more add nothing
_STEPS = {"camera": (learn_backdrops, segmented), "lidar": (learn_static_heights, without_static)}


def has_background(view: str) -> bool:
    return view in SENSOR_VIEWS and SENSOR_VIEWS[view][0] in _STEPS


@dataclass(frozen=True, eq=False)
class Background:
    """A sensor that moves sees nothing stay in place, and so has none."""

    scenes: dict[str, np.ndarray] = field(default_factory=dict)  # by view

    @classmethod
    def learn(cls, views: dict[str, np.ndarray]) -> "Background":
        """`views` are stacked frames in which vehicles are at many different places."""
        scenes = {}
        for name in filter(has_background, views):
            if len(seen := views[name][views[f"has_{name}"] > 0]):
                scenes[name] = _STEPS[SENSOR_VIEWS[name][0]][0](seen)
        return cls(scenes)

    def removed_from(self, name: str, view: np.ndarray) -> np.ndarray:
        return _STEPS[SENSOR_VIEWS[name][0]][1](view, self.scenes[name]) if name in self.scenes else view

    def removed(self, views: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Stacked views with only what is not static."""
        cleared = {name: views[name].copy() for name in self.scenes if name in views}
        for name, stack in cleared.items():
            for row in np.flatnonzero(views[f"has_{name}"]):
                stack[row] = self.removed_from(name, stack[row])
        return views | cleared
