"""The tracking paper's comparison: its three networks, ours and the simple rules, on equal terms."""
