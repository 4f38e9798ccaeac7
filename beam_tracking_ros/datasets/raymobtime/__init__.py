"""Raymobtime: ray-traced streets with simulated LIDAR."""
