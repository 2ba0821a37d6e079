"""Running the code that a user gives as a problem, in Python or compiled."""
