"""Scenes, traffic, ray tracing and simulated sensors."""
