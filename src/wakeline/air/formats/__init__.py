"""Surveillance and flight plan formats."""
