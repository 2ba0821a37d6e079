"""Advice and estimates from a log."""
