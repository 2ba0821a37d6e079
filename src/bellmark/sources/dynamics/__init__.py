"""Models given as a step and its noise."""
