"""Questions about a model other than its best policy."""
