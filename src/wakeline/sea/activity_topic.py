"""The verdict on each tracked position, with the measures behind it."""

import pyarrow as pa

from wakeline.core.columns import TIME
from wakeline.core.topic import TURN, Parents, Topic
from wakeline.sea.topics import POSITIONS

ACTIVITY = Topic(
    "sea.activity",
    pa.schema(
        [
            ("time", TIME),
            ("vessel", pa.string()),
            ("lat", pa.float64()),
            ("lon", pa.float64()),
            ("nav_status", pa.int8()),
            ("track", pa.int32()),
            ("fishing", pa.bool_()),
            ("score", pa.float32()),
            ("speed_kn", pa.float32()),
            TURN,
            ("parent_first", pa.int64()),
            ("parent_last", pa.int64()),
        ]
    ),
    by="vessel",
    parents=(Parents(POSITIONS.name, "parent_first", "parent_last"),),
)
