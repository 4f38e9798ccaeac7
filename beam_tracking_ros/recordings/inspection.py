"""What a recording or a scan holds, and what would keep it from giving beams."""

from array import array
from collections import Counter
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from beam_tracking_ros.common.errors import InputError, fault_kind
from beam_tracking_ros.radio.codebook import Codebook
from beam_tracking_ros.radio.numbering import fits
from beam_tracking_ros.recordings import topics
from beam_tracking_ros.recordings.codecs import decode
from beam_tracking_ros.recordings.matching.inputs import match_topics, role_by_name, role_by_type
from beam_tracking_ros.recordings.matching.links import link_choices
from beam_tracking_ros.recordings.scans import read_scan
from beam_tracking_ros.recordings.storage.base import StoredTopic
from beam_tracking_ros.recordings.storage.recording import Recording, as_cdr
from beam_tracking_ros.sensing import readings
from beam_tracking_ros.sensing.maps.camera import size_of
from beam_tracking_ros.sensing.navigation.heading import is_placeholder
from beam_tracking_ros.sensing.navigation.poses import FrameTree
from beam_tracking_ros.sensing.powers import PowerScale
from beam_tracking_ros.sensing.readings import SECOND, Reading
from beam_tracking_ros.sensing.site import Mount, Site
from beam_tracking_ros.sensing.synchroniser import DRIVE_GAP

_GAP_STEPS = 3  # a pause of more than this many usual steps is a gap
_CLOCK_TOLERANCE = 1.0  # s; more than a driver's delay
_ANCHORS = (
    topics.LIDAR,
    topics.VOXELS,
    topics.CAMERA,
    topics.CAMERA_COMPRESSED,
    topics.RADAR_CUBE,
    topics.RADAR_POINTS,
    topics.GNSS,
    topics.COORDINATES,
    topics.POWERS,
)


def _describe_points(points: np.ndarray) -> dict[str, Any]:
    finite = points[np.isfinite(points).all(axis=1)]
    facts: dict[str, Any] = {
        "points": len(points),
        "finite_points": len(finite),
        "valid_points": int(np.count_nonzero((finite != 0).any(axis=1))),
    }
    if len(finite):
        bounds = np.array([finite.min(axis=0), finite.max(axis=0)], float)
        facts["min"], facts["max"] = bounds.round(3).tolist()
    return facts


def _describe_first(reading: Reading) -> dict[str, Any]:
    facts: dict[str, Any] = {"frame": reading.frame_id} if hasattr(reading, "frame_id") else {}
    if isinstance(reading, readings.Cloud | readings.RadarPoints):
        facts |= _describe_points(reading.points)
    elif isinstance(reading, readings.Picture):
        facts["width"], facts["height"] = size_of(reading.image)
    elif isinstance(reading, readings.PictureSize):
        facts["width"], facts["height"] = reading.width, reading.height
    elif isinstance(reading, readings.Report):
        facts["beams"] = len(reading.powers)
    elif isinstance(reading, readings.RadarCube):
        facts["shape"] = list(reading.iq.shape)
    elif isinstance(reading, readings.VoxelMatrix | readings.CoordinateMatrix):
        facts["shape"] = list(reading.cells.shape)
    return facts


class _TopicSurvey:
    def __init__(self, channel: StoredTopic, role: str | None) -> None:
        self.channel, self.role = channel, role
        self.first: dict[str, Any] | None = None
        self.times, self.stamps, self.stamped_times = array("q"), array("q"), array("q")
        self.faults: Counter[str] = Counter()
        self.frames: set[str] = set()
        self.beam_counts: set[int] = set()
        self.placeholders = 0
        self.wrong_unit: str | None = None
        self._powers = PowerScale()
        self._examples: dict[str, str] = {}

    def add(self, time: int, stored: bytes) -> Reading | None:
        time = min(time, 2**62)
        self.times.append(time)
        if self.role is None:
            return None
        try:
            reading = decode(self.role, self.channel.msgtype, as_cdr(self.channel, stored))
        except InputError as error:
            cause = str(error).removeprefix(f"{self.role}: ")
            self.faults["cannot be read: " + self._examples.setdefault(fault_kind(cause), cause)] += 1
            return None
        if self.first is None:
            self.first = _describe_first(reading)
        if isinstance(reading, readings.Stamped):
            self._check(reading, time)
        return reading

    def _check(self, reading: readings.Stamped, time: int) -> None:
        if reading.stamp:
            self.stamps.append(reading.stamp)
            self.stamped_times.append(time)
        else:
            self.faults["have a stamp of zero"] += 1
        if isinstance(reading, readings.Cloud):
            self.frames.add(reading.frame_id)
            if not len(reading.points):
                self.faults["have no points"] += 1
        elif isinstance(reading, readings.Fix) and np.isnan(reading.latitude):
            self.faults["have no fix"] += 1
        elif isinstance(reading, readings.Heading) and np.isnan(reading.yaw):
            self.faults["have no orientation"] += 1
        elif isinstance(reading, readings.Heading) and is_placeholder(reading):
            self.placeholders += 1
        elif isinstance(reading, readings.Report):
            self.beam_counts.add(len(reading.powers))
            if np.isnan(reading.powers).all():
                self.faults["have no measured beam"] += 1
            try:
                self._powers.in_decibels(reading, None)
            except InputError as error:
                self.wrong_unit = str(error)

    @property
    def steps(self) -> np.ndarray:
        """ns between messages: by their stamps, or by their recorded times where they have none."""
        return np.diff(np.array(self.stamps or self.times))

    @property
    def clock_offset(self) -> float | None:
        """s by which the stamps are ahead of the recorder's clock."""
        offsets = np.array(self.stamps) - np.array(self.stamped_times)
        return float(np.median(offsets)) / SECOND if len(offsets) else None

    def facts(self) -> dict[str, Any]:
        facts = dict(self.first or {})
        steps = self.steps
        forward = steps[steps > 0]
        within_drives = forward[forward <= DRIVE_GAP]
        if len(forward) and self.role not in (topics.DRIVE, topics.TF, *topics.LATCHED_TOPICS):
            usual = np.median(within_drives if len(within_drives) else forward)
            facts["rate"] = round(SECOND / float(usual), 3)
            facts["gaps"] = int(np.count_nonzero(forward > _GAP_STEPS * usual))
            facts["longest_gap"] = round(int(forward.max()) / SECOND, 6)
        if (offset := self.clock_offset) is not None:
            facts["clock_offset"] = round(offset, 6)
        return facts

    def problems(self) -> list[str]:
        faults = Counter(self.faults)
        if self.stamps:
            faults["are stamped before the one before"] = int(np.count_nonzero(self.steps < 0))
            faults["repeat the stamp of the one before"] = int(np.count_nonzero(self.steps == 0))
        found = [f"{count:,} of {len(self.times):,} messages {fault}" for fault, count in (+faults).items()]
        if abs(offset := self.clock_offset or 0) > _CLOCK_TOLERANCE:
            size = f"{abs(offset) / 86_400:,.1f} days" if abs(offset) > 86_400 else f"{abs(offset):,.1f} s"
            found.append(f"its clock is {size} {'ahead of' if offset > 0 else 'behind'} the recorder's")
        if self.placeholders and self.placeholders == len(self.times):
            found.append("it has no orientation, only the identity: the heading comes from the GNSS track")
        if len(self.beam_counts) > 1:
            found.append(f"the reports have different lengths: {sorted(self.beam_counts)}")
        return [f"{self.channel.name}: {problem}" for problem in found]


class _Context:
    """What the site and transform topics have said."""

    def __init__(self) -> None:
        self.site: Site | None = None
        self.mounts: dict[str, Mount] = {}
        self.codebooks: set[Codebook] = set()
        self.tree = FrameTree()

    def add(self, reading: Reading | None) -> None:
        if isinstance(reading, Site):
            self.site = self.site or reading
            self.mounts |= reading.mounts or {}
            self.codebooks.update([reading.codebook] if reading.codebook else [])
        elif isinstance(reading, readings.StaticTransforms):
            for transform in reading.transforms:
                self.tree.add(transform)

    def problems(self, inputs: Mapping[str, _TopicSurvey]) -> list[str]:
        found = []
        try:
            (self.site or Site()).check_radians()
        except InputError as error:
            found.append(f"{topics.SITE}: {error}")
        if lidar := inputs.get(topics.LIDAR):
            found += [
                f"{lidar.channel.name}: frame '{frame}' has no known pose: set site.mounts"
                for frame in sorted(lidar.frames)
                if self.tree.resolve(frame, self.mounts) is None
            ]
        if (radio := inputs.get(topics.POWERS)) is None:
            found.append(f"there is no {topics.POWERS}: the bag cannot be trained or scored on")
        elif radio.wrong_unit and not (self.site and self.site.power_unit):
            found.append(radio.wrong_unit)
        elif self.codebooks and not all(
            any(fits(n, each) for each in self.codebooks) for n in radio.beam_counts
        ):
            found.append(
                f"{radio.channel.name}: reports of {sorted(radio.beam_counts)} beams do not fit "
                f"the site's codebook of {sorted({each.size for each in self.codebooks})}"
            )
        return found


def _count_drives(inputs: Mapping[str, _TopicSurvey], candidates: list[_TopicSurvey]) -> int:
    if topics.DRIVE in inputs:
        return len(inputs[topics.DRIVE].times)
    for role in _ANCHORS:
        for survey in [inputs[role]] if role in inputs else candidates:
            if survey.role == role and survey.times:
                return 1 + int(np.count_nonzero((survey.steps < 0) | (survey.steps > DRIVE_GAP)))
    return 0


def inspect_recording(path: Path, chosen: Mapping[str, str]) -> dict[str, Any]:
    with closing(Recording(path)) as recording:
        links = link_choices(recording, chosen)
        by_link = [match_topics(recording, own, topics.INPUT_TOPICS) for own in links.values() or [chosen]]
        matched = {channel: name for matches in by_link for name, channel in matches.inputs.items()}
        surveys = {}
        for channel in recording.counts:
            role = (
                matched.get(channel)
                or role_by_name(channel)
                or role_by_type(recording, channel, depth_too=True)
            )
            surveys[channel] = _TopicSurvey(channel, role)
        context = _Context()
        for channel, time, stored in recording.messages(surveys):
            reading = surveys[channel].add(time, stored)
            if channel in matched:
                context.add(reading)
        problems = [*recording.problems, *(text for each in by_link for text in each.ambiguities.values())]
    drives = 0
    for matches in by_link:
        inputs = {name: surveys[channel] for name, channel in matches.inputs.items()}
        problems += context.problems(inputs)
        if links:  # shared sensors run on between a link's drives
            inputs = {
                name: inputs[name] for name in (topics.DRIVE, topics.GNSS, topics.POWERS) if name in inputs
            }
        drives += _count_drives(inputs, [] if links else list(surveys.values()))
    if not drives:
        problems.append("no topic is a cloud, a picture, a radar, a fix or a report, so there are no frames")
    described: dict[str, dict[str, Any]] = {}
    for channel, survey in sorted(surveys.items(), key=lambda item: item[0].name):
        name = f"{channel.name} ({channel.msgtype})" if channel.name in described else channel.name
        described[name] = {"type": channel.msgtype, "count": len(survey.times), "input": matched.get(channel)}
        described[name] |= survey.facts()
        problems += survey.problems()
    spans = [time for survey in surveys.values() for time in survey.times[:1] + survey.times[-1:]]
    return {
        "topics": described,
        **({"links": list(links)} if links else {}),
        "drives": drives,
        "duration": (max(spans, default=0) - min(spans, default=0)) / SECOND,
        "site": context.site and context.site.model_dump(mode="json", exclude_none=True),
        "problems": list(dict.fromkeys(problems)),
    }


def inspect_scan(path: Path) -> dict[str, Any]:
    facts = _describe_points(read_scan(path))
    return {
        "topics": {path.name: {"type": topics.POINT_CLOUD_TYPE, "count": 1, **facts}},
        "drives": 0,
        "problems": [] if facts["valid_points"] else [f"{path.name}: no point is valid"],
    }
