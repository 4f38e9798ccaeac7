"""Training the two papers' networks as the papers do."""
