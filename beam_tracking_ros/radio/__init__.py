"""Arrays, codebooks and the channel."""
