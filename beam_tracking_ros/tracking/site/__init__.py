"""What is known of a site: where each beam points, and which beam is best where."""
