"""What the filter keeps: across batches, crashes, files and changes of whitelist."""

import numpy as np
import pyarrow as pa
import pytest

from tests import contract
from tests.contract import Case, StageContract, through_bytes
from tests.space.filtering import (
    MADRID,
    Outcome,
    catalog_of,
    in_sequence,
    in_time,
    overhead,
    pick,
    seen,
    sift,
    stage,
    turns,
    without_rate,
)
from wakeline.core.columns import between
from wakeline.core.flow import Flow
from wakeline.core.stage import StateMismatch
from wakeline.space.elements import Elements
from wakeline.space.whitelist import Whitelist
from wakeline.space.whitelist_boxes import Box

OURS, THEIRS = overhead(1), overhead(2, heading_deg=140, height_km=800)
CATALOG = catalog_of(OURS, THEIRS)
NOTHING = OURS.take([])


class TestFilter(StageContract):
    @pytest.fixture(scope="class")
    @staticmethod
    def case():
        south, later = overhead(3, 2, over=MADRID), overhead(4, 100)
        partner, boxed = overhead(5, 100, ahead_km=4), overhead(6, 150, height_km=1000)
        spoiled = seen(OURS, "a", -2, 2)
        spoiled["range_km"][[0, 40, 41, 90]] += 3
        first = in_time(
            spoiled,
            seen(overhead(8, 50, height_km=1500), "d", 50, 58, hz=5),
            seen(THEIRS, "a", 2, 4),
            seen(south, "a", 0, 4, sensor=MADRID),
            seen(overhead(7, 2, over=MADRID, height_km=900), None, 0, 3, sensor=MADRID),
            seen(THEIRS, "c", 1, 2) | {"sensor": np.full(33, "nowhere", object)},
            seen(later, "b", 98, 102),
            seen(partner, "c", 98.5, 102),
            without_rate(seen(boxed, None, 90, 210, hz=2)),
        )
        count = len(first["epoch"])
        first = pick(
            first, np.argsort(np.arange(count) + np.random.default_rng(0).uniform(0, 4, count))
        )
        rows = in_sequence(first, seen(south, "a", 0, 1, sensor=MADRID))
        inputs = turns(pick(rows, slice(200)), pick(rows, slice(200, None)), quiet_s=70)
        listed = Elements.concat([OURS, south, later])
        whitelist = Whitelist(listed, (Box("high", True, ((0, 7330.0, 7400.0),)),))
        return Case(lambda: [stage(whitelist, CATALOG)], inputs)

    def test_the_case_reaches_the_paths_that_keep_state(self, case):
        log = contract.run(case)["space.tracklets"]
        assert set(log["reason"].to_pylist()) >= {
            "identified", "in_box", "late", "claimed_twice", "unknown_sensor", "no_match",
        }  # fmt: skip
        assert set(log["ending"].to_pylist()) == {None, "silent", "switched", "end_of_input"}

    def test_a_crash_every_few_turns_changes_nothing(self, case):
        crashed = contract.run(case, range(0, case.turns, 23), crash=True)
        contract.assert_same(crashed, contract.run(case))


def test_the_end_of_a_file_publishes_a_tracklet_and_the_next_file_continues_it():
    rows = seen(OURS, "a")
    inputs = turns(pick(rows, slice(100)), pick(rows, slice(100, None)))
    outcome = Outcome.of(rows, contract.run(Case(lambda: [stage(OURS, CATALOG)], inputs)))
    (ended,) = [row for row in outcome.log if row["ending"] == "end_of_input"]
    assert (ended["status"], ended["parents"], ended["released"]) == ("open", [*range(100)], 100)
    assert outcome.tracklets[0]["parents"] == sift(rows, OURS, CATALOG).tracklets[0]["parents"]
    assert outcome.out.all()


def replaced_midway(rows, before, after):
    inputs, flow, written = turns(rows), Flow([before]), {}
    for span in ((0, 140), (140, 10**6)):
        batch = {t.name: flow.stamp(t, between(given, *span)) for t, given in inputs.items()}
        for name, batch_rows in flow.step(batch).items():
            written.setdefault(name, []).append(batch_rows)
        if flow.stages[0] is before:
            after.restore({name: through_bytes(t) for name, t in before.snapshot().items()})
            flow.stages = [after]
    return Outcome.of(rows, {name: pa.Table.from_batches(parts) for name, parts in written.items()})


@pytest.mark.parametrize(
    ("after", "reason"),
    [
        (lambda: stage(NOTHING, CATALOG), "not_whitelisted"),
        (lambda: stage(NOTHING, None), "no_match"),
        (lambda: stage(OURS, catalog_of(OURS, overhead(3, ahead_km=0.5))), "ambiguous"),
        (lambda: stage(OURS, CATALOG, sensors={"madrid": MADRID}), "unknown_sensor"),
        (lambda: stage(OURS, CATALOG, min_odds=1e9, max_chi_square=0), "no_match"),
    ],
)
def test_a_release_stops_at_once_when_its_grounds_are_taken_away(after, reason):
    outcome = replaced_midway(seen(OURS, "a"), stage(OURS, CATALOG), after())
    assert outcome.tracklets[0]["reason"] == reason
    assert len(outcome.released) > 100
    assert max(row["turn"] for row in outcome.released) < 140


def test_an_object_put_on_the_whitelist_is_released_from_its_start():
    shuffled = CATALOG.take(np.arange(len(CATALOG))[::-1])
    outcome = replaced_midway(seen(OURS, "a"), stage(THEIRS, CATALOG), stage(OURS, shuffled))
    assert outcome.out.all()
    assert outcome.released[0]["turn"] == 140


def test_a_snapshot_of_another_layout_is_refused():
    snapshot = dict(stage(OURS, None).snapshot())
    snapshot["tracks"] = snapshot["tracks"].drop_columns("drift")
    with pytest.raises(StateMismatch):
        stage(OURS, None).restore(snapshot)


def test_state_stays_level_as_tracklets_come_and_go():
    one, count = pick(seen(OURS, "a"), slice(4)), 9000
    rows = {name: np.tile(values, count) for name, values in one.items()}
    rows["epoch"] = rows["epoch"] + np.repeat(np.arange(count), 4) * 10_000_000
    rows["tracklet_id"] = np.repeat([f"{number:05}" for number in range(count)], 4).astype(object)
    inputs, flow, sizes = turns(rows), Flow([stage(OURS, None)]), []
    for span in ((0, 22_000), (22_000, 44_000)):
        flow.step({t.name: flow.stamp(t, between(given, *span)) for t, given in inputs.items()})
        sizes.append(sum(table.nbytes for table in flow.stages[0].snapshot().values()))
    assert sizes[1] < 1.02 * sizes[0] < 300_000


@pytest.mark.parametrize("seed", range(12))
def test_a_scrambled_feed_leaks_nothing_and_survives_crashes(seed):
    random = np.random.default_rng(seed)
    hz, names = random.choice([33, 5, 1]), np.array(["a", "b", "", None], object)
    span = -100 / hz, 100 / hz, hz
    rows = in_time(seen(OURS, "a", *span), seen(THEIRS, random.choice(names), *span))
    rows = pick(rows, np.repeat(np.arange(400), random.choice([0, 1, 1, 1, 1, 1, 2], 400)))
    count, share = len(rows["epoch"]), random.choice([0.01, 0.05, 0.3])
    for name, wrong in (
        ("epoch", rows["epoch"] + random.choice([-(10**9), -(10**7), 10**7, 10**12], count)),
        ("range_km", random.choice([np.nan, -5, 30, 5000], count)),
        ("elevation_deg", random.uniform(-90, 20, count)),
    ):
        is_spoiled = random.random(count) < share
        rows[name] = np.where(is_spoiled, wrong, rows[name])
        rows["truth"][is_spoiled] = 0
    runs = np.repeat(random.choice(names, count), random.integers(1, 60, count))[:count]
    rows["tracklet_id"] = runs if seed % 2 else rows["tracklet_id"]
    rows = pick(rows, np.argsort(np.arange(count) + random.exponential(seed % 3 * 4, count)))
    assert set(rows["truth"][sift(rows, OURS, CATALOG).out]) <= {1}
    case = Case(lambda: [stage(OURS, CATALOG)], turns(rows))
    crashed = contract.run(case, random.integers(0, case.turns, 12).tolist(), crash=True)
    contract.assert_same(crashed, contract.run(case))
