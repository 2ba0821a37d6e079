"""The one reader of files and data frames."""
