"""The markers that RViz draws of a link. Everything is in the site frame, so no transform is needed."""

import math
from collections.abc import Iterable, Sequence

import numpy as np
from geometry_msgs.msg import Point
from std_msgs.msg import ColorRGBA
from visualization_msgs.msg import Marker

from beam_tracking_ros.nodes.ros.messages import ForecastMessage
from beam_tracking_ros.nodes.tracker.link_reporter import LinkScene
from beam_tracking_ros.radio.directions import unit_vectors
from beam_tracking_ros.radio.numbering import as_listed, places_of
from beam_tracking_ros.sensing.array_poses import UNKNOWN_SPAN, ArrayPose, array_poses, beam_direction
from beam_tracking_ros.sensing.maps.coordinates import RECEIVER_SIZE
from beam_tracking_ros.tracking.forecast import TOP_BEAMS
from beam_tracking_ros.tracking.losses import best_of

Vector = Sequence[float] | np.ndarray
Colour = tuple[float, float, float, float]
WHITE, GREY = (1.0, 1.0, 1.0, 1.0), (0.7, 0.7, 0.7, 1.0)
VEHICLE, PROBED, SERVED, MEASURED = (
    (0.2, 0.6, 1.0, 1.0),
    (0.0, 0.9, 0.9, 1.0),
    (0.1, 0.9, 0.2, 1.0),
    (1.0, 0.2, 0.9, 1.0),
)
VIEW_COLOURS = {"camera": (1.0, 0.9, 0.1, 1.0), "lidar": (1.0, 0.5, 0.1, 1.0), "radar": (0.6, 0.4, 1.0, 1.0)}
CAR_HEIGHT = 1.5  # m
DEFAULT_REACH = 20.0  # m that beams are drawn while the vehicle's position is unknown
LOBE_WIDTH = 0.07  # rad to either side, for a certain beam
TEXT_HEIGHT, TEXT_SETBACK = 1.3, 9.0  # m
MOST_RAYS = 256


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


def poses_of(state: LinkScene) -> list[ArrayPose]:
    """Empty while their vehicle is not placed. An unknown broadside is taken as east, or as ahead."""
    if not state.array_on_vehicle:
        return array_poses(state.codebook, state.array_yaw or 0.0)
    if state.position is None or state.heading is None:
        return []
    return array_poses(state.codebook, state.array_yaw or 0.0, (state.position, state.heading))


def _mast(number: int, top: np.ndarray, ground_z: float) -> Marker:
    height = max(top[2] - ground_z, 1.0)
    mast = _marker("base station", Marker.CYLINDER, GREY, (0.6, 0.6, height))
    mast.id, mast.pose.position = number, _point(top - (0, 0, height / 2))
    return mast


def status_markers(text: str, state: LinkScene | None) -> list[Marker]:
    """The base stations and a line of text, which can be shown before anything has arrived."""
    tops = [pose.position for pose in poses_of(state)] if state and not state.array_on_vehicle else []
    ground_z = (state.ground_z or 0.0) if state else 0.0
    masts = [_mast(number, top, ground_z) for number, top in enumerate(tops or [np.zeros(3)])]
    label = _marker("status", Marker.TEXT_VIEW_FACING, WHITE, (0, 0, TEXT_HEIGHT))
    yaw = state.array_yaw if state and not state.array_on_vehicle else None
    behind = -math.pi / 2 if yaw is None else yaw + math.pi  # where no beam points
    label.pose.position = _point((TEXT_SETBACK * math.cos(behind), TEXT_SETBACK * math.sin(behind), 2.0))
    label.text = text
    return [*masts, label]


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


def candidate_markers(state: LinkScene) -> list[Marker]:
    """A ball for each candidate, towards the beam that its sensor's map gives it, and a cube for the link.

    A picture tells no range, so its candidates stand as far away as the link is taken to be.
    """
    balls = _marker("candidates", Marker.SPHERE_LIST, WHITE, (1.2,) * 3)
    cubes = _marker("chosen", Marker.CUBE_LIST, (*SERVED[:3], 0.5), (2.5,) * 3)
    poses, codebook = poses_of(state), state.codebook
    usual = next((each.range for each in state.sightings if each.is_link and each.range), DEFAULT_REACH)
    for each in state.sightings:
        if each.direction is None or not 0 <= each.array < len(poses):
            continue
        part, (origin, broadside) = codebook.parts[each.array], poses[each.array]
        angles = np.linspace(-0.5, 0.5, part.beams) * UNKNOWN_SPAN
        angles = angles if part.beam_angles is None else np.sort(part.beam_angles)
        share = each.direction % 1 if part.wraps else each.direction
        if 0 <= share <= 1:
            angle = np.interp(share * part.beams - 0.5, np.arange(part.beams), angles)
            place = _point(origin + (each.range or usual) * unit_vectors(broadside + angle, 0.0))
            place.z = place.z if state.ground_z is None else state.ground_z + CAR_HEIGHT
            balls.points.append(place)
            balls.colors.append(_rgba(VIEW_COLOURS.get(each.view, WHITE)))
            cubes.points += [place] * each.is_link
    return [marker if marker.points else _removed(marker.ns) for marker in (balls, cubes)]


def beam_markers(
    state: LinkScene, forecast: ForecastMessage, served: int | None, powers: np.ndarray | None
) -> list[Marker]:
    """Lobes from blue (unlikely) to red, and rays for the probed, served and strongest measured beams."""
    if not (poses := poses_of(state)):
        return [_removed(name) for name in ("lobes", "probed", "served", "measured")]
    codebook = state.codebook
    far_end = np.array(state.position if state.position and not state.array_on_vehicle else (0, 0, 0))
    is_placed = state.position is not None

    def ray(beam: int, share: float, turn: float = 0.0) -> np.ndarray:
        """The point at a share of the link's length, from the beam's own array."""
        origin, broadside = poses[codebook.array_of[beam]]
        link = (far_end - origin) * is_placed
        reach = float(np.linalg.norm(link)) or DEFAULT_REACH
        return origin + share * reach * beam_direction(codebook, beam, broadside, link, turn)

    def rays(name: str, colour: Colour, width: float, share: float, beams: np.ndarray) -> Marker:
        lift = (0, 0, 2 * width)  # of rays that coincide, the widest lies on top
        ends = [ray(beam, end) + lift for beam in beams[beams >= 0].tolist() for end in (0.0, share)]
        return _lines(name, Marker.LINE_LIST, colour, width, ends)

    lobes = _marker("lobes", Marker.TRIANGLE_LIST, (1.0, 1.0, 1.0, 0.6), (1, 1, 1))
    now = forecast.points[forecast.points["horizon"] == 0][:TOP_BEAMS]
    # The likeliest goes last, so that it is painted over the others.
    now = now[places_of(now["beam"], codebook) >= 0][::-1]
    for beam, weight in zip(
        places_of(now["beam"], codebook).tolist(), np.sqrt(now["probability"]).tolist(), strict=True
    ):
        share, colour = 0.3 + 0.7 * weight, _rgba((weight, 0.25, 1 - weight, 0.8))
        sides = [ray(beam, 0.8 * share, side * share * LOBE_WIDTH) for side in (-1, 1)]
        corners = [ray(beam, 0.0), sides[0], sides[1], sides[0], ray(beam, share), sides[1]]
        lobes.points += map(_point, corners)
        lobes.colors += [colour] * len(corners)
    probe_share = 1.3 if len(forecast.probes) <= TOP_BEAMS else 0.25  # a long sweep would hide the rest
    listed = np.zeros(0) if powers is None else as_listed(powers, codebook)
    measured = best_of(listed[None]) if len(listed) == codebook.size else np.zeros(0, int)
    return [
        lobes if lobes.points else _removed("lobes"),
        rays("probed", PROBED, 0.12, probe_share, places_of(forecast.probes[:MOST_RAYS], codebook)),
        rays("served", SERVED, 0.3, 1.0, places_of([-1 if served is None else served], codebook)),
        rays("measured", MEASURED, 0.2, 1.15, measured),
    ]
