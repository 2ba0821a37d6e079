"""Matplotlib pictures. Their public names are in `bellmark.plot`."""
