"""Ways to find the best values. None is trusted: bounds.py proves what they find."""
