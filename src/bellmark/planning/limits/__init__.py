"""The best policy among those that keep limits on measures. docs/bounds.md has the method."""
