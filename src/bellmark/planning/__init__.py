"""Exact answers from a model."""
