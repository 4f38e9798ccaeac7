"""Finds the things that a sensor sees, and follows them. Each may be the link: it is a candidate."""
