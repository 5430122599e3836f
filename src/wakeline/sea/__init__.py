"""The sea pipeline: from AIS to fishing and zone events."""
