"""Hashes of the SQLite rows that decide what queries show, and the tables that hold such proofs."""

import hashlib
import json
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from wakeline.store.database import Database

KEYS: dict[str, tuple[str, ...]] = {
    "topics": ("name",),
    "views": ("name",),
    "timelines": ("id",),
    "snapshots": ("timeline", "turn"),
    "loads": ("id",),
    "sources": ("id",),
    "corrections": ("load",),
    "expired": ("topic", "shard"),
    "options": ("name",),
}
"""The tables that are vouched for, and the columns that tell their rows apart."""
_OPTIONS = ("missed",)  # the others steer writers, and change nothing that is shown

_TABLES = ("records", "digests", "expired")
_SCHEMA = """
CREATE TABLE IF NOT EXISTS main.records (
    name TEXT, key TEXT, hash BLOB NOT NULL, PRIMARY KEY (name, key)
) WITHOUT ROWID;
-- Of rows that no whole leaf covers: in canonical form, or the bytes of their chunk if `stored`.
CREATE TABLE IF NOT EXISTS main.digests (
    topic TEXT, shard INTEGER, first INTEGER, count INTEGER, stored INTEGER, hash BLOB NOT NULL,
    PRIMARY KEY (topic, shard, first, count, stored)
) WITHOUT ROWID;
-- Retention has dropped a shard's rows below `until`.
CREATE TABLE IF NOT EXISTS main.expired (
    topic TEXT, shard INTEGER, until INTEGER NOT NULL, PRIMARY KEY (topic, shard)
);
"""


def has_table(database: "Database", name: str, schema: str = "main") -> bool:
    return bool(database.value(f"SELECT 1 FROM {schema}.sqlite_schema WHERE name = ?", name))


def prepare(database: "Database") -> None:
    """Within a transaction. A store from before these tables is taken as it is found."""
    if has_table(database, "records"):
        return
    expired = expiries(database)
    database.rows(_SCHEMA)
    for place, until in expired.items():
        database.rows("INSERT OR REPLACE INTO expired VALUES (?, ?, ?)", *place, until)
    for table in KEYS:
        _note(database, table, "true")


def vouch(database: "Database", table: str, row: dict[str, Any]) -> None:
    """Within the transaction that has just written this row."""
    if table in KEYS and (table != "options" or row["name"] in _OPTIONS):
        prepare(database)
        if row.get(KEYS[table][0]) is None:  # SQLite has numbered it
            _note(database, table, "rowid = ?", database.value(f"SELECT max(rowid) FROM {table}"))
        else:
            condition = " AND ".join(f"{name} = ?" for name in KEYS[table])
            _note(database, table, condition, *(row[name] for name in KEYS[table]))


def remove(database: "Database", table: str, condition: str, *values: object) -> None:
    """Within a transaction, delete rows together with their hashes."""
    prepare(database)
    query = f"DELETE FROM {table} WHERE {condition} RETURNING {', '.join(KEYS[table])}"
    for key in database.rows(query, *values):
        database.rows("DELETE FROM records WHERE name = ? AND key = ?", table, key_text(key))


def hashes(
    database: "Database", table: str, condition: str = "true", *values: object
) -> Iterator[tuple[str, bytes]]:
    """The key and hash of each row as it now is. They are read one by one, as states are large."""
    if not has_table(database, table):
        return
    columns = KEYS[table]
    one = f"SELECT * FROM {table} WHERE {' AND '.join(f'{name} IS ?' for name in columns)}"
    for key in database.rows(
        f"SELECT {', '.join(columns)} FROM {table} WHERE {condition}", *values
    ):
        if table != "options" or key[0] in _OPTIONS:
            yield key_text(key), row_hash(database.rows(one, *key)[0])


def key_text(key: tuple[Any, ...]) -> str:
    return "/".join(map(str, key))


def row_hash(row: tuple[Any, ...]) -> bytes:
    plain = [[hashlib.sha256(v).hexdigest()] if isinstance(v, bytes) else v for v in row]
    return hashlib.sha256(json.dumps(plain).encode()).digest()


def expiries(database: "Database") -> dict[tuple[str, int], int]:
    """The sequence below which each shard's rows have expired."""
    if has_table(database, "expired"):
        return {(t, s): until for t, s, until in database.rows("SELECT * FROM expired")}
    if not database.value("SELECT 1 FROM options WHERE name = 'keep_us'"):
        return {}
    # An older store has no record, but retention drops only what precedes the oldest snapshot.
    query = """
        WITH oldest AS (SELECT timeline, min(turn) AS turn, position FROM snapshots GROUP BY 1),
        bounds (topic, shard, bound) AS (
            SELECT length.key, timeline, length.value
            FROM oldest, json_each(position, '$.lengths') AS length
            UNION ALL
            SELECT pipeline || '.raw', sources.id, read FROM sources
            JOIN loads ON load = loads.id JOIN oldest USING (timeline)
            JOIN timelines ON timeline = timelines.id
            WHERE iif(live, first_turn + 1, end_turn - 1) < turn)
        SELECT topic, shard, min(bound, coalesce(
            (SELECT min(first) FROM chunks WHERE (topic, shard) = (b.topic, b.shard)), bound))
        FROM bounds b JOIN topics ON topic = name WHERE key IS NULL AND name NOT LIKE '%.markers'"""
    return {(topic, shard): until for topic, shard, until in database.rows(query) if until}


def copy_proofs(database: "Database", schema: str) -> None:
    """Within the transaction that copies an attached store's log."""
    for table in _TABLES:
        database.rows(f"DROP TABLE IF EXISTS main.{table}")
    if has_table(database, "records", schema):
        database.rows(_SCHEMA)
        for table in _TABLES:
            database.rows(f"INSERT INTO main.{table} SELECT * FROM {schema}.{table}")


def _note(database: "Database", table: str, condition: str, *values: object) -> None:
    for key, hash in hashes(database, table, condition, *values):
        database.rows("INSERT OR REPLACE INTO records VALUES (?, ?, ?)", table, key, hash)
