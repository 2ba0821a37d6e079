"""Judging policies and comparing learners."""
