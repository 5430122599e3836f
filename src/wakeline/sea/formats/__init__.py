"""AIS as it arrives: NMEA sentences and downloaded tables."""
