"""Results as HTML, for notebooks and reports."""
