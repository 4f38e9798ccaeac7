"""A roadside link to judge trackers on. It shares no physics with the product's simulator or its training.

The array stands at the origin and looks north. Trucks pass at y = 8 m, the car drives at y = 12 to 16 m, and
a wall behind it reflects. A scene is the same drive for a seed, whatever its slot rate and its codebook.

    scene = mixed_drive(seed=1, rate=20, beams=64)
    outcome = drive(api.LiveLink(site=scene.site), scene, TYPICAL)
    outcome.mean_loss, sweep_every_slot(scene, TYPICAL).mean_loss
"""

from collections import deque
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
from pymap3d import enu2geodetic

from beam_tracking_ros.recordings.codecs import encode
from beam_tracking_ros.recordings.writer import BagWriter
from beam_tracking_ros.sensing.readings import SECOND, Fix, Report
from beam_tracking_ros.sensing.site import Site

BASE_STATION = (47.3, 8.5, 420.0)
START = 1000.0  # s, the first slot's time; a stamp of zero would mean none
TICK = 0.01  # s between the points of a track
BELOW_ARRAY = 2.5  # m, the car's antenna
TRUCK_LANE, NEAR_LANE, FAR_LANE, WALL = 8.0, 12.0, 16.0, 30.0  # y in m
TRUCK_LENGTH, TRUCK_LOSS = 12.0, 22.0  # m; dB off the direct path. The reflection passes over trucks.
LEVEL = -32.0  # dBm at 1 m, in a beam that points at the car
REACH, FADING = 30.0, 2.5  # beyond so many m the car is behind houses, and loses so many dB more a metre


@dataclass(frozen=True)
class Radio:
    noise: float = 0.0  # dB, standard deviation
    whole_db: bool = False
    delay: int = 0  # slots until a report is in hand; with 0 the slot's own strongest probe is served
    top: int | None = None  # it reports only so many of the strongest probes
    floor: float = -np.inf  # dBm; it leaves out weaker readings
    stamp_offset: float = 0.0  # s that its clock is ahead
    dies_after: float = np.inf  # s into the scene, from when it sends nothing

    def readings(self, scene):
        """(slots, beams) dB that it would read of each beam. All trackers meet the same noise."""
        noise = np.random.default_rng([scene.seed, 4]).standard_normal(scene.powers.shape)
        readings = scene.powers + self.noise * noise
        return readings.round() if self.whole_db else readings

    def report(self, readings, probes):
        """{beam: dB} from one slot's readings, strongest first."""
        heard = sorted((beam for beam in probes if readings[beam] >= self.floor), key=lambda b: -readings[b])
        return {beam: float(readings[beam]) for beam in heard[: self.top]}


IDEAL, TYPICAL, SLOW = Radio(), Radio(0.5, True, 1), Radio(1.0, True, 2)
RADIOS = {"ideal": IDEAL, "typical": TYPICAL, "slow": SLOW}


@dataclass(frozen=True, eq=False)
class Scene:
    seed: int
    site: dict
    times: np.ndarray  # (slots,) s
    powers: np.ndarray  # (slots, beams) true dBm, the noise floor included
    positions: np.ndarray  # (slots, 2) true m east and north
    blocked: np.ndarray  # (slots,) whether a truck has made the direct path the weaker one
    in_range: np.ndarray  # (slots,) whether any beam's signal is above the noise floor
    fixes: np.ndarray  # (n, 4) time, latitude, longitude, altitude

    @property
    def best_switches(self):
        """How often the true best beam changes."""
        return np.count_nonzero(np.diff(self.powers.argmax(axis=1)))

    def write(self, path, radio=IDEAL):
        """A bag of the fixes, and of a sweep in every slot, as `radio` reads, stamps and delays it."""
        timed = [(time, Fix(round(time * SECOND), *place)) for time, *place in self.fixes.tolist()]
        # Half a slot before the decision that may first use it.
        lag = max(radio.delay - 0.5, 0) * (self.times[1] - self.times[0])
        for time, readings in zip(self.times, radio.readings(self), strict=True):
            report, powers = (
                radio.report(readings, range(len(readings))),
                np.full(len(readings), np.nan, "f4"),
            )
            powers[list(report)] = list(report.values())
            if time - START < radio.dies_after:
                timed.append((time + lag, Report(round((time + radio.stamp_offset) * SECOND), powers)))
        with BagWriter(path) as writer:
            writer.start_drive(0, Site(**self.site))
            for time, reading in sorted(timed, key=lambda pair: pair[0]):
                writer.write_raw(*encode(reading), round(time * SECOND))
        return path


def beam_gains(sines, angles, elements, random):
    """(directions, beams) linear gains, up to 1, of a half-wavelength array with imperfect phases."""
    places = np.pi * np.arange(elements)
    phases = places[:, None] * np.sin(angles) + random.normal(0, 0.1, (elements, len(angles)))
    array_factor = np.exp(1j * sines[:, None] * places) @ np.exp(-1j * phases) / elements
    element_gain = np.sqrt(1 - sines**2)[:, None]
    return np.abs(array_factor) ** 2 * element_gain * 10 ** (random.normal(0, 0.2, len(angles)) / 10)


def scene_along(
    track,
    trucks=(),
    *,
    seed=0,
    rate=20.0,
    beams=64,
    elements=16,
    span=np.pi * 2 / 3,
    angles=None,
    reflection=-6.0,
    noise_floor=-85.0,
    gnss_rate=10.0,
    gnss_drift=1.0,
    height=BELOW_ARRAY,
    gains=None,
):
    """`track` (n, 2) is the car's place every TICK. A truck is (s at which it passes x = 0, m/s eastwards).

    `angles` are rad anticlockwise from north, by beam; by default `beams` of them at even steps over `span`.
    `reflection` is dB against the clear direct path, and `gnss_drift` m. A `gnss_rate` of 0 gives no fixes.
    `gains` stands in for the row of beams. It takes a path's unit vectors (slots, 3) away from the array, in
    east, north and up, and the rad from the car's nose at which the path arrives.
    """
    angles = np.linspace(-span / 2, span / 2, beams) if angles is None else np.asarray(angles, float)
    ticks = np.arange(len(track)) * TICK

    def sampled(values, every_second):
        times = np.arange(int(len(track) * TICK * every_second + 1e-6)) / (every_second or 1)
        return times, *(np.interp(times, ticks, column) for column in values.T)

    times, x, y = sampled(track, rate)
    distance = np.sqrt(x**2 + y**2 + height**2)
    image_distance = np.sqrt(x**2 + (2 * WALL - y) ** 2 + height**2)
    shadow = np.zeros(len(times))
    for passes, speed in trucks:
        depth = TRUCK_LENGTH / 2 - np.abs(x * TRUCK_LANE / y - speed * (times - passes))  # m behind its ends
        shadow = np.maximum(shadow, TRUCK_LOSS * (1 + np.tanh(depth / 0.4)) / 2)
    # The road echoes, so each path ripples by a dB as the car moves. In a wide band, paths add as powers.
    level = LEVEL - 20 * np.log10(distance) - FADING * np.maximum(distance - REACH, 0)
    steps = np.diff(track @ [1, 1j], append=np.nan)
    nose = np.interp(times, ticks[abs(steps) > 0], np.unwrap(np.angle(steps[abs(steps) > 0]))) if gains else 0
    paths = [
        (y / distance, level + np.sin(2.1 * distance) - shadow, distance, 1),
        (
            (2 * WALL - y) / image_distance,
            level + np.sin(1.3 * image_distance) + reflection,
            image_distance,
            -1,
        ),
    ]
    signal = 0
    for north, dbm, length, mirror in paths:
        away = np.column_stack([x / length, north, -height / length])
        if gains:
            gain = gains(away, np.arctan2(-mirror * north, -away[:, 0]) - nose)
        else:
            gain = beam_gains(-away[:, 0], angles, elements, np.random.default_rng([seed, 2]))
        signal = signal + gain * 10 ** (dbm[:, None] / 10)
    floor = 10 ** (noise_floor / 10)

    # Slow waves stand for the drift of a receiver without corrections.
    random = np.random.default_rng([seed, 3])
    periods, phases = random.uniform(20, 120, (4, 2)), random.uniform(0, 2 * np.pi, (4, 2))
    drift = gnss_drift * np.sin(2 * np.pi * ticks[:, None, None] / periods + phases).sum(axis=1) / np.sqrt(2)
    fix_times, east, north = sampled(track + drift + random.normal(0, 0.05, track.shape), gnss_rate)
    places = enu2geodetic(east, north, np.full_like(east, -height), *BASE_STATION) if gnss_rate else [[]] * 3

    codebook = {"kind": "listed", "beams": len(angles), "elements": elements, "angles": angles.tolist()}
    return Scene(
        seed,
        {
            "name": "test-rig",
            "base_station": list(BASE_STATION),
            "array_yaw": np.pi / 2,
            "codebook": codebook,
        },
        START + times,
        10 * np.log10(signal + floor),
        np.column_stack([x, y]),
        paths[0][1] < paths[1][1],
        signal.max(axis=1) > floor,
        np.column_stack([START + fix_times, *places]),
    )


def mixed_drive(seed=0, seconds=60.0, **settings):
    return scene_along(*mixed_route(seed, seconds), seed=seed, **settings)


def mixed_route(seed, seconds):
    """Up one lane and down the other at changing speeds, with U-turns, stops and a truck every 10 s or so."""
    random = np.random.default_rng([seed, 1])
    radius, east = (FAR_LANE - NEAR_LANE) / 2, 1  # `east` is the sign of the lane's direction
    x, turn_at, turned, speed = random.uniform(-12, 0), random.uniform(8, 16), 0.0, 5.0
    wish, wish_ends, next_stop, track = 0.0, 0.0, random.uniform(5, 15), []
    for time in np.arange(round(seconds / TICK)) * TICK:
        if time >= next_stop:
            wish, wish_ends, next_stop = 0.0, time + random.uniform(4, 7), time + random.uniform(15, 25)
        elif time >= wish_ends:
            wish, wish_ends = random.uniform(4, 12), time + random.uniform(2, 6)
        to_turn = max(turn_at - east * x, 0)
        limit = np.sqrt(2.5**2 + 2 * 3 * to_turn)  # it brakes at 3 m/s^2 to take the turn at 2.5 m/s
        speed += np.clip(min(wish, limit) - speed, -4 * TICK, 2.5 * TICK)
        if to_turn:
            x += east * speed * TICK
        elif (turned := turned + speed * TICK / radius) >= np.pi:
            east, turn_at, turned = -east, random.uniform(8, 16), 0.0
        track.append((x + east * radius * np.sin(turned), NEAR_LANE + radius * (1 - east * np.cos(turned))))
    random = np.random.default_rng([seed, 5])
    passes = np.arange(6, seconds, 10)
    trucks = [
        (time + random.uniform(-3, 3), random.choice([-1, 1]) * random.uniform(8, 14)) for time in passes
    ]
    return np.array(track), trucks


def standing_still(seed=0, seconds=30.0, trucks=(), **settings):
    """A steady channel, at a place from which the reflection comes well apart from the direct path."""
    random = np.random.default_rng([seed, 1])
    place = random.choice([-1, 1]) * random.uniform(8, 12), NEAR_LANE
    return scene_along(np.tile(place, (round(seconds / TICK), 1)), trucks, seed=seed, **settings)


def parked_behind_a_truck(seed=0, seconds=20.0, **settings):
    """One slow truck hides the parked car for 3 s, somewhere between 4 s and 12 s: see `Scene.blocked`."""
    return standing_still(seed, seconds, [(8.0, 4.0)], **settings)


def leaving_range(seed=0, seconds=15.0, **settings):
    """The car drives off at 8 m/s, and is lost in the noise after about 6 s: see `Scene.in_range`."""
    x = -20 + 8 * np.arange(round(seconds / TICK)) * TICK
    return scene_along(np.column_stack([x, np.full_like(x, FAR_LANE + 6)]), seed=seed, **settings)


@dataclass(frozen=True, eq=False)
class Outcome:
    """Each array has a value for every slot."""

    beam: np.ndarray  # the one in use
    loss: np.ndarray  # dB below the true best; NaN until a report is in hand
    probes: np.ndarray  # how many were asked for
    state: np.ndarray
    power: np.ndarray  # dB that the link expected

    @property
    def mean_loss(self):
        return float(np.nanmean(self.loss))

    @property
    def mean_probes(self):
        """The first slot, with its opening sweep, is not counted."""
        return float(self.probes[1:].mean())

    @property
    def switches(self):
        return np.count_nonzero(np.diff(self.beam[~np.isnan(self.loss)]))


def drive(link, scene, radio=TYPICAL):
    """Play a scene to an `api.LiveLink`. It is told of each fix and report only once that has arrived."""
    fixes, on_the_way, slots = deque(scene.fixes.tolist()), deque(), []
    for slot, (time, readings) in enumerate(zip(scene.times.tolist(), radio.readings(scene), strict=True)):
        while on_the_way and on_the_way[0][0] <= slot:
            link.report(*on_the_way.popleft()[1:])
        while fixes and fixes[0][0] <= time:
            link.fix(*fixes.popleft())
        decision = link.decide(time)
        beam, probes = decision.beam, sorted(set(map(int, decision.probes)))
        assert all(0 <= each < len(readings) for each in (beam, *probes)), f"no such beam in {decision}"
        if time - START < radio.dies_after:
            report = radio.report(readings, probes)
            # By beam, so that the order tells nothing.
            on_the_way.append((slot + radio.delay, time + radio.stamp_offset, dict(sorted(report.items()))))
            if not radio.delay:
                link.report(*on_the_way.pop()[1:])
                beam = next(iter(report), beam)
        loss = scene.powers[slot].max() - scene.powers[slot, beam] if slot >= radio.delay else np.nan
        slots.append((beam, loss, len(probes), decision.state, decision.power))
    return Outcome(*map(np.array, zip(*slots, strict=True)))


class _Sweeper:
    def __init__(self, beams):
        self._probes, self._beam, self._power = range(beams), 0, np.nan

    def fix(self, *_):
        """It has no use for one."""

    def report(self, _, powers):
        # Whole dB leave neighbours tied, and the middle one of those is the best guess.
        if powers:
            self._power = max(powers.values())
            tied = [beam for beam, power in powers.items() if power == self._power]
            self._beam = tied[len(tied) // 2]

    def decide(self, _):
        return SimpleNamespace(beam=self._beam, probes=self._probes, state="tracking", power=self._power)


def sweep_every_slot(scene, radio=TYPICAL):
    """The rule to beat: measure every beam in every slot, and serve the strongest of the last report."""
    return drive(_Sweeper(scene.powers.shape[1]), scene, radio)
