"""Values held in a table, with a cell for each state and action."""
