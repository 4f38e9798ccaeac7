"""Connects a phased array to the tracker. Replace `Array` with your radio's driver.

python examples/radio_bridge.py [--ros-args -r __ns:=/car1]
"""

import contextlib
import math

import numpy as np
import rclpy
from rclpy.executors import ExternalShutdownException
from rclpy.node import Node
from sensor_msgs.msg import Image, PointCloud2
from std_msgs.msg import Int32

PERIOD = 0.02  # s between the radio's turns; the tracker follows this pace


class Array:
    """A pretend array whose best beam swings to and fro."""

    beams = 64

    def __init__(self) -> None:
        self.steered, self._time = 0, 0.0

    @property
    def best(self) -> float:
        return 32 + 12 * math.sin(self._time)

    def measure(self, beams: np.ndarray) -> np.ndarray:
        """The received power of each beam, in dB with any fixed offset."""
        self._time += PERIOD
        return -50 - np.minimum((beams - self.best) ** 2, 25)

    def steer(self, beam: int) -> None:
        self.steered = beam


class RadioBridge(Node):
    def __init__(self, array: Array, **options) -> None:
        super().__init__("radio_bridge", **options)
        self.array = array
        self.probes = np.arange(array.beams)  # sweep until the first forecast has come
        self.reports = self.create_publisher(Image, "radio/powers", 10)
        self.create_subscription(PointCloud2, "beam_forecast", self.on_forecast, 1)
        self.create_subscription(Int32, "beam", lambda message: array.steer(message.data), 1)
        self.create_timer(PERIOD, self.measure)

    def on_forecast(self, cloud: PointCloud2) -> None:
        # Every field has four bytes, and the two that we need are integers.
        table = np.frombuffer(cloud.data, "<i4").reshape(cloud.width, -1)
        column = {field.name: table[:, field.offset // 4] for field in cloud.fields}
        self.probes = column["beam"][column["probe"] == 1]

    def measure(self) -> None:
        """One turn. It takes the newest probes, and never waits for a forecast."""
        report = Image(height=1, width=self.array.beams, encoding="32FC1", step=4 * self.array.beams)
        report.header.stamp = self.get_clock().now().to_msg()  # when it was measured, not when it is sent
        powers = np.full(self.array.beams, np.nan, "<f4")
        powers[self.probes] = self.array.measure(self.probes)
        report.data = powers.tobytes()
        self.reports.publish(report)  # even if all NaN: that tells the tracker that the radio is alive


if __name__ == "__main__":
    rclpy.init()
    with contextlib.suppress(KeyboardInterrupt, ExternalShutdownException):
        rclpy.spin(RadioBridge(Array()))
