"""What a run of the space pipeline let through and found."""

from collections.abc import Callable

import pyarrow as pa

from wakeline.core.words import counted

_MINUTE = "'%Y-%m-%d %H:%M'"
_COUNTS = f"""
    SELECT count(*) AS detections, strftime(min(time), {_MINUTE}) AS first,
           strftime(max(time), {_MINUTE}) AS last,
           (SELECT count(*) FROM space.released) AS released,
           (SELECT count(DISTINCT norad_id) FROM space.released) AS objects,
           (SELECT count(*) FROM space.orbits) AS orbits,
           (SELECT count(*) FROM space.tasks) AS tasks,
           (SELECT count(*) FROM space.candidates) AS candidates
    FROM space.detections"""
_VERDICTS = """
    SELECT verdict, reason, count(*) AS tracklets, sum(detections)::BIGINT AS detections,
           arg_max(id, (detections, sequence)) AS example
    FROM space.tracklets GROUP BY ALL ORDER BY verdict, tracklets DESC, reason"""
_EVENTS = f"""
    SELECT id, kind, norad_id, name, strftime(breakup_time, {_MINUTE}) AS time, pieces
    FROM space.events ORDER BY breakup_time"""


def summarise(sql: Callable[[str], pa.Table]) -> list[str | pa.Table]:
    (found,) = sql(_COUNTS).to_pylist()
    if not found["detections"]:
        return ["No detections."]
    verdicts, events = sql(_VERDICTS), sql(_EVENTS)
    parts = [
        f"Released {found['released']:,} of {counted(found['detections'], 'detection')}, of "
        f"{counted(found['objects'], 'catalogued object')}, "
        f"from {found['first']} to {found['last']} UTC.",
        f"Fitted {counted(found['orbits'], 'orbit')}, listed {counted(found['tasks'], 'task')} and "
        f"found {counted(found['candidates'], 'candidate object')}.",
    ]
    for table in filter(len, (verdicts, events)):
        parts += ["", table]
    if len(verdicts):
        example = events["id"][0] if len(events) else verdicts["example"][0]
        parts += ["", f"To see the evidence: wakeline trace {example}"]
    return parts
