"""The nodes' own output, read back from a recording."""

from contextlib import closing
from pathlib import Path

from beam_tracking_ros.nodes.ros.messages import BEAM, FORECAST, ForecastMessage, read_beam, read_forecast
from beam_tracking_ros.recordings.storage.recording import Recording, as_cdr


def read_results(bag: Path) -> list[tuple[ForecastMessage, int]]:
    """The forecasts and the beams that were recorded in lockstep, where each slot has one of each."""
    with closing(Recording(bag)) as recording:

        def recorded(topic: str) -> list[bytes]:
            channels = [channel for channel in recording.counts if channel.name == f"/{topic}"]
            return [as_cdr(channel, raw) for channel, _, raw in recording.messages(channels)]

        return list(zip(map(read_forecast, recorded(FORECAST)), map(read_beam, recorded(BEAM)), strict=False))
