"""SQL over the store: DuckDB sees each topic as its Parquet history plus its recent chunks."""

import re
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import asdict
from typing import Any
from uuid import uuid4

import duckdb
import pyarrow as pa

from wakeline.core.columns import TIME
from wakeline.core.topic import Topic
from wakeline.errors import InputError
from wakeline.store.as_of import AsOf, Knowledge, knowledge
from wakeline.store.chunks import Chunk
from wakeline.store.database import Database
from wakeline.store.loads import Load, find_corrections, find_sources
from wakeline.store.log import END, Log

_BATCH_ROWS = 131_072
_SOURCES = pa.schema(
    [("id", pa.int32()), ("load", pa.int32())]
    + [(name, pa.string()) for name in ("name", "format", "sha256")]
    + [(name, pa.int64()) for name in ("first_line", "read", "decoded", "ignored", "rejected")]
    + [("pending", pa.int64())]
)
_CORRECTIONS = pa.schema(
    [("time", TIME), ("load", pa.int32()), ("replaces", pa.int32()), ("change", pa.string())]
)


@contextmanager
def query(
    database: Database, text: str, within: Sequence[Load] = (), as_of: AsOf | None = None
) -> Iterator[pa.RecordBatchReader]:
    """A query's rows as of one commit. With `within`, topics hold only what they wrote."""
    config: dict[str, Any] = {
        "autoinstall_known_extensions": False,
        "python_enable_replacements": False,
        "temp_directory": str(database.folder / "scratch" / f"sql-{uuid4().hex}"),  # made if needed
    }
    with duckdb.connect(config=config) as engine:
        engine.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
        names = _declare(engine, database, text, within, as_of)
        try:
            statements = engine.extract_statements(text)
            reading = (duckdb.StatementType.SELECT, duckdb.StatementType.EXPLAIN)
            if len(statements) != 1 or statements[0].type not in reading:
                raise InputError("Give one SELECT statement; only pipelines write to the store.")
            result = engine.sql(text).to_arrow_reader(_BATCH_ROWS)
        except duckdb.Error as error:
            raise _explained(error, names) from error
        yield pa.RecordBatchReader.from_batches(result.schema, _checked(result))


def table(database: Database, text: str, within: Sequence[Load] = ()) -> pa.Table:
    with query(database, text, within) as rows:
        return rows.read_all()


def _checked(result: pa.RecordBatchReader) -> Iterator[pa.RecordBatch]:
    try:
        yield from result
    except (duckdb.Error, OSError, pa.ArrowException) as error:
        raise _explained(error, []) from error


def _explained(error: Exception, names: list[str]) -> InputError:
    message = " ".join(str(error).split("\n\nLINE")[0].split())
    if isinstance(error, duckdb.CatalogException) and "Table with name" in message:
        message = f"{message.split('!')[0]}; there are {', '.join(names)}."
    return InputError(f"The query failed: {message}")


def _declare(
    engine: duckdb.DuckDBPyConnection, database: Database, text: str, within: Sequence[Load],
    as_of: AsOf | None,
) -> list[str]:  # fmt: skip
    """Make the views that a query may need, and return the names of all that there are."""
    log = Log(database)
    with database.transaction(write=False):
        topics, views = log.topics(), dict(database.rows("SELECT name, query FROM views"))
        names = [*topics, *views, "sources", "corrections"]
        needed = _mentioned(names, text) or set(names)
        needed |= _mentioned(names, " ".join(views.get(name, "") for name in needed))
        known = knowledge(database, as_of)
        decoded = _decoded_from(topics) if known.unfinished_sources else {}
        needed |= {decoded[name] for name in needed & decoded.keys()}
        chunks = {name: log.chunks("topic = ?", name) for name in topics if name in needed}
        if "sources" in needed:
            hidden = {*known.superseded_sources, *known.unknown_sources}
            current = find_sources(database, "load IN (SELECT id FROM loads)")
            sources = [asdict(s) | {"pending": s.pending} for s in current if s.id not in hidden]
            engine.register("sources", pa.Table.from_pylist(sources, _SOURCES))
        if "corrections" in needed:
            made = [c for c in find_corrections(database) if c["load"] not in known.unknown_loads]
            rows = [each | {"time": each["time_us"]} for each in made]
            engine.register("corrections", pa.Table.from_pylist(rows, _CORRECTIONS))
    for schema in {name.partition(".")[0] for name in needed if "." in name}:
        engine.execute(f"CREATE SCHEMA IF NOT EXISTS {schema}")
    shown = [f"NOT {_turns(*span)}" for span in known.superseded]
    if within:
        shown = [" OR ".join(map(rows_of, within))]
    for name in sorted(chunks, key=lambda name: name in decoded):
        topic = topics[name]
        conditions = [f"shard NOT IN {known.superseded_sources}"] if _is_raw(topic) else shown
        logged = _known_rows(topic, known, decoded.get(name))
        _declare_topic(engine, log, topic, chunks[name], logged, conditions)
    for name in needed & views.keys():
        engine.execute(f"CREATE OR REPLACE VIEW {name} AS {views[name]}")
    return names


def _is_raw(topic: Topic) -> bool:
    return "turn" not in topic.schema.names


def _decoded_from(topics: dict[str, Topic]) -> dict[str, str]:
    """For each raw topic, the one that its lines are decoded into."""
    return {
        f"{name.partition('.')[0]}.raw": name
        for name, topic in topics.items()
        if {"source", "parents"} <= set(topic.schema.names)
    }


def _known_rows(topic: Topic, known: Knowledge, decoded: str | None) -> list[str]:
    if not _is_raw(topic):
        conditions = [f"NOT {_turns(*span)}" for span in known.unknown]
        if known.latest_us is not None and "time" in topic.schema.names:
            conditions.append(f"(time IS NULL OR time <= make_timestamptz({known.latest_us}))")
        return conditions
    conditions = [f"shard NOT IN {known.unknown_sources}"] if known.unknown_sources else []
    if decoded:
        last = f"SELECT max(list_max(parents)) FROM {decoded}_log WHERE source = logged.shard"
        conditions.append(f"(shard NOT IN {known.unfinished_sources} OR sequence <= ({last}))")
    return conditions


def _mentioned(names: list[str], text: str) -> set[str]:
    words = set(re.findall(r"\w+", text.lower().replace("_log", "")))
    return {name for name in names if name.rpartition(".")[2] in words}


def rows_of(load: Load) -> str:
    """The condition on a row that a load wrote it."""
    return _turns(load.timeline, load.first_turn, load.end_turn or END)


def _turns(shard: int, first: int, end: int) -> str:
    return f"(shard = {shard} AND turn >= {first} AND turn < {end})"


def _declare_topic(
    engine: duckdb.DuckDBPyConnection, log: Log, topic: Topic, chunks: list[Chunk],
    logged: list[str], shown: list[str],
) -> None:  # fmt: skip
    """`logged` are the conditions on NAME_log, and `shown` the further ones on NAME."""
    recent = [chunk for chunk in chunks if not chunk.is_history]
    stream = "_recent_" + topic.name.replace(".", "_")
    engine.register(stream, _RecentRows(log, topic, recent))
    rows = f"FROM {stream}"
    if history := [str(log.database.folder / str(c.file)) for c in chunks if c.is_history]:
        # DuckDB reads these characters in a path as a pattern.
        paths = [re.sub(r"([*?\[])", r"[\1]", path).replace("'", "''") for path in history]
        listed = ", ".join(f"'{path}'" for path in paths)
        rows += f""" UNION ALL BY NAME
            FROM read_parquet([{listed}], union_by_name = true, hive_partitioning = false)"""
    engine.execute(
        f"""CREATE OR REPLACE VIEW {topic.name}_log AS
            SELECT '{topic.name}/' || shard || '/' || sequence AS id, * FROM ({rows}) logged
            WHERE {" AND ".join(logged) or "true"}"""
    )
    current = f"FROM {topic.name}_log"
    if shown:
        current += f" WHERE {' AND '.join(shown)}"
    if topic.key:
        current += f""" QUALIFY row_number() OVER
            (PARTITION BY {topic.key} ORDER BY time DESC, shard DESC, sequence DESC) = 1"""
        if "retracted" in topic.schema.names:
            current += " AND retracted IS NOT TRUE"
    engine.execute(f"CREATE OR REPLACE VIEW {topic.name} AS {current}")


class _RecentRows:
    """Decodes a chunk at a time, and starts afresh for each scan of it in a query."""

    def __init__(self, log: Log, topic: Topic, chunks: list[Chunk]) -> None:
        self._log, self._topic, self._chunks = log, topic, chunks

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        reader = pa.RecordBatchReader.from_batches(self._topic.schema, self._batches())
        return reader.__arrow_c_stream__(requested_schema)

    def _batches(self) -> Iterator[pa.RecordBatch]:
        for chunk in self._chunks:
            try:
                yield self._log.read(chunk, self._topic)
            except FileNotFoundError:  # compacted since the query began
                with closing(Database(self._log.database.folder)) as database:
                    yield from Log(database).scan(self._topic, chunk.shard, chunk.first, chunk.end)
