"""Q-learning with a network. Only `forward` and `fitting` import JAX, once a run needs it."""
