import json

import numpy as np
import pyarrow as pa
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st
from shapely.geometry import mapping, shape

from tests.contract import Case, StageContract, run
from tests.sea.event_model import Model
from wakeline.core.columns import MINUTE_US, TIME, between, record_batch
from wakeline.core.flow import Flow
from wakeline.core.settings import resolve
from wakeline.core.stage import StateMismatch
from wakeline.core.topic import Marker
from wakeline.geo.zones import Zones
from wakeline.sea.activity_topic import ACTIVITY
from wakeline.sea.event_rules import ENDINGS
from wakeline.sea.events import EVENTS, KINDS, SETTINGS, EventStage, explain
from wakeline.sea.topics import MARKERS

START_US = 1_700_000_000_000_000
DEFAULTS = resolve(SETTINGS, {})
RESERVE = {"Reserve": shapely.box(0, 0, 1, 1)}
DATE_LINE = {
    "West": shapely.box(179.97, -0.05, 180, 0.05),
    "Inner": shapely.box(179.98, -0.01, 179.995, 0.02),
    "Both": shapely.box(179.99, 0, 180, 0.2) | shapely.box(-180, 0, -179.9, 0.2),
}


def zones_of(areas):
    features = [{"properties": {"name": n}, "geometry": mapping(a)} for n, a in areas.items()]
    return Zones.from_geojson([("zones", json.dumps(features).encode())] if areas else [])


def sail(minutes, lat=5.0, lon=5.0, kn=3.0, **columns):
    """Positions at these minutes, going east near the equator from where it was at minute 0."""
    row = {"vessel": "1", "nav_status": None, "track": 0, "fishing": True, "speed_kn": kn}
    return [
        row
        | {"time": START_US + round(minute * MINUTE_US), "lat": lat}
        | {"lon": (lon + kn * minute / 3600 + 180) % 360 - 180}
        | columns
        for minute in minutes
    ]


def mark(kind, minute):
    return [{"kind": kind, "time": START_US + minute * MINUTE_US}]


def case_of(turns, areas=None, given=None):
    inputs, zones = {}, zones_of(areas or {})
    turns = [row | {"turn": turn} for turn, row in enumerate(turns)]
    for topic in (ACTIVITY, MARKERS):
        rows = [row for row in turns if ("kind" in row) == (topic is MARKERS)]
        columns = {
            f.name: pa.array([row.get(f.name) for row in rows], f.type) for f in topic.columns
        }
        inputs[topic] = record_batch(topic.columns, columns)
    return Case(lambda: [EventStage(resolve(SETTINGS, given or {}), zones)], inputs)


def plain(table):
    """Rows with their times as numbers."""
    fields = [f.with_type(pa.int64()) if f.type == TIME else f for f in table.schema]
    return table.cast(pa.schema(fields)).to_pylist()


def revisions(turns, areas=None, given=None, kind=None):
    written = run(case_of(turns, areas, given))
    rows = plain(written[EVENTS.name]) if EVENTS.name in written else []
    return [row for row in rows if kind in (None, row["kind"])]


def minute(row, column="time"):
    return (row[column] - START_US) / MINUTE_US


def outline(rows):
    """Each event's minute of opening, span of evidence and ending."""
    opened = {row["event"]: minute(row) for row in reversed(rows)}
    return [
        (opened[key], minute(row, "start_time"), minute(row, "end_time"), row["ending"])
        for key, row in {row["event"]: row for row in rows}.items()
    ]


def traffic(seed, vessels, length):
    """Erratic vessels around 180 degrees, with gaps, jumps, new tracks, late rows and markers."""
    random, heard = np.random.default_rng(seed), []
    for vessel in range(vessels):
        now, back, lat, lon, track = random.uniform(0, 600), 0.0, 0.0, 179.99, 0
        for step in range(length):
            if step == 0 or random.random() < 0.04:
                pace, kn = random.choice([0.5, 2, 5, 25]), random.choice([0.05, 1, 4, 14])
                chance, status = random.choice([0, 0.4, 0.9, 1]), random.choice([0, 0, 7, 15, None])
            minutes = random.choice([pace, 0, 70, 200, 1600], p=[0.95, 0.03, 0.01, 0.005, 0.005])
            now, stride = (
                now + minutes,
                kn * min(minutes, 25) / 3600 + 0.2 * (random.random() < 0.01),
            )
            lat = 0.9 * lat + stride * random.normal()
            lon = 179.99 + 0.9 * (lon - 179.99) + stride * random.normal()
            if random.random() < 0.01:
                track, back = track + 1, back + random.choice([0, 45])
            columns = {"vessel": str(vessel), "nav_status": status, "track": track}
            columns |= {
                "fishing": bool(random.random() < chance),
                "speed_kn": None if step % 9 == 0 else kn,
            }
            heard.append((now, sail([round(now - back, 1)], lat, lon, 0, **columns)[0]))
    for now in random.integers(0, int(max(now for now, _ in heard)) + 2000, vessels * length // 10):
        kind = random.choice(list(Marker), p=[0.9, 0.07, 0.03])
        heard.append((now, mark(int(kind), int(now) - 1)[0]))
    return [row for _, row in sorted(heard, key=lambda pair: pair[0])]


@pytest.fixture(scope="module")
def case():
    return case_of(traffic(1, 70, 60), DATE_LINE)


class TestEventStage(StageContract):
    def test_the_case_has_every_kind_and_ending(self, case):
        rows = run(case)[EVENTS.name]
        assert set(rows["kind"].to_pylist()) == set(KINDS)
        assert set(rows["ending"].to_pylist()) == set(ENDINGS) - {"zone_removed"}


EAGER = {"fishing.min_minutes": 4, "fishing.min_positions": 2, "events.gap_hours": 0.5}
ZERO = dict.fromkeys(set(DEFAULTS) - {"fishing.max_mean_kn", "events.gap_hours"}, 0)


@settings(max_examples=16)
@given(seed=st.integers(0, 2**32), changes=st.sampled_from([{}, {}, EAGER, ZERO]))
def test_agrees_with_a_plain_model(seed, changes):
    turns = traffic(seed, 4, 200)
    model, sequence = Model(DEFAULTS | changes, DATE_LINE), 0
    for turn, row in enumerate(turns):
        if "kind" in row:
            model.marker(row | {"turn": turn})
        else:
            model.position(row | {"turn": turn, "sequence": sequence})
            sequence += 1

    def order(row):
        return row["turn"], row["vessel"], row["kind"], row["zone"] or "", row["status"]

    rows, keys, latest = revisions(turns, DATE_LINE, changes), {}, {}
    assert rows
    for row, expected in zip(sorted(rows, key=order), sorted(model.rows, key=order), strict=True):
        points = shapely.MultiPoint(expected.pop("points"))
        assert {name: row[name] for name in expected} == pytest.approx(expected, abs=1e-6)
        area = shape(json.loads(row["geometry"]))
        assert area.is_valid
        assert shapely.dwithin(area, shapely.get_parts(points), 1e-9).all()
        assert area.area < 25

        identity = row["kind"], row["zone"], row["vessel"], row["start_time"], points.geoms[0].wkt
        assert keys.setdefault(identity, row["event"]) == row["event"]
        before = latest.get(row["event"])
        if before is None:
            assert all(rule.passed for rule in explain(row, DEFAULTS | changes))
        else:
            assert before["status"] == "open"
            assert before["time"] <= row["time"]
        latest[row["event"]] = row


def test_fishing_opens_after_20_minutes_is_revised_and_closes_when_the_vessel_steams_off():
    rows = revisions(sail(range(61)) + sail(range(61, 90), lon=5.05 - 0.2, kn=12, fishing=False))
    assert [minute(row) for row in rows] == [20, 35, 50, 71]
    assert outline(rows) == [(20, 0, 60, "stopped")]
    assert rows[-1]["fishing_km"] == pytest.approx(3 * 1.852, rel=0.01)
    assert (rows[-1]["parent_first"], rows[-1]["opened_by"], rows[-1]["parent_last"]) == (0, 20, 60)
    bounds = shape(json.loads(rows[-1]["geometry"])).bounds
    assert bounds == pytest.approx((5, 5, 5.05, 5), abs=2e-5)


@pytest.mark.parametrize(
    ("turns", "opened"),
    [
        (sail(range(20)), []),
        (sail(range(0, 50, 10)), []),
        (sail(range(90), kn=11), []),
        ([r | {"fishing": n % 5 == 0} for n, r in enumerate(sail(range(300)))], []),
        ([r | {"fishing": n % 2 == 0} for n, r in enumerate(sail(range(300)))], [20]),
        (sail(range(90), kn=0.1), [60]),
        (sail([0, 1, 90, 91, 400, 401, 900]), [90]),
    ],
    ids=["brief", "few", "fast", "stray verdicts", "flickering", "slow", "satellite"],
)
def test_when_fishing_opens(turns, opened):
    assert [event[0] for event in outline(revisions(turns))] == opened


@pytest.mark.parametrize(("status", "count"), [(0, 1), (5, 1), (7, 0), (15, 0), (None, 0)])
def test_unreported_fishing_needs_another_status(status, count):
    rows = revisions(sail(range(60), nav_status=status), kind="unreported_fishing")
    assert len(outline(rows)) == count


def test_a_crew_that_sets_its_status_a_little_late_is_not_flagged():
    turns = sail(range(15), nav_status=0) + sail(range(15, 90), nav_status=7)
    assert {row["kind"] for row in revisions(turns)} == {"fishing"}


@pytest.mark.parametrize("reveal", [mark(Marker.TICK, 151), sail([900])], ids=["tick", "position"])
def test_silence_closes_an_event_at_the_moment_it_became_too_long(reveal):
    rows = revisions(sail(range(31)) + mark(Marker.TICK, 150) + reveal)
    assert outline(rows) == [(20, 0, 30, "silent")]
    assert (minute(rows[-1]), rows[-1]["turn"]) == (150, 32)


def test_other_vessels_and_markers_fire_no_timers():
    others = sail([999], vessel="2") + mark(Marker.SETUP, 999) + mark(Marker.END, 999)
    assert outline(revisions(sail(range(31)) + others)) == [(20, 0, 30, None)]


def test_the_end_of_input_publishes_changes_once_and_the_event_goes_on():
    end = mark(Marker.END, 30)
    rows = revisions(sail(range(31)) + end + end + sail(range(31, 46)))
    assert [minute(row) for row in rows] == [20, 30, 45]
    assert outline(rows) == [(20, 0, 45, None)]


def test_a_new_track_that_goes_back_in_time_closes_the_event():
    rows = revisions(sail(range(100, 131)) + sail(range(21), track=1))
    assert outline(rows) == [(120, 100, 130, "new_track"), (20, 0, 20, None)]
    assert [minute(row) for row in rows] == [120, 130, 20]


def test_a_vessel_that_is_already_fishing_is_flagged_at_its_first_position_in_a_zone():
    turns, strip = sail(range(90), lat=0.5, lon=-0.0245), {"Strip": shapely.box(0, 0, 0.005, 1)}
    for kind in ("zone_visit", "fishing_in_zone"):
        assert outline(revisions(turns, strip, kind=kind)) == [(30, 30, 35, "left")]


def test_fishing_that_began_in_a_zone_is_flagged_once_it_is_confirmed_outside():
    rows = revisions(sail(range(30), lat=0.5, lon=0.9955), RESERVE, kind="fishing_in_zone")
    assert outline(rows) == [(20, 0, 5, "left")]


def test_jitter_on_a_border_is_one_visit():
    jitter = np.random.default_rng(0).normal(-2e-4, 1e-4, 2000)  # inside for one fix in 40
    turns = [sail([3 * n], 0.5, lon, 0, fishing=False)[0] for n, lon in enumerate(jitter)]
    assert len(outline(revisions(turns, RESERVE))) == 1


def test_a_vessel_moored_in_a_zone_and_heard_twice_a_day_is_one_visit():
    turns = []
    for at in range(0, 8000, 800):
        turns += mark(Marker.TICK, at - 1) + sail([at], 0.5, 0.5, 0, fishing=False)
    assert outline(revisions(turns, RESERVE)) == [(0, 0, 7200, None)]


def test_every_one_of_many_nested_zones_gets_its_events():
    areas = {f"ring {n}": shapely.box(4 - n / 100, 4, 6, 6) for n in range(150)}
    turns = [row for vessel in "123" for row in sail(range(21), vessel=vessel)]
    rows = revisions(turns + mark(Marker.TICK, 999), areas)
    assert len({row["event"] for row in rows if row["status"] == "closed"}) == 3 * (1 + 2 * 150)


@pytest.mark.parametrize(
    "then",
    [sail([10], 0.5, 0.5), mark(Marker.TICK, 10), mark(Marker.END, 10)],
    ids=["position", "tick", "end"],
)
def test_visits_follow_their_zones_by_name_and_close_when_a_zone_is_removed(then):
    area = RESERVE["Reserve"]
    case = case_of(sail([0], 0.5, 0.5) + then + sail([16], 0.5, 0.5))
    flow, rows, snapshot = Flow([]), [], None
    for names, turns in [("AB", (0, 1)), ("BC", (1, 1)), ("CB", (1, 3))]:
        stage = EventStage(DEFAULTS, zones_of(dict.fromkeys(names, area)))
        if snapshot:
            stage.restore(snapshot)
        flow = Flow([stage], lengths=flow.lengths)
        batch = {t.name: flow.stamp(t, between(part, *turns)) for t, part in case.inputs.items()}
        if written := flow.step(batch):
            rows += plain(written[EVENTS.name])
        snapshot = stage.snapshot()
    visits = {name: [row for row in rows if row["zone"] == name] for name in "ABC"}
    assert outline(visits["A"]) == [(0, 0, 0, "zone_removed")]
    assert visits["A"][-1]["turn"] == 1
    assert outline(visits["B"]) == [(0, 0, 16, None)]
    assert len(outline(visits["C"])) == 1


def test_a_snapshot_with_another_layout_is_refused():
    stage = EventStage(DEFAULTS, zones_of({}))
    snapshot = stage.snapshot()
    with pytest.raises(StateMismatch):
        stage.restore(snapshot | {"episodes": snapshot["episodes"].drop_columns("track")})


def test_explain_holds_stored_values_against_the_thresholds():
    turns = sail(range(21), 0.5, 0.5, nav_status=0)
    rows = {row["kind"]: row for row in revisions(turns, RESERVE)}
    rules = explain(rows["unreported_fishing"], DEFAULTS | {"fishing.min_minutes": 30})
    assert [(rule.value, rule.passed) for rule in rules] == [
        (20, False),
        (21, True),
        (pytest.approx(1.852, rel=0.01), True),
        (pytest.approx(3, rel=0.01), True),
        (1, True),
        (0, True),
    ]
    assert rules[0].threshold == "at least 30 min"
    assert [rule.name for rule in explain(rows["zone_visit"], DEFAULTS)] == [
        "positions inside Reserve"
    ]
