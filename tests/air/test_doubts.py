"""Flights whose altitudes, stated airports or ids are not to be trusted."""

import pytest

from tests.air.journeys import START_S, analyse, filed, flight_of, journey, slow_kea

ROUTE = ("EHAM", (47, 2), "LEMD")
CLEAN = journey(*ROUTE, **filed("EHAM", "LEMD"))


@pytest.fixture(scope="module")
def truth():
    return flight_of(CLEAN)


@pytest.mark.parametrize(
    "altitude",
    [
        lambda at, feet: None,
        lambda at, feet: feet if at < 40 else None,
        lambda at, feet: 0,
        lambda at, feet: feet * 0.3048,
    ],
    ids=["none", "stop", "zeros", "metres"],
)
def test_without_credible_altitudes_there_is_no_fuel_but_still_kea(truth, altitude):
    found = analyse(
        [r | {"altitude_ft": altitude(at, r["altitude_ft"])} for at, r in enumerate(CLEAN)]
    )
    (flight,) = found.flights
    for row in (flight, found.efficiency[400]):
        names = ("vea_pct", "fea_pct", "cea_pct", "fuel_kg", "descent_level_s")
        assert [row[name] for name in names] == [None] * 5
    assert flight["fuel_reason"] == "altitudes missing or too low for the speed"
    assert flight["kea_pct"] == pytest.approx(truth["kea_pct"])


def test_a_few_minutes_without_altitudes_change_little(truth):
    reports = [r | {"altitude_ft": None} if 300 < at < 360 else r for at, r in enumerate(CLEAN)]
    assert flight_of(reports)["fea_pct"] == pytest.approx(truth["fea_pct"], abs=0.1)
