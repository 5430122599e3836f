"""OpenLineage events, held to the published schemas."""

import hashlib
import json
import socket
import threading

import pytest
from jsonschema import Draft202012Validator, FormatChecker, ValidationError
from referencing import Registry, Resource

from tests.runtime.test_sinks import endpoint  # noqa: F401
from tests.stores import Heard, command, eventually, one, running, saved, traffic
from wakeline import InputError
from wakeline.connectors.posts import Posts
from wakeline.trace import openlineage


@pytest.fixture(scope="module")
def validate(real_data):
    """Checks an event, and each facet in it, against the schema that it names."""
    paths = (real_data / "trace/openlineage").rglob("*.json")
    schemas = [s for s in (json.loads(path.read_text()) for path in paths) if "$id" in s]
    registry = Registry().with_resources((s["$id"], Resource.from_contents(s)) for s in schemas)

    def check(part):
        if isinstance(part, dict) and (url := part.get("schemaURL") or part.get("_schemaURL")):
            for ref in {url, url.partition("#")[0] if "schemaURL" in part else url}:
                options = {"registry": registry, "format_checker": FormatChecker()}
                Draft202012Validator({"$ref": ref}, **options).validate(part)
        if isinstance(part, dict | list):
            for inner in part.values() if isinstance(part, dict) else part:
                check(inner)
        return part

    return check


@pytest.fixture
def log(tmp_path):
    return saved(tmp_path / "log", traffic(3, 1))


def events_in(path, validate):
    return [validate(json.loads(line)) for line in path.read_text().splitlines()]


def kinds(events):
    return [event["eventType"] for event in events if "run" in event]


def test_a_load_with_its_datasets_and_counts(store, log, tmp_path, validate):
    store.run("sea", saved(tmp_path / "before", traffic(3, 1, day=2)))
    earlier = one(store, "SELECT count(*) FROM sea.positions")
    options = ["--openlineage", tmp_path / "events", "--to", tmp_path / "out.csv"]
    command("run", "sea", log, "--store", store.folder, *options, check=True)
    start, end, *datasets = events = events_in(tmp_path / "events", validate)
    assert kinds(events) == ["START", "COMPLETE"]
    assert start["run"] == end["run"]
    (source,), outputs = end["inputs"], {output["name"]: output for output in end["outputs"]}
    assert (source["namespace"], source["name"]) == ("file", str(log))
    assert (
        source["facets"]["version"]["datasetVersion"] == hashlib.sha256(traffic(3, 1)).hexdigest()
    )
    counts = {
        name: outputs[name]["outputFacets"]["outputStatistics"]["rowCount"]
        for name in ("sea.raw", "sea.positions")
    }
    assert counts["sea.raw"] == traffic(3, 1).count(b"\n")
    assert counts["sea.positions"] == one(store, "SELECT count(*) FROM sea.positions") - earlier
    assert {d["dataset"]["name"] for d in datasets} == outputs.keys() - {str(tmp_path / "out.csv")}
    with pytest.raises(ValidationError):
        validate(end | {"run": {"runId": "7"}})


def test_a_feed_reports_while_it_runs(store, endpoint, validate, monkeypatch):  # noqa: F811
    monkeypatch.setattr(openlineage, "RUNNING_EVERY_S", 0.05)
    monkeypatch.setenv("OPENLINEAGE_API_KEY", "key")
    with running(store, Posts(), pipeline="outside", openlineage=endpoint.url):
        eventually(lambda: len(endpoint.posts) > 2)
    eventually(lambda: b"DatasetEvent" in endpoint.posts[-1][1])
    events = [validate(json.loads(body)) for _, body in list(endpoint.posts)]
    first, *middle, last = kinds(events)
    assert (first, set(middle), last) == ("START", {"RUNNING"}, "COMPLETE")
    assert events[0]["job"]["facets"]["jobType"]["processingType"] == "STREAMING"
    assert endpoint.posts[0][0]["Authorization"] == "Bearer key"


def test_a_failure_is_told_without_secrets(store, log, tmp_path, endpoint, validate):  # noqa: F811
    endpoint.script = [403]
    sink = endpoint.url.replace("//", "//me:hunter2@") + "?key=a@hunter3"
    with pytest.raises(InputError):
        store.run("sea", log, to=f"sea.positions={sink}", openlineage=tmp_path / "events")
    with pytest.raises(InputError):
        store.run("sea", log, zones=tmp_path / "none", openlineage=tmp_path / "events")
    events = events_in(tmp_path / "events", validate)
    assert kinds(events) == ["START", "FAIL"] * 2
    assert "403" in events[1]["run"]["facets"]["errorMessage"]["message"]
    assert events[1]["outputs"][-1] == {"namespace": endpoint.url[:-3], "name": "in"}
    assert "hunter" not in (tmp_path / "events").read_text()


def test_a_load_that_is_stopped_aborts(store, log, tmp_path, validate):
    (stop := threading.Event()).set()
    store.run("sea", log, stop=stop, openlineage=tmp_path / "events")
    assert kinds(events_in(tmp_path / "events", validate)) == ["START", "ABORT"]


def test_no_receiver_fails_or_holds_a_run(store, tmp_path, endpoint, monkeypatch):  # noqa: F811
    monkeypatch.setattr(openlineage, "_LAST_WAIT_S", 0.2)
    monkeypatch.setattr(openlineage, "_REQUEST_S", 3600)
    endpoint.script = [500]
    with socket.create_server(("127.0.0.1", 0)) as silent:
        places = [f"http://me:hunter2@127.0.0.1:{silent.getsockname()[1]}", endpoint.url, tmp_path]
        for day, place in enumerate(places, 1):
            log = saved(tmp_path / str(day), traffic(3, 1, day))
            report = store.run("sea", log, openlineage=place, progress=(heard := Heard()))
            assert report.sources[0].decoded
            (said,) = (sentence for sentence in heard.said if "OpenLineage" in sentence)
            assert "hunter" not in said
