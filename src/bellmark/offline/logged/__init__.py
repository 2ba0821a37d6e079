"""A log as the estimators see it."""
