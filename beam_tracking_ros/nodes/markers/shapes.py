"""The markers that RViz draws of a link. Everything is in the site frame, so no transform is needed."""

import math
from collections.abc import Iterable, Sequence

import numpy as np
from geometry_msgs.msg import Point
from std_msgs.msg import ColorRGBA
from visualization_msgs.msg import Marker

from beam_tracking_ros.nodes.ros.messages import ForecastMessage
from beam_tracking_ros.nodes.tracker.link_reporter import LinkScene
from beam_tracking_ros.sensing.maps.coordinates import RECEIVER_SIZE
from beam_tracking_ros.sensing.navigation.poses import beam_direction
from beam_tracking_ros.tracking.forecast import TOP_BEAMS

Vector = Sequence[float] | np.ndarray
Colour = tuple[float, float, float, float]
WHITE, GREY = (1.0, 1.0, 1.0, 1.0), (0.7, 0.7, 0.7, 1.0)
VEHICLE, PROBED, SERVED, MEASURED = (
    (0.2, 0.6, 1.0, 1.0),
    (0.0, 0.9, 0.9, 1.0),
    (0.1, 0.9, 0.2, 1.0),
    (1.0, 0.2, 0.9, 1.0),
)
CAR_HEIGHT = 1.5  # m
DEFAULT_REACH = 20.0  # m that beams are drawn while the vehicle's position is unknown
LOBE_WIDTH = 0.07  # rad to either side, for a certain beam
TEXT_HEIGHT, TEXT_SETBACK = 1.3, 9.0  # m
MOST_RAYS = 256
UNKNOWN_SPAN = math.pi / 2  # beams without angles are spread over this, by index


def _marker(
    name: str, kind: int, colour: Colour, scale: Sequence[float], points: Iterable[Vector] = ()
) -> Marker:
    marker = Marker(ns=name, type=kind, color=_rgba(colour), points=[_point(each) for each in points])
    marker.scale.x, marker.scale.y, marker.scale.z = map(float, scale)
    return marker


def _point(xyz: Vector) -> Point:
    return Point(x=float(xyz[0]), y=float(xyz[1]), z=float(xyz[2]))


def _rgba(colour: Colour) -> ColorRGBA:
    return ColorRGBA(**dict(zip("rgba", colour, strict=True)))


def _removed(name: str) -> Marker:
    return Marker(ns=name, action=Marker.DELETE)


def _lines(name: str, kind: int, colour: Colour, width: float, points: Sequence[Vector]) -> Marker:
    return _marker(name, kind, colour, (width, 0, 0), points) if len(points) > 1 else _removed(name)


def array_pose(state: LinkScene) -> tuple[tuple[float, float, float], float] | None:
    """The tracked array's position and broadside. An unknown broadside is taken as east, or as ahead."""
    if not state.array_on_vehicle:
        return (0.0, 0.0, 0.0), state.array_yaw or 0.0
    if state.position is None or state.heading is None:
        return None
    return state.position, state.heading + (state.array_yaw or 0.0)


def status_markers(text: str, state: LinkScene | None) -> list[Marker]:
    """The base station and a line of text, which can be shown before anything has arrived."""
    height = max(-(state.ground_z or 0.0), 1.0) if state else 1.0
    mast = _marker("base station", Marker.CYLINDER, GREY, (0.6, 0.6, height))
    mast.pose.position.z = -height / 2
    label = _marker("status", Marker.TEXT_VIEW_FACING, WHITE, (0, 0, TEXT_HEIGHT))
    yaw = state.array_yaw if state and not state.array_on_vehicle else None
    behind = -math.pi / 2 if yaw is None else yaw + math.pi  # where no beam points
    label.pose.position = _point((TEXT_SETBACK * math.cos(behind), TEXT_SETBACK * math.sin(behind), 2.0))
    label.text = text
    return [mast, label]


def vehicle_markers(state: LinkScene, trail: Sequence[Vector]) -> list[Marker]:
    line = _lines("trail", Marker.LINE_STRIP, VEHICLE, 0.2, trail)
    if state.position is None:
        return [line, _removed("vehicle")]
    car = _marker("vehicle", Marker.CUBE, VEHICLE, (*RECEIVER_SIZE, CAR_HEIGHT))
    car.pose.position = _point(state.position)
    car.pose.position.z = (
        car.pose.position.z - CAR_HEIGHT / 2 if state.ground_z is None else state.ground_z + CAR_HEIGHT / 2
    )
    car.pose.orientation.z, car.pose.orientation.w = (
        math.sin((state.heading or 0.0) / 2),
        math.cos((state.heading or 0.0) / 2),
    )
    return [line, car]


def beam_markers(
    state: LinkScene, forecast: ForecastMessage, served: int | None, measured: int | None
) -> list[Marker]:
    """Lobes from blue (unlikely) to red, and rays for the probed, served and strongest measured beams."""
    if (pose := array_pose(state)) is None:
        return [_removed(name) for name in ("lobes", "probed", "served", "measured")]
    origin, yaw = np.array(pose[0]), pose[1]
    far_end = np.array(state.position if state.position and not state.array_on_vehicle else (0, 0, 0))
    reach = float(np.linalg.norm(far_end - origin)) or DEFAULT_REACH
    angles = state.angles or np.linspace(-UNKNOWN_SPAN / 2, UNKNOWN_SPAN / 2, state.beams)

    def ray(beam: int, share: float, turn: float = 0.0) -> np.ndarray:
        return origin + share * reach * beam_direction(angles[beam] + turn, yaw, far_end - origin)

    def rays(name: str, colour: Colour, width: float, share: float, beams: Iterable[int | None]) -> Marker:
        known = [beam for beam in beams if beam is not None and 0 <= beam < len(angles)]
        lift = (0, 0, 2 * width)  # of rays that coincide, the widest lies on top
        ends = [end + lift for beam in known for end in (origin, ray(beam, share))]
        return _lines(name, Marker.LINE_LIST, colour, width, ends)

    lobes = _marker("lobes", Marker.TRIANGLE_LIST, (1.0, 1.0, 1.0, 0.6), (1, 1, 1))
    now = forecast.points[(forecast.points["horizon"] == 0) & (forecast.points["beam"] < len(angles))][
        :TOP_BEAMS
    ]
    # The likeliest goes last, so that it is painted over the others.
    for beam, weight in zip(
        now["beam"][::-1].tolist(), np.sqrt(now["probability"][::-1]).tolist(), strict=True
    ):
        share, colour = 0.3 + 0.7 * weight, _rgba((weight, 0.25, 1 - weight, 0.8))
        sides = [ray(beam, 0.8 * share, side * share * LOBE_WIDTH) for side in (-1, 1)]
        corners = [origin, sides[0], sides[1], sides[0], ray(beam, share), sides[1]]
        lobes.points += map(_point, corners)
        lobes.colors += [colour] * len(corners)
    probe_share = 1.3 if len(forecast.probes) <= TOP_BEAMS else 0.25  # a long sweep would hide the rest
    return [
        lobes if lobes.points else _removed("lobes"),
        rays("probed", PROBED, 0.12, probe_share, forecast.probes[:MOST_RAYS].tolist()),
        rays("served", SERVED, 0.3, 1.0, [served]),
        rays("measured", MEASURED, 0.2, 1.15, [measured]),
    ]
