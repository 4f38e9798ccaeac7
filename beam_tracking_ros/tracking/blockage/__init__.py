"""Foresees from a LIDAR when the direct path will be cut, and keeps the way round ready."""
