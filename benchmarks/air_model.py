"""The air pipeline's physics: python -m benchmarks.air_model [DATA]

DATA is the folder of real air data, for a forecast and charging zones. Where opentop is
installed, it solves the first trip too.
"""

import sys
import time
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from wakeline.air.airports import Airports
from wakeline.air.references import Physics, Place, Route

# With the kg of fuel that opentop 2.7.0 finds from 85% of MTOW in still air.
TRIPS = [
    ("A320", "LFPO", "LFBO", 2316),
    ("A320", "LEMD", "EGLL", 4427),
    ("B738", "EDDB", "LEMD", 6186),
    ("A320", "EHAM", "LGAV", 7304),
    ("B77W", "EGLL", "WSSS", None),
]
_FILES = {"weather": "weather/*.grib2", "charges": "charges/*.are", "rates": "charges/*.ur"}
_ROUNDS, _WAYPOINTS = 20, 40


def _cpu_ms(work):
    work()
    start = time.process_time()
    for _ in range(_ROUNDS):
        work()
    return 1000 * (time.process_time() - start) / _ROUNDS


def _zigzag(origin, destination):
    lat, lon = np.linspace(origin[:2], destination[:2], _WAYPOINTS).T
    lat[1:-1] += np.random.default_rng(0).normal(0, 0.03, _WAYPOINTS - 2)
    return Route(lat, lon, np.full(_WAYPOINTS, 33_000.0))


def main(data=Path(__file__).parents[2] / "shared/data/air"):
    reference = {
        role: [(path.name, path.read_bytes()) for path in data.glob(pattern)]
        for role, pattern in _FILES.items()
    }
    plain, full = (Physics.of(files, {"takeoff_mass_pct": 85}) for files in ({}, reference))
    airports = Airports.read([])
    print("Trip             min fuel kg  to opentop  ms, plain  ms, with plan, weather, charges")
    for name, *codes, peer_kg in TRIPS:
        ends = [Place(airport.lat, airport.lon) for airport in map(airports.find, codes)]
        start = plain.depart(plain.performance.find(name), 0, *ends)
        fuel_kg = plain.references(start)["min_fuel", False]["fuel_kg"][-1]
        apart = f"{fuel_kg / peer_kg - 1:+.1%}" if peer_kg else ""
        windy, route = replace(start, forecast=0), _zigzag(*ends)
        plain_ms = _cpu_ms(lambda start=start: plain.references(start))
        full_ms = np.nan
        if reference["weather"]:
            full_ms = _cpu_ms(lambda windy=windy, route=route: full.references(windy, route))
        trip = f"{name} {'-'.join(codes)}"
        print(f"{trip} {fuel_kg:13,.0f} {apart:>11} {plain_ms:10.1f} {full_ms:10.1f}")
    if find_spec("opentop"):
        import opentop

        began = time.process_time()
        mass = opentop.CompleteFlight(*TRIPS[0][:3], m0=0.85).trajectory(objective="fuel")["mass"]
        took_s = time.process_time() - began
        print(f"opentop, first trip: {mass.iloc[0] - mass.iloc[-1]:,.0f} kg in {took_s:.1f} CPU s")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
