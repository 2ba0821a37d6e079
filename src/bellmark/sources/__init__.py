"""Builders that turn what a user has into a problem."""
