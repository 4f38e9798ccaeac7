"""Which slot a report belongs to."""
