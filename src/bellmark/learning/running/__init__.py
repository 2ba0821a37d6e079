"""A run under way: its session, checkpoints and curve."""
