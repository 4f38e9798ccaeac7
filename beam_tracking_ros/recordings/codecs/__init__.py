"""CDR messages to readings and back, without ROS."""

from beam_tracking_ros.recordings.codecs.clouds import point_cloud_bytes
from beam_tracking_ros.recordings.codecs.dispatch import decode, encode
from beam_tracking_ros.recordings.codecs.images import image_bytes

__all__ = ["decode", "encode", "image_bytes", "point_cloud_bytes"]
