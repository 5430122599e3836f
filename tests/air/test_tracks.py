"""Cleaning and splitting: one fault at a time, planted in a flight whose truth is known."""

from datetime import UTC, datetime

import numpy as np
import pytest

from tests.air.journeys import START_S, analyse, filed, flight_of, journey, length_km

ROUTE = ("EHAM", (50.5, 5.5), "LFLL")
FILED = filed("EHAM", "LFLL")
CLEAN = journey(*ROUTE, **FILED)
MIDDLE = len(CLEAN) // 2


@pytest.fixture(scope="module")
def truth():
    return flight_of(CLEAN)


def spoilt(places, **changes):
    """The clean flight with some reports changed by functions of their values."""
    return [
        report | {name: change(report.get(name)) for name, change in changes.items()}
        if at in places
        else report
        for at, report in enumerate(CLEAN)
    ]


def assert_same_way(found, truth, km=1.0):
    (flight,) = found.flights
    assert flight["complete"]
    assert flight["flown_km"] == pytest.approx(truth["flown_km"], abs=km)
    assert flight["fuel_kg"] == pytest.approx(truth["fuel_kg"], rel=0.02)


def test_a_clean_flight_loses_nothing():
    found = analyse(CLEAN)
    assert [row["lat"] for row in found.positions] == [report["lat"] for report in CLEAN]
    assert {row["flight"] for row in found.positions} == {"abc123-20240301T100000"}
    assert found.positions[-1]["distance_km"] == pytest.approx(length_km(ROUTE), abs=0.5)


@pytest.mark.parametrize("day", ["1999-12-31", "2000-02-29", "2023-03-01", "2100-03-01"])
def test_a_flight_is_named_after_its_first_time(day):
    start = datetime.fromisoformat(f"{day}T23:08:59").replace(tzinfo=UTC)
    reports = journey(*ROUTE, start_s=start.timestamp() - START_S)[:3]
    assert flight_of(reports)["flight"] == f"abc123-{start:%Y%m%dT%H%M%S}"


@pytest.mark.parametrize("places", [[0], [1], [0, 1], [MIDDLE], range(MIDDLE, MIDDLE + 6)])
def test_positions_a_zone_off_are_dropped_wherever_they_are(truth, places):
    found = analyse(spoilt(places, lat=lambda lat: lat + 6))
    assert_same_way(found, truth)
    kept = [row for row in found.positions if row["flight"] == found.flights[0]["flight"]]
    assert max(row["lat"] for row in kept) < 53
    assert len(found.positions) + len(found.dropped) == len(CLEAN)
    assert set(found.reasons) == {"impossible jump"}


def test_a_wrong_position_that_a_gap_brings_within_reach_is_dropped(truth):
    reports = spoilt([MIDDLE + 60], lon=lambda lon: lon + 2)
    found = analyse(reports[:MIDDLE] + reports[MIDDLE + 60 :])
    assert found.reasons == ["impossible jump"]
    assert_same_way(found, truth)


@pytest.mark.parametrize("said", [FILED, {}])
def test_a_track_that_jumps_for_good_is_followed_and_the_jump_is_not_flown(said):
    reports = journey("EHAM", "LFLL", **said)[50:-50]
    early = [report | {"time": report["time"] - 300} for report in reports[180:]]
    found = analyse(reports[:150] + early)  # a clock put back, so 70 km in no time
    assert sum(row["jumped"] for row in found.positions) == 1 and len(found.dropped) < 15
    assert found.flights[0]["distance_km"] < flight_of(reports)["distance_km"] - 70
    assert found.flights[0]["kea_pct"] == pytest.approx(0, abs=0.1)


def test_mixed_clocks_add_no_distance():
    dense = journey(*ROUTE, every_s=1, **FILED)
    slow = np.random.default_rng(1).random(len(dense)) < 0.3
    mixed = [r | {"time": r["time"] + 6.5 * late} for r, late in zip(dense, slow, strict=True)]
    found = analyse(sorted(mixed, key=lambda report: report["time"]))
    assert_same_way(found, flight_of(dense))
    assert "impossible turn" in found.reasons


def test_scatter_adds_next_to_no_distance():
    dense = journey(*ROUTE, every_s=1, **FILED)
    errors = np.random.default_rng(1).normal(0, 0.0005, len(dense))  # 35 m
    scattered = [r | {"lon": r["lon"] + error} for r, error in zip(dense, errors, strict=True)]
    assert flight_of(scattered)["kea_pct"] == pytest.approx(flight_of(dense)["kea_pct"], abs=0.15)


def test_late_repeated_untimed_and_far_future_reports_are_set_aside(truth):
    report = CLEAN[MIDDLE]
    odd = [
        report | {"time": report["time"] + 4},
        CLEAN[MIDDLE - 5],
        CLEAN[MIDDLE + 1] | {"time": None},
        CLEAN[MIDDLE + 3] | {"time": report["time"] + 86_400},
    ]
    found = analyse(CLEAN[: MIDDLE + 1] + odd + CLEAN[MIDDLE + 1 :])
    assert found.reasons == ["repeated", "late", "no time", "wrong time"]
    assert_same_way(found, truth)


@pytest.mark.parametrize("places", [[MIDDLE], [MIDDLE, MIDDLE + 1], [20, 22, 24]])
def test_altitude_spikes_are_left_out_and_their_positions_kept(truth, places):
    found = analyse(spoilt(places, altitude_ft=lambda feet: feet + 9000))
    rejected = [at for at, row in enumerate(found.positions) if row["altitude_rejected"]]
    assert rejected == places
    assert all(found.positions[at]["altitude_ft"] is None for at in places)
    assert_same_way(found, truth)


def test_a_wrong_first_altitude_does_not_spoil_the_rest():
    found = analyse(spoilt([0], altitude_ft=lambda _: 30_000))
    assert sum(row["altitude_rejected"] for row in found.positions) == 1


def test_levels_are_barometric_and_may_be_negative():
    reports = spoilt(range(3), altitude_ft=lambda feet: feet - 700, gnss_altitude_ft=lambda _: 90)
    assert analyse(reports).positions[0]["altitude_ft"] == -400


def test_a_stray_callsign_is_ignored_and_a_lingering_one_replaced():
    stray = spoilt([10, 11, MIDDLE], callsign=lambda _: "XYZ9")
    assert {row["callsign"] for row in analyse(stray).legs} == {"ABC1"}
    assert flight_of(spoilt(range(30), callsign=lambda _: "OLD7"))["callsign"] == "ABC1"


def test_a_gap_is_bridged_and_is_no_landing(truth):
    found = analyse(CLEAN[:MIDDLE] + CLEAN[MIDDLE + 65 :])
    assert_same_way(found, truth)
    gap_km = found.positions[MIDDLE]["distance_km"] - found.positions[MIDDLE - 1]["distance_km"]
    assert found.flights[0]["bridged_pct"] == pytest.approx(100 * gap_km / length_km(ROUTE), 0.01)


def test_a_hole_counts_on_neither_side():
    reports = journey("EGLL", (55, -20), (52, -45), "CYUL", every_s=60, **filed("EGLL", "CYUL"))
    whole, holed = flight_of(reports), flight_of(reports[:130] + reports[220:])
    assert holed["complete"]
    assert whole["flown_km"] - holed["flown_km"] == pytest.approx(91 * 13.89, rel=0.01)
    assert holed["kea_pct"] == pytest.approx(whole["kea_pct"], abs=0.5)
    assert holed["fuel_kg"] == pytest.approx(whole["fuel_kg"], rel=0.01)


@pytest.mark.parametrize(
    "changes",
    [
        {"on_ground": lambda _: True},
        {"altitude_ft": lambda _: None, "ground_speed_kt": lambda _: None},
        {"ground_speed_kt": lambda _: 10},
    ],
)
def test_a_false_flag_speed_or_missing_value_is_no_landing(truth, changes):
    found = analyse(spoilt(range(MIDDLE, MIDDLE + 40), **changes))
    assert not found.dropped and not any(row["on_ground"] for row in found.positions)
    assert_same_way(found, truth)


@pytest.mark.parametrize(("taxi", "callsign"), [(20, "ABC1"), (0, "ABC1"), (0, "ABC2")])
def test_a_turnaround_splits_flights_whether_or_not_it_is_seen(taxi, callsign):
    out = journey(*ROUTE, taxi=taxi)
    start_s = out[-1]["time"] - START_S + (10 if taxi else 1800)
    back = journey("LFLL", "EHAM", start_s=start_s, taxi=taxi, callsign=callsign)
    if taxi:  # it rolls on from where it stopped
        back = [r | {"time": r["time"] + 200} for r in back]
    flights = analyse(out + back).flights
    ends = [(f["origin"], f["destination"], f["callsign"], f["complete"]) for f in flights]
    assert ends == [("EHAM", "LFLL", "ABC1", True), ("LFLL", "EHAM", callsign, True)]


def test_another_flight_key_is_another_flight():
    reports = [r | {"flight_key": "AB"[at > MIDDLE]} for at, r in enumerate(CLEAN)]
    assert [flight["flight_key"] for flight in analyse(reports).flights] == ["A", "B"]


def test_a_spoofed_stretch_is_dropped(truth):
    reports = CLEAN[:MIDDLE] + CLEAN[MIDDLE + 90 :]
    crawl = [
        r | {"lat": 49.0, "lon": 7 + at / 300, "ground_speed_kt": 50}
        for at, r in enumerate(CLEAN[MIDDLE + 60 : MIDDLE + 90])
    ]
    found = analyse(reports[:MIDDLE] + crawl + reports[MIDDLE:])
    assert found.reasons == ["too slow for its height"] * len(crawl)
    assert_same_way(found, truth)


def test_partial_messages_are_merged_while_fresh():
    split = []
    for at, report in enumerate(CLEAN[:20]):
        stem = {"time": report["time"], "aircraft": "abc123"}
        if at < 10:
            split.append(stem | {"ground_speed_kt": 200 + at, "track_deg": 170})
            split.append(stem | {"callsign": "ABC1"})
        split.append(stem | {name: report[name] for name in ("lat", "lon", "altitude_ft")})
    found = analyse(split)
    speeds = [row["ground_speed_kt"] for row in found.positions]
    assert speeds == [*range(200, 210), 209, 209, 209, *[None] * 7]
    assert (found.positions[1]["parent_first"], found.positions[1]["parent_last"]) == (3, 5)
    assert found.flights[0]["callsign"] == "ABC1"


def test_what_never_leaves_the_ground_is_no_flight():
    found = analyse(journey(*ROUTE, taxi=30)[:30])
    assert len(found.positions) == 30 and not found.flights
