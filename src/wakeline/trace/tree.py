"""A trace as a tree for people to read."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from wakeline.tables.writer import printable
from wakeline.trace.nodes import Node

_WIDTH, _ITEMS, _RAW_SHOWN = 100, 5, 1000


def tree_lines(trace: dict[str, Any]) -> Iterator[str]:
    nodes = {node["id"]: node for node in trace["nodes"]}
    parents = defaultdict(list)
    for child, parent in trace["edges"]:
        parents[child].append(parent)

    def branch(node: Node, head: str, indent: str, known: dict[str, Any]) -> Iterator[str]:
        ids = sorted(parents[node["id"]], key=_place)
        title, *details = _describe(node, known, _WIDTH - len(indent))
        yield printable(head + title)
        for detail in details:
            yield printable(indent + ("│  " if ids else "   ") + detail)
        for id in ids:
            corner, side = ("└─ ", "   ") if id == ids[-1] else ("├─ ", "│  ")
            yield from branch(nodes[id], indent + corner, indent + side, known | _values(node))

    yield from branch(trace["nodes"][0], "", "", {})
    if trace["truncated"]:
        yield "Some parents are left out; --limit N shows N of each topic."


def _place(id: str) -> int:
    """Cited reference data comes before the rows, which go by their sequence."""
    last = id.rpartition("/")[2]
    return int(last) if last.isdigit() else -1


def _values(node: Node) -> dict[str, Any]:
    return dict(node.get("values", {}))


def _describe(node: Node, known: dict[str, Any], width: int) -> Iterator[str]:
    """A title, then details. Values that a row above has shown are not repeated."""
    if node["kind"] == "raw":
        yield f"{node['source']}, line {node['line']}"
        yield node["text"][:_RAW_SHOWN] + ("…" if node["text"][_RAW_SHOWN:] else "")
        return
    if node["kind"] == "expired":
        yield f"{node['id']} has expired"
        return
    stage = f"  (stage {node['stage']}, version {node['version']})" if "stage" in node else ""
    if node["kind"] != "row":
        known = {}
    title = node["id"] if node["kind"] == "row" else node["kind"]
    yield title + stage + ("  superseded by --redo" if node.get("superseded") else "")
    line = ""
    for name, value in node["values"].items():
        if known.get(name) != value:
            pair = f"{name}={_short(value, name)}"
            if line and len(line) + len(pair) > width:
                yield line.rstrip()
                line = ""
            line += pair + "  "
    if line:
        yield line.rstrip()
    for rule in node.get("rules", ()):
        mark = "met   " if rule["passed"] else "unmet "
        yield f"{mark}{rule['name']}: {_short(rule['value'])} (needs {rule['threshold']})"
    for name, value in node.get("settings", {}).items():
        yield f"with --set {name}={_short(value)}"
    for file in node.get("reference", ()):
        yield f"with --{file['role']} {file['name']} (SHA-256 {file['sha256'][:12]}…)"
    for span in node.get("spans", ()):
        yield f"rests on {span['rows']:,} rows, from {span['first']} to {span['last']}"


def _short(value: Any, name: str = "") -> str:
    if isinstance(value, float):
        digits = 5 if name in ("lat", "lon") else 2
        return f"{round(value, digits):.10g}" if abs(value) >= 1 else f"{value:.{digits + 1}g}"
    if isinstance(value, list) and len(value) > _ITEMS:
        return f"({len(value):,} values)"
    return "unknown" if value is None else str(value)
