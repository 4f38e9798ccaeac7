"""Traffic from SUMO's floating car data (`sumo --fcd-output trace.xml`)."""

import gzip
import zlib
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from beam_tracking_ros.common.errors import InputError
from beam_tracking_ros.simulation.traffic.vehicles import Traffic
from beam_tracking_ros.simulation.world.meshes import VEHICLE_SIZES

_DEGREES_A_SECOND = 0.005  # more than any vehicle covers, and as metres less than any traffic does
_WORDS = {"bus": "bus", "coach": "bus", "truck": "truck", "trailer": "truck", "lorry": "truck"}


class Trace:
    """A whole trace, as one row a vehicle and time step."""

    def __init__(self, path: Path, origin: tuple[float, float]) -> None:
        numbers: dict[str, int] = {}
        kinds, times, rows = [], [], []
        try:
            for step in _time_steps(path):
                times.append(_seconds(step.attrib["time"]))
                values = []
                for vehicle in (element.attrib for element in step.iter("vehicle")):
                    if vehicle["id"] not in numbers:
                        numbers[vehicle["id"]] = len(numbers)
                        kinds.append(_kind(vehicle.get("type", "")))
                    pose = (float(vehicle[name]) for name in ("x", "y", "angle"))
                    values.append((len(times) - 1, numbers[vehicle["id"]], *pose))
                rows.append(np.array(values).reshape(-1, 5))
        except (OSError, EOFError, zlib.error, ElementTree.ParseError, KeyError, ValueError) as error:
            cause = f"an element lacks {error}" if isinstance(error, KeyError) else error
            raise InputError(f"{path}: {cause}; give the XML that `sumo --fcd-output` writes") from error
        if len(times) < 2 or not kinds or not (np.diff(times) > 0).all():
            raise InputError(f"{path}: no vehicles at rising times; give what `sumo --fcd-output` writes")

        self.times, self._kinds = np.array(times), np.array(kinds)
        self._sizes = np.array([VEHICLE_SIZES[kind] for kind in kinds])
        steps, vehicles, x, y, angles = np.concatenate(rows).T
        if not np.isfinite([x, y, angles]).all():
            raise InputError(f"{path}: a vehicle's x, y or angle is not a number; run SUMO again")
        self._steps, self._vehicles = steps.astype(int), vehicles.astype(int)
        if 0 < _top_speed(self._vehicles, self.times[self._steps], x, y) < _DEGREES_A_SECOND:
            raise InputError(
                f"{path}: x and y are longitude and latitude, not metres: run SUMO without --fcd-output.geo"
            )
        # SUMO gives the front bumper, and degrees clockwise from north.
        yaws = np.radians(90 - angles)
        back = self._sizes[self._vehicles, 0] / 2
        self._poses = np.column_stack([x - back * np.cos(yaws), y - back * np.sin(yaws), yaws])
        self._poses[:, :2] -= origin

    def stretch(self, duration: float, random: np.random.Generator) -> Traffic:
        """A random stretch that starts at time 0; shorter than `duration` only if the trace is."""
        start = random.uniform(self.times[0], max(self.times[0], self.times[-1] - duration))
        first = max(0, int(np.searchsorted(self.times, start - 1)) - 1)  # room for a lagging fix
        end = min(len(self.times), int(np.searchsorted(self.times, start + duration)) + 2)
        rows = slice(*np.searchsorted(self._steps, [first, end]))
        vehicles, columns = np.unique(self._vehicles[rows], return_inverse=True)
        poses = np.full((end - first, len(vehicles), 3), np.nan)
        poses[self._steps[rows] - first, columns] = self._poses[rows]
        kinds = self._kinds[vehicles]
        return Traffic(kinds, self._sizes[vehicles], kinds == "car", self.times[first:end] - start, poses)


def _time_steps(path: Path) -> Iterator[ElementTree.Element]:
    with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
        for _, element in ElementTree.iterparse(file):
            if element.tag == "timestep":
                yield element
                element.clear()


def _seconds(time: str) -> float:
    """From seconds, or from the [days:]hours:minutes:seconds of `sumo --human-readable-time`."""
    parts = reversed(time.split(":"))
    return sum(float(part) * unit for part, unit in zip(parts, (1, 60, 3600, 86_400), strict=False))


def _top_speed(vehicles: np.ndarray, times: np.ndarray, x: np.ndarray, y: np.ndarray) -> float:
    """In the unit of x and y, a second. The rows are in the order of time."""
    by_vehicle = np.argsort(vehicles, kind="stable")
    other, seconds, east, north = np.diff(np.array([vehicles, times, x, y])[:, by_vehicle])
    same = (other == 0) & (seconds > 0)
    return float((np.hypot(east, north)[same] / seconds[same]).max(initial=0))


def _kind(type_name: str) -> str:
    return next((kind for word, kind in _WORDS.items() if word in type_name.lower()), "car")
