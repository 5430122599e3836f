"""Runs a stage's contract case through the intake and shards of a real cluster."""

from contextlib import closing
from dataclasses import dataclass
from itertools import pairwise

import pyarrow as pa
import pyarrow.compute as pc

from tests.cluster.crew import new_url, working
from tests.stores import eventually
from wakeline.api.cluster import cluster_at
from wakeline.core.clock import Clock
from wakeline.core.columns import NO_TIME, between, empty_batch
from wakeline.core.pipeline import Pipeline
from wakeline.core.topic import Marker, markers_topic
from wakeline.runtime.kafka import messages
from wakeline.runtime.kafka.follower import Follower
from wakeline.runtime.kafka.outbox import split
from wakeline.runtime.setup import IntakeOptions, Setup
from wakeline.store.database import Database
from wakeline.store.log import Log
from wakeline.store.timelines import position_of

SHARDS = 4
SETUP = Setup({}, {}, IntakeOptions(), {}).to_json()


@dataclass(frozen=True)
class CasePipeline(Pipeline):
    """Its intake writes whichever topics the case has."""

    fed: tuple = ()

    @property
    def topics(self):
        return list({t.name: t for t in (*super().topics, *self.fed)}.values())


def with_setup(case):
    """The case's inputs, one turn later, after the marker with which every timeline begins."""
    name = next(iter(case.inputs)).name.partition(".")[0]
    markers, inputs = markers_topic(name), {}
    for topic, rows in case.inputs.items():
        place = rows.schema.get_field_index("turn")
        inputs[topic] = rows.set_column(place, "turn", pc.add(rows["turn"], 1))
    later = inputs.get(markers, empty_batch(markers.columns))
    return name, inputs | {markers: pa.concat_batches([Clock().mark(Marker.SETUP), later])}


def run_on_kafka(case, address, folder, cuts, crash_at):
    """Each shard's rows by topic. The worker is replaced at a cut, and parcels come twice."""
    name, inputs = with_setup(case)
    keyed = tuple(topic for topic in inputs if topic.by)
    pipeline = CasePipeline(
        name, keyed[0], [type(stage) for stage in case.build()], lambda _: case.build(),
        None, (), None, None, "", tick_us=1, fed=keyed,
    )  # fmt: skip
    url = new_url(address, SHARDS)
    cluster, follower = cluster_at(url), Follower(cluster_at(url), lambda _: pipeline, folder / "f")
    cluster.connect(create=True)
    producer = cluster.producer()

    def send(item):
        parcel = messages.sealed(messages.Parcel(0, [item]))
        cluster.send(producer, cluster.input, [parcel], messages.KEY)

    def turns(first, end):
        shards = [{} for _ in range(SHARDS)]
        for topic in keyed:
            for shard, rows in enumerate(split(between(inputs[topic], first, end), topic, SHARDS)):
                if len(rows):
                    shards[shard][topic.name] = messages.packed(rows)
        markers = messages.packed(between(inputs[pipeline.markers], first, end))
        setup = messages.SetupChange(SETUP, {}) if first == 0 else None
        return messages.Turns("s", first, end, NO_TIME, setup, markers, shards, [])

    def reached():
        follower.catch_up()
        with closing(Database(follower.folder)) as database:
            return [position_of(database, shard).clock.next_turn for shard in range(SHARDS)]

    edges = sorted({0, 1, *cuts, crash_at, case.turns + 1})
    spans = list(pairwise(edges))
    send(messages.Open("s", name, False, SETUP, None, None, [], False, {}))
    for first, end in spans[: edges.index(crash_at)]:
        send(turns(first, end))
    with working(folder / "w", url, lambda _: pipeline):
        eventually(lambda: max(reached()) >= crash_at)
    for first, end in spans[edges.index(crash_at) :]:
        send(turns(max(1, first - 7), end))
    send(messages.Close("s"))
    with working(folder / "w", url, lambda _: pipeline):
        eventually(lambda: min(reached()) > case.turns)
    with closing(Database(follower.folder)) as database:
        return [
            {
                topic.name: pa.Table.from_batches(batches)
                for topic in case.outputs
                if (batches := list(Log(database).scan(topic, shard)))
            }
            for shard in range(SHARDS)
        ]
