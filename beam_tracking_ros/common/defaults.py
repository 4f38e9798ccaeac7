"""Defaults that `--help` shows, which must not wait for NumPy."""

DEFAULT_MODEL = "general"
DEFAULT_CHANNEL = "stable"
FEW_SHOT_PARTS = ("protocol", "sensors", "modules", "shares", "layout")
