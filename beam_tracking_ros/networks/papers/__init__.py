"""The two papers' networks."""
