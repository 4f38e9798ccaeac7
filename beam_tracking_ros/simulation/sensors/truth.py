"""What only a simulation knows. It is written for scoring, in types that no input topic has."""

from itertools import product

import numpy as np

from beam_tracking_ros.recordings.codecs.cdr import build, header, serialize
from beam_tracking_ros.simulation.sensors.base import Pose
from beam_tracking_ros.simulation.traffic.vehicles import Instant
from beam_tracking_ros.simulation.world.meshes import turned

LINE_OF_SIGHT = "truth/line_of_sight"
VEHICLE = "truth/vehicle"  # in the site frame; VEHICLE/SENSOR is in that sensor's frame, as it really stands
BLINDED = "truth/blinded"
_CORNERS = np.array(list(product((-0.5, 0.5), (-0.5, 0.5), (0, 1))))

Message = tuple[str, str, bytes]  # topic, type, CDR


def line_of_sight(clear: bool) -> Message:
    return _on(LINE_OF_SIGHT, "std_msgs/msg/Bool", clear)


def blinded(sensor: str, blind: bool) -> Message:
    return _on(f"{BLINDED}/{sensor}", "std_msgs/msg/Bool", blind)


def vehicle(vehicles: Instant, car: int, frame: str, pose: Pose, stamp: int) -> Message:
    """The eight corners of the linked car's box, in the `frame` that stands at `pose`."""
    corners = turned(_CORNERS * vehicles.sizes[car], vehicles.yaws[car]) + vehicles.positions[car]
    points = [build("geometry_msgs/msg/Point32", *corner) for corner in pose.seen(corners)]
    topic = VEHICLE if frame == "site" else f"{VEHICLE}/{frame}"
    polygon = build("geometry_msgs/msg/Polygon", points)
    return _on(topic, "geometry_msgs/msg/PolygonStamped", header(stamp, frame), polygon)


def _on(topic: str, msgtype: str, *fields: object) -> Message:
    return topic, msgtype, serialize(build(msgtype, *fields))
