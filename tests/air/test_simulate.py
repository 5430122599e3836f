import numpy as np
import pyarrow.compute as pc
import pytest

from tests.air.decoding import decode, utc
from wakeline import InputError
from wakeline.air.plans import Plans
from wakeline.air.simulate import Simulation

START = utc("2025-03-01 22:00")


def reports(simulation, layout="sbs"):
    result = decode(b"".join(simulation.reports(layout)))
    assert not result.reasons
    return result.table


def haversine_km(lat_a, lon_a, lat_b, lon_b):
    a, b, across = np.radians(lat_a), np.radians(lat_b), np.radians(lon_b - lon_a)
    root = np.sqrt(np.sin((b - a) / 2) ** 2 + np.cos(a) * np.cos(b) * np.sin(across / 2) ** 2)
    return 12_742 * np.arcsin(root)


def test_flights_fly_their_plans_as_airliners_could():
    simulation = Simulation(60, 6, 1, START, 20)
    table, known = (
        reports(simulation),
        Plans.read({"flights": [("p", b"".join(simulation.plans()))]}),
    )
    assert np.all(np.diff(table["time"].to_numpy()).astype(int) >= 0)
    detours = []
    for plan in known:
        track = table.filter(pc.field("aircraft") == plan.icao24)
        lat, lon, feet, knots, heading = (
            track[name].to_numpy()
            for name in ("lat", "lon", "altitude_ft", "ground_speed_kt", "track_deg")
        )
        facts = known.facts(track["time"][0].value, callsign=plan.callsign, lat=lat[0], lon=lon[0])
        assert facts.plan is plan and track["on_ground"][0].as_py()
        for end, airport in ((0, facts.origin), (-1, facts.destination)):
            assert haversine_km(lat[end], lon[end], airport.lat, airport.lon) < 0.1
            assert haversine_km(lat[end], lon[end], plan.route.lat[end], plan.route.lon[end]) < 0.1
        steps_km = haversine_km(lat[:-1], lon[:-1], lat[1:], lon[1:])
        assert np.median(abs(steps_km / 1.852 * 180 - knots[1:])) < 2 and knots.max() < 500
        northing = np.radians(np.diff(lat)) * 6371 / steps_km
        assert np.median(abs(northing - np.cos(np.radians(heading[1:])))) < 0.02
        assert abs(np.diff(feet)).max() * 3 < 3500 and 19_000 < feet.max() < 40_000
        detours.append(steps_km.sum() / haversine_km(lat[0], lon[0], lat[-1], lon[-1]) - 1)
    assert len(detours) == 60 and min(detours) > 0 and 0.015 < np.mean(detours) < 0.05


def test_the_layouts_agree_and_the_seed_decides():
    sbs, csv = (reports(Simulation(5, 0.5, 7, START), layout) for layout in ("sbs", "csv"))
    names = [name for name in csv.column_names if name != "parents"]
    assert sbs.select(names).equals(csv.select(names))
    assert not reports(Simulation(5, 0.5, 8, START)).equals(sbs)


def test_at_once_every_aircraft_reports_in_every_round():
    table = reports(Simulation(500, 2, 1, START, 600, at_once=True))
    assert set(table["aircraft"].value_counts().field("counts").to_pylist()) == {12}
    assert table["on_ground"].to_pylist() == [True] * 500 + [False] * 5500


@pytest.mark.parametrize("options", [(0, 1, 1, START), (1, 0, 1, START), (1, 1, 1, START, 0)])
def test_limits(options):
    with pytest.raises(InputError, match="Cannot"):
        Simulation(*options)
