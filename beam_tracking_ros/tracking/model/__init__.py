"""The model file, and the networks in it, ready to run."""
