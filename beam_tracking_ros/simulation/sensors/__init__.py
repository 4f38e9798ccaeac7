"""Simulated sensors. They share one geometry and one interface."""
