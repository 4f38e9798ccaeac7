"""Training our tracker."""
