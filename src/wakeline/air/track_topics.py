"""What the track stage of the air pipeline writes."""

import pyarrow as pa

from wakeline.air.report_topic import REPORTS
from wakeline.air.track_state import PARTICULARS
from wakeline.core.columns import TIME
from wakeline.core.topic import TURN, Parents, Topic

OF_FLIGHT = [("time", TIME), ("aircraft", pa.string()), ("flight", pa.string())]


def typed(kind: pa.DataType, names: str) -> list[tuple[str, pa.DataType]]:
    return [(name, kind) for name in names.split()]


SPAN = [TURN, *typed(pa.int64(), "parent_first parent_last")]
_REPORTS = (Parents(REPORTS.name, "parent_first", "parent_last"),)

POSITIONS = Topic(
    "air.positions",
    pa.schema(
        [
            *OF_FLIGHT,
            *typed(pa.float64(), "lat lon"),
            *typed(pa.float32(), "altitude_ft ground_speed_kt track_deg vertical_rate_ft_min"),
            ("distance_km", pa.float32()),  # since the flight's first position
            ("on_ground", pa.bool_()),  # as judged, not as flagged
            ("bridged", pa.bool_()),  # joined to the one before across a gap
            ("after_hole", pa.bool_()),  # across one too long to guess the route of
            ("jumped", pa.bool_()),  # not joined to it at all
            ("altitude_rejected", pa.bool_()),
            *SPAN,
        ]
    ),
    by="aircraft",
    parents=_REPORTS,
)

DROPPED = Topic(
    "air.dropped",
    pa.schema([*OF_FLIGHT[:2], ("reason", pa.string()), TURN, ("parent", pa.int64())]),
    by="aircraft",
    parents=(Parents(REPORTS.name, "parent"),),
)

# A flight as surveillance alone shows it: at take-off, on news, every few minutes, and at its end.
LEGS = Topic(
    "air.legs",
    pa.schema(
        [
            *OF_FLIGHT,
            *typed(pa.string(), " ".join(["status", *PARTICULARS])),
            ("first_time", TIME),  # in the air
            *typed(pa.float64(), "first_lat first_lon first_altitude_ft"),
            *typed(pa.float64(), "lat lon altitude_ft peak_ft"),
            *typed(pa.bool_(), "from_ground on_ground"),
            *SPAN,
        ]
    ),
    by="aircraft",
    key="flight",
    parents=_REPORTS,
)
