"""The nodes that ours are timed against: python benchmarks/support/reference_nodes.py ROLE

The roles are `bare`, `floor`, `echo`, `voxels` and `tracker`.
The last two are the plain pipeline: NumPy voxels and the paper's tracker in torch, on default DDS.
"""

import contextlib
import os
import sys

role = sys.argv[1]
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
if role in ("floor", "echo"):
    from beam_tracking_ros.nodes.ros.transport import tune_process

    tune_process()

import numpy as np  # noqa: E402
import rclpy  # noqa: E402
from rclpy.executors import ExternalShutdownException  # noqa: E402
from rclpy.node import Node  # noqa: E402


def bare(node: Node) -> None:
    import onnxruntime  # noqa: F401


def floor(node: Node) -> None:
    """It answers each cloud, or as `echo` each report, with a ready-made forecast."""
    from sensor_msgs.msg import Image, PointCloud2

    from beam_tracking_ros.nodes.ros.messages import FORECAST_POINT
    from beam_tracking_ros.recordings.codecs import point_cloud_bytes

    reply = point_cloud_bytes(0, "site", np.zeros(50, FORECAST_POINT))
    kind, topic = (Image, "radio/powers") if role == "echo" else (PointCloud2, "lidar/points")
    out = node.create_publisher(PointCloud2, "beam_forecast", 1)
    # Bytes 4 to 12 of a message with a header are its stamp.
    node.create_subscription(kind, topic, lambda raw: out.publish(raw[:12] + reply[12:]), 1, raw=True)


def voxels(node: Node) -> None:
    import array

    from sensor_msgs.msg import Image, PointCloud2
    from workloads import PAPER_GRID, plain_voxels

    out = node.create_publisher(Image, "voxels", 1)

    def on_cloud(cloud: PointCloud2) -> None:
        points = np.frombuffer(cloud.data, np.float32).reshape(cloud.width, -1)[:, :3]
        cells = plain_voxels(points, np.eye(4), PAPER_GRID)
        out.publish(Image(header=cloud.header, data=array.array("B", cells.tobytes())))

    node.create_subscription(PointCloud2, "lidar/points", on_cloud, 1)


def tracker(node: Node) -> None:
    import torch
    from sensor_msgs.msg import Image, PointCloud2
    from workloads import PAPER_GRID

    from beam_tracking_ros.networks.papers.tracking import HistoryCore, resnet_selection

    selection, core = resnet_selection(PAPER_GRID.shape, 64).eval(), HistoryCore(64, 3).eval()
    out = node.create_publisher(PointCloud2, "beam_forecast", 1)

    @torch.no_grad()
    def on_voxels(image: Image) -> None:
        cells = torch.tensor(np.frombuffer(image.data, np.int8).reshape(1, *PAPER_GRID.shape))
        beam = core.logits(torch.zeros(1, 3, 64), selection(cells.float().permute(0, 3, 1, 2))).argmax()
        out.publish(PointCloud2(header=image.header, data=bytes([int(beam)])))

    node.create_subscription(Image, "voxels", on_voxels, 1)


rclpy.init()
node = Node(role)
{"bare": bare, "floor": floor, "echo": floor, "voxels": voxels, "tracker": tracker}[role](node)
print("ready", flush=True)
with contextlib.suppress(KeyboardInterrupt, ExternalShutdownException):
    rclpy.spin(node)
