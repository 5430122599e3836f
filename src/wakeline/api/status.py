"""What a store holds, and how far its stages have come."""

from typing import Any

import numpy as np

from wakeline.core.columns import HOUR_US, NO_TIME, SECOND_US
from wakeline.runtime.setup import Setup
from wakeline.store.database import FORMAT_VERSION, Database
from wakeline.store.loads import find_loads, find_sources
from wakeline.store.sql import table
from wakeline.store.timelines import is_being_written, position_of

_TOPICS = """
    SELECT name AS topic, coalesce(sum(count), 0) AS rows, coalesce(sum(size), 0) AS bytes
    FROM topics LEFT JOIN chunks ON topic = name GROUP BY name ORDER BY name"""
_REJECTS = "SELECT reason, count(*) AS lines FROM rejects GROUP BY 1 ORDER BY 2 DESC, 1"
_COUNTS = ("read", "decoded", "ignored", "rejected", "pending")


def status_of(database: Database) -> dict[str, Any]:
    with database.transaction(write=False):
        topics = database.records(_TOPICS)
        sources = find_sources(database, "load IN (SELECT id FROM loads WHERE NOT superseded)")
        keep_us = database.value("SELECT value FROM options WHERE name = 'keep_us'")
        stages = _stages(database)
    return {
        "format": FORMAT_VERSION,
        "keep_hours": keep_us and keep_us / HOUR_US,
        "topics": topics,
        "sources": [
            {"source": source.name, "format": source.format}
            | {count: getattr(source, count) for count in _COUNTS}
            for source in sources
        ],
        "rejects": table(database, _REJECTS).to_pylist() if topics else [],
        "stages": stages,
    }


def _stages(database: Database) -> list[dict[str, Any]]:
    """The stages of a timeline commit together, so they share their lag."""
    stages = []
    for timeline, lag_ms in database.rows("SELECT id, lag_ms FROM timelines"):
        load = find_loads(database, "timeline = ?", timeline)[-1]
        if load.superseded:
            continue
        state = "idle"
        if load.end_turn is None:
            state = "running" if is_being_written(database.folder, timeline) else "interrupted"
        clock_us = position_of(database, timeline).clock.time_us
        stages += [
            {
                "stage": stage,
                "timeline": timeline,
                "state": state,
                "clock": None
                if clock_us == NO_TIME
                else f"{np.datetime64(clock_us // SECOND_US, 's')}Z",
                "lag_rows": load.rows - load.rows_done,
                "lag_ms": lag_ms and round(lag_ms, 1),
            }
            for stage in Setup.from_json(load.setup).stages
        ]
    return stages
