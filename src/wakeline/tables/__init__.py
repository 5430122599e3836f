"""One reader and one writer for tables."""
