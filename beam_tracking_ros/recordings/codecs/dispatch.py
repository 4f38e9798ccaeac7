"""Which codec serves which topic."""

from collections.abc import Callable
from typing import Any

from beam_tracking_ros.common.errors import InputError, check_limit
from beam_tracking_ros.common.limits import MAX_DETECTIONS_BYTES
from beam_tracking_ros.recordings import topics
from beam_tracking_ros.recordings.codecs import (
    boxes,
    clouds,
    context,
    detections,
    images,
    navigation,
    pictures,
)
from beam_tracking_ros.recordings.codecs.cdr import deserialize
from beam_tracking_ros.sensing import readings
from beam_tracking_ros.sensing.readings import Reading
from beam_tracking_ros.sensing.site import Site

_DECODERS: dict[str, Callable[[Any], Reading]] = {
    topics.LIDAR: clouds.decode_cloud,
    topics.GNSS: navigation.decode_fix,
    topics.BASE_STATION: navigation.decode_base_station,
    topics.IMU: navigation.decode_imu,
    topics.ODOMETRY: navigation.decode_odometry,
    topics.OBJECTS: boxes.decode_boxes,
    topics.CAMERA: pictures.decode_picture,
    topics.CAMERA_COMPRESSED: pictures.decode_packed_picture,
    topics.CAMERA_INFO: detections.decode_camera_info,
    topics.DETECTIONS: detections.decode_detections,
    topics.RADAR_CUBE: images.decode_cube,
    topics.RADAR_POINTS: clouds.decode_radar_points,
    topics.POWERS: images.decode_report,
    topics.PRIOR: images.decode_prior,
    topics.DRIVE: context.decode_drive,
    topics.SITE: context.decode_site,
    topics.VOXELS: images.decode_voxels,
    topics.COORDINATES: images.decode_coordinates,
    topics.TF_STATIC: context.decode_transforms,
    topics.TF: context.decode_mounts,
}
_ENCODERS: dict[type, tuple[str, Callable[[Any], bytes]]] = {
    readings.Cloud: (topics.LIDAR, clouds.encode_cloud),
    readings.Fix: (topics.GNSS, navigation.encode_fix),
    readings.BaseStationFix: (topics.BASE_STATION, navigation.encode_base_station),
    readings.Heading: (topics.IMU, navigation.encode_heading),
    readings.Boxes: (topics.OBJECTS, boxes.encode_boxes),
    readings.Picture: (topics.CAMERA, pictures.encode_picture),
    readings.RadarCube: (topics.RADAR_CUBE, images.encode_cube),
    readings.RadarPoints: (topics.RADAR_POINTS, clouds.encode_radar_points),
    readings.Report: (topics.POWERS, images.encode_report),
    readings.OwnPrior: (topics.PRIOR, images.encode_prior),
    readings.DriveNumber: (topics.DRIVE, context.encode_drive),
    Site: (topics.SITE, context.encode_site),
    readings.VoxelMatrix: (topics.VOXELS, images.encode_matrix),
    readings.CoordinateMatrix: (topics.COORDINATES, images.encode_matrix),
    readings.StaticTransforms: (topics.TF_STATIC, context.encode_transforms),
}


def decode(topic: str, msgtype: str, raw: bytes) -> Reading:
    """The reading in a CDR message of an input topic. Its arrays may be read-only views of `raw`."""
    if msgtype not in topics.INPUT_TOPICS[topic]:
        raise InputError(f"{topic}: the type is {msgtype}, not {' or '.join(topics.INPUT_TOPICS[topic])}")
    decoder = clouds.decode_scan if msgtype == topics.LASER_SCAN_TYPE else _DECODERS[topic]
    try:
        if topic == topics.DETECTIONS:
            check_limit("message bytes", len(raw), MAX_DETECTIONS_BYTES)
        return decoder(deserialize(msgtype, raw))
    except InputError as error:
        raise InputError(f"{topic}: {error}") from None


def encode(reading: Reading) -> tuple[str, str, bytes]:
    """The input topic, the message type and the CDR bytes that carry a reading."""
    topic, encoder = _ENCODERS[type(reading)]
    if isinstance(reading, readings.Picture) and isinstance(reading.image, bytes):
        topic = topics.CAMERA_COMPRESSED
    return topic, topics.INPUT_TOPICS[topic][0], encoder(reading)
