"""What the tracer knows of Python and NumPy. Most of it is plain Python, traced in its turn."""
