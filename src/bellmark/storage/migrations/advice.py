"""Migrations of advice from logs."""
