"""A log read as a table, with a row for each state."""
