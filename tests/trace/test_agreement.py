"""Both directions of a trace agree with each other, and with lineage worked out from SQL."""

from collections import Counter
from random import Random

import pytest

from tests.trace.worlds import EVERY_ROW, SEA_KINDS, row_ids, world
from wakeline.api.pipelines import PIPELINES, pipeline_named

KINDS = [
    *(("sea.events", {"kind": kind}) for kind in SEA_KINDS),
    *(("space.tracklets", {"verdict": verdict}) for verdict in ("released", "withheld")),
    *(
        (topic.name, {})
        for name in PIPELINES
        for stage in pipeline_named(name).stage_types
        for topic in stage.outputs
        if topic.name not in ("sea.events", "space.tracklets")
    ),
]


def assert_sound(trace, lineage):
    """Every edge is true, and joins its nodes to a root."""
    ids = {node["id"] for node in trace["nodes"]}
    assert len(ids) == len(trace["nodes"]) and {id for e in trace["edges"] for id in e} <= ids
    for child, parent in trace["edges"]:
        assert parent not in lineage.rows or parent in lineage.parents[child]
    joined = {edge[trace["direction"] == "backward"] for edge in trace["edges"]}
    assert row_ids(trace) - set(trace["roots"]) <= joined


def counts(ids):
    return Counter(id.partition("/")[0] for id in ids)


def reached(trace):
    return {each["topic"]: each["rows"] for each in trace["topics"]}


@pytest.mark.parametrize(("topic", "equal"), KINDS, ids=str)
def test_a_finding_is_reached_from_its_ancestors_and_from_nothing_else(topic, equal):
    lineage, random = world(topic.partition(".")[0]), Random(topic)
    for id in lineage.sample(topic, 2, **equal):
        behind = lineage.store.trace(id, EVERY_ROW)
        assert row_ids(behind) == lineage.ancestors(id) and not behind["truncated"]
        assert_sound(behind, lineage)
        lines = sorted(node["id"] for node in behind["nodes"] if node["kind"] == "raw")
        shard, _, last = lines[-1].rpartition("/")
        neighbour = f"{shard}/{max(int(last) - 1, 0)}"
        for start in (random.choice(lines), random.choice(sorted(row_ids(behind))), neighbour):
            ahead = lineage.store.trace(start, EVERY_ROW, forward=True)
            assert (id in row_ids(ahead)) == (start in row_ids(behind))
            kept = {id for id in row_ids(ahead) if not id.startswith("rejects")}
            assert kept == lineage.descendants(start) and not ahead["truncated"]
            assert_sound(ahead, lineage)


@pytest.mark.parametrize("topic", ["sea.events", "air.flights", "space.events"])
def test_a_walk_that_is_cut_short_says_so_and_still_counts_truly(topic):
    lineage = world(topic.partition(".")[0])
    id = max(lineage.ids[topic], key=lambda id: len(lineage.parents[id]))
    short, whole = (lineage.store.trace(id, limit) for limit in (5, EVERY_ROW))
    assert short["truncated"] and row_ids(short) < row_ids(whole)
    assert_sound(short, lineage)
    for span in (span for node in short["nodes"] for span in node.get("spans", ())):
        assert any(span in node.get("spans", ()) for node in whole["nodes"])

    line = min(id for id in row_ids(whole) if ".raw/" in id)
    ahead = lineage.store.trace(line, 1, forward=True)
    assert ahead["truncated"] and reached(ahead) == counts(lineage.descendants(line))
    assert_sound(ahead, lineage)


@pytest.mark.parametrize("domain", PIPELINES)
@pytest.mark.parametrize("part", range(4))
def test_a_source_reaches_what_its_lines_reach(domain, part):
    lineage = world(domain)
    ahead = lineage.store.trace(f"{domain}-{part}", 20, forward=True)
    lines = [id for id in lineage.ids[f"{domain}.raw"] if id.startswith(ahead["roots"][0] + "/")]
    expected = lineage.descendants(*lines) - set(lines)
    expected |= {id for id in lineage.ids["rejects"] if lineage.rows[id]["source"][-1] == str(part)}
    assert reached(ahead) == counts(expected) and row_ids(ahead) <= expected
    assert_sound(ahead, lineage)
    keys = {topic.name: topic.key for topic in pipeline_named(domain).topics}
    for each in ahead["topics"]:
        if key := keys[each["topic"]]:
            rows = expected.intersection(lineage.ids[each["topic"]])
            assert each["findings"] == len({lineage.rows[id][key] for id in rows})
