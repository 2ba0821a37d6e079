"""Q-learning with a network. Only `fitting` imports JAX, and only once a run needs it."""
