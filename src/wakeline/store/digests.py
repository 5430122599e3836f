"""Hashes of rows that no leaf can vouch for: in a block that is unfinished, or partly expired."""

import hashlib
from dataclasses import astuple, dataclass

import pyarrow as pa

from wakeline.core.ledger import BLOCK_ROWS, block_hash
from wakeline.core.topic import Topic
from wakeline.store.database import Database
from wakeline.store.log import END, Log
from wakeline.store.records import has_table

_SHARD = "topic = ? AND shard = ?"


@dataclass(frozen=True)
class Digest:
    first: int
    count: int
    stored: bool
    """Whether it is of one chunk's bytes. Otherwise it is of rows of one block, as a leaf is."""
    hash: bytes

    @classmethod
    def of(cls, rows: pa.Table | pa.RecordBatch, first: int) -> "Digest":
        return cls(first, len(rows), False, block_hash(rows))

    def save(self, database: Database, topic: str, shard: int) -> None:
        """An earlier one stands, so that rows that were altered since are not vouched for."""
        query = "INSERT OR IGNORE INTO digests VALUES (?, ?, ?, ?, ?, ?)"
        database.rows(query, topic, shard, self.first, self.count, self.stored, self.hash)

    def drop(self, database: Database, topic: str, shard: int) -> None:
        query = f"DELETE FROM digests WHERE {_SHARD} AND (first, count, stored) = (?, ?, ?)"
        database.rows(query, topic, shard, *astuple(self)[:3])


def digests_of(
    database: Database, topic: str, shard: int, first: int = 0, end: int = END
) -> list[Digest]:
    if not has_table(database, "digests"):
        return []
    query = f"""SELECT first, count, stored, hash FROM digests
                WHERE {_SHARD} AND first >= ? AND first < ? ORDER BY first"""
    return [Digest(*row) for row in database.rows(query, topic, shard, first, end)]


def drop_covered(database: Database, topic: str, shard: int, first: int, end: int) -> None:
    """Those that new leaves make needless, unless the start of their block has expired."""
    expired = database.value(f"SELECT until FROM expired WHERE {_SHARD}", topic, shard) or 0
    query = f"DELETE FROM digests WHERE {_SHARD} AND first >= ? AND first + count <= ?"
    database.rows(query, topic, shard, max(first, _block_end(expired - 1)), end)


def for_history(
    log: Log, topic: Topic, shard: int, first: int, end: int
) -> tuple[list[Digest], list[Digest]]:
    """The digests of chunks whose bytes compaction is about to replace, and those of their rows.
    One that does not match is left, for `verify` to find."""
    replaced, digests = [], []
    for old in digests_of(log.database, topic.name, shard, first, end):
        place = (f"{_SHARD} AND first = ?", topic.name, shard, old.first)
        for chunk in log.chunks(*place) if old.stored else ():
            if hashlib.sha256(chunk.data or b"").digest() == old.hash:
                rows, at = log.read(chunk, topic), chunk.first
                replaced.append(old)
                while at < chunk.end:
                    digests.append(Digest.of(rows.slice(at - chunk.first, _block_end(at) - at), at))
                    at = _block_end(at)
    return replaced, digests


def for_remainder(log: Log, name: str, shard: int, expired: int) -> list[Digest]:
    """Of the rows that retention is about to leave of a block, a chunk at a time. If the block
    does not match its leaf, they get that leaf instead, which they cannot match either."""
    block, start = expired // BLOCK_ROWS, expired // BLOCK_ROWS * BLOCK_ROWS
    query = f"SELECT count, hash FROM leaves WHERE {_SHARD} AND block = ?"
    for count, leaf in log.database.rows(query, name, shard, block) if expired > start else ():
        if start + count <= expired:
            break
        parts = list(log.scan(log.topic(name), shard, start, start + count))
        if sum(map(len, parts)) < count:  # its start went earlier, and the rest got digests then
            break
        if block_hash(pa.Table.from_batches(parts)) != leaf:
            return [Digest(expired, start + count - expired, False, leaf)]
        firsts = [part["sequence"][0].as_py() for part in parts]
        return [Digest.of(*pair) for pair in zip(parts, firsts, strict=True) if pair[1] >= expired]
    return []


def _block_end(sequence: int) -> int:
    return (sequence // BLOCK_ROWS + 1) * BLOCK_ROWS
