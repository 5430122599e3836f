"""Walks from a row back to the raw lines behind it."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from wakeline.core.columns import Array, to_numpy
from wakeline.core.pipeline import Pipeline
from wakeline.core.topic import Parents, RowId, Topic
from wakeline.errors import InputError
from wakeline.store.loads import superseded_turns
from wakeline.store.log import Log
from wakeline.trace.nodes import Describer, Node, citations

_SHORT_LIST = 10  # as the lines of one message, which are always shown


@dataclass(frozen=True)
class _Span:
    """The parents that one child names in one shard."""

    child: Node
    first: int
    last: int
    listed: bool
    """One of many in a list, and so not all shown."""


def walk(log: Log, pipeline: Pipeline, root: RowId, limit: int) -> dict[str, Any]:
    """The nodes and edges behind a row, with about `limit` rows of each topic at most.

    Spans overlap, as in sliding windows, so an edge for each would grow with the square. A row
    inside a span gets one edge, from the first child that covers it; `spans` has the rest.
    """
    return _Walk(log, pipeline, limit).run(root)


class _Walk:
    def __init__(self, log: Log, pipeline: Pipeline, limit: int) -> None:
        self._log, self._pipeline, self._limit = log, pipeline, limit
        self._describer = Describer(log, pipeline)
        self._nodes: dict[str, Node] = {}
        self._edges: dict[tuple[str, str], None] = {}
        self._truncated = False
        self._wanted: dict[str, dict[tuple[int, str | None], list[_Span]]] = defaultdict(dict)
        self._hidden: list[tuple[int, int, int]] = []

    def run(self, root: RowId) -> dict[str, Any]:
        topics = {topic.name: topic for topic in self._pipeline.topics}
        topic = topics[root.topic]
        rows = self._log.take(topic, root.shard, root.sequence, root.sequence)
        if not len(rows):
            expired = root.sequence < self._log.ends(topic.name).get(root.shard, 0)
            raise InputError(
                f"{root} has expired; the store keeps rows only as long as `status` shows."
                if expired
                else f"There is no row {root}; take an id from the id column of {topic.name}."
            )
        (node,) = self._add(topic, rows)
        if "turn" in rows.schema.names:
            node |= self._describer.setup_of(root.shard, rows["setup"][0].as_py())
            turn, replaced = rows["turn"][0].as_py(), superseded_turns(self._log.database)
            self._hidden = [s for s in replaced if not (s[0] == root.shard and s[1] <= turn < s[2])]
            node["superseded"] = len(self._hidden) < len(replaced)
        for topic in reversed(topics.values()):
            for (shard, by), spans in self._wanted[topic.name].items():
                if spans:
                    self._follow(topic, shard, by, spans)
        return {
            "nodes": list(self._nodes.values()),
            "edges": [list(edge) for edge in self._edges],
            "truncated": self._truncated,
        }

    def _add(self, topic: Topic, rows: pa.RecordBatch) -> list[Node]:
        nodes = []
        for node, row in self._describer.describe(topic, rows):
            self._nodes[node["id"]] = node
            nodes.append(node)
            for cited in citations(topic, node):
                self._nodes[cited["id"]] = cited
                self._edges[node["id"], cited["id"]] = None
            by = row[topic.by] if topic.by else None
            for parents in topic.parents:
                spans = self._wanted[parents.topic].setdefault((row[parents.shard], by), [])
                spans += _spans(node, parents, row)
        return nodes

    def _follow(self, topic: Topic, shard: int, by: str | None, spans: list[_Span]) -> None:
        firsts, lasts = np.array([(span.first, span.last) for span in spans]).T
        by, only = by if topic.by else None, lasts if (firsts == lasts).all() else None
        rows = self._log.take(topic, shard, int(firsts.min()), int(lasts.max()), by, only)
        for _, first, end in (span for span in self._hidden if span[0] == shard and topic.by):
            turns = to_numpy(rows["turn"])
            rows = rows.filter((turns < first) | (turns >= end))
        sequences = to_numpy(rows["sequence"])
        starts, ends = np.searchsorted(sequences, np.array([firsts, lasts + 1]))

        shown = self._choose(len(rows), starts, ends, np.array([s.listed for s in spans]))
        ids = dict(zip(shown.tolist(), self._add(topic, rows.take(shown)), strict=True))
        linked = 0
        for index in np.argsort(firsts, kind="stable"):
            span, start, end = spans[index], int(starts[index]), int(ends[index])
            name = f"{topic.name}/{shard}/"
            if span.first < span.last:
                extent = {"first": f"{name}{span.first}", "last": f"{name}{span.last}"}
                span.child.setdefault("spans", []).append(extent | {"rows": end - start})
            if (start == end or sequences[start] != span.first) and not span.listed:
                gone = f"{name}{span.first}"
                self._nodes[gone] = {"id": gone, "kind": "expired"}
                self._edges[span.child["id"], gone] = None
            low, high = np.searchsorted(shown, [max(start, linked), end])
            for place in [*shown[low:high].tolist(), end - 1] if start < end else ():
                if place in ids:
                    self._edges[span.child["id"], ids[place]["id"]] = None
            linked = max(linked, end)

    def _choose(self, count: int, starts: Array, ends: Array, listed: Array) -> Array:
        """The last row of each span, then others that are spread evenly, up to the limit."""
        depth = np.bincount(starts, minlength=count + 1) - np.bincount(ends, minlength=count + 1)
        named = np.unique(ends[(starts < ends) & ~listed] - 1)
        others = np.setdiff1d(np.flatnonzero(np.cumsum(depth)), named)
        room = max(0, self._limit - len(named))
        if len(others) > room:
            self._truncated = True
            others = others[np.linspace(0, len(others), room, endpoint=False, dtype=int)]
        return np.union1d(named, others)


def _spans(node: Node, parents: Parents, row: dict[str, Any]) -> Iterator[_Span]:
    named = row[parents.first]
    if not isinstance(named, list):
        yield _Span(node, named, row[parents.last or parents.first], False)
        return
    many = len(named) > _SHORT_LIST
    if many:
        name = f"{parents.topic}/{row[parents.shard]}/"
        extent = {"first": f"{name}{named[0]}", "last": f"{name}{named[-1]}", "rows": len(named)}
        node.setdefault("spans", []).append(extent)
    # A log that has grown may take a time from before its new lines.
    yield from (_Span(node, at, at, many and at != named[-1]) for at in named if at >= 0)
