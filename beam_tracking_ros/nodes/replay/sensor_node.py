"""The sensor nodes: each stands in for one driver, and publishes that sensor's messages from a bag."""

from collections.abc import Mapping

from beam_tracking_ros.nodes.ros.base import BaseNode, qos
from beam_tracking_ros.nodes.ros.messages import queue_depth
from beam_tracking_ros.recordings import topics
from beam_tracking_ros.recordings.reader import Topic

SENSOR_TOPICS = {
    "lidar": (topics.LIDAR, topics.OBJECTS, topics.VOXELS, topics.COORDINATES),
    "gnss": (topics.GNSS, topics.BASE_STATION, topics.IMU, topics.ODOMETRY, topics.PRIOR),
    "camera": (topics.CAMERA, topics.CAMERA_COMPRESSED, topics.CAMERA_INFO, topics.DETECTIONS),
    "radar": (topics.RADAR_CUBE, topics.RADAR_POINTS),
    "radio": (topics.POWERS,),
}


class SensorNode(BaseNode):
    """`held` is what the bag holds, by input."""

    def __init__(self, sensor: str, held: Mapping[str, Topic]) -> None:
        # Its parameters are the player's, and every service slows the executor.
        super().__init__(sensor, start_parameter_services=False)
        self.outputs = {}
        for topic in [topic for topic in SENSOR_TOPICS[sensor] if topic in held]:
            try:
                self.outputs[topic] = self.advertise(held[topic].msgtype, topic, qos(queue_depth(topic)))
            except ImportError as error:
                if topic != topics.DETECTIONS:
                    raise
                self.complain(f"{topic} is not published for other nodes: {error}")
