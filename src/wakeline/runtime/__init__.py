"""The intake, and the local loop that moves batches between topics and stages."""
