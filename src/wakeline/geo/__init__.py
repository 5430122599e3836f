"""The sphere, zones and the shore."""
