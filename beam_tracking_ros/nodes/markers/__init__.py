"""The marker node."""
