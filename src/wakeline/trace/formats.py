"""A trace as text: a tree, JSON, Graphviz's DOT, or W3C PROV-JSON."""

import json
from collections.abc import Callable, Iterator

from wakeline.tables.writer import printable
from wakeline.trace.formats_prov import prov_document
from wakeline.trace.graph import Trace
from wakeline.trace.tree import details, remarks, title, tree_lines

_LABEL_WIDTH, _LONGEST_LINE, _MOST_LINES = 60, 120, 60
_STYLES = {
    "row": "shape=box",
    "raw": "shape=note",
    "source": "shape=folder",
    "expired": "shape=box, style=dashed",
    "missing": "shape=box, style=dashed, color=red",
}


def dot_lines(trace: Trace) -> Iterator[str]:
    """Arrows run as the data did, from parent to child."""
    yield "digraph trace {"
    yield f'  rankdir=LR; label="{_label(list(remarks(trace)))}"; labeljust=l;'
    yield "  node [fontname=monospace, fontsize=10];"
    for node in trace["nodes"]:
        lines = [title(node), *details(node, {}, node, _LABEL_WIDTH)]
        style = _STYLES.get(node["kind"], "shape=component")
        style += ", penwidth=3" if node["id"] in trace["roots"] else ""
        yield f'  "{_escaped(node["id"])}" [{style}, label="{_label(lines)}"];'
    for child, parent in trace["edges"]:
        yield f'  "{_escaped(parent)}" -> "{_escaped(child)}";'
    yield "}"


def _label(lines: list[str]) -> str:
    """Kept short, as Graphviz refuses a string of over 16 kB."""
    cut = (line[:_LONGEST_LINE] + ("…" if line[_LONGEST_LINE:] else "") for line in lines)
    kept = [_escaped(line).replace("&", "&amp;") + r"\l" for line in cut]
    return "".join(kept[:_MOST_LINES]) + (r"…\l" if kept[_MOST_LINES:] else "")


def _escaped(text: str) -> str:
    return printable(text).replace("\\", "\\\\").replace('"', '\\"')


WRITERS: dict[str, Callable[[Trace], str]] = {
    "tree": lambda trace: "".join(line + "\n" for line in tree_lines(trace)),
    "json": lambda trace: json.dumps(trace) + "\n",
    "dot": lambda trace: "".join(line + "\n" for line in dot_lines(trace)),
    "prov": lambda trace: json.dumps(prov_document(trace)) + "\n",
}
