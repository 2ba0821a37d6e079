"""Proposing trees, whatever the kind of problem."""
