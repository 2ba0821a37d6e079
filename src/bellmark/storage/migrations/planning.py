"""Migrations of solutions, evaluations and planning methods."""
