"""Links outside messages to one another and to rows, in whatever order they came."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, cached_property
from typing import Any, NamedTuple

import pyarrow as pa

from wakeline.core.topic import RowId
from wakeline.store.loads import superseded_turns
from wakeline.store.log import Log
from wakeline.trace.header import is_message_id
from wakeline.trace.header_rows import Messenger
from wakeline.trace.nodes import Node
from wakeline.trace.outside_pipeline import MESSAGES, PIPELINE

_RAW = PIPELINE.raw.name
_HEADER = ("dataType", "dataProvider", "subsystem", "dataVersion", "messageTime")
_COLUMNS = ("message_hash", "hash_check", "parent_ids", "parent_hashes", "source", "parents")


class Problem(NamedTuple):
    message_id: str
    problem: str
    """wrong hash, wrong parent hash, unknown parent, cycle or reused id"""
    detail: str


class _Kept(NamedTuple):
    hash: str
    hash_check: str
    parent_ids: list[str]
    parent_hashes: list[str]
    source: int
    lines: list[int]
    rows: pa.RecordBatch
    at: int

    def value(self, column: str) -> Any:
        return self.rows[column][self.at].as_py()


class OutsideGraph:
    """A `Bridge`. It reads the messages once, and not before one is needed."""

    def __init__(self, log: Log, messenger: Messenger) -> None:
        self._log, self._messenger = log, messenger
        self._locate = cache(messenger.locate)

    def __len__(self) -> int:
        return len(self._versions)

    def problems(self) -> Iterator[Problem]:
        for id in self._versions:
            yield from self._problems(id)

    def find(self, name: str) -> Node | None:
        id = name.strip().lower()
        if id.startswith(f"{MESSAGES.name}/"):
            _, shard, sequence = RowId.parse(id)
            rows = self._log.take(MESSAGES, shard, sequence, sequence)
            id = rows["message_id"][0].as_py() if len(rows) else id
        is_kept = is_message_id(id) and id in self._versions
        return self._node(id) if is_kept and not self._locate(id) else None

    def parents(self, node: Node) -> Iterator[Node | RowId]:
        if node["kind"] != "message":
            return
        kept = self._kept(node["id"])
        for id in dict.fromkeys(kept.parent_ids):
            if located := self._locate(id):
                yield located.row
            elif id in self._versions:
                yield self._node(id)
            else:
                yield {"id": f"unknown/{id}", "kind": "unknown", "values": {"messageId": id}}
        links = json.loads(kept.value("message")).get("traceability") or {}
        for number, resource in enumerate(links.get("external") or ()):
            yield {"id": f"{node['id']}/resource/{number}", "kind": "resource", "values": resource}
        yield from _raw_lines(kept)

    def children(self, node: Node) -> Iterator[Node]:
        return map(self._node, self._children.get(node["id"], ()))

    def resting_on(self, is_reached: Callable[[RowId], bool]) -> Iterator[tuple[Node, RowId]]:
        for parent, children in self._children.items():
            may_be_reached = any(is_reached(row) for row, _ in self._messenger.claimed_rows(parent))
            if may_be_reached and (located := self._locate(parent)) and is_reached(located.row):
                yield from ((self._node(id), located.row) for id in children)
        for id in self._versions:
            for line in filter(is_reached, _raw_lines(self._kept(id))):
                if not self._locate(id):
                    yield self._node(id), line

    @cached_property
    def _versions(self) -> dict[str, list[_Kept]]:
        """A message that comes again as it was counts once."""
        versions: dict[str, dict[object, _Kept]] = defaultdict(dict)
        superseded = superseded_turns(self._log.database)
        for shard in self._log.ends(MESSAGES.name):
            hidden = [range(first, end) for line, first, end in superseded if line == shard]
            for rows in self._log.scan(MESSAGES, shard):
                columns = (rows[name].to_pylist() for name in ("message_id", "turn", *_COLUMNS))
                for at, (id, turn, *values) in enumerate(zip(*columns, strict=True)):
                    if not any(turn in turns for turns in hidden):
                        kept = _Kept._make([*values, rows, at])
                        content = (kept.hash, kept.hash_check, *kept.parent_ids)
                        versions[id].setdefault((*content, *kept.parent_hashes), kept)
        return {id: list(distinct.values()) for id, distinct in versions.items()}

    def _kept(self, id: str) -> _Kept:
        """Of several under one id, the first that is intact."""
        return min(self._versions[id], key=lambda kept: kept.hash_check == "wrong")

    @cached_property
    def _children(self) -> dict[str, list[str]]:
        children = defaultdict(list)
        for id in self._versions:
            is_ours = any(self._messenger.claimed_rows(id)) and self._locate(id)
            for parent in () if is_ours else dict.fromkeys(self._kept(id).parent_ids):
                children[parent].append(id)
        return dict(children)

    @cached_property
    def _cycles(self) -> dict[str, str]:
        return cycles({id: self._kept(id).parent_ids for id in self._versions})

    def _node(self, id: str) -> Node:
        kept = self._kept(id)
        message = json.loads(kept.value("message"))
        payload = message.get("dataPayload")
        header = {name: message[name] for name in _HEADER if name in message}
        values = payload if isinstance(payload, dict) else {"dataPayload": payload}
        node = {"id": id, "kind": "message", "values": header | values | header}
        node |= {"row": f"{MESSAGES.name}/{kept.value('shard')}/{kept.value('sequence')}"}
        node |= {"hash_check": kept.hash_check}
        problems = [f"{problem}: {detail}" for _, problem, detail in self._problems(id)]
        return node | ({"problems": problems} if problems else {})

    def _problems(self, id: str) -> Iterator[Problem]:
        kept, versions = self._kept(id), self._versions[id]
        if any(version.hash_check == "wrong" for version in versions):
            which = "its content" if kept.hash_check == "wrong" else "a copy of it"
            yield Problem(id, "wrong hash", f"{which} does not match the hashes that it carries")
        if own := self._locate(id):  # one of ours, heard back from the bus
            if own.hashes and any(version.hash not in own.hashes for version in versions):
                yield Problem(id, "reused id", f"it is the id of {own.row}, which differs")
            return
        if len({(version.hash, *version.parent_ids) for version in versions}) > 1:
            yield Problem(id, "reused id", "different messages came under this id")
        for parent, claim in dict.fromkeys(zip(kept.parent_ids, kept.parent_hashes, strict=True)):
            located = self._locate(parent)
            if not located and parent not in self._versions:
                yield Problem(id, "unknown parent", f"{parent} has not come")
                continue
            hashes = located.hashes if located else [self._kept(parent).hash]
            if claim and hashes and claim not in hashes:
                name = located.row if located else parent
                yield Problem(id, "wrong parent hash", f"{name} does not have the hash it cites")
        if id in self._cycles:
            yield Problem(id, "cycle", f"it is its own ancestor, by way of {self._cycles[id]}")


def _raw_lines(kept: _Kept) -> list[RowId]:
    return [RowId(_RAW, kept.source, at) for at in kept.lines if at >= 0]


def cycles(parents: Mapping[str, Sequence[str]]) -> dict[str, str]:
    """Each id that is its own ancestor, with a parent on the way. Kosaraju's two passes."""
    finished, seen = [], set[str]()
    children = defaultdict(list)
    for start in parents:
        path = [] if start in seen else [(start, iter(parents[start]))]
        seen.add(start)
        while path:
            id, rest = path[-1]
            if (parent := next(rest, None)) is None:
                finished.append(path.pop()[0])
            elif parent in parents:
                children[parent].append(id)
                if parent not in seen:
                    seen.add(parent)
                    path.append((parent, iter(parents[parent])))
    group: dict[str, str] = {}
    for root in reversed(finished):
        waiting = [root]
        while waiting:
            if (id := waiting.pop()) not in group:
                group[id] = root
                waiting += children[id]
    return {id: way for id in parents for way in parents[id] if group.get(way) == group[id]}
