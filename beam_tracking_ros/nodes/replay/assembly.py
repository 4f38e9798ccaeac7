"""Puts a replay together: the player, the way in which it plays, and the nodes that it plays through."""

from beam_tracking_ros.nodes.replay.lockstep import Lockstep
from beam_tracking_ros.nodes.replay.player import PlayerNode
from beam_tracking_ros.nodes.replay.timed import Timed
from beam_tracking_ros.nodes.ros.base import BaseNode


def replay_nodes(sensor: str | None) -> list[BaseNode]:
    """With `sensor`, those that play that sensor alone."""
    player = PlayerNode(sensor)
    player.start((Timed(player) if player.settings.rate else Lockstep(player)).play)
    return [player, *player.sources]
