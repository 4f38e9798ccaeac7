"""The model `general`: random links, and its training on them."""
