"""A log read by regression on the columns of its states."""
