"""The verbs. Each is a function whose parameters are its flags, and whose docstring is its help."""
