"""Rows as messages, and the messages of outside algorithms."""

from collections.abc import Iterator

import pyarrow as pa

from wakeline.api.pipelines import pipeline_writing
from wakeline.core.topic import RowId, Topic
from wakeline.errors import InputError
from wakeline.store.log import Log
from wakeline.trace.header import Message, is_message_id
from wakeline.trace.header_rows import PARENT_LIMIT, Messenger
from wakeline.trace.outside_graph import OutsideGraph, Problem

_PROBLEMS = pa.schema([(name, pa.string()) for name in Problem._fields])


def graph_of(log: Log) -> OutsideGraph:
    return OutsideGraph(log, Messenger(log, pipeline_writing))


def row_named(log: Log, name: str) -> RowId:
    """By its own id, or by that of its message."""
    if not is_message_id(id := name.strip().lower()):
        return RowId.parse(name)
    if located := Messenger(log, pipeline_writing).locate(id):
        return located.row
    if node := graph_of(log).find(id):
        return RowId.parse(node["row"])
    raise InputError(f"No message has the id {id}; check the id and the store.")


def message_of(log: Log, name: str, limit: int | None) -> Message:
    if limit is not None and limit < 1:
        raise InputError(f"The limit cannot be {limit}; give 1 or more.")
    return Messenger(log, pipeline_writing, limit or PARENT_LIMIT).message(row_named(log, name))


def message_problems(log: Log) -> pa.Table:
    return pa.Table.from_pylist([p._asdict() for p in graph_of(log).problems()], _PROBLEMS)


def enveloped(
    log: Log, topic: Topic, rows: pa.RecordBatch, shown: pa.RecordBatch | None, secret: str
) -> Iterator[Message]:
    """What a sink of messages is sent."""
    messenger = Messenger(log, pipeline_writing)
    if shown is None:
        yield from messenger.messages(topic, rows)
    else:
        yield from messenger.sealed(topic, rows, shown, secret)
