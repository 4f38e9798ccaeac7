"""A bag's boxes through the fusion node, `fusion/frame` and the tracker node."""

import detection_bags
from nodes.harness import probes_of, recorded, replay
from sensor_msgs.msg import PointCloud2

from beam_tracking_ros import api


def test_the_nodes_probe_with_boxes_as_predict_does(tmp_path):
    bag = detection_bags.write(tmp_path)
    options = ("--model", "general", "--feedback", "adaptive", "--rate", "0", "--split")
    replay(bag, tmp_path / "run", *options)
    expected = [sorted(each.probed.tolist()) for each, _ in api.forecasts(bag, "general", "adaptive")]
    assert list(map(probes_of, recorded(tmp_path / "run", "/beam_forecast", PointCloud2))) == expected
