"""The topic of sea events, and its rows from episode records."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wakeline.core.columns import MINUTE_US, TIME, Array, text_buffers, text_column, to_arrow
from wakeline.core.topic import TURN, Parents, Topic
from wakeline.geo.boxes import boxes_geojson
from wakeline.jit import inline, kernel
from wakeline.sea.activity_topic import ACTIVITY
from wakeline.sea.event_rules import ENDINGS, KINDS, ZONE_VISIT

EVENTS = Topic(
    "sea.events",
    pa.schema(
        [
            ("time", TIME),  # of this revision
            ("event", pa.string()),
            ("kind", pa.string()),
            ("status", pa.string()),
            ("vessel", pa.string()),
            ("start_time", TIME),
            ("end_time", TIME),  # of the last evidence so far
            ("zone", pa.string()),
            ("geometry", pa.string()),
            ("ending", pa.string()),
            ("positions", pa.int64()),
            ("nav_status", pa.int8()),
            ("fishing_minutes", pa.float64()),
            ("fishing_positions", pa.int64()),
            ("fishing_km", pa.float64()),
            ("fishing_speed_kn", pa.float64()),
            ("fishing_share", pa.float64()),
            TURN,
            ("parent_first", pa.int64()),
            ("parent_last", pa.int64()),
            ("opened_by", pa.int64()),
        ]
    ),
    by="vessel",
    key="event",
    parents=(
        Parents(ACTIVITY.name, "parent_first", "parent_last"),
        Parents(ACTIVITY.name, "opened_by"),
    ),
)

_KINDS, _ENDINGS, _STATUSES = pa.array(KINDS), pa.array(ENDINGS), pa.array(["closed", "open"])
_HEX = np.frombuffer(b"0123456789abcdef", np.uint8)
_KEY_LENGTH = 16


def event_rows(revisions: Array, vessels: pa.Array, zones: pa.Array) -> pa.RecordBatch:
    """Rows of EVENTS, given the text that the records' `slot` and `zone` stand for."""
    vessel = _lookup(vessels, revisions["slot"])
    zone = _lookup(zones, revisions["zone"])
    keys = np.empty(_KEY_LENGTH * len(revisions), np.uint8)
    _write_keys(revisions, *text_buffers(vessel), *text_buffers(zone), keys)
    columns = {
        "event": text_column(keys, np.arange(0, len(keys) + 1, _KEY_LENGTH, dtype=np.int32)),
        "kind": _lookup(_KINDS, revisions["kind"]),
        "status": _lookup(_STATUSES, revisions["live"].view(np.int8)),
        "vessel": vessel,
        "zone": zone,
        "geometry": boxes_geojson(*(revisions[s] for s in ("west", "south", "east", "north"))),
        "ending": _lookup(_ENDINGS, revisions["ending"]),
        "nav_status": to_arrow(revisions["nav_status"], pa.int8()),
    }
    measures = {
        "fishing_minutes": revisions["fishing_us"] / MINUTE_US,
        "fishing_positions": revisions["fishing_positions"],
        "fishing_km": revisions["fishing_m"] / 1000,
        "fishing_speed_kn": revisions["fishing_kn"],
        "fishing_share": revisions["fishing_share"],
    }
    is_visit = revisions["kind"] == ZONE_VISIT
    columns |= {name: pa.array(values, mask=is_visit) for name, values in measures.items()}
    arrays = [
        columns[field.name]
        if field.name in columns
        else pa.array(revisions[field.name], field.type)
        for field in EVENTS.columns
    ]
    return pa.RecordBatch.from_arrays(arrays, schema=EVENTS.columns)


def _lookup(texts: pa.Array, numbers: Array) -> pa.Array:
    """Null where the number is negative."""
    return pc.call_function("array_take", [texts, pa.array(numbers, mask=numbers < 0)])


@kernel
def _write_keys(
    revisions: Array,
    vessel_bytes: Array,
    vessel_offsets: Array,
    zone_bytes: Array,
    zone_offsets: Array,
    keys: Array,
) -> None:
    """A hash of kind, vessel, zone and start, in hexadecimal.

    The start includes the place, because two vessels that share an id can start in one second.
    """
    for row in range(len(revisions)):
        episode = revisions[row]
        state = _mixed(_mixed(np.uint64(1), episode.kind), episode.start_time)
        state = _mixed(_mixed(state, int(episode.start_lat * 1e4)), int(episode.start_lon * 1e4))
        for at in range(vessel_offsets[row], vessel_offsets[row + 1]):
            state = _mixed(state, vessel_bytes[at])
        state = _mixed(state, -1)
        for at in range(zone_offsets[row], zone_offsets[row + 1]):
            state = _mixed(state, zone_bytes[at])
        for digit in range(_KEY_LENGTH):
            keys[row * _KEY_LENGTH + digit] = _HEX[(state >> np.uint64(4 * digit)) & np.uint64(15)]


@inline
def _mixed(state: np.uint64, value: int) -> np.uint64:
    state = (state + np.uint64(value)) * np.uint64(0x9E3779B97F4A7C15)
    return state ^ (state >> np.uint64(32))
