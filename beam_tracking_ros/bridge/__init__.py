"""Radios that are not ROS nodes: their datagrams, and the UDP port that carries them."""
