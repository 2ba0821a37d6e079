"""Logs: a table of steps, read as episodes."""
