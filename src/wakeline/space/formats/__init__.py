"""What detections, element sets and orbits are read from and written as."""
