"""What the lines of one array do not follow: its other paths, and the path that a blockage hides."""
