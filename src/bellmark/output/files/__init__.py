"""Results as data that other programs read."""
