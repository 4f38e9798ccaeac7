"""Errors, limits and files: what every layer needs."""
