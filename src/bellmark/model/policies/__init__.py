"""What to do in each state."""
