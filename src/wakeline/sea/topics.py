"""What the intake and the track stage of the sea pipeline write."""

import pyarrow as pa

from wakeline.core.columns import TIME
from wakeline.core.decoder import PARENT_LINES
from wakeline.core.topic import TURN, Parents, Topic, markers_topic, raw_topic

RAW = raw_topic("sea")
MARKERS = markers_topic("sea")

STATUS_FISHING = 7
STATUS_UNDEFINED = 15

MESSAGES = Topic(
    "sea.messages",
    pa.schema(
        [
            ("time", TIME),
            ("vessel", pa.string()),  # null for shore stations, aircraft and aids to navigation
            ("msg_type", pa.int8()),
            ("mmsi", pa.int32()),
            ("lat", pa.float64()),
            ("lon", pa.float64()),
            ("sog_kn", pa.float64()),
            ("cog_deg", pa.float64()),
            ("heading_deg", pa.int16()),
            ("nav_status", pa.int8()),
            ("rot_deg_min", pa.float32()),
            ("rot_code", pa.int8()),  # as sent: 127 and -127 give a direction but no rate
            ("second", pa.int8()),
            ("maneuver", pa.int8()),
            ("position_accurate", pa.bool_()),
            ("raim", pa.bool_()),
            ("altitude_m", pa.int16()),
            ("reported_time", TIME),
            ("name", pa.string()),
            ("call_sign", pa.string()),
            ("imo", pa.int32()),
            ("ship_type", pa.int16()),
            ("length_m", pa.float32()),
            ("width_m", pa.float32()),
            ("to_bow_m", pa.int16()),
            ("to_stern_m", pa.int16()),
            ("to_port_m", pa.int16()),
            ("to_starboard_m", pa.int16()),
            ("draught_m", pa.float32()),
            ("destination", pa.string()),
            ("eta", pa.string()),
            ("epfd", pa.int8()),
            ("part", pa.int8()),
            ("vendor", pa.string()),
            ("mothership_mmsi", pa.int32()),
            ("aid_type", pa.int8()),
            ("off_position", pa.bool_()),
            ("virtual_aid", pa.bool_()),
            ("gear", pa.string()),
            ("repeat", pa.int8()),
            ("payload", pa.string()),  # of the types that have no columns
            ("channel", pa.string()),
            ("station", pa.string()),
            ("own_report", pa.bool_()),
            ("time_from_arrival", pa.bool_()),
            TURN,
            ("source", pa.int32()),
            PARENT_LINES,
        ]
    ),
    by="vessel",
    parents=(Parents(RAW.name, "parents", shard="source"),),
)

POSITIONS = Topic(
    "sea.positions",
    pa.schema(
        [
            ("time", TIME),
            ("vessel", pa.string()),
            ("lat", pa.float64()),
            ("lon", pa.float64()),
            ("sog_kn", pa.float64()),
            ("cog_deg", pa.float64()),
            ("heading_deg", pa.int16()),
            ("nav_status", pa.int8()),
            ("ship_type", pa.int16()),  # as last broadcast
            ("gear", pa.string()),
            # Counts up per vessel when a position cannot be joined to the one before it. Within
            # a track time never goes back. Null where the position is late or has no time.
            ("track", pa.int32()),
            ("late", pa.bool_()),
            TURN,
            ("parent", pa.int64()),
        ]
    ),
    by="vessel",
    parents=(Parents(MESSAGES.name, "parent"),),
)

DROPPED = Topic(
    "sea.dropped",
    pa.schema(
        [
            ("time", TIME),
            ("vessel", pa.string()),
            ("reason", pa.string()),
            TURN,
            ("parent", pa.int64()),
        ]
    ),
    by="vessel",
    parents=(Parents(MESSAGES.name, "parent"),),
)
