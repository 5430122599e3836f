"""What the intake makes of loads from feeders that know nothing of one another."""

import json
import shutil
import threading

import pytest

from tests.cluster.crew import new_url, opened, working
from tests.space.radar_files import read_csv
from tests.stores import eventually, findings, one, running, saved, traffic
from wakeline import InputError
from wakeline.connectors.posts import Posts
from wakeline.runtime.kafka.admission import merged
from wakeline.runtime.kafka.messages import SetupChange
from wakeline.runtime.progress import Progress
from wakeline.runtime.setup import IntakeOptions, Setup

NOWHERE = "0,0,1,1"


@pytest.fixture(scope="module")
def thirds(tmp_path_factory):
    header, *lines = traffic(hours=3, layout="noaa").splitlines(keepends=True)
    folder, size = tmp_path_factory.mktemp("thirds"), len(lines) // 3 + 1
    return [
        saved(folder / f"{n}.csv", header + b"".join(lines[n * size : (n + 1) * size]))
        for n in range(3)
    ]


@pytest.fixture
def feeders(kafka, tmp_path):
    url = new_url(kafka.address, 2)
    with working(tmp_path / "worker", url):
        yield [opened(tmp_path, url, name) for name in "abc"]


def test_a_refused_redo_changes_nothing_and_new_files_carry_on(feeders, thirds, store):
    a, b, c = feeders
    a.run("sea", thirds[0])
    b.run("sea", thirds[1])
    with pytest.raises(InputError, match="carried on from by a later load"):
        a.run("sea", thirds[0], redo=True, bbox=NOWHERE)
    assert a.run("sea", thirds[0]).already_loaded == [str(thirds[0])]
    assert a.run("sea", *thirds[1:]).already_loaded == [str(thirds[1])]
    for path in thirds:
        store.run("sea", path)
    assert findings(c) == findings(store)


def test_each_feeder_can_redo_what_the_other_has(feeders, thirds):
    a, b, c = feeders
    count = "SELECT count(*) FROM sea.positions"
    a.run("sea", thirds[0])
    whole = one(c, count)
    with running(b, Posts()) as heard:  # so that another run sends the load
        eventually(lambda: (b.folder.with_name("feeder") / "shipper.lock").exists() or heard.said)
        b.run("sea", thirds[0], redo=True, bbox=NOWHERE)
    assert one(c, count) == 0
    a.run("sea", thirds[0], redo=True)
    assert one(c, count) == whole > 0


def test_a_file_that_another_feeder_left_unfinished_is_not_called_loaded(feeders, thirds, store):
    a, b, c = feeders
    stop = threading.Event()

    class Impatient(Progress):
        def phase(self, label, total, unit):
            if label == "Analysing":
                threading.Timer(0.3, stop.set).start()

    assert a.run("sea", thirds[0], speed=100, stop=stop, progress=Impatient()).interrupted
    with pytest.raises(InputError, match="only partly come"):
        b.run("sea", thirds[0])
    b.run("sea", thirds[0], redo=True)
    a.run("sea", thirds[0])
    store.run("sea", thirds[0])
    assert findings(c) == findings(store)


def test_a_sink_gets_nothing_that_another_feeders_whitelist_released(feeders, radar, tmp_path):
    a, b, _ = feeders
    whitelist, ours, theirs = tmp_path / "whitelist.txt", Posts(), Posts()
    shutil.copy(radar.reference["whitelist"], whitelist)
    reference = radar.reference | {"whitelist": whitelist}
    *batches, last = radar.batches()
    with running(a, theirs, pipeline="space", **reference) as heard:
        eventually(lambda: theirs.is_open)
        for batch in batches:
            theirs.submit(batch).result()
        whitelist.write_text("1\n")
        eventually(lambda: any("new --whitelist" in sentence for sentence in heard.said))
        eventually(lambda: one(b, "SELECT count_if(kind = 2) FROM space.markers") == 4)
        with running(b, ours, pipeline="space", to=tmp_path / "public.csv", **reference):
            eventually(lambda: ours.is_open)
            ours.submit(last).result()
            eventually(lambda: one(b, "SELECT count(*) FROM space.detections") == len(radar.rows))
            sinks = "SELECT state FROM sinks"
            eventually(lambda: 'reached": {"' in (state_of(b, sinks) or ""))
    assert one(b, "SELECT count(*) FROM space.released") > 100
    assert read_csv(tmp_path / "public.csv") == []


def state_of(store, query):
    with store._open() as database:
        return database.value(query)


def test_a_feeder_changes_only_the_roles_that_it_has_changed():
    def change(**reference):
        files = {role: [[role, sha256]] for role, sha256 in reference.items()}
        value = Setup({}, files, IntakeOptions(), {}).to_json()
        return SetupChange(value, dict.fromkeys(reference.values(), 0))

    start = change(flights="f1", weather="w1", rates="r1")
    shared = merged(start, start.value, change(flights="f2", weather="w1", rates="r1"), True)
    shared = merged(shared, start.value, change(flights="f1", weather="w2"), True)
    assert json.loads(shared.value) == json.loads(change(flights="f2", weather="w2").value)
    assert shared.files.keys() == {"f2", "w2"}
