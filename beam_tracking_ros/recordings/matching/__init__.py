"""Which of a recording's topics make which link, and which input of it."""
