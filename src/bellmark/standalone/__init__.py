"""A policy as a Python module that needs only NumPy."""
