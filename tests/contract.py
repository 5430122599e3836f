"""The invariants that every stage is held to. Subclass StageContract and give it a `case`."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from zlib import crc32

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.cluster.on_kafka import SHARDS, run_on_kafka, with_setup
from wakeline.core.columns import between
from wakeline.core.flow import Flow
from wakeline.core.ledger import block_hash
from wakeline.core.lines import Lines
from wakeline.core.topic import STAMP


@dataclass
class Case:
    build: Callable
    """Makes new stages, each after those that it reads."""
    inputs: dict
    """Unstamped rows, with turns, by Topic."""

    def __repr__(self):
        return "Case"

    @property
    def turns(self):
        return 1 + max(pc.max(rows["turn"]).as_py() or 0 for rows in self.inputs.values())

    @property
    def outputs(self):
        return [topic for stage in self.build() for topic in stage.outputs]


def through_bytes(table):
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write(table)
    return pa.ipc.open_stream(sink.getvalue()).read_all()


def run(case, cuts=(), crash=False, inputs=None):
    """Every topic's rows when the turns are cut at `cuts`, with a crash at each cut if asked."""
    flow, written = Flow(case.build()), {}
    for first, end in pairwise([0, *sorted(cuts), case.turns]):
        batch = {
            topic.name: flow.stamp(topic, between(rows, first, end))
            for topic, rows in (inputs or case.inputs).items()
        }
        if crash:
            snapshot, lengths = flow.snapshot(), dict(flow.lengths)
            flow.step(batch)  # work that the crash loses, and that must not reach the snapshot
            flow = Flow(case.build(), lengths=lengths)
            for stage in flow.stages:
                stage.restore({name: through_bytes(t) for name, t in snapshot[stage.name].items()})
        for name, rows in flow.step(batch).items():
            written.setdefault(name, []).append(rows)
    return {name: pa.Table.from_batches(batches) for name, batches in written.items()}


def assert_same(actual, expected):
    assert actual.keys() == expected.keys()
    for name in expected:
        assert actual[name].equals(expected[name]), name
        assert block_hash(actual[name]) == block_hash(expected[name]), name


def findings(topic, tables):
    """A topic's rows by key and turn, without the columns that hold ids."""
    ids = [field.name for field in STAMP]
    ids += {column for span in topic.parents for column in (span.first, span.last) if column}
    order = [(topic.by, "ascending"), ("turn", "ascending")]
    return pa.concat_tables(tables).drop_columns(ids).sort_by(order)


def share(inputs, shard, shards):
    def its_rows(topic, rows):
        keys = rows[topic.by].to_pylist()
        return rows.filter(pa.array([crc32((k or "").encode()) % shards == shard for k in keys]))

    return {topic: its_rows(topic, rows) if topic.by else rows for topic, rows in inputs.items()}


class StageContract:
    def test_the_case_makes_every_stage_write(self, case):
        written = run(case)
        for topic in case.outputs:
            assert written[topic.name].schema == topic.schema
            written[topic.name].validate(full=True)
            assert np.all(np.diff(written[topic.name]["turn"].to_numpy()) >= 0)

    def test_batches_of_1_and_75_change_nothing(self, case):
        whole = run(case)
        assert_same(run(case, range(0, case.turns, 75)), whole)
        middle = case.turns // 2
        assert_same(run(case, range(middle, min(case.turns, middle + 1500))), whole)

    @settings(max_examples=10)
    @given(data=st.data())
    def test_chopping_changes_nothing(self, case, data):
        cuts = data.draw(st.lists(st.integers(0, case.turns), min_size=1, max_size=30))
        assert_same(run(case, cuts), run(case))

    @settings(max_examples=10)
    @given(data=st.data())
    def test_a_crash_changes_nothing(self, case, data):
        cuts = data.draw(st.lists(st.integers(0, case.turns), min_size=1, max_size=8))
        assert_same(run(case, cuts, crash=True), run(case))

    def test_sharding_changes_only_ids(self, case):
        whole = run(case)
        shards = [run(case, inputs=share(case.inputs, shard, 16)) for shard in range(16)]
        for topic in case.outputs:
            parts = [written[topic.name] for written in shards if topic.name in written]
            assert findings(topic, parts).equals(findings(topic, [whole[topic.name]])), topic.name

    def test_on_kafka_too_chopping_and_a_crash_change_nothing(self, case, kafka, tmp_path):
        cuts = np.random.default_rng(1).integers(1, case.turns, 20).tolist()
        shards = run_on_kafka(case, kafka.address, tmp_path, cuts, crash_at=case.turns // 2)
        alike = Case(case.build, with_setup(case)[1])
        for shard, written in enumerate(shards):
            expected = run(alike, inputs=share(alike.inputs, shard, SHARDS))
            outputs = {t.name: expected[t.name] for t in case.outputs if t.name in expected}
            assert_same(
                *({n: r.drop_columns("shard") for n, r in w.items()} for w in (written, outputs))
            )

    def test_every_row_names_parents_that_came_before_it(self, case):
        written = run(case)
        for topic in case.outputs:
            rows = written[topic.name]
            assert topic.parents
            for span in topic.parents:
                children = rows
                first, last = rows[span.first], rows[span.last or span.first]
                assert first.null_count == last.null_count == 0
                if pa.types.is_list(first.type):
                    assert pc.min(pc.list_value_length(first)).as_py() > 0
                    lists = first.combine_chunks()
                    children = rows.select([topic.by, "turn"]).take(pc.list_parent_indices(lists))
                    first = last = pc.list_flatten(lists)
                assert pc.all(pc.less_equal(first, last), skip_nulls=False).as_py()
                for sequences in (first, last):
                    parents = written[span.topic].take(sequences)
                    assert parents[topic.by].equals(children[topic.by])
                    assert pc.all(pc.less_equal(parents["turn"], children["turn"])).as_py()


class DecoderContract:
    """Subclass it with a `feed` fixture: a function that makes a decoder, and sample bytes."""

    @staticmethod
    def decode(make_decoder, lines, cuts=()):
        decoder = make_decoder()
        edges = [0, *sorted(cuts), len(lines)]
        parts = [decoder.decode(lines.slice(a, b - a)) for a, b in pairwise(edges)]
        parts.append(decoder.finish())
        rows = pa.Table.from_batches([part.rows for part in parts])
        rejects = [reject for part in parts for reject in part.rejects]
        return rows, sum(p.decoded for p in parts), sum(p.ignored for p in parts), rejects

    @settings(max_examples=40)
    @given(seed=st.integers(0, 2**32), damage=st.sampled_from([0, 5, 200, 3000]))
    def test_every_line_is_accounted_for_however_damaged_or_chopped(self, feed, seed, damage):
        make_decoder, sample = feed
        random = np.random.default_rng(seed)
        data = np.frombuffer(sample, np.uint8).copy()
        wild = np.where(
            random.random(damage) < 0.5,
            random.integers(0, 256, damage),
            random.choice(data, damage),
        )
        data[random.integers(0, len(data), damage)] = wild
        lines = Lines.split(data.tobytes())

        rows, decoded, ignored, rejects = self.decode(make_decoder, lines)
        rows.validate(full=True)
        assert damage or decoded
        assert decoded + ignored + len(rejects) == len(lines)
        assert len({reject.line for reject in rejects}) == len(rejects)
        assert all(reject.text == lines.line(reject.line) for reject in rejects)
        parents = set(pc.list_flatten(rows["parents"]).to_pylist())
        assert len(parents) >= decoded
        assert not parents & {reject.line for reject in rejects}

        chopped = self.decode(make_decoder, lines, random.integers(0, len(lines), 12).tolist())
        assert chopped[0].equals(rows)
        assert chopped[1:] == (decoded, ignored, rejects)
