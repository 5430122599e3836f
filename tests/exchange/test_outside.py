"""The messages of outside algorithms, from intake to trace."""

import json
import random
from uuid import uuid4

import pytest
from hypothesis import given
from hypothesis import strategies as st

import wakeline
from examples import discovery
from tests.cluster.crew import new_url, opened, working
from tests.connectors.clients import Topic, lines_used, wait_for_lines
from tests.contract import DecoderContract
from tests.server.test_ingest import served
from tests.stores import command, one, running, saved, traffic
from wakeline import InputError
from wakeline.trace.header import new_message
from wakeline.trace.outside_graph import cycles
from wakeline.trace.outside_pipeline import MessageDecoder


def lines(*messages):
    return "".join(json.dumps(message) + "\n" for message in messages).encode()


def chain(length, *roots):
    messages = [new_message("a.first", {"n": 0}, roots)]
    while len(messages) < length:
        messages.append(new_message("a.next", {"n": len(messages)}, messages[-1:]))
    return messages


def problems(store):
    return {(row["message_id"], row["problem"]) for row in store.check_messages().to_pylist()}


def reached(store, id, **options):
    return {node["id"] for node in store.trace(id, **options)["nodes"]}


def ids(messages):
    return {message["messageId"] for message in messages}


@pytest.fixture(params=[None, 1])
def feed(request):
    text = "".join(json.dumps(m, indent=request.param) + "\n" for m in chain(30))
    return lambda: MessageDecoder(spread=bool(request.param)), text.encode()


class TestContract(DecoderContract):
    pass


def test_the_papers_own_message(store, real_data):
    store.run("outside", real_data / "trace/welders_arc/header.example.json")
    paper = json.loads((real_data / "trace/welders_arc/header.example.json").read_text())
    id = paper["messageId"]
    assert store.message(id) == paper
    assert problems(store) == {(id, "wrong hash"), (id, "unknown parent")}  # it is abbreviated
    nodes = {node["kind"]: node for node in store.trace(id)["nodes"]}
    assert nodes["resource"]["values"] == paper["traceability"]["external"][0]
    assert nodes["unknown"]["values"]["messageId"] == "44444c71-face-41aa-8e66-8829b0781e9a"


@pytest.mark.parametrize(
    "layout",
    [
        lambda ms: b"\xef\xbb\xbf" + lines(*ms).replace(b"\n", b"\r\n\r\n"),
        lambda ms: json.dumps(ms).encode(),
        lambda ms: json.dumps(ms, indent=2, sort_keys=True).encode(),
        lambda ms: "\n".join(json.dumps(m, indent="\t") for m in ms).encode(),
    ],
)
def test_layout_changes_no_hash(store, tmp_path, layout):
    messages = [*chain(3), new_message("a.b", {"text": 'a } "é" {', "big": 1e300, "x": [{}, 1.0]})]
    store.run("outside", saved(tmp_path / "in", layout(messages)))
    kept = store.sql("SELECT message_hash FROM outside.messages WHERE hash_check = 'right'")
    assert kept[0].to_pylist() == [message["messageHash"] for message in messages]


def test_bad_records_are_rejected_with_their_reasons(store, tmp_path):
    (good,) = chain(1)
    text = json.dumps(good)
    bad = {
        text[:-9]: "not JSON, or a key comes twice",
        text[:-1] + ', "dataType": "other"}': "not JSON, or a key comes twice",
        json.dumps(good | {"messageId": 7}): "messageId is not a UUID",
        json.dumps(good | {"messageTime": "noon"}): "messageTime is not an ISO 8601 time",
        json.dumps(good | {"traceability": [1]}): "traceability is not lists of parents",
        json.dumps(good | {"dataType": "\ud800"}): "a value that RFC 8785 cannot hash",
        json.dumps(good | {"\ud800": 1}): "a value that RFC 8785 cannot hash",
        text[:-1] + ', "x": 1e999}': "a value that RFC 8785 cannot hash",
        '{"a":' * 5000 + "1" + "}" * 5000: "message too large or too deep",
    }  # fmt: skip
    store.run("outside", saved(tmp_path / "in", "\n".join([*bad, text]).encode()))
    assert store.sql("SELECT reason FROM rejects ORDER BY line")[0].to_pylist() == [*bad.values()]
    assert one(store, "SELECT message_id FROM outside.messages") == good["messageId"]
    with pytest.raises(InputError, match="has no messageId"):
        store.run("outside", saved(tmp_path / "table", b"a,b\n1,2\n"))


def test_parents_come_in_any_order(store, tmp_path):
    messages = chain(6)
    waiting = random.Random(1).sample(range(6), 6)
    while waiting:
        store.run("outside", saved(tmp_path / str(waiting[-1]), lines(messages[waiting.pop()])))
        orphans = [messages[n + 1] for n in waiting if n < 5 and n + 1 not in waiting]
        assert problems(store) == {(id, "unknown parent") for id in ids(orphans)}
    assert ids(messages) <= reached(store, messages[-1]["messageId"])
    assert ids(messages) <= reached(store, messages[0]["messageId"], forward=True)


def test_each_problem_is_reported_and_no_other(store, tmp_path):
    root, altered, child = chain(3)
    altered = altered | {"dataPayload": {"n": 9}}
    relinked = chain(1, root)[0] | {"traceability": {"internal": []}}
    twin = new_message("a.twin", {}, messageId=root["messageId"])
    a, b = ({"messageId": str(uuid4())} for _ in range(2))
    ring = [new_message("a.ring", {}, [other], **own) for own, other in ((a, b), (b, a))]
    unhashed = {"messageId": str(uuid4()), "traceability": {"internal": [a]}}
    sent = lines(root, altered, child, child, relinked, twin, *ring, unhashed)
    store.run("outside", saved(tmp_path / "in", sent))
    expected = [(altered, "wrong hash"), (child, "wrong parent hash"), (relinked, "wrong hash")]
    expected += [(root, "reused id"), (a, "cycle"), (b, "cycle")]
    assert problems(store) == {(message["messageId"], problem) for message, problem in expected}
    checked = command("check-messages", "--store", store.folder, "--format", "json")
    assert (checked.returncode, len(json.loads(checked.stdout))) == (1, 6)
    tree = command("trace", unhashed["messageId"], "--store", store.folder, check=True).stdout
    assert b"its own ancestor" in tree


@given(st.dictionaries(st.sampled_from("abcdefg"), st.lists(st.sampled_from("abcdefgh"))))
def test_cycles_against_a_transitive_closure(parents):
    above = {id: set(each) for id, each in parents.items()}
    for _ in parents:
        above = {id: each.union(*(above.get(p, ()) for p in each)) for id, each in above.items()}
    assert cycles(parents).keys() == {id for id in parents if id in above[id]}


def check_crossing(store, messages, row):
    raw = [n["id"] for n in store.trace(row)["nodes"] if n["kind"] == "raw"]
    assert {row, *raw, *ids(messages)} <= reached(store, messages[-1]["messageId"])
    assert ids(messages) <= reached(store, raw[0], forward=True)
    assert not problems(store)


def test_over_http(store, tmp_path):
    store.run("sea", saved(tmp_path / "log", traffic(3, 1)))
    ours = store.message(row := "sea.positions/0/9")
    with served(store, "outside") as client:
        url, token = str(client.base_url), client.headers["Authorization"].split()[1]
        first = wakeline.publish(url, "a.b", {"risk": 0.5}, [ours], token=token)
        second = new_message("a.c", {}, [first], dataPayload=[{"a": 1}, {"a": 2}])
        for body in (json.dumps(second, indent=1), json.dumps([ours, first])):
            assert client.post("/api/ingest/outside", content=body).json()["rejected"] == 0
        with pytest.raises(InputError, match=r"401.*token"):
            wakeline.publish(url, "a.b", {}, token="wrong")
        with pytest.raises(InputError, match="not a UUID"):
            wakeline.publish(url, "a.b", {}, token=token, messageId="mine")
    check_crossing(store, [first, second], row)
    assert store.trace(ours["messageId"]) == store.trace(row)
    assert not ids([first]) & reached(store, "sea.positions/0/10", forward=True)


def test_over_kafka(store, tmp_path, kafka):
    store.run("sea", saved(tmp_path / "log", traffic(3, 1)))
    topic, messages = Topic(kafka), chain(2, store.message(row := "sea.positions/0/9"))
    messages.append(wakeline.publish(topic.url, "a.b", {}, messages[-1:]))
    topic.send([json.dumps(messages[1], indent=1), b"{broken", json.dumps(messages[0])])
    read = lines_used(store)
    with running(store, topic.url, pipeline="outside"):
        wait_for_lines(store, read + 4)
    check_crossing(store, messages, row)


def test_on_a_cluster(tmp_path, kafka):
    url = new_url(kafka.address, shards=2)
    store = opened(tmp_path, url)
    with working(tmp_path / "worker", url):
        store.run("sea", saved(tmp_path / "log", traffic(3, 1)), openlineage=tmp_path / "events")
        row = one(store, "SELECT max(id) FROM sea.positions")
        messages = chain(6, store.message(row))
        store.run("outside", saved(tmp_path / "in", lines(*messages)))
    assert one(store, "SELECT count(*) FROM outside.messages") == 6
    check_crossing(store, messages, row)
    outputs = json.loads((tmp_path / "events").read_text().splitlines()[1])["outputs"]
    assert (url.partition("?")[0], "sea.events") in [(o["namespace"], o["name"]) for o in outputs]


def test_the_story_of_the_paper(tmp_path, capsys):
    assert discovery.main(["--keep", str(tmp_path)]) == 0
    printed, store = capsys.readouterr().out, wakeline.open(tmp_path / "store")
    assert "no telemetry" in printed
    assert printed.endswith("parents: 0\n")
    found = printed.split()[3]
    nodes = store.trace(found)["nodes"]
    messages = {n["values"]["dataType"]: n for n in nodes if n["kind"] == "message"}
    assert [*messages] == ["ss2.object.discovered", "ss2.breakup.confirmed", "ss3.task.request"]
    (event,) = (n["values"] for n in nodes if n["id"].startswith("space.events/"))
    assert (event["name"], event["breakup_time"][:15]) == ("POLARNET-7", "2025-03-01T00:1")
    detections = (tmp_path / "detections.csv").read_text().splitlines()
    raw = [n for n in nodes if n["id"].startswith("space.raw/")]
    assert len(raw) > 100
    assert all(detections[n["line"] - 1] == n["text"] for n in raw)
    for start in (raw[0]["id"], messages["ss3.task.request"]["id"]):
        assert found in reached(store, start, forward=True)
