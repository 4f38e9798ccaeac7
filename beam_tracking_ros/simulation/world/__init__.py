"""The geometry that radio paths and sensor rays meet."""
