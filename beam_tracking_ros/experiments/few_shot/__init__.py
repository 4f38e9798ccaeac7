"""The few-shot paper's experiments."""
