"""Radar detections of objects in orbit."""
