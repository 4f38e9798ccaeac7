"""Drives of one or more sites as flat arrays of frames, with beams in rank order. Training and adapting
both start here.
"""

import copy
from collections.abc import Container, Sequence
from functools import cached_property

import numpy as np

from beam_tracking_ros.common.errors import InputError
from beam_tracking_ros.drives.drives import Drive
from beam_tracking_ros.drives.sampling import balanced_sample
from beam_tracking_ros.drives.splits import episode_of
from beam_tracking_ros.radio.codebook import Codebook
from beam_tracking_ros.sensing.readings import SECOND
from beam_tracking_ros.tracking.filter.order import rank_order
from beam_tracking_ros.tracking.inputs.background import BACKGROUND_FRAMES, Background, has_background
from beam_tracking_ros.tracking.inputs.features import Arrays
from beam_tracking_ros.tracking.inputs.geometry import link_place
from beam_tracking_ros.tracking.losses import assumed_loss_table, completed_losses, fit_loss_table
from beam_tracking_ros.tracking.model.card import KnownSite
from beam_tracking_ros.tracking.model.model import stack_views
from beam_tracking_ros.tracking.site.array_yaw import fit_array_yaw

SINGLE_FRAME_STEP = 0.1  # s; for data without time, where no step can be learnt


def common_codebook(drives: Sequence[Drive]) -> Codebook:
    labelled = [drive for drive in drives if (drive.best >= 0).any()]
    if not labelled:
        raise InputError(f"{drives[0].bag} has no measured powers to learn from: record with feedback:=sweep")
    codebook = next((drive for drive in labelled if drive.site.codebook), labelled[0]).codebook
    for drive in labelled:
        if drive.powers.shape[1] != codebook.size or not (drive.site.codebook or codebook).same_beams(
            codebook
        ):
            raise InputError(
                f"{drive.bag}: its {drive.powers.shape[1]} beams are not the {codebook.size} of the "
                f"{codebook.kind} codebook in use: one model serves one codebook; check site.codebook"
            )
    return codebook


def median_step(drives: Sequence[Drive]) -> float:
    gaps = np.concatenate([np.diff(drive.stamps) for drive in drives])
    return float(np.median(gaps)) / SECOND if len(gaps) else SINGLE_FRAME_STEP


class Corpus:
    """Frames from `fitted_count` on belong to the `held_out` drives: nothing is fitted to them."""

    def __init__(
        self,
        fitted: Sequence[Drive],
        held_out: Sequence[Drive],
        codebook: Codebook,
        step: float,
        views: dict[str, tuple[int, ...]],
        table: np.ndarray | None = None,
    ) -> None:
        """`table` is a loss table to lean on where the drives say little."""
        self.drives = drives = [*fitted, *held_out]
        self.codebook, self.step, self.view_shapes = codebook, step, views
        self.lengths = np.array([len(drive) for drive in drives])
        self.starts = np.cumsum(self.lengths) - self.lengths
        self.fitted_drives, self.fitted_count = len(fitted), int(self.lengths[: len(fitted)].sum())
        self.drive_of = np.repeat(np.arange(len(drives)), self.lengths)
        numbers = {key: number for number, key in enumerate(dict.fromkeys(map(episode_of, drives)))}
        self.episode_of = np.array([numbers[episode_of(drive)] for drive in drives])[self.drive_of]
        self.seconds = np.concatenate([(drive.stamps - drive.stamps[0]) / SECOND for drive in drives])
        self.motion = np.concatenate([drive.motion for drive in drives])
        self._label(table)
        self._locate()

    def __len__(self) -> int:
        return len(self.drive_of)

    @property
    def has_time(self) -> bool:
        """Drives of one frame teach nothing about tracking."""
        return bool(self.lengths.max() > 1)

    @property
    def has_position(self) -> bool:
        return bool(np.isfinite(self.places[:, 0]).any())

    @cached_property
    def period(self) -> float:
        """The usual seconds between two frames, which `step` need not be."""
        return median_step(self.drives) if self.has_time else self.step

    def periods_between(self, frames: np.ndarray) -> np.ndarray:
        """For rising frames of one drive, the periods since the one before; 1 for the first."""
        return np.r_[1, np.diff(self.seconds[frames]) / self.period].clip(0.01, 30).astype(np.float32)

    def without_views(self, names: Container[str]) -> "Corpus":
        fewer = copy.copy(self)
        fewer.view_shapes = {name: shape for name, shape in self.view_shapes.items() if name not in names}
        return fewer

    def views(self, frames: np.ndarray) -> Arrays:
        drives = self.drive_of[frames]
        indices = zip(drives.tolist(), (frames - self.starts[drives]).tolist(), strict=True)
        return stack_views([self.drives[drive].views(index) for drive, index in indices], self.view_shapes)

    def background(self, frames: np.ndarray) -> Background:
        """From labelled frames of one site. As many for each beam, so that a waiting car does not count."""
        if not len(frames) or not any(map(has_background, self.view_shapes)):
            return Background()
        return Background.learn(self.views(frames[balanced_sample(self.best[frames], BACKGROUND_FRAMES)]))

    @cached_property
    def backgrounds(self) -> list[Background]:
        """Each site's, from its fitted frames."""
        frames = np.flatnonzero(self.labelled[: self.fitted_count])
        return [self.background(frames[self.site_of[frames] == site]) for site in range(len(self.sites))]

    def far_ends(self, frames: np.ndarray) -> np.ndarray:
        """Their places; NaN where the array's broadside is unknown, and so the far end's bearing."""
        return np.where(np.isnan(self.yaws[frames, None]), np.float32("nan"), self.places[frames])

    def windows(self, frames: np.ndarray, length: int) -> np.ndarray:
        """(frames, length) the frames up to each. A drive's first stands in for those before it."""
        return np.maximum(
            frames[:, None] + np.arange(1 - length, 1), self.starts[self.drive_of[frames], None]
        )

    def _label(self, table: np.ndarray | None) -> None:
        codebook = self.codebook
        order = rank_order(codebook)
        self.ranked = codebook.in_rank_order()
        self.powers = np.full((len(self), codebook.size), np.nan, np.float32)
        for drive, start in zip(self.drives, self.starts, strict=True):
            if drive.powers.size:
                stated = (
                    codebook if drive.codebook.kind == "indexed" else drive.codebook.turned_like(codebook)
                )
                self.powers[start : start + len(drive)] = drive.powers[:, rank_order(stated)]
        self.swept = np.concatenate([drive.swept for drive in self.drives])
        self.bare = np.array([drive.bare_labels for drive in self.drives])[self.drive_of]
        # The strongest of a few probes is nearly always the best beam; a lone probe says nothing.
        self.labelled = np.isfinite(self.powers).sum(axis=1) >= np.where(self.bare, 1, 2)
        assumed = assumed_loss_table(codebook)[order][:, order] if table is None else table
        fitted = slice(self.fitted_count)
        self.table = fit_loss_table(self.powers[fitted][self.swept[fitted]], assumed, self.ranked)
        self.losses = np.zeros_like(self.powers)
        self.losses[self.labelled] = completed_losses(self.powers[self.labelled], self.table)
        self.best = np.where(self.labelled, self.losses.argmin(axis=1), -1)

    def _locate(self) -> None:
        self.sites: list[KnownSite] = []
        indices = []
        for drive in self.drives:
            index = next(
                (i for i, known in enumerate(self.sites) if known.matches(drive.site) is not False), None
            )
            if index is None:
                # A simulated site's place on Earth is made up, and must never stand in for a user's.
                place = None if drive.site.simulated else drive.site.base_station
                self.sites.append(KnownSite(name=drive.site.name, base_station=place))
            indices.append(len(self.sites) - 1 if index is None else index)
        self.site_of = np.array(indices)[self.drive_of]
        self.on_vehicle = bool(self.drives[0].site.array_on_vehicle)
        if any(bool(drive.site.array_on_vehicle) != self.on_vehicle for drive in self.drives):
            raise InputError(
                "the array is on the vehicle in only some of the drives: train a model for each rig"
            )

        stated = np.array([drive.site.array_yaw for drive in self.drives], float)[self.drive_of]
        self.yaws = stated.copy()  # (frames,) NaN where unknown
        for index, known in enumerate(self.sites):
            here = self.site_of == index
            if (unstated := here & np.isnan(stated)).any():
                used = unstated & (np.arange(len(self)) < self.fitted_count)
                frames = self.motion[used], self.best[used], self.drive_of[used]
                yaw = fit_array_yaw(*frames, self.ranked, self.on_vehicle)
                self.yaws[unstated] = np.nan if yaw is None else yaw
            else:
                yaw = float(stated[here][0]) if np.ptp(stated[here]) == 0 else None
            self.sites[index] = known.model_copy(update={"array_yaw": yaw})
        self.places = link_place(self.motion, np.nan_to_num(self.yaws), self.on_vehicle)
