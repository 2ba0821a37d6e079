"""Migrations of problems, labels and policies."""
