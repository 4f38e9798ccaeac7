"""From WGS 84 latitude, longitude and altitude to metres east, north and up of an origin.

pymap3d, the tests' oracle for this, takes ten times as long for each fix and slows a node's start.
"""

import math

EQUATORIAL_RADIUS = 6_378_137.0  # m
ECCENTRICITY_SQUARED = 6.69437999014e-3

Triple = tuple[float, float, float]


def east_north_up(place: Triple, origin: Triple) -> Triple:
    (outward, polar), (own_outward, own_polar) = _in_meridian(place), _in_meridian(origin)
    turn, latitude = math.radians(place[1] - origin[1]), math.radians(origin[0])
    out, along_axis = outward * math.cos(turn) - own_outward, polar - own_polar
    sine, cosine = math.sin(latitude), math.cos(latitude)
    return outward * math.sin(turn), cosine * along_axis - sine * out, cosine * out + sine * along_axis


def _in_meridian(place: Triple) -> tuple[float, float]:
    """Metres from the Earth's axis, and from the equator's plane."""
    latitude, altitude = math.radians(place[0]), place[2]
    sine = math.sin(latitude)
    radius = EQUATORIAL_RADIUS / math.sqrt(1 - ECCENTRICITY_SQUARED * sine * sine)
    return (radius + altitude) * math.cos(latitude), (radius * (1 - ECCENTRICITY_SQUARED) + altitude) * sine
