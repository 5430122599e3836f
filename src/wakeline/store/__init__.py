"""The folder that holds the log: SQLite for what is recent, Parquet for history."""
