"""Flights from surveillance, and their efficiency against reference trajectories."""
