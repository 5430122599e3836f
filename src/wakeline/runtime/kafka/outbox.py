"""What a feeder's store holds that the brokers have not yet acknowledged.

A feeder is a local run with no stages, so its input is durable before Kafka hears of it.
"""

import json
import zlib
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, field
from functools import partial
from itertools import pairwise
from typing import TypeVar
from uuid import uuid4

import numpy as np
import pyarrow as pa

from wakeline.core.columns import NO_TIME, between, to_numpy
from wakeline.core.pipeline import Pipeline
from wakeline.core.stage import Batch
from wakeline.core.topic import REJECTS, Marker, Topic
from wakeline.runtime.job import Job
from wakeline.runtime.kafka import messages as sent
from wakeline.runtime.kafka.messages import Item, Pipelines, SetupChange, packed
from wakeline.runtime.recovery import Cursor
from wakeline.store.chunks import stored_columns
from wakeline.store.database import Database
from wakeline.store.loads import Load, Source, find_loads, find_sources
from wakeline.store.log import Log
from wakeline.store.timelines import Position, position_of

T = TypeVar("T")

_TABLES = """
CREATE TABLE IF NOT EXISTS streams (
    load INTEGER PRIMARY KEY, name TEXT NOT NULL, replaced_by INTEGER, turn INTEGER,
    closed INTEGER NOT NULL, reached TEXT NOT NULL, receipts INTEGER NOT NULL, heard INTEGER
);
CREATE TABLE IF NOT EXISTS sent_lines (source INTEGER PRIMARY KEY, read INTEGER, settled INTEGER);
INSERT OR IGNORE INTO options VALUES ('unsent', '{}'), ('keep_us', 7 * 86400000000);
"""
_UNSENT_SOURCES = """load = ? AND (id, read, decoded + ignored + rejected) NOT IN
                     (SELECT source, read, settled FROM sent_lines WHERE source = sources.id)"""
_WINDOW_TURNS = 262_144


@dataclass
class Stream:
    """How far a load has been sent."""

    load: int
    name: str = field(default_factory=lambda: uuid4().hex)
    replaced_by: int | None = None
    """The load with which the cluster was told that this one is superseded."""
    turn: int | None = None
    """None until it has been opened."""
    closed: bool = False
    reached: dict[str, int] = field(default_factory=dict)
    """The next sequence of each topic."""
    receipts: int = 0
    """The offset from which the cluster's answers may come."""
    heard: bool = False

    def save(self, database: Database) -> None:
        database.put("streams", **asdict(self) | {"reached": json.dumps(self.reached)})


def prepare(database: Database) -> None:
    with database.transaction():
        database.rows(_TABLES)


def describe_files(job: Job, redo: bool) -> None:
    """Keep with each load what its opening needs, since any process may send it, at any time."""
    for load in job.report.loads:
        sources = find_sources(job.database, "load = ? AND sha256 NOT NULL", load.id)
        files = {source.sha256: job.report.periods_us[str(source.sha256)] for source in sources}
        job.database.put("options", name=f"files/{load.id}", value=json.dumps([redo, files]))


def find_streams(database: Database, condition: str, *values: object) -> list[Stream]:
    found = database.records(f"SELECT * FROM streams WHERE {condition} ORDER BY load", *values)
    return [Stream(**record | {"reached": json.loads(record["reached"])}) for record in found]


def is_all_sent(database: Database, load: Load) -> bool:
    with database.transaction(write=False):
        streams = find_streams(database, "load = ?", load.id)
        position = position_of(database, load.timeline)
    if not streams or streams[0].closed:
        return bool(streams)
    return load.end_turn is None and streams[0].turn == position.clock.next_turn


class Outbox:
    """Counts an item as sent once it has been yielded; `save` when that has come true."""

    def __init__(
        self, database: Database, pipelines: Pipelines, shards: int, item_bytes: int,
        change_to: Callable[[str], SetupChange], begin: Callable[[int], Stream],
    ) -> None:  # fmt: skip
        self.item_bytes = item_bytes
        self._database, self._log, self._pipelines = database, Log(database), pipelines
        self._shards, self._change_to, self._begin = shards, change_to, begin
        self._streams: dict[int, tuple[Stream, Load]] = {}
        self._lines: dict[int, tuple[int, int]] = {}
        self._bytes_each: dict[str, float] = {}

    def items(self) -> Iterator[Item]:
        """All that the store has now. A load that was redone before its turn came is left out."""
        unsent = "id NOT IN (SELECT load FROM streams WHERE closed)"
        for listed in find_loads(self._database, unsent):
            with self._database.transaction(write=False):
                load, *later = find_loads(
                    self._database, "timeline = ? AND id >= ?", listed.timeline, listed.id
                )
                position = position_of(self._database, load.timeline)
                sources = find_sources(self._database, _UNSENT_SOURCES, load.id)
            end_turn = load.end_turn or (later[0].first_turn if later else None)
            stream = self._stream(load)
            if not load.superseded:
                yield from self._load_items(load, stream, position, sources, end_turn)
            if end_turn is not None and (stream.turn is not None or load.superseded):
                stream.closed, self._streams[stream.load] = True, (stream, load)
                yield sent.Close(stream.name)

    def save(self) -> None:
        database = self._database
        with database.transaction():
            unsent = json.loads(database.option("unsent"))
            for stream, load in self._streams.values():
                stream.save(database)
                unsent[str(load.timeline)] = stream.turn or load.first_turn
            for source, (read, settled) in self._lines.items():
                database.put("sent_lines", source=source, read=read, settled=settled)
            database.put("options", name="unsent", value=json.dumps(unsent))
        self._streams = {n: both for n, both in self._streams.items() if not both[0].closed}
        self._lines = {}

    def _stream(self, load: Load) -> Stream:
        """Its name is stored before it is first sent, or a crash would make it two streams."""
        assert load.id is not None
        if load.id not in self._streams:
            found = find_streams(self._database, "load = ?", load.id)
            if not found:
                found.append(self._begin(load.id))
                found[0].save(self._database)
            self._streams[load.id] = found[0], load
        return self._streams[load.id][0]

    def _load_items(
        self, load: Load, stream: Stream, position: Position, sources: list[Source],
        end_turn: int | None,
    ) -> Iterator[Item]:  # fmt: skip
        """Lines go before the rows that they explain, and the setup before the rejects."""
        name = self._database.value("SELECT pipeline FROM timelines WHERE id = ?", load.timeline)
        pipeline, until = self._pipelines(name), end_turn or position.clock.next_turn
        if stream.turn is None:
            if end_turn is None and until == load.first_turn + 1:
                return  # a feed's first rows tell its timeline, and files are described by then
            opening = self._opening(pipeline, load, stream, until)
            stream.turn = load.first_turn
            yield opening
        for source in sources:
            yield from self._raw_lines(pipeline.raw, stream, source, until - stream.turn)
        yield from self._turns(pipeline, load, stream, load.first_turn + 1)
        yield from self._rejects(load, stream, until)
        yield from self._turns(pipeline, load, stream, until)

    def _opening(self, pipeline: Pipeline, load: Load, stream: Stream, until: int) -> sent.Open:
        loads = {each.id: each for each in find_loads(self._database, "id < ?", load.id)}
        earlier = [
            (self._streams.get(saved.load, (saved,))[0], loads[saved.load])
            for saved in find_streams(self._database, "load < ?", load.id)
        ]
        alike = [(s, each) for s, each in earlier if each.timeline == load.timeline]
        stream.reached = dict(next((s.reached for s, _ in reversed(alike) if s.reached), {}))
        follows = next((s.name for s, each in reversed(alike) if not each.superseded), None)
        opening = sent.Open(
            stream.name, pipeline.name, bool(load.live), load.setup, None, follows, [], False, {}
        )
        if load.live:
            rows = self._cursor(pipeline.rows, load, stream).before(
                min(until, load.first_turn + 1000)
            )
            if len(times_us := to_numpy(rows["time"].drop_null())):
                opening.start_us = int(np.median(times_us))
            return opening
        opening.redo, opening.files = json.loads(self._database.option(f"files/{load.id}"))
        for other, each in earlier:
            if each.superseded and other.replaced_by in (None, load.id):
                other.replaced_by = load.id
                self._database.rows(
                    "UPDATE streams SET replaced_by = ? WHERE load = ?", load.id, each.id
                )
                opening.supersedes.append(other.name)
        return opening

    def _raw_lines(
        self, raw: Topic, stream: Stream, source: Source, turns_ahead: int
    ) -> Iterator[Item]:
        assert source.id is not None
        first = self._database.value("SELECT read FROM sent_lines WHERE source = ?", source.id) or 0
        settled = source.read - source.pending
        if first == source.read:  # only its account has changed
            self._lines[source.id] = (first, settled)
            yield sent.RawLines(stream.name, source, first, 0, b"", turns_ahead)
        for rows in self._log.scan(raw, source.id, first, source.read):
            for start, count, content in self._cut(raw.name, rows):
                self._lines[source.id] = (start + count, settled)
                yield sent.RawLines(stream.name, source, start, count, content, turns_ahead)

    def _rejects(self, load: Load, stream: Stream, until: int) -> Iterator[Item]:
        for rows in self._log.scan(REJECTS, load.timeline, stream.reached.get(REJECTS.name, 0)):
            start, end = np.searchsorted(to_numpy(rows["turn"]), [load.first_turn, until])
            for first, count, content in self._cut(REJECTS.name, rows.slice(start, end - start)):
                stream.reached[REJECTS.name] = first + count
                yield sent.Rejects(stream.name, first, count, content)
            if end < len(rows):
                return

    def _turns(self, pipeline: Pipeline, load: Load, stream: Stream, until: int) -> Iterator[Item]:
        assert stream.turn is not None
        if stream.turn >= until:
            return
        topics = (pipeline.rows, pipeline.markers)
        cursors = {topic.name: self._cursor(topic, load, stream) for topic in topics}
        for first in range(stream.turn, until, _WINDOW_TURNS):
            end = min(first + _WINDOW_TURNS, until)
            batch = {name: cursor.before(end) for name, cursor in cursors.items()}
            markers = batch[pipeline.markers.name]
            setups = to_numpy(markers["turn"])[to_numpy(markers["kind"]) == Marker.SETUP].tolist()
            make = partial(self._span, pipeline, stream, batch)
            for start, stop in pairwise(sorted({first, *setups, end})):
                for _, stream.turn, (turns, reached) in self._fit("turns", start, stop, make):
                    stream.reached |= reached
                    yield turns

    def _span(
        self, pipeline: Pipeline, stream: Stream, batch: Batch, first: int, end: int
    ) -> tuple[tuple[sent.Turns, dict[str, int]], int]:
        batch = {name: between(rows, first, end) for name, rows in batch.items()}
        rows, markers = batch[pipeline.rows.name], batch[pipeline.markers.name]
        values = markers["value"].drop_null()
        parts = [
            packed(part) for part in split(rows.drop_columns("setup"), pipeline.rows, self._shards)
        ]
        turns = sent.Turns(
            stream.name, first, end, int(to_numpy(markers["time"]).max(initial=NO_TIME)),
            self._change_to(values[0].as_py()) if len(values) else None,
            packed(markers.drop_columns(["value", "setup"])),
            [{pipeline.rows.name: part} if part else {} for part in parts],
            rows["source"].unique().to_pylist(),
        )  # fmt: skip
        reached = {name: r["sequence"][-1].as_py() + 1 for name, r in batch.items() if len(r)}
        return (turns, reached), sum(map(len, parts)) + len(turns.markers)

    def _cursor(self, topic: Topic, load: Load, stream: Stream) -> Cursor:
        cursor = Cursor(self._log, topic, load.timeline, stream.reached.get(topic.name, 0))
        cursor.before(stream.turn or load.first_turn)
        return cursor

    def _cut(self, kind: str, rows: pa.RecordBatch) -> Iterator[tuple[int, int, bytes]]:
        """The first sequence, count and bytes of each piece."""

        def make(start: int, stop: int) -> tuple[bytes, int]:
            content = packed(rows.slice(start, stop - start))
            return content, len(content)

        for start, stop, content in self._fit(kind, 0, len(rows), make):
            yield rows["sequence"][start].as_py(), stop - start, content

    def _fit(
        self, kind: str, start: int, end: int, make: Callable[[int, int], tuple[T, int]]
    ) -> Iterator[tuple[int, int, T]]:
        """Cuts a range so that what is made of each piece is within the limit, or of one row."""
        while start < end:
            count = max(1, int(0.8 * self.item_bytes / self._bytes_each.get(kind, 50)))
            stop = min(end, start + count)
            made, size = make(start, stop)
            if size > self.item_bytes // 2 or stop - start == count:
                self._bytes_each[kind] = max(1, size / (stop - start))
            if size <= self.item_bytes or stop - start == 1:
                yield start, stop, made
                start = stop


def split(rows: pa.RecordBatch, topic: Topic, shards: int) -> list[pa.RecordBatch]:
    """Each shard's rows, by the CRC-32 of their key. Rows with none go to the first."""
    keys = rows[topic.by].dictionary_encode(null_encoding="encode")
    names = keys.dictionary.cast(pa.binary()).fill_null(b"").to_pylist()
    shard_of_key = np.fromiter(map(zlib.crc32, names), np.uint32, len(names)) % shards
    shard_of_row = shard_of_key.astype(np.uint16)[keys.indices.to_numpy()]
    rows = stored_columns(rows).take(np.argsort(shard_of_row, kind="stable")) if len(rows) else rows
    ends = np.cumsum(np.bincount(shard_of_row, minlength=shards)).tolist()
    return [rows.slice(start, end - start) for start, end in pairwise([0, *ends])]
