"""The reader of delimited text tables."""
