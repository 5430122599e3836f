"""Benchmarks of a cluster, on a real broker."""
