"""Changes to a store, made as someone with SQLite and Arrow would. Each returns what it touched."""

from contextlib import closing

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from wakeline.core.ledger import BLOCK_ROWS, block_hash
from wakeline.store import records
from wakeline.store.chunks import read_ipc, to_ipc
from wakeline.store.database import Database
from wakeline.store.log import Log

PLACE = "WHERE (topic, shard, first) = (?, ?, ?)"


def opened(store):
    return closing(Database(store.folder))


def place(chunk):
    return chunk.topic, chunk.shard, chunk.first


def content(database, chunk):
    return (database.folder / chunk.file).read_bytes() if chunk.file else chunk.data


def replace_content(database, chunk, data):
    if chunk.file:
        (database.folder / chunk.file).unlink()  # it may be a link to the original
        (database.folder / chunk.file).write_bytes(data)
    else:
        database.rows(f"UPDATE chunks SET data = ? {PLACE}", data, *place(chunk))


def rewrite(database, chunk, change):
    data = content(database, chunk)
    if chunk.is_history:
        sink = pa.BufferOutputStream()
        pq.write_table(change(pq.read_table(pa.BufferReader(data))), sink, compression="none")
        replace_content(database, chunk, sink.getvalue().to_pybytes())
    else:
        rows = change(read_ipc(data).read_all()).combine_chunks()
        replace_content(database, chunk, to_ipc(rows, None))


def nudged(value, kind, random):
    """The least change that there is."""
    if pa.types.is_list(kind):
        return [*value[:-1], nudged(value[-1], kind.value_type, random)] if value else [0]
    if isinstance(value, bytes) and value:
        at = random.randrange(len(value))
        return value[:at] + bytes([value[at] ^ 1 << random.randrange(8)]) + value[at + 1 :]
    if isinstance(value, str | bytes):
        return value + type(value)(b"x" if isinstance(value, bytes) else "x")
    if isinstance(value, float):
        exact = np.nan_to_num(np.array(value, kind.to_pandas_dtype()))
        return float(np.nextafter(exact, np.array(-1 if exact > 0 else 1, exact.dtype)))
    return not value if isinstance(value, bool) else value ^ 1


def with_one_change(rows, random, name=None, at=None):
    name = name or random.choice([n for n in rows.column_names if rows[n].null_count < len(rows)])
    column, at = rows[name].combine_chunks(), random.randrange(len(rows)) if at is None else at
    plain = column.cast(pa.int64()) if pa.types.is_timestamp(column.type) else column
    old = plain[at].as_py()
    new = plain.drop_null()[0].as_py() if old is None else nudged(old, plain.type, random)
    new = None if old is not None and random.random() < 0.1 else new
    parts = [column[:at], pa.array([new], plain.type).cast(column.type), column[at + 1 :]]
    return rows.set_column(rows.column_names.index(name), name, pa.concat_arrays(parts))


def change_value(database, random):
    chunk = random.choice(Log(database).chunks("true"))
    rewrite(database, chunk, lambda rows: with_one_change(rows, random))
    return f"{chunk.topic}/{chunk.shard}/"


def change_raw_byte(database, random):
    chunk = random.choice(Log(database).chunks("topic LIKE '%.raw'"))
    rewrite(database, chunk, lambda rows: with_one_change(rows, random, "text"))
    return f"{chunk.topic}/{chunk.shard}/"


def change_reference(database, random):
    path = random.choice(sorted(database.folder.glob("files/*")))
    data = path.read_bytes()
    path.unlink()
    if random.random() < 0.8:
        path.write_bytes(nudged(data, pa.binary(), random))
    return path.name


def drop_batch(database, random):
    chunk = random.choice(Log(database).chunks("true"))
    if chunk.file and random.random() < 0.3:
        (database.folder / chunk.file).unlink()
    else:
        database.rows(f"DELETE FROM chunks {PLACE}", *place(chunk))
    if random.random() < 0.5:
        leaves = "DELETE FROM leaves WHERE topic = ? AND shard = ? AND block >= ?"
        database.rows(leaves, chunk.topic, chunk.shard, chunk.first // BLOCK_ROWS)
    return f"{chunk.topic}/{chunk.shard}/"


def swap_batches(database, random):
    chunks = Log(database).chunks("true")
    pairs = [(a, b) for a in chunks for b in chunks if a.topic == b.topic and a != b]
    pair = random.choice(pairs)
    for chunk, other in (pair, pair[::-1]):
        swap = f"UPDATE chunks SET file = ?, data = ? {PLACE}"
        database.rows(swap, other.file, other.data, *place(chunk))
    return f"{chunk.topic}/{chunk.shard}/"


def change_record(database, random):
    table = random.choice(["topics", "views", "timelines", "snapshots", "loads", "sources"])
    row = random.choice(database.records(f"SELECT rowid AS place, * FROM {table}"))
    name = random.choice(
        [n for n in row if n not in ("place", "id", "turn") and row[n] is not None]
    )
    if random.random() < 0.2:
        database.rows(f"DELETE FROM {table} WHERE rowid = ?", row["place"])
    else:
        value = row[name] + 7 if isinstance(row[name], int) else None
        value = value or nudged(row[name], pa.float64(), random)
        database.rows(f"UPDATE {table} SET {name} = ? WHERE rowid = ?", value, row["place"])
    return f"table {table}"


CHANGES = (change_value, change_value, change_raw_byte, change_reference, drop_batch, swap_batches,
           change_record, change_value)  # fmt: skip


def forge_ledger(database):
    """Make every hash in the store agree with what it now holds."""
    log = Log(database)
    for topic, shard, block in database.rows("SELECT topic, shard, block FROM leaves"):
        span = block * BLOCK_ROWS, (block + 1) * BLOCK_ROWS
        rows = pa.Table.from_batches(log.scan(log.topic(topic), shard, *span))
        database.put(
            "leaves", topic=topic, shard=shard, block=block, count=len(rows), hash=block_hash(rows)
        )
    database.rows("DELETE FROM digests; DROP TABLE records")
    records.prepare(database)
