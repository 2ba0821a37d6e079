"""Advice as rows, words and charts."""
