"""Recordings cut into labelled drives, and the splits that keep episodes whole."""
