"""Compiling a user's plain Python to machine code that gives the same answers."""
