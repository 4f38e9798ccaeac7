"""The player, and the nodes that stand in for drivers and the radio."""
