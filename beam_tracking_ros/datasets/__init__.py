"""Published datasets as drives, and those drives as a bag."""
