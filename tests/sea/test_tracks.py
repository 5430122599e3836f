import numpy as np
import pyarrow as pa
import pytest

from tests.contract import Case, StageContract, run
from wakeline.core.clock import Clock
from wakeline.core.columns import SECOND_US, record_batch
from wakeline.core.settings import resolve
from wakeline.sea.topics import DROPPED, MARKERS, MESSAGES, POSITIONS
from wakeline.sea.tracks import SETTINGS, TrackStage

START_S = 1_700_000_000


def case_of(seconds, lat, lon, vessel=None, **more):
    times_us = (START_S + np.array(seconds, np.int64)) * SECOND_US
    turns, ticks = Clock().order(times_us)
    columns = {
        "time": times_us,
        "turn": turns,
        "lat": np.array(lat, float),
        "lon": np.array(lon, float),
    }
    columns["vessel"] = pa.array(vessel or ["a"] * len(turns))
    columns |= {name: pa.array(v, MESSAGES.columns.field(name).type) for name, v in more.items()}
    inputs = {MESSAGES: record_batch(MESSAGES.columns, columns), MARKERS: ticks}
    return Case(lambda: [TrackStage(resolve(SETTINGS, {}))], inputs)


def fates(*reports, **more):
    """For each (second, lat, lon): its track, "late", or why it was dropped."""
    written, found = run(case_of(*zip(*reports, strict=True), **more)), [None] * len(reports)
    for row in written[POSITIONS.name].to_pylist() if POSITIONS.name in written else ():
        found[row["parent"]] = "late" if row["late"] else row["track"]
    for row in written[DROPPED.name].to_pylist() if DROPPED.name in written else ():
        found[row["parent"]] = row["reason"]
    return found


class TestContract(StageContract):
    @pytest.fixture(scope="class")
    @staticmethod
    def case():
        random, count = np.random.default_rng(3), 4000
        seconds = np.arange(count) + random.integers(-20, 1, count)
        lat = 60 + seconds // 30 * 1e-4 + 5 * (random.random(count) < 0.03)
        return case_of(seconds, lat, [4] * count, [f"v{n}" for n in random.integers(0, 20, count)])


def test_a_report_heard_by_several_stations_counts_once():
    reports = [(0, 60, 4), (1, 60, 4), (10, 60.0001, 4), (12, 60, 4)]
    assert fates(*reports, second=[0, 0, 10, 0]) == [0, "duplicate", 0, "duplicate"]


def test_a_moored_vessel_repeats_its_place_without_being_a_duplicate():
    assert fates((0, 60, 4), (10, 60, 4), (180, 60, 4), second=[0, 10, 0]) == [0, 0, 0]


def test_one_wild_position_is_dropped():
    reports = [(0, 60, 4), (10, 60.0001, 4), (20, 65, 4), (30, 60.0003, 4)]
    assert fates(*reports) == [0, 0, "impossible jump", 0]


def test_the_track_recovers_when_the_first_position_was_the_wild_one():
    reports = [(0, 10, 4), (10, 60, 4), (20, 60.0001, 4), (30, 60.0002, 4)]
    assert fates(*reports) == [0, "impossible jump", 1, 1]


def test_the_antimeridian_and_a_long_gap_are_no_jumps():
    assert fates((0, 50, 179.999), (60, 50, -179.999), (86_400, 52, -175)) == [0, 0, 0]


def test_a_position_is_late_only_if_its_own_vessel_has_passed_it():
    reports = [(600, 60, 4), (0, 61, 4), (300, 60.001, 4)]
    assert fates(*reports, vessel=["a", "b", "a"]) == [0, 0, "late"]


def test_one_time_far_in_the_future_does_not_make_the_rest_late():
    seconds = [0, 60, 120, 180, 10**7, 240, 300]
    assert "late" not in fates(*((s, 60 + n * 1e-4, 4) for n, s in enumerate(seconds)))


def test_aircraft_beacons_and_unset_transponders_are_not_vessels():
    mmsis = [111257001, 970010000, 992570001, 0, 257000001]
    found = fates(*[(0, 60, 4)] * 5, vessel=list(map(str, mmsis)), mmsi=mmsis)
    assert found == [None, None, None, None, 0]
