import numpy as np
import pyarrow.csv
import pytest

from tests.air.flying import KM_PER_DEGREE, burn_along
from tests.air.grib_files import grib, micros, standard_k
from wakeline.air.references import Physics, Place
from wakeline.air.weather import Weather

RUN = "2024-03-01T06:00"
DEGREES_PER_KT_S = 1.852 / 3600 / KM_PER_DEGREE


@pytest.fixture(scope="module")
def physics():
    return Physics.of({}, {})


@pytest.fixture(scope="module")
def a320(physics):
    return physics.performance.models[physics.performance.find("A320").index]


def hop(seconds):
    """Longitude, altitude and speed of an hour's flight: up for 20 minutes, level, and down."""
    every = np.arange(3601)
    speeds = np.interp(every, [0, 1200, 2400, 3600], [200, 440, 440, 200])
    altitudes = np.interp(seconds, [0, 1200, 2400, 3600], [0, 30_000, 30_000, 0])
    lon = np.cumsum(speeds) * DEGREES_PER_KT_S
    return np.interp(seconds, every, lon), altitudes, np.interp(seconds, every, speeds)


def test_the_recorded_a320_burns_within_3_pct_from_surveillance_alone(physics, a320, real_data):
    record = pyarrow.csv.read_csv(real_data / "air/fuel/a320_fdr_20110723.csv.gz")
    seconds, altitude_ft, speed_kt, flow_kg_h = (
        record[name].to_numpy() for name in ("timestamp", "altitude", "groundspeed", "fuelflow")
    )
    lon = np.cumsum(speed_kt) * DEGREES_PER_KT_S
    start = physics.depart(physics.performance.find("A320"), 0, Place(0, 0), Place(0, lon[-1]))
    states = burn_along(a320, start.mass_kg, seconds / 1000, 0, lon, altitude_ft, speed_kt)
    assert states["fuel_kg"][-1] == pytest.approx(8477, rel=0.03)
    assert np.corrcoef(states["flow_kg_s"][1:], flow_kg_h[1:])[0, 1] > 0.9
    assert states["mass_kg"] + states["fuel_kg"] == pytest.approx(start.mass_kg)


def test_a_flight_burns_what_openap_gives_second_by_second(a320):
    from openap import FuelFlow

    seconds = np.arange(3601)
    lon, ft, kt = hop(seconds)
    states = burn_along(a320, 65_000, seconds, 0, lon, ft, kt)
    rates = 60 * np.gradient(ft), np.gradient(kt) * 1852 / 3600
    expected = FuelFlow("A320").enroute(states["mass_kg"], kt, ft, *rates).sum()
    assert states["fuel_kg"][-1] == pytest.approx(expected, rel=0.005)


@pytest.mark.parametrize("reported", [True, False])
@pytest.mark.parametrize("interval_s", [1, 5, 60, 400])
def test_neither_the_interval_nor_the_usual_noise_matters_much(a320, interval_s, reported):
    exact = burn_along(a320, 65_000, np.arange(3601), 0, *hop(np.arange(3601)))["fuel_kg"][-1]
    seconds = np.arange(0, 3601, interval_s)
    lon, ft, kt = hop(seconds + np.random.default_rng(3).uniform(-0.4, 0.4, len(seconds)))
    speeds = kt.round() if reported else np.nan
    states = burn_along(a320, 65_000, seconds, 0, lon, (ft / 25).round() * 25, speeds)
    assert states["fuel_kg"][-1] == pytest.approx(exact, rel=0.005 if reported else 0.03)


def test_a_gap_that_ends_at_the_gate_burns_nothing_and_one_spent_holding_does(a320):
    lon = [0, 0.03, 0.05]
    taxied = burn_along(a320, 60_000, [0, 40, 640], 0, lon, [500, 0, np.nan], [150, 140, np.nan])
    assert taxied["fuel_kg"][2] == taxied["fuel_kg"][1] > 0
    held = burn_along(a320, 60_000, [0, 600], 0, [0, 0.02], 8000, 235)
    seen = burn_along(a320, 60_000, [0, 600], 0, [0, 600 * 235 * DEGREES_PER_KT_S], 8000, 235)
    assert held["fuel_kg"][1] == pytest.approx(seen["fuel_kg"][1], rel=0.03)


def test_speeds_that_the_positions_belie_are_not_believed(a320):
    seconds = np.arange(0, 1800, 5)
    lon, spoofed = 440 * seconds * DEGREES_PER_KT_S, np.where(seconds % 400 < 200, 440, 60)
    true, found = (burn_along(a320, 65_000, seconds, 0, lon, 35_000, v) for v in (440, spoofed))
    assert found["fuel_kg"][-1] == pytest.approx(true["fuel_kg"][-1], rel=1e-3)


@pytest.mark.parametrize(
    ("east", "north", "tas_kt"), [(1, 0, 340), (-1, 0, 460), (0, 1, np.hypot(400, 60))]
)
def test_airspeed_is_ground_speed_less_the_wind(a320, east, north, tas_kt):
    weather = Weather([("f", grib(RUN, [0], (20, -20, -20, 20), 10, u=60 * 1852 / 3600))])
    seconds = np.arange(0, 600, 10)
    away = 400 * seconds * DEGREES_PER_KT_S
    track = seconds, north * away, east * away, 30_000, 400
    windy = burn_along(a320, 65_000, *track, weather, micros(RUN))
    assert windy["tas_kt"][1:] == pytest.approx(tas_kt, abs=0.1)
    still = burn_along(a320, 65_000, seconds, 0, away * tas_kt / 400, 30_000, tas_kt)
    assert windy["fuel_kg"][-1] == pytest.approx(still["fuel_kg"][-1], rel=1e-3)


def test_drag_goes_by_mach_number_whatever_the_temperature(a320):
    def warmer(hour, hpa, lat, lon):
        return 1.1 * standard_k(hpa)

    weather = Weather([("f", grib(RUN, [0], (20, -20, -20, 20), 10, t=warmer))])
    flows = [
        burn_along(a320, 65_000, [0, 60], 0, [0, 60 * kt * DEGREES_PER_KT_S], 20_000, kt, air)
        for kt, air in ((400, None), (400 * 1.1**0.5, weather))
    ]
    assert flows[1]["flow_kg_s"][1] == pytest.approx(flows[0]["flow_kg_s"][1], rel=1e-3)


def test_no_track_makes_fuel_negative_or_unknown(a320):
    random = np.random.default_rng(4)
    seconds = np.cumsum(random.choice([0, 0.001, 1, 30, 5000], 2000))
    lat, lon = random.choice([-90, 0, 0.01, 90], 2000), random.choice([-180, 0, 180], 2000)
    ft, kt = random.choice([np.nan, -1500, 0, 90_000], 2000), random.choice([np.nan, 0, 4e3], 2000)
    ft[:3] = np.nan
    weather = Weather([("f", grib(RUN, [0], levels=[250], u=30))])
    states = burn_along(a320, 65_000, seconds, lat, lon, ft, kt, weather)
    assert (np.diff(states["fuel_kg"]) >= 0).all() and states["fuel_kg"][-1] > 0
    assert states["mass_kg"].min() == a320["empty_kg"]


@pytest.mark.parametrize("name", ["A320", "B738", "E190", "A333", "B77W"])
def test_the_estimated_mass_lands_with_its_load_and_a_reserve(physics, name):
    aircraft = physics.performance.find(name)
    model = physics.performance.models[aircraft.index]
    for degrees in (5, 25):
        start = physics.depart(aircraft, 0, Place(0, 0), Place(0, degrees))
        landing_kg = start.mass_kg - physics.references(start)["geodesic", False]["fuel_kg"][-1]
        reserve_kg = landing_kg - model["empty_kg"] - 0.82 * model["payload_kg"]
        assert 0.01 < reserve_kg / aircraft.mtow_kg < 0.05
    assert physics.depart(aircraft, 0, Place(0, 0), Place(0, 170)).mass_kg == aircraft.mtow_kg
