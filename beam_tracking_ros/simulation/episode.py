"""One episode: all its links are traced at once, and each is spooled as a drive."""

import math
import zlib
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path

import numpy as np

from beam_tracking_ros.radio.codebook import Codebook
from beam_tracking_ros.radio.numbering import as_reported
from beam_tracking_ros.recordings.codecs import encode
from beam_tracking_ros.recordings.topics import TRUE_POWERS
from beam_tracking_ros.sensing.readings import SECOND, Report
from beam_tracking_ros.simulation.link import (
    ANTENNA_HEIGHT,
    decibels,
    link_codebook,
    measured_powers,
    true_powers,
)
from beam_tracking_ros.simulation.plan import Plan
from beam_tracking_ros.simulation.scene import BaseStation, Scene, Sensor
from beam_tracking_ros.simulation.sensors import truth
from beam_tracking_ros.simulation.sensors.base import (
    Instrument,
    LinkEnds,
    Moment,
    MountedInstrument,
    Pose,
    Surroundings,
)
from beam_tracking_ros.simulation.sensors.camera import SimulatedCamera
from beam_tracking_ros.simulation.sensors.lidar import SimulatedLidar
from beam_tracking_ros.simulation.sensors.navigation import SimulatedCompass, SimulatedGnss, SimulatedObjects
from beam_tracking_ros.simulation.sensors.radar import SimulatedRadar
from beam_tracking_ros.simulation.sensors.weather import blinded_at, draw_spells
from beam_tracking_ros.simulation.spool import Spool, spool_path
from beam_tracking_ros.simulation.traffic.casting import Cast, cast_episode
from beam_tracking_ros.simulation.traffic.sumo import Trace
from beam_tracking_ros.simulation.world.world import World

_INSTRUMENTS: dict[str, type[Instrument]] = {
    "lidar": SimulatedLidar,
    "camera": SimulatedCamera,
    "radar": SimulatedRadar,
    "gnss": SimulatedGnss,
    "heading": SimulatedCompass,
    "objects": SimulatedObjects,
}
_SLOT_BLOCK = 64  # vehicle slots come in blocks, so that most episodes can share a world


@dataclass(frozen=True, eq=False)
class _Drive:
    link: LinkEnds
    stations: tuple[BaseStation, ...]  # those that serve it
    codebook: Codebook
    start: int  # the stamp of the episode's time 0
    spools: list[Spool]  # one for each of the plan's variants


class EpisodeWriter:
    """Keeps what is slow to build from one episode to the next. What it writes does not depend on that."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._worlds: dict[tuple[str, int], World] = {}
        self._traces: dict[str, Trace] = {}

    def write(self, episode: int, folder: Path) -> None:
        """Spool the drives into `folder`/EPISODE, which appears whole."""
        plan, draft = self._plan, folder / f"draft-{episode}"
        stage = self._stage(episode)
        scene = stage.scene
        instruments = {
            name: _INSTRUMENTS[name](settings, stage, self._random(episode, name))
            for name, settings in scene.sensors
            if settings is not None
        }
        radio_noise = self._random(episode, "radio")
        spells = draw_spells(scene, stage.cast.duration, self._random(episode, "weather"))
        with ExitStack() as stack:
            drives = list(self._open_drives(stage, episode, draft, stack))
            for offset, due in _timetable(scene, stage.cast.duration, self._random(episode, "timing")):
                time = offset / SECOND
                moment = Moment(time, stage.cast.traffic.at(time), blinded_at(spells, time))
                if any(name == "radio" or instruments[name].meets_geometry for name in due):
                    stage.world.place(moment.vehicles)
                for name in due:
                    if name == "radio":
                        _report(stage, moment, offset, drives, plan.noise, radio_noise)
                    else:
                        _sense(instruments[name], moment, offset, drives, plan.noise)
        draft.rename(folder / str(episode))

    def _random(self, episode: int, purpose: str) -> np.random.Generator:
        """A stream of its own, so that adding a sensor or its noise changes nothing else."""
        return np.random.default_rng([self._plan.seed, episode, zlib.crc32(purpose.encode())])

    def _stage(self, episode: int) -> Surroundings:
        scene = self._plan.scene_of(episode)
        if scene.traffic.sumo is not None and scene.name not in self._traces:
            self._traces[scene.name] = Trace(scene.traffic.sumo, scene.traffic.sumo_origin)
        cast = cast_episode(scene, self._traces.get(scene.name), self._random(episode, "traffic"))
        key = (scene.name, _slots(cast))
        if key not in self._worlds:
            self._worlds[key] = World(scene, key[1])
        return Surroundings(scene, self._worlds[key], cast, self._plan.lighting_of(episode) == "night")

    def _open_drives(
        self, stage: Surroundings, episode: int, folder: Path, stack: ExitStack
    ) -> Iterator[_Drive]:
        plan = self._plan
        folder.mkdir()
        for index, (car, stations) in enumerate(product(stage.cast.receivers, stage.scene.stations_by_link)):
            paths = (spool_path(folder, variant, index) for variant in range(len(plan.noise)))
            spools = [stack.enter_context(Spool(path)) for path in paths]
            codebook = link_codebook(stage.scene.radio, stations)
            start = plan.start_stamp(plan.drive_number(episode, index))
            yield _Drive(LinkEnds(car, stations[0]), stations, codebook, start, spools)


def _slots(cast: Cast) -> int:
    most = np.isfinite(cast.traffic.poses[..., 0]).sum(axis=1).max()
    return _SLOT_BLOCK * math.ceil(most / _SLOT_BLOCK)


def _timetable(scene: Scene, duration: float, random: np.random.Generator) -> list[tuple[int, list[str]]]:
    """The sensors due at each time, in ns. The radio comes last: its report labels the frame."""
    due = defaultdict(list)
    sensors: dict[str, Sensor | None] = {**dict(scene.sensors), "radio": scene.radio}
    for name, sensor in sensors.items():
        if sensor is not None:
            period = scene.period(sensor)
            ticks = np.arange(math.ceil(duration / period - 1e-6), dtype=float)
            if name == "radio":
                ticks[1:] += random.uniform(-1, 1, len(ticks[1:])) * scene.radio.jitter
            for time in (ticks * period).clip(max=duration - 1e-6):
                due[round(time * SECOND)].append(name)
    return sorted(due.items())


def _sense(
    instrument: Instrument, moment: Moment, offset: int, drives: list[_Drive], noise: Sequence[bool]
) -> None:
    by_owner: dict[Hashable, list[_Drive]] = defaultdict(list)
    for drive in drives:
        by_owner[instrument.owner(drive.link)].append(drive)
    for sharing in by_owner.values():
        for variant, reading in enumerate(instrument.read(moment, sharing[0].link, noise)):
            for drive in sharing:
                spool, stamp = drive.spools[variant], drive.start + offset
                for message in _beside(instrument, moment, drive.link, stamp, noise[variant]):
                    spool.write_raw(*message, stamp)
                spool.write(replace(reading, stamp=stamp))


def _beside(
    instrument: Instrument, moment: Moment, link: LinkEnds, stamp: int, noisy: bool
) -> Iterator[truth.Message]:
    """What goes with a reading."""
    yield from instrument.calibration(stamp)
    if isinstance(instrument, MountedInstrument):
        name = instrument.name
        if instrument.settings.mount == "base_station":
            yield truth.vehicle(moment.vehicles, link.car, name, instrument.pose(moment, link), stamp)
        if instrument.stage.scene.weather.blinded:
            yield truth.blinded(name, noisy and moment.blinded == name)


def _report(
    stage: Surroundings,
    moment: Moment,
    offset: int,
    drives: list[_Drive],
    noise: Sequence[bool],
    random: np.random.Generator,
) -> None:
    radio, vehicles = stage.scene.radio, moment.vehicles
    antennas = np.array([vehicles.above_roof(car, ANTENNA_HEIGHT) for car in stage.cast.receivers])
    paths, clear = iter(stage.world.trace(antennas)), stage.world.line_of_sight(antennas)
    for drive, in_sight in zip(drives, clear.reshape(len(drives), -1).max(axis=1), strict=True):
        stamp, heading = drive.start + offset, vehicles.yaws[drive.link.car]
        powers = np.concatenate(
            [true_powers(stage.scene, next(paths), each, heading) for each in drive.stations]
        )
        site = Pose(np.array(drive.link.station.position), 0.0)
        box = truth.vehicle(vehicles, drive.link.car, "site", site, stamp)
        _, msgtype, noiseless = encode(Report(stamp, decibels(powers)))
        for spool, noisy in zip(drive.spools, noise, strict=True):
            spool.write_raw(*truth.line_of_sight(bool(in_sight)), stamp)
            spool.write_raw(*box, stamp)
            spool.write_raw(TRUE_POWERS, msgtype, noiseless, stamp)
            readings = decibels(measured_powers(radio, powers, random) if noisy else powers)
            spool.write(Report(stamp, as_reported(readings, drive.codebook)))
