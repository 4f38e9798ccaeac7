"""Training and export (torch)."""
