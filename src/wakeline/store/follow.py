"""Follows a topic as other threads and processes write it."""

import math
import threading
import time
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from wakeline.store.log import Log

_POLL_S = 0.01


def follow(
    log: Log, name: str, reached: dict[int, int], timeout_s: float | None, stop: threading.Event
) -> Iterator[pa.RecordBatch]:
    """Rows from the sequence that each shard has `reached`, until none has come for a time."""
    patience_s = math.inf if timeout_s is None else timeout_s
    deadline, version = time.monotonic() + patience_s, None
    while not stop.is_set():
        if version != (version := log.database.value("PRAGMA data_version")):
            for shard, end in log.ends(name).items():
                if reached.get(shard, 0) < end:
                    for rows in log.scan(log.topic(name), shard, reached.get(shard, 0), end):
                        yield with_ids(rows, name)
                    reached[shard], deadline = end, time.monotonic() + patience_s
        elif time.monotonic() >= deadline:
            return
        else:
            time.sleep(_POLL_S)


def with_ids(rows: pa.RecordBatch, topic: str) -> pa.RecordBatch:
    place = (rows[name].cast(pa.string()) for name in ("shard", "sequence"))
    ids = pc.binary_join_element_wise(topic, *place, "/")
    return rows.add_column(0, "id", ids)
