"""The filter's two networks, which share the prediction step."""

from torch import nn

from beam_tracking_ros.networks.tracker.filter.outlook import Outlook
from beam_tracking_ros.networks.tracker.filter.prediction import Prediction
from beam_tracking_ros.networks.tracker.filter.update import Update


class FilterNetwork(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        prediction = Prediction()
        self.update, self.outlook = Update(prediction), Outlook(prediction)
