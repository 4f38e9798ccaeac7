"""The supports that a running tracker collects from sweeps: a few for each beam, with their inputs.

The inputs are kept, not their encodings, so that the background can be learnt again and a newer model can
use the same set. On disk it is a model file without networks.
"""

import math
from collections import deque
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from beam_tracking_ros.adaptation.adapting import adapted
from beam_tracking_ros.common.errors import InputError, check_limit
from beam_tracking_ros.drives.drives import Drive
from beam_tracking_ros.drives.labelling import Labeller
from beam_tracking_ros.drives.spill import Spill
from beam_tracking_ros.radio.codebook import Codebook
from beam_tracking_ros.sensing.readings import SECOND, Report
from beam_tracking_ros.sensing.site import Site
from beam_tracking_ros.tracking.blockage.skyline import SKYLINE
from beam_tracking_ros.tracking.inputs.features import Arrays
from beam_tracking_ros.tracking.inputs.observation import Observation
from beam_tracking_ros.tracking.losses import best_of
from beam_tracking_ros.tracking.model.card import KnownSite
from beam_tracking_ros.tracking.model.file import ModelFile
from beam_tracking_ros.tracking.model.model import UNTRAINED, Model
from beam_tracking_ros.tracking.model.relation import WINDOW
from beam_tracking_ros.tracking.reports import is_sweep
from beam_tracking_ros.tracking.timing.radio_record import Pace

MAX_BYTES = 200_000_000  # of the inputs; large ones get fewer shots
APART = SECOND  # between two supports of one beam, or a waiting car would fill it with one picture
FEWEST_BEAMS = 12  # with fewer, the vehicle has been in too few places to tell it from the background
LATE_FRAMES = 2  # that a sweep may arrive after its frame


@dataclass(frozen=True, eq=False)
class Example:
    stamp: int
    motion: np.ndarray  # (7,)
    powers: np.ndarray  # (beams,)
    window: list[Arrays]  # the views of the frames up to it


Window = list[Observation]  # a frame, last, and those before it; a drive's first stands in for earlier ones


class SupportSet:
    """At most `shots` for each beam; a new one replaces that beam's oldest. It holds one site."""

    def __init__(self, model: Model, shots: int) -> None:
        if model.card.preset == UNTRAINED:
            raise InputError("the model 'none' takes no supports: give another, such as general")
        # A model for any codebook takes the size of the first sweep.
        self.model, self.size = model, model.card.codebook.size if model.card.codebook else 0
        self._window = WINDOW if "relation" in model.graphs else 1
        one_each = self.size * self._window * sum(map(math.prod, model.card.views.values()))
        check_limit(f"{model.name}: bytes of one support for each beam", one_each, MAX_BYTES)
        self.shots = min(shots, MAX_BYTES // max(one_each, 1))
        self._pace = Pace(round(model.card.step * SECOND))  # of the reports
        self.site = Site()
        self.changes = 0  # counts up, so that a holder can tell when to adapt again
        self._by_beam: dict[int, deque[Example]] = {}
        self._labellers: dict[str, Labeller[Window]] = {}  # by link
        self._windows: dict[str, Window] = {}  # each link's latest

    def __len__(self) -> int:
        return sum(map(len, self._by_beam.values()))

    @property
    def beams(self) -> int:
        """How many have a support."""
        return len(self._by_beam)

    def clear(self) -> None:
        self._by_beam.clear()
        self.changes += 1

    def snapshot(self) -> "Snapshot":
        examples = [each for own in self._by_beam.values() for each in own]
        step = self.model.card.step if self.model.trained else self._pace.period / SECOND
        return Snapshot(self.model, self.site, examples, step)

    def see(self, link: str, item: Observation | Report | None) -> None:
        """A link's next frame or report, in any interleaving; None when the link has ended."""
        labeller = self._labellers.setdefault(link, Labeller(LATE_FRAMES))
        if isinstance(item, Report):
            if len(item.powers) == self.size or not self.model.trained:
                labeller.add_report(item)
                if link == next(iter(self._labellers)):
                    self._pace.note(item.stamp)
        elif item is None:
            self._windows.pop(link, None)
            self._add_sweeps(self._labellers.pop(link).end_drive())
        else:
            past = self._windows.get(link, [])
            starts = not past or item.drive != past[-1].drive or item.stamp <= past[-1].stamp
            self._windows[link] = window = [item] * self._window if starts else [*past[1:], item]
            self._add_sweeps(labeller.add_frame(item.stamp, window, starts))

    def _add_sweeps(self, labelled: list[tuple[Window, np.ndarray]]) -> None:
        for window, powers in labelled:
            frame, shapes = window[-1], self.model.card.views
            if is_sweep(powers) and all(
                view.shape == shapes.get(name) for name, view in frame.views.items() if name != SKYLINE
            ):
                views = [each.views for each in window]
                self._add(frame.site, Example(frame.stamp, frame.motion, powers, views))

    def _add(self, site: Site, example: Example) -> None:
        elsewhere = KnownSite(name=self.site.name, base_station=self.site.base_station).matches(site) is False
        if elsewhere or len(example.powers) != (self.size or len(example.powers)):
            self.clear()
        self.site, self.size = site, len(example.powers)
        own = self._by_beam.setdefault(int(best_of(example.powers)), deque(maxlen=self.shots))
        if not own or not example.stamp or abs(example.stamp - own[-1].stamp) >= APART:
            own.append(example)
            self.changes += 1

    def for_model(self, model: Model, shots: int) -> "SupportSet":
        """A set for another model, with these supports if it takes the same inputs."""
        other = SupportSet(model, shots)
        same_inputs = (model.card.views, other._window) == (self.model.card.views, self._window)
        if same_inputs and other.size in (0, self.size):
            for example in self.snapshot().examples:
                other._add(self.site, example)
        return other

    def load(self, path: Path) -> None:
        file = ModelFile.read(path, str(path))
        arrays, views = file.arrays, self.model.card.views
        count = len(np.atleast_1d(arrays.get("powers", ())))
        size = self.size or (file.card.codebook.size if file.card.codebook else 0)
        shapes: dict[str, tuple[int, ...]] = {"powers": (count, size), "motion": (count, 7)}
        for name, shape in views.items():
            shapes |= {name: (count, self._window, *shape), f"has_{name}": (count, self._window)}
        found = {name: array.shape for name, array in arrays.items()}
        if found != shapes or (best_of(arrays["powers"]) < 0).any():
            raise InputError(
                f"{path} does not hold supports for the inputs and beams of {self.model.name}: "
                "move it away, or set supports_file"
            )
        self._pace = Pace(round(file.card.step * SECOND))
        for row in range(count):
            window = [
                {name: arrays[name][row, at] for name in views if arrays[f"has_{name}"][row, at]}
                for at in range(self._window)
            ]
            self._add(file.card.site, Example(0, arrays["motion"][row], arrays["powers"][row], window))


@dataclass(frozen=True)
class Snapshot:
    """The set at one moment, for slow work in another thread."""

    model: Model
    site: Site
    examples: list[Example]
    step: float  # s between the adapted model's horizons

    @property
    def _codebook(self) -> Codebook:
        codebook = self.model.codebook_at(self.site, len(self.examples[0].powers))
        assert codebook is not None
        return codebook

    def save(self, path: Path) -> None:
        if not self.examples:
            path.unlink(missing_ok=True)
            return
        arrays = {name: np.array([getattr(e, name) for e in self.examples]) for name in ("powers", "motion")}
        windows = [self.model.stack_views(example.window) for example in self.examples]
        arrays |= {name: np.array([window[name] for window in windows]) for name in windows[0]}
        rig = {"site": self.site, "codebook": self._codebook, "step": self.step}
        card = self.model.card.model_copy(update=rig | {"learnt_from": (), "training": {}})
        ModelFile(card, {}, arrays).write(path, overwrite=True)

    def adapted(self, source: Path) -> ModelFile | None:
        """The model with these supports; None while they are too few. Errors name `source`."""
        if not self.examples:
            return None
        codebook = self._codebook
        if len({int(best_of(each.powers)) for each in self.examples}) < min(FEWEST_BEAMS, codebook.size // 2):
            return None
        spill, drives = Spill(), []
        for number, example in enumerate(self.examples):
            count = len(example.window)
            powers = np.full((count, codebook.size), np.nan, np.float32)
            powers[-1] = example.powers
            stamps = np.arange(count) * round(self.model.card.step * SECOND)
            spilled = [{name: spill.add(view) for name, view in views.items()} for views in example.window]
            motion = np.tile(example.motion, (count, 1))
            drives.append(
                Drive(source, number, number, self.site, stamps, motion, powers, spilled, frozenset(), "live")
            )
        file = adapted(self.model, drives, codebook)
        # The fusion node goes on preparing frames for the card that it knows.
        return replace(
            file, card=file.card.model_copy(update={"site": self.model.card.site, "step": self.step})
        )
