"""Real-time findings from sensor feeds, each traceable to its raw bytes."""
