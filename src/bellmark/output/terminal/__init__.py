"""Results as text, in colour where there is a terminal."""
