"""Millimetre-wave beam tracking for ROS 2. Python users start at `beam_tracking_ros.api`."""
