"""The node that stands in for a radio that is not a ROS node."""
