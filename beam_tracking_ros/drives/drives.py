"""A bag as labelled drives, through the same decoding and fusion as the live nodes."""

import hashlib
import logging
import zlib
from collections import Counter, deque
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from beam_tracking_ros.common.errors import InputError
from beam_tracking_ros.tracking.reports import is_sweep
from beam_tracking_ros.drives.spill import Spill, Spilled
from beam_tracking_ros.recordings.reader import Bag
from beam_tracking_ros.sensing.frame import Frame
from beam_tracking_ros.sensing.fusion import Fusion
from beam_tracking_ros.sensing.readings import SECOND, Cloud, Report, VoxelMatrix
from beam_tracking_ros.sensing.site import Site
from beam_tracking_ros.tracking.inputs.observation import Observation
from beam_tracking_ros.tracking.losses import best_of
from beam_tracking_ros.tracking.model.card import HORIZONS
from beam_tracking_ros.tracking.reports import merged_powers, nearest_frame

logger = logging.getLogger(__name__)


@dataclass(eq=False)
class Drive:
    bag: Path
    number: int
    episode: int
    site: Site
    stamps: np.ndarray  # (frames,) ns
    motion: np.ndarray  # (frames, 7), see `Observation.motion`
    powers: np.ndarray  # (frames, beams) dB, NaN where not measured; no columns if the size is unknown
    spilled: list[dict[str, Spilled]]  # each frame's views
    sensors: frozenset[str]
    fingerprint: str  # of the whole drive's content, so it survives renaming and converting again
    first: int = 0  # where a time block starts in its drive

    def __len__(self) -> int:
        return len(self.stamps)

    @property
    def span(self) -> tuple[str, int, int]:
        return self.fingerprint, self.first, self.first + len(self)

    @cached_property
    def best(self) -> np.ndarray:
        """(frames,) the strongest measured beam, or -1."""
        return best_of(self.powers) if self.powers.size else np.full(len(self), -1)

    @cached_property
    def measured_count(self) -> np.ndarray:
        return np.isfinite(self.powers).sum(axis=1)

    @property
    def bare_labels(self) -> bool:
        """Whether it names best beams without powers. Elsewhere a lone value is a single probe."""
        return bool(self.measured_count.max() == 1)

    @property
    def swept(self) -> np.ndarray:
        """(frames,) whether enough was measured to know every beam's loss. Real sweeps have a few holes."""
        return is_sweep(self.powers)

    def elapsed(self, step: float) -> np.ndarray:
        """(frames,) s since the frame before; one step for the first."""
        return np.r_[step, np.diff(self.stamps) / SECOND]

    def frames_ahead(self, step: float) -> np.ndarray:
        """(frames, horizons) the frame within half a step of each horizon, or -1."""
        times = (self.stamps - self.stamps[0]) / SECOND
        wanted = times[:, None] + step * np.arange(HORIZONS)
        nearest = np.searchsorted((times[1:] + times[:-1]) / 2, wanted)
        return np.where(np.abs(times[nearest] - wanted) <= step / 2, nearest, -1)

    def views(self, index: int) -> dict[str, np.ndarray]:
        return {name: view.load() for name, view in self.spilled[index].items()}

    def observations(self) -> Iterator[Observation]:
        for index, stamp in enumerate(self.stamps.tolist()):
            yield Observation(stamp, self.number, index, self.site, self.motion[index], self.views(index), {})

    def block(self, frames: slice, episode: int) -> "Drive":
        return replace(
            self, episode=episode, first=self.first + frames.start, stamps=self.stamps[frames],
            motion=self.motion[frames], powers=self.powers[frames], spilled=self.spilled[frames],
        )  # fmt: skip


@dataclass
class _Draft:
    number: int
    site: Site
    first_scan: int  # a checksum
    stamps: list[int] = field(default_factory=list)
    motion: list[np.ndarray] = field(default_factory=list)
    spilled: list[dict[str, Spilled]] = field(default_factory=list)
    sensors: set[str] = field(default_factory=set)


def read_drives(
    path: str | Path,
    views: Collection[str] = (),
    overrides: Site | None = None,
    fallback: Site | None = None,
    topics: dict[str, str] | None = None,
    wanted: Callable[[int, int], bool] | None = None,
) -> list[Drive]:
    """Every drive of a bag. Only drives for which `wanted(number, episode)` holds get their views made."""
    drives: list[Drive] = []
    spill, problems = Spill(), Counter[str]()
    draft: _Draft | None = None
    reports: list[Report] = []
    with Bag(path, topics) as bag:
        for event in fused(bag, Fusion(overrides, fallback)):
            if isinstance(event, Report):
                reports.append(event)
                continue
            if draft is None or event.index == 0:
                # The reports since the last frame may be early ones of the new drive.
                early = _take_early_reports(reports, draft, event.stamp)
                if draft is not None:
                    drives.append(_finished(Path(path), draft, reports))
                draft, reports = _Draft(event.drive, event.site, _scan_checksum(event)), early
            make = wanted is None or wanted(event.drive, _episode(event.drive, event.site))
            observation = Observation.of(event, views if make else ())
            draft.site = event.site
            draft.stamps.append(event.stamp)
            draft.motion.append(observation.motion)
            draft.spilled.append({name: spill.add(view) for name, view in observation.views.items()})
            draft.sensors.update(event.readings)
            if event.index:  # a drive's first frame cannot have a heading from its track yet
                problems.update(event.problems)
    if draft is None:
        raise InputError(
            f"{path} holds no LIDAR, camera, radar, GNSS or radio messages: see `beamtrack inspect`"
        )
    drives.append(_finished(Path(path), draft, reports))
    for problem, count in problems.items():
        logger.warning("%s: %s (%d frames)", path, problem, count)
    return _of_one_size(drives)


def fused(bag: Bag, fusion: Fusion) -> Iterator[Frame | Report]:
    for reading, time in bag.readings():
        yield from fusion.push(reading, time)
    yield from fusion.flush()


def _scan_checksum(frame: Frame) -> int:
    cloud, voxels = frame.reading(Cloud), frame.reading(VoxelMatrix)
    return zlib.crc32(cloud.points.tobytes() if cloud else voxels.cells.tobytes() if voxels else b"")


def _episode(number: int, site: Site) -> int:
    return number if site.episode is None else site.episode


def _take_early_reports(reports: list[Report], draft: _Draft | None, stamp: int) -> list[Report]:
    early: deque[Report] = deque()
    while reports and (
        draft is None or abs(reports[-1].stamp - stamp) < abs(reports[-1].stamp - draft.stamps[-1])
    ):
        early.appendleft(reports.pop())
    return list(early)


def _finished(bag: Path, draft: _Draft, reports: list[Report]) -> Drive:
    sizes = Counter(len(report.powers) for report in reports)
    size = sizes.most_common(1)[0][0] if sizes else 0
    if len(sizes) > 1:
        logger.warning("%s: drive %d: left out reports that do not have %d values", bag, draft.number, size)
    by_frame: dict[int, list[Report]] = {}
    for report in reports:
        if len(report.powers) == size and (index := nearest_frame(draft.stamps, report.stamp)) is not None:
            by_frame.setdefault(index, []).append(report)
    powers = np.full((len(draft.stamps), size), np.nan, np.float32)
    for index, own in by_frame.items():
        powers[index] = merged_powers(own, draft.stamps[index], size)
    motion = np.array(draft.motion)
    fingerprint = _fingerprint(powers, motion, draft.first_scan)
    return Drive(
        bag, draft.number, _episode(draft.number, draft.site), draft.site, np.array(draft.stamps),
        motion, powers, draft.spilled, frozenset(draft.sensors), fingerprint,
    )  # fmt: skip


def _fingerprint(powers: np.ndarray, motion: np.ndarray, first_scan: int) -> str:
    """Best beams and their levels tell drives apart whatever the site's settings. Short ones need more."""
    content = []
    if powers.size:
        content = [best_of(powers), np.rint(10 * np.nan_to_num(np.fmax.reduce(powers, axis=1)))]
    if not content or len(np.unique(content[0])) < 8:
        content.append(np.rint(100 * np.nan_to_num(motion[:, :2])))
    if len(motion) == 1:  # single frames often share a place and a beam, amid other traffic
        content.append(np.array([first_scan]))
    return hashlib.sha256(b"".join(part.astype(int).tobytes() for part in content)).hexdigest()[:16]


def _of_one_size(drives: list[Drive]) -> list[Drive]:
    """Gives drives without a report as many columns as the others have."""
    sizes = {drive.powers.shape[1] for drive in drives} - {0}
    if len(sizes) > 1:
        raise InputError(f"{drives[0].bag} mixes codebooks of {sorted(sizes)} beams: record one rig a bag")
    size = max(sizes, default=0)
    for drive in drives:
        if not drive.powers.size:
            drive.powers = np.full((len(drive), size), np.nan, np.float32)
    return drives
