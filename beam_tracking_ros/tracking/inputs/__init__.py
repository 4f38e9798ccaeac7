"""What a tracker takes from the sensors: observations, views and features."""
