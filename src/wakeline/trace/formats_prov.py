"""A trace in PROV-JSON: https://www.w3.org/Submission/prov-json/

Nodes are entities and edges are derivations. A stage under one setup is an activity, which used
the reference files in force and was carried out by that version of the stage.
"""

import json
import math
from collections import defaultdict
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote

from wakeline.trace.graph import Trace
from wakeline.trace.starts import reference_id
from wakeline.trace.tree import remarks, title

_PREFIXES = {name: f"urn:wakeline:{name}:" for name in ("id", "wakeline", "value", "setting")}
_APART = ("id", "kind", "values", "settings", "reference", "stage", "version", "setup")


def prov_document(trace: Trace) -> dict[str, Any]:
    records: dict[str, dict[str, Any]] = defaultdict(dict)

    def relate(kind: str, **ends: str) -> None:
        relation = {f"prov:{role}": _name("id", id) for role, id in ends.items()}
        records[kind][f"_:{kind}{len(records[kind])}"] = relation

    entities, activities = records["entity"], {}
    for node in trace["nodes"]:
        entities[_name("id", node["id"])] = (
            {"prov:type": _type("wakeline", node["kind"]), "prov:label": title(node)}
            | _attributes("wakeline", {k: v for k, v in node.items() if k not in _APART})
            | _attributes("value", node.get("values", {}))
        )
        if node.get("setup") in trace["setups"]:
            stage = node.get("stage", "intake")
            activity = f"{node['setup']}/{stage}"
            activities[activity] = stage, node.get("version"), trace["setups"][node["setup"]]
            relate("wasGeneratedBy", entity=node["id"], activity=activity)
    for activity, (stage, version, setup) in activities.items():
        given = _attributes("setting", setup["all_settings"] | setup["intake"])
        records["activity"][_name("id", activity)] = {"prov:label": stage} | given
        agent = f"stages/{stage}" + ("" if version is None else f"/{version}")
        about = _attributes("wakeline", {"stage": stage, "version": version})
        records["agent"][_name("id", agent)] = {"prov:type": _type("prov", "SoftwareAgent")} | about
        relate("wasAssociatedWith", activity=activity, agent=agent)
        for file in setup["reference"]:
            id = reference_id(file["sha256"])
            about = {"prov:type": _type("wakeline", "reference")} | _attributes("value", file)
            entities.setdefault(_name("id", id), about)
            relate("used", activity=activity, entity=id)
    for child, parent in trace["edges"]:
        relate("wasDerivedFrom", generatedEntity=child, usedEntity=parent)
    account = {name: trace[name] for name in ("direction", "roots", "truncated")}
    account["remarks"] = " ".join(remarks(trace)) or None
    entities["wakeline:trace"] = _attributes("wakeline", account)
    return {"prefix": _PREFIXES, **records}


def _name(prefix: str, text: str) -> str:
    """Escaped so that it is a qualified name in PROV-N too."""
    return f"{prefix}:{quote(text, errors='replace')}"


def _type(prefix: str, text: str) -> dict[str, str]:
    return {"$": _name(prefix, text), "type": "xsd:QName"}


def _attributes(prefix: str, values: Mapping[str, Any]) -> dict[str, Any]:
    return {_name(prefix, name): _literal(v) for name, v in values.items() if v is not None}


def _literal(value: Any) -> Any:
    """A list would be a set of values in PROV, so it is given as JSON text."""
    if isinstance(value, float) and not math.isfinite(value):
        return {"$": json.dumps(value).replace("Infinity", "INF"), "type": "xsd:double"}
    return value if isinstance(value, str | int | float) else json.dumps(value)
