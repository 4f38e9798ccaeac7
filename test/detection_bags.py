"""Bags with `vision_msgs` detections, built from the text of its messages and not with our own types."""

from functools import cache

import cameras
import numpy as np
import rig
from rosbags.rosbag2 import Reader, Writer
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

WIDTH, HEIGHT = 1280, 720
STORE = get_typestore(Stores.ROS2_HUMBLE)
for _name, _fields in {
    "Point2D": "float64 x;float64 y",
    "Pose2D": "vision_msgs/Point2D position;float64 theta",
    "BoundingBox2D": "vision_msgs/Pose2D center;float64 size_x;float64 size_y",
    "ObjectHypothesis": "string class_id;float64 score",
    "ObjectHypothesisWithPose": "ObjectHypothesis hypothesis;geometry_msgs/PoseWithCovariance pose",
    "Detection2D": "std_msgs/Header header;ObjectHypothesisWithPose[] results;BoundingBox2D bbox;string id",
    "Detection2DArray": "std_msgs/Header header;Detection2D[] detections",
}.items():
    STORE.register(get_types_from_msg(_fields.replace(";", "\n"), f"vision_msgs/msg/{_name}"))


def new(msgtype, *values):
    return STORE.types[msgtype.replace("/", "/msg/")](*values)


def header(stamp):
    return new("std_msgs/Header", new("builtin_interfaces/Time", *divmod(stamp, 10**9)), "camera")


def detections(stamp, pixels):
    pose = new(
        "geometry_msgs/Pose", new("geometry_msgs/Point", 0, 0, 0), new("geometry_msgs/Quaternion", 0, 0, 0, 1)
    )
    car = new("vision_msgs/ObjectHypothesis", "car", 0.9)
    result = new(
        "vision_msgs/ObjectHypothesisWithPose",
        car,
        new("geometry_msgs/PoseWithCovariance", pose, np.zeros(36)),
    )
    centres = [new("vision_msgs/Pose2D", new("vision_msgs/Point2D", *box[:2]), 0) for box in pixels]
    boxes = [new("vision_msgs/BoundingBox2D", at, *box[2:]) for at, box in zip(centres, pixels, strict=True)]
    each = [new("vision_msgs/Detection2D", header(stamp), [result], box, "7") for box in boxes]
    return new("vision_msgs/Detection2DArray", header(stamp), each)


def camera_info(stamp):
    """Of a sensor with twice the pixels, binned."""
    region, matrices = new("sensor_msgs/RegionOfInterest", 0, 0, 0, 0, False), map(np.zeros, (5, 9, 9, 12))
    return new("sensor_msgs/CameraInfo", header(stamp), 2 * HEIGHT, 2 * WIDTH, "", *matrices, 2, 2, region)


def picture(stamp):
    return new(
        "sensor_msgs/Image", header(stamp), HEIGHT, WIDTH, "mono8", 0, WIDTH, np.zeros(WIDTH * HEIGHT, "u1")
    )


def packed(message):
    return message.__msgtype__, bytes(STORE.serialize_cdr(message, message.__msgtype__))


@cache
def scene():
    return rig.scene_along(rig.mixed_route(0, 20)[0], rate=10, gnss_rate=0)


def write(folder, size_from=camera_info, lateness=0.0):
    """`scene` under a detector's own topic names. The boxes are recorded `lateness` s after their stamps."""
    with Reader(scene().write(folder / "radio")) as reader:
        rows = [(time, each.topic, each.msgtype, bytes(raw)) for each, time, raw in reader.messages()]
    stamps = [round(time * 10**9) for time in scene().times]
    first = [(stamps[0], "/cam/size", *packed(size_from(stamps[0])))] if size_from else []
    boxes = [
        (
            stamp + round(lateness * 10**9),
            "/yolo/boxes",
            *packed(detections(stamp, seen * ([WIDTH, HEIGHT] * 2))),
        )
        for stamp, seen in zip(stamps, cameras.film(scene()), strict=True)
    ]
    connections = {}
    with Writer(folder / "bag", version=9) as writer:
        for time, topic, msgtype, raw in sorted(first + boxes + rows, key=lambda row: row[0]):
            if topic not in connections:
                connections[topic] = writer.add_connection(topic, msgtype, typestore=STORE)
            writer.write(connections[topic], time, raw)
    return folder / "bag"
