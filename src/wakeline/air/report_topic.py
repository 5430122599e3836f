"""What the intake of the air pipeline writes: each message or table row, before any cleaning."""

import pyarrow as pa

from wakeline.core.columns import TIME
from wakeline.core.decoder import PARENT_LINES
from wakeline.core.topic import TURN, Parents, Topic, markers_topic, raw_topic

RAW = raw_topic("air")
MARKERS = markers_topic("air")

REPORTS = Topic(
    "air.reports",
    pa.schema(
        [
            ("time", TIME),  # of the position, where the source tells that from the report's
            ("aircraft", pa.string()),  # the address, else the flight key, else the callsign
            ("icao24", pa.string()),
            ("flight_key", pa.string()),  # the source's own id of the flight
            ("callsign", pa.string()),
            ("lat", pa.float64()),
            ("lon", pa.float64()),
            ("altitude_ft", pa.float64()),  # barometric
            ("gnss_altitude_ft", pa.float64()),
            ("ground_speed_kt", pa.float64()),
            ("track_deg", pa.float64()),
            ("vertical_rate_ft_min", pa.float64()),
            ("on_ground", pa.bool_()),
            ("squawk", pa.string()),
            ("aircraft_type", pa.string()),
            ("registration", pa.string()),
            ("origin", pa.string()),  # ICAO or IATA, as the source has it
            ("destination", pa.string()),
            ("airline", pa.string()),
            ("time_from_arrival", pa.bool_()),
            TURN,
            ("source", pa.int32()),
            PARENT_LINES,
        ]
    ),
    by="aircraft",
    parents=(Parents(RAW.name, "parents", shard="source"),),
)
