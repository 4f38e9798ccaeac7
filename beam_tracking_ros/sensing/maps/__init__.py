"""Sensor data drawn on grids: voxels, coordinates, pictures and radar maps."""
