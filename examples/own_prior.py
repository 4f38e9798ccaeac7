"""Runs a model of `api.own_model` as a node, whose forecasts the tracker takes as one more prior.

python examples/own_prior.py [--ros-args -r __ns:=/car1]
"""

import contextlib

import numpy as np
import rclpy
from rclpy.executors import ExternalShutdownException
from rclpy.node import Node
from rclpy.time import Time
from sensor_msgs.msg import Image

from beam_tracking_ros import api


def recent_powers(inputs: api.Inputs) -> np.ndarray:
    """Logits: each beam's best reading of the last few slots."""
    return np.nan_to_num(np.fmax.reduce(inputs.powers, axis=1), nan=-30)


class OwnPriorNode(Node):
    def __init__(self, **options) -> None:
        super().__init__("own_prior", **options)
        self.link = api.LiveLink()  # it only gathers the model's inputs; give it `fix` or `cloud` as needed
        self.link.add_model(api.own_model("recent", recent_powers))
        self.priors = self.create_publisher(Image, "beam_prior", 10)
        self.create_subscription(Image, "radio/powers", self.on_report, 10)

    def on_report(self, report: Image) -> None:
        t = Time.from_msg(report.header.stamp).nanoseconds / 1e9
        self.link.report(t, np.frombuffer(report.data, "<f4"))
        report.data = self.link.own_prior(t).astype("<f4").tobytes()  # a prior has a report's shape
        self.priors.publish(report)


if __name__ == "__main__":
    rclpy.init()
    with contextlib.suppress(KeyboardInterrupt, ExternalShutdownException):
        rclpy.spin(OwnPriorNode())
