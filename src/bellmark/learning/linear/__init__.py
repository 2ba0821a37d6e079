"""Values that are a weighted sum of features, on the same loop as tables."""
