"""Transition tables: a table of outcomes, read as a model."""
