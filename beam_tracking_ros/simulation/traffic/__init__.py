"""Vehicles and how they drive."""
