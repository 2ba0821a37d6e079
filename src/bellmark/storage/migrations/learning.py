"""Migrations of runs, learners and studies."""
