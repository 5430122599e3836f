from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest

from tests.contract import Case, StageContract, run
from tests.space.oracle import (
    BERLIN,
    DAY_US,
    START_US,
    as_tle,
    moment,
    place,
    satellite,
    sees,
    turn_deg,
)
from wakeline.core.flow import Flow
from wakeline.core.settings import resolve
from wakeline.errors import InputError
from wakeline.space.elements import Elements
from wakeline.space.simulate import invented_catalog, shift_along_track
from wakeline.space.tasking import SETTINGS, TASKS, TaskStage
from wakeline.space.topics import TRACKLETS

KAENA = replace(
    BERLIN, name="kaena", latitude_deg=21.57, longitude_deg=-158.27, min_elevation_deg=5
)
SENSORS = {"berlin": BERLIN, "kaena": KAENA}
CATALOG = as_tle(invented_catalog(100, 7, START_US))
FIRST = int(CATALOG.norad_id[0])
MOMENTS = ("rise", "culmination", "set")


def stage(sensors=SENSORS, elements=CATALOG, **given):
    settings = resolve(SETTINGS, {f"tasks.{name}": value for name, value in given.items()})
    return TaskStage(settings, sensors, elements)


def decisions(*changes):
    usual = {"time": START_US, "sensor": "berlin", "verdict": "released", "norad_id": FIRST}
    rows = [usual | {"turn": at, "tracklet": f"t{at}"} | row for at, row in enumerate(changes)]
    return pa.RecordBatch.from_pylist(rows, TRACKLETS.columns)


def tasks(tasker, *changes):
    flow = Flow([tasker])
    written = flow.step({TRACKLETS.name: flow.stamp(TRACKLETS, decisions(*changes))})
    if TASKS.name not in written:
        return []
    plain = [
        (f.name, pa.int64() if pa.types.is_timestamp(f.type) else f.type) for f in TASKS.schema
    ]
    return written[TASKS.name].cast(pa.schema(plain)).to_pylist()


@pytest.mark.parametrize("sensor", [BERLIN, KAENA])
def test_passes_and_pointing_agree_with_skyfield(sensor):
    compared = 0
    for at in [*range(0, 94, 6), *np.flatnonzero(CATALOG.eccentricity > 0.5)]:
        body = satellite(CATALOG, at)
        rows = tasks(stage({sensor.name: sensor}, passes=99), {"norad_id": CATALOG.norad_id[at]})
        rows = [row for row in rows if row["whole"] and row["set_time"] < START_US + DAY_US]
        times, kinds = body.find_events(
            place(sensor), moment(START_US), moment(START_US + DAY_US), sensor.min_elevation_deg
        )
        events_us = START_US + np.rint((times - moment(START_US)) * DAY_US).astype(int)
        rises_us, sets_us = events_us[kinds == 0], events_us[kinds == 2]
        sets_us = sets_us[sets_us > rises_us.min(initial=2**62)]
        assert [row["set_time"] for row in rows] == pytest.approx(sets_us, abs=1e6, rel=0)
        for row, rise_us in zip(rows, rises_us, strict=False):
            assert abs(row["rise_time"] - rise_us) < 1e6
            within = (kinds == 1) & (events_us > rise_us) & (events_us < row["set_time"])
            peak_deg = sees(sensor, body, events_us[within])[:, 1].max()
            assert row["culmination_elevation_deg"] == pytest.approx(peak_deg, abs=0.02)
            expected = sees(sensor, body, np.array([row[f"{name}_time"] for name in MOMENTS]))
            for name, (azimuth, elevation, range_km, _) in zip(MOMENTS, expected, strict=True):
                assert abs(turn_deg(row[f"{name}_azimuth_deg"], azimuth)) < 0.01
                assert row[f"{name}_elevation_deg"] == pytest.approx(elevation, abs=1e-4)
                assert row[f"{name}_range_km"] == pytest.approx(range_km, abs=0.001)
            compared += 1
    assert compared > 40


def test_only_released_objects_with_elements_are_tasked():
    others = {"verdict": "withheld"}, {"verdict": "undecided"}, {"norad_id": None}, {"norad_id": 5}
    rows = tasks(stage(passes=2), *others, {})
    assert [row["tasked_sensor"] for row in rows] == ["berlin", "berlin", "kaena", "kaena"]
    assert {(r["parent"], r["turn"], r["norad_id"], r["element_epoch"]) for r in rows} == {
        (4, 4, FIRST, START_US)
    }
    assert not tasks(stage(passes=0), {})


def test_a_pass_is_listed_once_and_has_one_key_whoever_saw_the_object():
    first = tasks(stage(), {})
    rows = tasks(stage(), {}, {"tracklet": "t0"}, {"time": START_US + 1}, {"sensor": "kaena"})
    assert {row["turn"] for row in rows} == {0, 3}
    assert [row["task"] for row in rows] == [row["task"] for row in first] * 2
    assert len({row["task"] for row in first}) == 6


def test_new_elements_revise_a_pass_under_its_key():
    before = stage(passes=2)
    old = tasks(before, {})
    after = stage(elements=replace(CATALOG, epoch_us=CATALOG.epoch_us + 70_000_000), passes=2)
    after.restore(before.snapshot())
    new = tasks(after, {"tracklet": "next"})
    assert [row["task"] for row in new] == [row["task"] for row in old]
    assert all(a["set_time"] > b["set_time"] + 60e6 for a, b in zip(new, old, strict=True))


def test_a_pass_that_new_elements_rule_out_is_retracted():
    before = stage()
    old = tasks(before, {})
    after = stage(elements=replace(CATALOG, inclination_deg=CATALOG.inclination_deg / 3))
    after.restore(before.snapshot())
    retracted = {row["task"] for row in tasks(after, {"tracklet": "next"}) if row["retracted"]}
    assert retracted >= {row["task"] for row in old if row["tasked_sensor"] == "berlin"}
    assert not any(row["retracted"] for row in old)
    assert not tasks(after, {"tracklet": "last"})


def test_the_newest_set_is_used():
    older = replace(shift_along_track(CATALOG, 900, 1), epoch_us=CATALOG.epoch_us - 1)
    assert tasks(stage(elements=Elements.concat([CATALOG, older])), {}) == tasks(stage(), {})


def test_a_pass_under_way_is_handed_to_other_sensors_only():
    sensors = {"berlin": BERLIN, "potsdam": replace(BERLIN, name="potsdam", longitude_deg=13.06)}
    now_us = tasks(stage(), {})[0]["culmination_time"]
    own, other = tasks(stage(sensors, passes=1), {"time": now_us})
    assert own["whole"] and own["rise_time"] > now_us + 3600e6
    assert (other["whole"], other["rise_time"]) == (False, now_us)
    assert other["rise_elevation_deg"] > 10


def test_an_object_that_never_sets_is_one_task():
    relay = Elements.from_kepler(FIRST, START_US, 42_164, 0, 1, 0, 0, 100)
    rows = tasks(stage(elements=relay), {}, {"time": START_US + DAY_US // 2})
    assert len(rows) == 2
    assert rows[0]["task"] == rows[1]["task"]
    assert [row["set_time"] - row["rise_time"] for row in rows] == [DAY_US, DAY_US]


def test_a_pass_ends_at_the_sensors_range():
    rows = tasks(stage({"berlin": replace(BERLIN, max_range_km=900)}), {})
    assert rows
    for row in rows:
        assert [row["rise_range_km"], row["set_range_km"]] == pytest.approx([900, 900], abs=0.5)


def test_a_decayed_object_has_no_passes():
    falling = Elements.from_kepler(FIRST, START_US, 6600, 0, 53, 0, 0, 0, bstar=0.002)
    assert tasks(stage(elements=falling), {})
    assert not tasks(stage(elements=falling), {"time": START_US + 30 * DAY_US})


def test_an_endless_search_is_refused():
    with pytest.raises(InputError, match=r"tasks\.hours"):
        stage(hours=1e6)


class TestContract(StageContract):
    @pytest.fixture(scope="class")
    @classmethod
    def case(cls):
        random = np.random.default_rng(1)
        rows = [
            {
                "time": START_US + at // 2 * 1_000_000_007,
                "tracklet": f"t{at // 2}",
                "sensor": ("berlin", "kaena")[at // 2 % 2],
                "norad_id": FIRST + at // 2 % 5 * 24,
                "verdict": random.choice(["released", "withheld"], p=[0.3, 0.7]),
            }
            for at in range(120)
        ]
        case = Case(lambda: [stage()], {TRACKLETS: decisions(*rows)})
        assert len(run(case)[TASKS.name]) > 50
        return case
