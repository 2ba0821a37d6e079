"""Solving a model whose table is not stored."""
