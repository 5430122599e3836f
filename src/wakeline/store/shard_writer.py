"""Prepares the rows of one shard for a commit: encoded into chunks, and hashed into leaves."""

import hashlib
import uuid
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from wakeline.core.ledger import BLOCK_ROWS, block_hash
from wakeline.store.chunks import concat, file_name, stored_columns, to_ipc, write_ipc
from wakeline.store.database import Database
from wakeline.store.digests import Digest, drop_covered
from wakeline.store.files import sync
from wakeline.store.records import prepare

_INLINE_BYTES = 1 << 20  # through SQLite's WAL a byte is written twice, so larger chunks are files
_MERGE_CHUNKS = 32  # a live feed's tiny chunks are slow to query
_SETTLED_ROWS = 4096


@dataclass(frozen=True)
class _Draft:
    first: int
    count: int
    turns: tuple[int, int] | None
    content: bytes | Path


class ShardWriter:
    """Slow work is done in `append`, so that `commit` holds the database only briefly."""

    def __init__(
        self, topic: str, scratch: Path, length: int = 0, tail: Iterable[pa.RecordBatch] = ()
    ) -> None:
        """`tail` is the rows already in the shard's unfinished block."""
        self.topic = topic
        self.length = length
        self.settled = length
        """Committed chunks below this sequence are never rewritten, so they may be compacted."""
        self._scratch = scratch
        self._tail = list(tail)
        self._inherited, self._start = list(self._tail), length
        self._sealed = length
        self._unsettled: list[pa.RecordBatch] = []
        self._unsettled_first = length
        self._drafts: list[_Draft] = []
        self._leaves: list[tuple[int, int, bytes]] = []

    def append(self, rows: pa.RecordBatch) -> None:
        self._hash(rows)
        self.length += len(rows)
        self._unsettled.append(rows)
        if len(self._unsettled) == _MERGE_CHUNKS:
            rows = concat(self._unsettled)
            self._unsettled = [rows]
        stored = stored_columns(rows)
        is_large = len(rows) >= _SETTLED_ROWS or stored.nbytes > _INLINE_BYTES
        if is_large:
            self._unsettled, self._unsettled_first = [], self.length
        turn = rows["turn"] if "turn" in rows.schema.names else None
        turns = None if turn is None else (turn[0].as_py(), turn[-1].as_py())
        content = self._write(stored) if is_large and stored.nbytes > _INLINE_BYTES else None
        self._drafts.append(
            _Draft(self.length - len(rows), len(rows), turns, content or to_ipc(stored))
        )

    def seal(self) -> None:
        """Hash the unfinished block too. Its leaf is replaced as the block grows."""
        if self._tail:
            self._add_leaf(self.length)

    def after_gap(self, sequence: int) -> "ShardWriter":
        """Seal, and return the writer that goes on at a later sequence. A leaf covers the rows
        of its block on both sides of a gap."""
        self.seal()
        same_block = sequence // BLOCK_ROWS == self.length // BLOCK_ROWS
        return ShardWriter(self.topic, self._scratch, sequence, self._tail if same_block else ())

    def commit(self, database: Database, timeline: int, shard: int, turn: int | None) -> bool:
        """Within a transaction. Rows with no turn of their own expire with `turn`.
        Returns whether files were moved, in which case their folder needs a sync."""
        if not self._drafts and not self._leaves:
            return False
        prepare(database)
        moved = False
        for draft in self._drafts:
            file, data = None, None
            if isinstance(draft.content, Path):
                file, moved = file_name(timeline, self.topic, shard, draft.first, ".arrow"), True
                size = draft.content.replace(database.folder / file).stat().st_size
            else:
                data, size = draft.content, len(draft.content)
            for table in ("chunks", "digests"):
                merged = f"DELETE FROM {table} WHERE topic = ? AND shard = ? AND first >= ?"
                database.rows(merged, self.topic, shard, draft.first)
            if digest := self._digest(draft):
                digest.save(database, self.topic, shard)
            first_turn, last_turn = draft.turns or (turn, turn)
            database.put(
                "chunks", topic=self.topic, shard=shard, first=draft.first, count=draft.count,
                timeline=timeline, first_turn=first_turn, last_turn=last_turn, size=size,
                file=file, data=data,
            )  # fmt: skip
        if self._leaves:
            self._commit_leaves(database, shard)
        self._drafts, self._leaves, self.settled = [], [], self._unsettled_first
        return moved

    def _digest(self, draft: _Draft) -> Digest | None:
        """What covers a chunk until its leaf does. A live feed has time only to hash the bytes."""
        if isinstance(draft.content, bytes):
            return Digest(draft.first, draft.count, True, hashlib.sha256(draft.content).digest())
        first, end = max(draft.first, self._sealed), draft.first + draft.count
        if first >= end:
            return None
        tail = pa.Table.from_batches(self._tail)
        return Digest.of(tail.slice(len(tail) - (self.length - first), end - first), first)

    def _commit_leaves(self, database: Database, shard: int) -> None:
        if self._inherited:
            # Were they altered between two runs, the new leaf would vouch for the altered rows.
            rows, block = pa.Table.from_batches(self._inherited), self._start // BLOCK_ROWS
            query = "SELECT count, hash FROM leaves WHERE (topic, shard, block) = (?, ?, ?)"
            for count, leaf in database.rows(query, self.topic, shard, block):
                if block_hash(rows.slice(0, count)) != leaf:
                    Digest(block * BLOCK_ROWS, count, False, leaf).save(database, self.topic, shard)
            self._inherited = []
        for block, count, leaf in self._leaves:
            database.put(
                "leaves", topic=self.topic, shard=shard, block=block, count=count, hash=leaf
            )
        drop_covered(database, self.topic, shard, self._start, self._sealed)

    def _write(self, rows: pa.RecordBatch) -> Path:
        path = self._scratch / uuid.uuid4().hex
        with path.open("wb") as sink:
            write_ipc(rows, sink, codec=None)  # compaction is about to compress it better
        sync(path)
        return path

    def _hash(self, rows: pa.RecordBatch) -> None:
        done = 0
        while done < len(rows):
            part = rows.slice(done, BLOCK_ROWS - (self.length + done) % BLOCK_ROWS)
            self._tail.append(part)
            done += len(part)
            if (self.length + done) % BLOCK_ROWS == 0:
                self._add_leaf(self.length + done)
                self._tail = []
        if len(self._tail) >= _MERGE_CHUNKS:
            self._tail = [concat(self._tail)]

    def _add_leaf(self, end: int) -> None:
        rows = pa.Table.from_batches(self._tail)
        self._leaves.append(((end - 1) // BLOCK_ROWS, len(rows), block_hash(rows)))
        self._sealed = end
