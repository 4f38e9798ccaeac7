"""From sensor readings to frames."""
