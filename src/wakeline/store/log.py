"""Reads topics, wherever their rows are kept."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from wakeline.core.columns import Array, columns_of, empty_batch, record_batch
from wakeline.core.ledger import tree_head
from wakeline.core.topic import Topic
from wakeline.errors import InputError
from wakeline.store.chunks import Chunk, concat, decode_recent
from wakeline.store.database import Database

T = TypeVar("T")
END = 2**63 - 1


class Log:
    def __init__(self, database: Database) -> None:
        self.database = database

    def topics(self) -> dict[str, Topic]:
        return {
            name: Topic(name, pa.ipc.read_schema(pa.py_buffer(schema)), by, key)
            for name, schema, by, key in self.database.rows("SELECT * FROM topics ORDER BY rowid")
        }

    def topic(self, name: str) -> Topic:
        topics = self.topics()
        if name not in topics:
            raise InputError(f"There is no topic called {name}; there are {', '.join(topics)}.")
        return topics[name]

    def chunks(self, condition: str, *values: object) -> list[Chunk]:
        query = f"SELECT * FROM chunks WHERE {condition} ORDER BY topic, shard, first"
        return [Chunk(*row) for row in self.database.rows(query, *values)]

    def ends(self, topic: str) -> dict[int, int]:
        """The next sequence of each shard."""
        query = "SELECT shard, max(first + count) FROM chunks WHERE topic = ? GROUP BY shard"
        return dict(self.database.rows(query, topic))

    def scan(
        self, topic: Topic, shard: int, first: int = 0, end: int = END
    ) -> Iterator[pa.RecordBatch]:
        """A range of sequences in order, a chunk at a time. Expired rows are passed over."""
        while first < end:
            rows = consistently(partial(self._rows_from, topic, shard, first, end))
            if rows is None:
                return
            yield rows
            first = rows["sequence"][-1].as_py() + 1

    def take(
        self, topic: Topic, shard: int, first: int, last: int, by: str | None = None,
        sequences: Array | None = None,
    ) -> pa.RecordBatch:  # fmt: skip
        """The rows from `first` to `last` in order; only those with this `by` value, and only
        these sequences, if given."""

        def wanted(rows: pa.RecordBatch) -> pa.Array:
            found = rows["sequence"].to_numpy()
            mask = (found >= first) & (found <= last)
            mask = pa.array(mask if sequences is None else mask & np.isin(found, sequences))
            return mask if by is None else pc.and_(mask, pc.equal(rows[topic.by], by))

        def read() -> list[pa.RecordBatch]:
            overlap = "topic = ? AND shard = ? AND first <= ? AND first + count > ?"
            return [
                rows.filter(wanted(rows))
                for chunk in self.chunks(overlap, topic.name, shard, last, first)
                if sequences is None or np.any((sequences >= chunk.first) & (sequences < chunk.end))
                for rows in self._candidates(chunk, topic, by, wanted)
            ]

        return concat([empty_batch(topic.schema), *consistently(read)]).sort_by("sequence")

    def read(self, chunk: Chunk, topic: Topic) -> pa.RecordBatch:
        """A whole chunk, in the order of its sequences."""
        if not chunk.is_history:
            return decode_recent(chunk, self.open(chunk), topic.schema)
        rows = _conformed(pq.ParquetFile(pa.BufferReader(self.open(chunk))).read(), topic)
        return rows.sort_by("sequence") if topic.by else rows

    def open(self, chunk: Chunk) -> object:
        """A chunk's bytes, which stay readable if compaction then removes its file."""
        if chunk.file is None:
            return chunk.data
        with pa.memory_map(str(self.database.folder / chunk.file)) as mapped:
            return mapped.read_buffer()

    def head(self, topic: str, shard: int) -> bytes:
        """The root of a shard's ledger."""
        query = "SELECT hash FROM leaves WHERE topic = ? AND shard = ? ORDER BY block"
        return tree_head([leaf for (leaf,) in self.database.rows(query, topic, shard)])

    def _rows_from(self, topic: Topic, shard: int, first: int, end: int) -> pa.RecordBatch | None:
        query = """
            SELECT * FROM chunks WHERE topic = ?1 AND shard = ?2 AND first + count > ?3 AND first >=
                (SELECT coalesce(max(first), 0) FROM chunks
                 WHERE topic = ?1 AND shard = ?2 AND first <= ?3)
            ORDER BY first LIMIT 1"""
        for row in self.database.rows(query, topic.name, shard, first):
            chunk = Chunk(*row)
            start, stop = max(first, chunk.first), min(end, chunk.end)
            if start < stop:
                return self.read(chunk, topic).slice(start - chunk.first, stop - start)
        return None

    def _candidates(
        self,
        chunk: Chunk,
        topic: Topic,
        by: str | None,
        wanted: Callable[[pa.RecordBatch], pa.Array],
    ) -> Iterator[pa.RecordBatch]:
        """The parts of a chunk that hold wanted rows."""
        if not chunk.is_history:
            yield self.read(chunk, topic)
            return
        file = pq.ParquetFile(pa.BufferReader(self.open(chunk)))
        keys = ["sequence"] if by is None else [topic.by, "sequence"]
        paths = [file.schema.column(index).path for index in range(len(file.schema))]
        for group in range(file.num_row_groups):
            if by is not None:
                bounds = file.metadata.row_group(group).column(paths.index(topic.by)).statistics
                if bounds.has_min_max and not bounds.min <= by <= bounds.max:
                    continue
            if wanted(concat(file.read_row_group(group, keys).to_batches())).true_count:
                yield _conformed(file.read_row_group(group), topic)


def consistently(read: Callable[[], T]) -> T:
    """Read again if compaction removed a file between its listing and its opening."""
    for _ in range(20):
        try:
            return read()
        except FileNotFoundError:
            continue
    return read()


def _conformed(rows: pa.Table, topic: Topic) -> pa.RecordBatch:
    return record_batch(topic.schema, columns_of(concat(rows.to_batches())))
