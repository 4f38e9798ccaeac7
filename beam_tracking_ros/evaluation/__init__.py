"""Replay of feedback, baselines, metrics and reports."""
