"""States and actions as users name them, and as numbers."""
