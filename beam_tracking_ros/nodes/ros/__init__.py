"""What all nodes share: parameters, messages, subscriptions and diagnostics."""
