"""Defaults that `--help` shows, which must not wait for NumPy."""

DEFAULT_MODEL = "general"
DEFAULT_CHANNEL = "stable"
FEW_SHOT_PARTS = ("protocol", "sensors", "modules", "shares", "layout")
BRIDGE_PORT = 7260  # UDP; under 7400, where DDS's ports begin
