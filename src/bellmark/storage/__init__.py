"""Saved files and checkpoints. Of the packages above, it knows only what its schema says."""
