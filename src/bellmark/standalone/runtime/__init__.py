"""Source that is copied into exported modules. It imports only NumPy and the standard library."""
