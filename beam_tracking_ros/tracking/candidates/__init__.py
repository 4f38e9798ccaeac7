"""Finds the link among the things that a sensor sees, with no calibration and no training."""
