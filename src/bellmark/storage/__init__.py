"""Saved files: their container, and values in it."""
