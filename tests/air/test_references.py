from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

from tests.air.flying import KM_PER_DEGREE, are, burn_along, charge_along, files
from tests.air.grib_files import grib, micros
from wakeline.air.optimum_path import vectors, vectors_of
from wakeline.air.references import Physics, Place, Route
from wakeline.air.references_points import columns, nearest
from wakeline.errors import InputError

RUN = "2024-03-01T06:00"
NOW = micros(RUN)
WEST, EAST = Place(0, 0), Place(0, 18)
DOGLEG = Route(np.array([0, 2, 2, 0.0]), np.array([0, 4, 14, 18.0]), np.array([0, 29e3, 29e3, 0]))


def references(physics, origin=WEST, destination=EAST, route=None, name="A320", callsign=None):
    start = physics.depart(physics.performance.find(name), NOW, origin, destination)
    found = physics.references(start, route, callsign)
    return {key: columns(points) for key, points in found.items()}


def windy(**fields):
    return {"weather": [("f", grib(RUN, [0, 6], (10, -5, -10, 25), 1, **fields))]}


def zoned(dear_eur, box=(-0.6, 6, 3, 12)):
    rates = f"zone,rate\nDEAR,{dear_eur}\nREST,50\n".encode()
    south, west, north, east = box
    around = (-9, -5, 9, west), (-9, east, 9, 25), (-9, west, south, east), (north, west, 9, east)
    zones = [*are(DEAR=box), *(file for part in around for file in are(REST=part))]
    return {"charges": zones, "rates": [("rates", rates)]}


@pytest.mark.parametrize(
    ("name", "origin", "destination", "fuel_kg"),
    [
        ("A320", (52.3086, 4.7639), (37.9364, 23.9445), 7304),
        ("A320", (40.4719, -3.5626), (51.4706, -0.4619), 4427),
        ("A320", (48.7253, 2.3594), (43.6291, 1.3638), 2316),
        ("B738", (52.3622, 13.5007), (40.4719, -3.5626), 6186),
    ],
)
def test_minimum_fuel_is_within_2_pct_of_opentops(name, origin, destination, fuel_kg):
    physics = Physics.of({}, {"takeoff_mass_pct": 85})
    found = references(physics, Place(*origin), Place(*destination), name=name)
    assert found["min_fuel", False]["fuel_kg"][-1] == pytest.approx(fuel_kg, rel=0.02)


def test_a_reference_burns_and_pays_what_a_flight_along_it_would():
    physics = Physics.of(windy(u=lambda h, p, lat, lon: 8 * lat + 20, v=15) | zoned(300), {})
    start = physics.depart(physics.performance.find("A320"), NOW, WEST, EAST)
    model = physics.performance.models[start.aircraft.index]
    for (_, weather), points in references(physics, route=DOGLEG).items():
        seconds = np.arange(0, points["time_s"][-1], 5)
        lat, lon, ft = (
            np.interp(seconds, points["time_s"], points[n]) for n in ("lat", "lon", "altitude_ft")
        )
        air = physics.weather if weather else None
        burn = burn_along(model, start.mass_kg, seconds, lat, lon, ft, np.nan, air, NOW)
        assert burn["fuel_kg"][-1] == pytest.approx(points["fuel_kg"][-1], rel=0.01)
        paid = start.weight * charge_along(physics.charges, [*zip(lat, lon, strict=True), EAST[:2]])
        assert paid == pytest.approx(points["charges_eur"][-1], rel=0.002)
        cost = 0.8 * (points["fuel_kg"] + 30 * points["time_s"] / 60) + points["charges_eur"]
        assert points["cost_eur"] == pytest.approx(cost, rel=1e-6)
        mean_ft = points["height_ft_km"][-1] / points["distance_km"][-1]
        assert mean_ft == pytest.approx(np.trapezoid(ft, lon) / lon[-1], rel=0.01)


def test_the_plan_keeps_its_route_and_levels():
    found = references(Physics.of({}, {}), route=DOGLEG)
    plan, filed = found["plan", True], found["min_cost_filed", True]
    for points in (plan, filed):
        assert np.interp([4, 14], points["lon"], points["lat"]) == pytest.approx(2, abs=1e-4)
    cruise = (plan["lon"] > 5) & (plan["lon"] < 14)
    assert plan["altitude_ft"][cruise] == pytest.approx(29_000)
    assert filed["altitude_ft"].max() > 33_000 and filed["cost_eur"][-1] < plan["cost_eur"][-1]
    geodesic = found["geodesic", True]
    assert geodesic["distance_km"][-1] == pytest.approx(18 * KM_PER_DEGREE)
    assert geodesic["tas_kt"][geodesic["altitude_ft"] < 9000].max() < 290  # 250 kt calibrated


@pytest.mark.parametrize("side", [1, -1])
def test_a_tailwind_to_one_side_draws_the_route_and_a_headwind_does_not(side):
    def jet(hour, hpa, lat, lon):
        return 70 * np.exp(-((lat - 2 * side) ** 2)) * (hpa < 500)

    physics = Physics.of(windy(u=jet), {})
    found = references(physics)
    for kind in ("min_fuel", "min_cost"):
        assert 1.5 < (side * found[kind, True]["lat"]).max() < 2.3
        assert np.abs(found[kind, False]["lat"]).max() < 1e-4
    assert found["min_fuel", True]["fuel_kg"][-1] < 0.9 * found["geodesic", True]["fuel_kg"][-1]
    assert (side * references(physics, EAST, WEST)["min_fuel", True]["lat"]).max() < 0.01


def test_in_a_steady_shear_the_route_is_zermelos():
    """In a wind u = s y, the quickest way leaves the line by s L^2 / 8 V, to first order."""
    shear = 5 / (1000 * KM_PER_DEGREE)
    best = references(Physics.of(windy(u=lambda h, p, lat, lon: 5 * lat), {}))["min_fuel", True]
    length_m, tas_m_s = 18_000 * KM_PER_DEGREE, best["tas_kt"].max() * 1852 / 3600
    expected_m = shear * length_m**2 / (8 * tas_m_s)
    assert 1000 * KM_PER_DEGREE * best["lat"].max() == pytest.approx(expected_m, rel=0.1)


def test_a_headwind_aloft_keeps_the_flight_below_it():
    found = references(Physics.of(windy(u=lambda h, hpa, lat, lon: -90 * (hpa < 300)), {}))
    assert found["min_fuel", True]["altitude_ft"].max() < 32_000
    assert found["min_fuel", False]["altitude_ft"].max() > 36_000


def test_a_dear_zone_is_skirted_on_its_nearer_side_and_only_for_cost():
    found = references(Physics.of(zoned(300), {}))
    cheap, frugal = found["min_cost", True], found["min_fuel", True]
    passing = np.interp([6.3, 9, 11.7], cheap["lon"], cheap["lat"])
    assert ((passing < -0.6) & (passing > -0.95)).all()
    assert cheap["charges_eur"][-1] < 0.45 * frugal["charges_eur"][-1]
    assert np.abs(frugal["lat"]).max() < 1e-4
    assert np.abs(references(Physics.of(zoned(51), {}))["min_cost", True]["lat"]).max() < 1e-4


def test_a_turboprop_is_not_measured_against_a_jets_trajectory():
    best = references(Physics.of({}, {}), WEST, Place(0, 8), name="AT76")["min_cost", True]
    assert best["altitude_ft"].max() <= 25_000 and best["tas_kt"].max() < 350


def test_the_dearer_time_is_the_faster_the_flight():
    slow, fast = (
        references(Physics.of({}, {"cost_index_kg_min": index}))["min_cost", True]
        for index in (0, 100)
    )
    assert fast["time_s"][-1] < 0.98 * slow["time_s"][-1]
    assert fast["fuel_kg"][-1] > slow["fuel_kg"][-1]


def test_every_type_flies_any_trip_and_no_reference_loses_to_one_it_should_beat(real_data):
    folder, random = real_data / "air", np.random.default_rng(5)
    reference = {
        "weather": files(folder / "weather", "*"),
        "charges": files(folder / "charges", "*.are"),
        "rates": files(folder / "charges", "*.ur"),
        "bada": files(folder / "bada_dummy", "*.?PF"),
    }
    physics = Physics.of(reference, {})
    for index in [*range(len(physics.performance.models))] * 3:
        aircraft = replace(physics.performance.find("A320"), index=index)
        a = Place(random.uniform(36, 60), random.uniform(-9, 30), random.choice([0, 0, 7000]))
        away = random.choice([0.3, 2, 8, 25]) * np.exp(2j * np.pi * random.random())
        b = Place(a.lat + away.real, a.lon + 2 * away.imag, random.choice([-50, 500, 7000]))
        lat, lon = np.linspace(a[:2], b[:2], 6).T + random.normal(0, abs(away) / 30, (2, 6))
        levels = np.full(6, 0.8 * physics.performance.models[index]["ceiling_ft"])
        route = Route(lat, lon, levels if random.random() < 0.7 else None)
        start = replace(physics.depart(aircraft, NOW, a, b), forecast=0)
        found = physics.references(start, route)
        assert len(found) == 10
        for (kind, weather), points in found.items():
            assert all(np.isfinite(column).all() for column in columns(points).values())
            assert (np.diff(points["time_s"]) > 0).all() and (np.diff(points["fuel_kg"]) > 0).all()
            assert points["altitude_ft"][-1] == pytest.approx(b.elevation_ft + 100)
            assert found["min_fuel", weather]["fuel_kg"][-1] <= points["fuel_kg"][-1]
            assert found["min_cost", weather]["cost_eur"][-1] <= points["cost_eur"][-1]
            if kind == "plan":
                assert found["min_cost_filed", weather]["cost_eur"][-1] <= points["cost_eur"][-1]


def test_the_pole_and_the_date_line_are_places_like_any_other():
    physics = Physics.of({"weather": [("f", grib(RUN, [0, 6]))]}, {})
    trips = (WEST, EAST), (Place(0, 171), Place(0, -171)), (Place(81, 0), Place(81, 180))
    fuel = [references(physics, *trip)["min_fuel", True]["fuel_kg"][-1] for trip in trips]
    assert fuel == pytest.approx([fuel[0]] * 3, rel=1e-4)


@pytest.mark.parametrize("destination", [None, WEST, Place(0, 0.1), Place(0, 180)])
def test_without_a_trip_there_are_no_references(destination):
    assert references(Physics.of({}, {}), WEST, destination) == {}


def test_threads_get_the_same_bytes():
    physics = Physics.of(windy(u=lambda h, p, lat, lon: 8 * lat) | zoned(300), {})
    start = physics.depart(physics.performance.find("B738"), NOW, WEST, EAST)
    with ThreadPoolExecutor(4) as pool:
        found = pool.map(lambda _: physics.references(start, DOGLEG), range(8))
        assert len({b"".join(points.tobytes() for points in one.values()) for one in found}) == 1


def test_the_nearest_point_is_that_of_a_full_search_whatever_the_hint():
    physics, random = Physics.of({}, {}), np.random.default_rng(6)
    start = physics.depart(physics.performance.find("A320"), NOW, WEST, EAST)
    looping = Route(np.array([0, 1, 1, -3, 4.0]), np.array([-1, -1, 12, 3, 20.0]))
    points = physics.references(start, looping)["plan", True]
    corners, shares = vectors_of(points), np.linspace(0, 1, 401)[:, None, None]
    dense = corners[:-1] + shares * np.diff(corners, axis=0)
    for place in vectors(random.uniform(-4, 5, 100), random.uniform(-2, 21, 100)):
        ((segment, share),) = {nearest(points, hint, *place) for hint in (0, 17, 999)}
        found = corners[segment] + share * (corners[segment + 1] - corners[segment])
        assert np.linalg.norm(found - place) <= np.linalg.norm(dense - place, axis=2).min() + 1e-9


OWN = """callsign,time,lat,lon,altitude_ft,reference
abc1,2024-03-01T06:10,0,0,0,{0}
abc1,2024-03-01T08:20,0,16,31000,{0}
abc1,2024-03-01T06:30,0,2,31000,{0}
abc1,2024-03-01T08:45,0,18,0,{0}
abc1,2024-03-02T06:10,0,0,0,{0}
abc1,2024-03-02T08:45,0,18,0,{0}
"""


@pytest.mark.parametrize(("named", "kind"), [("", "user"), ("Min_Cost", "min_cost")])
def test_a_users_own_reference_is_flown_like_a_track(named, kind):
    physics = Physics.of({"references": [("own", OWN.format(named).encode())]}, {})
    own = references(physics, callsign="ABC1")[kind, True]
    assert own["time_s"].tolist() == [0, 1200, 7800, 9300]
    start = physics.depart(physics.performance.find("A320"), NOW, WEST, EAST)
    model, track = physics.performance.models[start.aircraft.index], [own["time_s"], 0, own["lon"]]
    flown = burn_along(model, start.mass_kg, *track, own["altitude_ft"])
    assert own["fuel_kg"] == pytest.approx(flown["fuel_kg"], rel=1e-4)
    for other in (
        references(physics, callsign="X"),
        references(physics, EAST, WEST, callsign="ABC1"),
    ):
        assert all(len(points["lat"]) > 4 for points in other.values())


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        (OWN.format("best"), "called 'best'"),
        (OWN.format("").replace(",16,", ",x,"), "Line 3 of own"),
        (OWN.format("").replace("02T08:45", "02T06:11"), "too fast"),
        ("callsign,time,lat,lon\n", "no column for altitude"),
    ],
)
def test_an_unusable_table_of_references_is_refused(table, cause):
    with pytest.raises(InputError, match=cause):
        Physics.of({"references": [("own", table.encode())]}, {})


@pytest.mark.parametrize("settings", [{"load_factor": 82}, {"takeoff_mass_pct": 0.85}])
def test_a_share_is_not_mistaken_for_a_percentage(settings):
    with pytest.raises(InputError, match="cannot be"):
        Physics.of({}, settings)
