"""Each kind of source, opened as cells."""
