"""A bag as labelled drives, through the same decoding and fusion as the live nodes."""

import hashlib
import logging
import zlib
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from beam_tracking_ros.common.errors import InputError
from beam_tracking_ros.drives.slots import carried, faster_slots, report_delay
from beam_tracking_ros.drives.spill import Spill, Spilled
from beam_tracking_ros.radio.codebook import Codebook
from beam_tracking_ros.recordings.reader import Bag
from beam_tracking_ros.sensing.frame import Frame
from beam_tracking_ros.sensing.fusion import Fused, Fusion
from beam_tracking_ros.sensing.readings import (
    SECOND,
    Candidates,
    Cloud,
    Detections,
    OwnPrior,
    Reading,
    Report,
    Stamped,
    VoxelMatrix,
)
from beam_tracking_ros.sensing.site import Site
from beam_tracking_ros.tracking.inputs.observation import Observation
from beam_tracking_ros.tracking.losses import best_of
from beam_tracking_ros.tracking.model.card import HORIZONS
from beam_tracking_ros.tracking.reports import is_sweep, merged_powers, nearest_frame

logger = logging.getLogger(__name__)

Hint = Candidates | OwnPrior
TIMED_MESSAGES = 1000  # of each sensor, from which the radio's delay is judged


@dataclass(eq=False)
class Drive:
    """A row is a slot: a frame or, where the radio is clearly faster than the sensors, one of its turns."""

    bag: Path
    number: int
    episode: int
    site: Site
    stamps: np.ndarray  # (slots,) ns
    motion: np.ndarray  # (slots, 7) the newest frame's, carried forward; see `Observation.motion`
    powers: np.ndarray  # (slots, beams) dB, NaN where not measured; no columns if the size is unknown
    spilled: list[dict[str, Spilled]]  # the views of each slot's newest frame
    sensors: frozenset[str]
    fingerprint: str  # of the whole drive's content, so it survives renaming and converting again
    first: int = 0  # the slot at which a time block starts in its drive
    # (slots,) the newest frame's number in the whole drive, and its stamp. By default each slot is a frame.
    frame_of: np.ndarray = field(default_factory=lambda: np.zeros(0, int))
    frame_stamps: np.ndarray = field(default_factory=lambda: np.zeros(0, int))
    report_delay: float = 0.0  # s from a measurement to its report's arrival, as far as the bag shows it
    true_powers: np.ndarray | None = None  # a simulated bag's `powers` without noise, for scoring only
    link: str = ""  # its namespace, in a bag of several links
    recording_lag: int = 0  # ns from a stamp to the bag's own time, which all links share
    traffic: tuple[int, int] | None = None  # the stamps between which it or a link beside it was driving
    # Each with the first stamp at which it was in hand. A time block has its whole drive's.
    candidates: list[tuple[int, Hint]] = field(default_factory=list)

    def __post_init__(self) -> None:
        if not len(self.frame_of):
            self.frame_of, self.frame_stamps = self.first + np.arange(len(self)), self.stamps

    def __len__(self) -> int:
        return len(self.stamps)

    @property
    def span(self) -> tuple[str, int, int]:
        """Counted in frames, as model files hold it."""
        return self.fingerprint, int(self.frame_of[0]), int(self.frame_of[-1]) + 1

    @property
    def codebook(self) -> Codebook:
        """The site's, else one that states no more than the reports' size."""
        return self.site.codebook or Codebook(beams=max(self.powers.shape[1], 2))

    @cached_property
    def new_frame(self) -> np.ndarray:
        """(slots,) whether the slot is the first to have its frame."""
        return np.diff(self.frame_of, prepend=-1) > 0

    @cached_property
    def best(self) -> np.ndarray:
        """(slots,) the strongest measured beam, or -1."""
        return best_of(self.powers) if self.powers.size else np.full(len(self), -1)

    @property
    def truth(self) -> np.ndarray:
        """The powers to score against. Where the true ones are not known, recorded noise counts as truth."""
        return self.powers if self.true_powers is None else self.true_powers

    @cached_property
    def true_best(self) -> np.ndarray:
        """(slots,) -1 where only a few probes were recorded, since the best may not be among them."""
        best = self.best if self.true_powers is None else best_of(self.true_powers)
        return np.where(self.swept | self.bare_labels, best, -1)

    @cached_property
    def measured_count(self) -> np.ndarray:
        return np.isfinite(self.powers).sum(axis=1)

    @property
    def bare_labels(self) -> bool:
        """Whether it names best beams without powers. Elsewhere a lone value is a single probe."""
        return bool(self.measured_count.max() == 1)

    @property
    def swept(self) -> np.ndarray:
        """(slots,) whether enough was measured to know every beam's loss. Real sweeps have a few holes."""
        return is_sweep(self.powers)

    def elapsed(self, step: float) -> np.ndarray:
        """(slots,) s since the slot before; one step for the first."""
        return np.r_[step, np.diff(self.stamps) / SECOND]

    def frames_ahead(self, step: float) -> np.ndarray:
        """(slots, horizons) the slot within half a step of each horizon, or -1."""
        times = (self.stamps - self.stamps[0]) / SECOND
        wanted = times[:, None] + step * np.arange(HORIZONS)
        nearest = np.searchsorted((times[1:] + times[:-1]) / 2, wanted)
        return np.where(np.abs(times[nearest] - wanted) <= step / 2, nearest, -1)

    def views(self, index: int, names: Collection[str] | None = None) -> dict[str, np.ndarray]:
        return {n: view.load() for n, view in self.spilled[index].items() if names is None or n in names}

    def observations(self, views: Collection[str] | None = None) -> Iterator[Observation]:
        """Each frame once, with its own stamp and motion: one for each slot that `new_frame` marks."""
        motion = carried(self.motion, (self.frame_stamps - self.stamps) / SECOND)
        for index, slot in enumerate(np.flatnonzero(self.new_frame).tolist()):
            stamp = int(self.frame_stamps[slot])
            yield Observation(stamp, self.number, index, self.site, motion[slot], self.views(slot, views), {})

    def arrived_candidates(self) -> list[list[Hint]]:
        """For each slot, those that have arrived since the slot before."""
        arrived: list[list[Hint]] = [[] for _ in range(len(self) + 1)]
        slots = np.searchsorted(self.stamps, [due for due, _ in self.candidates])
        for slot, (_, candidates) in zip(slots, self.candidates, strict=True):
            arrived[slot].append(candidates)
        return arrived[:-1]

    def block(self, slots: slice, episode: int) -> "Drive":
        return replace(
            self, episode=episode, first=self.first + slots.start, stamps=self.stamps[slots],
            motion=self.motion[slots], powers=self.powers[slots], spilled=self.spilled[slots],
            frame_of=self.frame_of[slots], frame_stamps=self.frame_stamps[slots],
            true_powers=None if self.true_powers is None else self.true_powers[slots],
        )  # fmt: skip


@dataclass
class _Draft:
    number: int
    site: Site
    first_scan: int  # a checksum
    recording_lag: int
    stamps: list[int] = field(default_factory=list)
    motion: list[np.ndarray] = field(default_factory=list)
    spilled: list[dict[str, Spilled]] = field(default_factory=list)
    sensors: set[str] = field(default_factory=set)
    candidates: list[tuple[int, Hint]] = field(default_factory=list)  # with their recorded times


def read_drives(
    path: str | Path,
    views: Collection[str] = (),
    overrides: Site | None = None,
    fallback: Site | None = None,
    topics: dict[str, str] | None = None,
    wanted: Callable[[int, int], bool] | None = None,
    searched: Collection[str] = (),
) -> list[Drive]:
    """Every drive of a bag. Only drives for which `wanted(number, episode)` holds get their views made, and
    the candidates of the sensors `searched`.

    Of several links, each one's drives are numbered on from those of the link before.
    """
    drives: list[Drive] = []
    spill = Spill()
    with Bag(path, topics, whole=True) as bag:
        for link in bag.each_link():
            first_number = max((drive.number + 1 for drive in drives), default=0)
            own = _drives_of_link(
                bag, Fusion(overrides, fallback), views, searched, wanted, first_number, spill
            )
            drives += [replace(drive, link=link) for drive in own]
            if len(bag.links) > 1:
                logger.info("%s: %s has the drives %d-%d", path, link, own[0].number, own[-1].number)
    return _of_one_size(_in_shared_episodes(drives) if len(bag.links) > 1 else drives)


def _drives_of_link(
    bag: Bag,
    fusion: Fusion,
    views: Collection[str],
    searched: Collection[str],
    wanted: Callable[[int, int], bool] | None,
    first_number: int,
    spill: Spill,
) -> list[Drive]:
    drives: list[Drive] = []
    found: list[list[tuple[int, Hint]]] = []  # by drive: what its frames show, with their stamps
    problems = Counter[str]()
    draft: _Draft | None = None
    reports: list[Report] = []
    seen: list[tuple[int, Hint]] = []  # since the last frame
    arrivals = _Arrivals()
    truth = {report.stamp: report.powers for report in bag.true_reports()}
    for event in _fused(arrivals.noted(bag.readings()), fusion):
        if isinstance(event, Report):
            reports.append(event)
            continue
        if isinstance(event, Hint):
            seen.append((arrivals.latest, event))
            continue
        number, lag = first_number + event.drive, arrivals.latest - event.stamp
        if draft is None or event.index == 0:
            # The reports since the last frame may be early ones of the new drive.
            early = _take_early_reports(reports, draft, event.stamp)
            if draft is not None:
                draft.candidates += seen  # a link leaves out those that are of the other drive
                drives.append(_finished(bag.path, draft, reports, truth))
            draft, reports = _Draft(number, event.site, _scan_checksum(event), lag), early
            found.append([])
        make = wanted is None or wanted(number, _episode(number, event.site))
        observation = Observation.of(event, views if make else ())
        draft.site, draft.recording_lag = event.site, min(draft.recording_lag, lag)
        draft.stamps.append(event.stamp)
        draft.motion.append(observation.motion)
        draft.spilled.append({name: spill.add(view) for name, view in observation.views.items()})
        draft.sensors.update(event.readings)
        draft.candidates += seen
        found[-1] += [(event.stamp, each) for each in fusion.search(event, searched if make else ())]
        seen.clear()
        if event.index:  # a drive's first frame cannot have a heading from its track yet
            problems.update(event.problems)
    if draft is None:
        raise InputError(
            f"{bag.path} holds no LIDAR, camera, radar, GNSS or radio messages: see `beamtrack inspect`"
        )
    draft.candidates += seen
    drives.append(_finished(bag.path, draft, reports, truth))
    for problem, count in problems.items():
        logger.warning("%s: %s (%d frames)", bag.path, problem, count)
    delay = report_delay(arrivals.lateness)
    return [
        replace(drive, report_delay=delay, candidates=_in_hand(drive, delay) + own)
        for drive, own in zip(drives, found, strict=True)
    ]


def _in_hand(drive: Drive, report_delay: float) -> list[tuple[int, Hint]]:
    """Its candidates, with their recorded times put on the slots' clock."""
    # A slot is decided when its frame is complete. A frame that a report makes is later than its slot.
    lag = drive.recording_lag - (0 if drive.sensors else round(report_delay * SECOND))
    return [(max(time - lag, each.stamp), each) for time, each in drive.candidates]


def _in_shared_episodes(drives: list[Drive]) -> list[Drive]:
    """Several links' drives by their start, with episodes counted from 0.

    Drives that overlap in time saw the same traffic. So they are one episode, as are those that state one.
    """
    from scipy.cluster.hierarchy import DisjointSet

    times = {drive: (drive.stamps[[0, -1]] + drive.recording_lag).tolist() for drive in drives}
    stretches: list[list[Drive]] = []  # of time, in each of which some link is always driving
    end = 0
    for drive in sorted(drives, key=times.__getitem__):
        if not stretches or times[drive][0] > end:
            stretches.append([])
        stretches[-1].append(drive)
        end = max(end, times[drive][1])
    episodes = DisjointSet(range(len(stretches)))
    stated: dict[int | None, int] = {}  # the first stretch that states each episode
    for place, stretch in enumerate(stretches):
        for episode in {drive.site.episode for drive in stretch} - {None}:
            episodes.merge(place, stated.setdefault(episode, place))
    numbers: dict[int, int] = {}
    for place, stretch in enumerate(stretches):
        start, end = times[stretch[0]][0], max(times[drive][1] for drive in stretch)
        for drive in stretch:
            drive.episode = numbers.setdefault(episodes[place], len(numbers))
            drive.traffic = start - drive.recording_lag, end - drive.recording_lag
    return [drive for stretch in stretches for drive in stretch]


def fused(bag: Bag, fusion: Fusion) -> Iterator[Fused]:
    return _fused(bag.readings(), fusion)


def _fused(readings: Iterable[tuple[Reading, int]], fusion: Fusion) -> Iterator[Fused]:
    for reading, time in readings:
        yield from fusion.push(reading, time)
    yield from fusion.flush()


class _Arrivals:
    """When the readings were recorded."""

    def __init__(self) -> None:
        self.latest = 0
        self.lateness: dict[str, list[int]] = defaultdict(list)  # by sensor, ns after their stamps

    def noted(self, readings: Iterable[tuple[Reading, int]]) -> Iterator[tuple[Reading, int]]:
        for reading, self.latest in readings:
            # A detector's time says nothing of the recorder's clock.
            if (
                isinstance(reading, Stamped)
                and reading.stamp
                and not isinstance(reading, Detections | OwnPrior)
            ):
                own = self.lateness[reading.sensor]
                if len(own) < TIMED_MESSAGES:
                    own.append(self.latest - reading.stamp)
            yield reading, self.latest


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


def _finished(bag: Path, draft: _Draft, reports: list[Report], truth: dict[int, np.ndarray]) -> Drive:
    """`truth` holds the noiseless powers of simulated reports, by their stamps."""
    sizes = Counter(len(report.powers) for report in reports)
    size = sizes.most_common(1)[0][0] if sizes else 0
    if len(sizes) > 1:
        logger.warning("%s: drive %d: left out reports that do not have %d values", bag, draft.number, size)
    reports = [report for report in reports if len(report.powers) == size]
    slots: dict[int, list[Report]] = {stamp: [] for stamp in draft.stamps}
    for report in reports:
        if (index := nearest_frame(draft.stamps, report.stamp)) is not None:
            slots[draft.stamps[index]].append(report)
    frames, motion, powers = np.array(draft.stamps), np.array(draft.motion), _merged(slots, size)
    fingerprint = _fingerprint(powers, motion, draft.first_scan)  # by frames, as model files hold it
    if (turns := faster_slots(frames, reports)) is not None:
        slots, powers = turns, _merged(turns, size)
    stamps = np.array(list(slots))
    frame_of = np.searchsorted(frames, stamps, "right") - 1
    true_powers = None
    if reports and all(len(truth.get(report.stamp, ())) == size for report in reports):
        exact = {at: [Report(each.stamp, truth[each.stamp]) for each in own] for at, own in slots.items()}
        true_powers = _merged(exact, size)
    return Drive(
        bag, draft.number, _episode(draft.number, draft.site), draft.site, stamps,
        carried(motion[frame_of], (stamps - frames[frame_of]) / SECOND), powers,
        [draft.spilled[frame] for frame in frame_of], frozenset(draft.sensors), fingerprint,
        frame_of=frame_of, frame_stamps=frames[frame_of], true_powers=true_powers,
        recording_lag=draft.recording_lag, candidates=draft.candidates,
    )  # fmt: skip


def _merged(slots: dict[int, list[Report]], size: int) -> np.ndarray:
    return np.array([merged_powers(reports, stamp, size) for stamp, reports in slots.items()])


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
        way_out = "pick a link with --topic radio/powers=TOPIC" if drives[0].link else "record one rig a bag"
        raise InputError(f"{drives[0].bag} mixes codebooks of {sorted(sizes)} beams: {way_out}")
    size = max(sizes, default=0)
    for drive in drives:
        if not drive.powers.size:
            drive.powers = np.full((len(drive), size), np.nan, np.float32)
    return drives
