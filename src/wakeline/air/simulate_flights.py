"""Invents flights between European airports, each as filed and as flown."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from wakeline.air.airports import Airports
from wakeline.core.columns import Array
from wakeline.geo.sphere import EARTH_RADIUS_M, KNOT_M_S

_CODES = """
EGLL LTFM LFPG EHAM LEMD EDDF LEBL LIRF EGKK EDDM EIDW LPPT LFPO LEPA LOWW EGCC LSZH LGAV EKCH
EGSS LIMC ENGM EDDB ESSA EBBR LEMG EPWA EDDL LSGG LTAI EFHK LKPR LHBP LPPR LFMN EDDH EGPH LROP
LEAL LIPZ EDDK LFLL LFBO LIRN EPKK LYBE LBSF EVRA ENBR LMML LCLK BIKF GCLP LGTS LDZA EETN
"""  # roughly the busiest first
_TYPES = {"A320": 0.3, "B738": 0.3, "A319": 0.1, "A321": 0.12, "A20N": 0.1, "E190": 0.08}
_AIRLINES = [f"WK{letter}" for letter in "ABCDEFGHIJKL"]
_FIRST_ADDRESS = 0xD00000  # of a block that no state has
_SHORTEST_KM, _USUAL_KM, _FAR_KM = 300, 1200, 2500
_RUNWAY_KM, _DESCENT_FT_KM, _CLIMB_FT_KM, _LEVEL_OFF_FT = 1.5, 160, 170, 9000
_SPEEDS_KT = ([0, 1500, 10_000, 24_000, 30_000], [145, 180, 290, 410, 450])  # by height
_STEPS = np.linspace(0, 1, 14)  # of a climb, a cruise or a descent


class Profiles(NamedTuple):
    """A row of points for each flight. The first and the last stretch are on the runway."""

    seconds: Array
    """From the start of the take-off run."""
    vectors: Array
    altitude_ft: Array
    km: Array


@dataclass(frozen=True)
class Flights:
    addresses: list[str]
    callsigns: list[str]
    types: list[str]
    origins: list[str]
    destinations: list[str]
    filed: Profiles
    flown: Profiles
    departure_s: Array
    delay_s: Array


def degrees(vectors: Array) -> tuple[Array, Array]:
    x, y, z = np.moveaxis(vectors, -1, 0)
    return np.degrees(np.arctan2(z, np.hypot(x, y))), np.degrees(np.arctan2(y, x))


def _km(a: Array, b: Array) -> Array:
    km: Array = 2 * np.arcsin(np.linalg.norm(a - b, axis=-1) / 2) * EARTH_RADIUS_M / 1000
    return km


def invent(count: int, seconds: float, seed: int, at_once: bool) -> Flights:
    random = np.random.default_rng(seed)
    airports = [airport for airport in map(Airports.read().find, _CODES.split()) if airport]
    lat, lon = np.radians([(airport.lat, airport.lon) for airport in airports]).T
    places = np.column_stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)])
    elevations_ft = np.array([airport.elevation_ft for airport in airports])

    apart_km, traffic = _km(places[:, None], places), 1 / (8 + np.arange(len(airports)))
    reach_km = seconds / 3600 * 800
    if at_once:
        suitable = apart_km > np.clip(reach_km, _SHORTEST_KM, _FAR_KM)
    else:
        suitable = (apart_km > _SHORTEST_KM) & (apart_km < max(reach_km - 600, 2 * _SHORTEST_KM))
    weights = (np.outer(traffic, traffic) * np.exp(-apart_km / _USUAL_KM) * suitable).ravel()
    pairs = random.choice(len(weights), count, p=weights / weights.sum())
    ends = np.column_stack(np.divmod(pairs, len(airports)))

    # Three waves across the direct line make a route about 3% longer.
    bends = random.normal(0, [0.06, 0.03, 0.02], (count, 3)).clip(-0.15, 0.15)
    level_ft = np.minimum(random.integers(33, 39, count), 10 + apart_km.ravel()[pairs] // 25) * 1e3
    none = np.zeros(count)
    filed = _profiles(places[ends], elevations_ft[ends], 1.15 * bends, level_ft, none, none + 1)
    flown = _profiles(
        places[ends], elevations_ft[ends], bends * random.uniform(0.75, 1.15, (count, 1)),
        level_ft - 2000 * (random.random(count) < 0.3),
        random.uniform(5, 25, count) * (random.random(count) < 0.4),
        random.normal(1, 0.02, count),
    )  # fmt: skip
    spare_s = np.maximum(seconds - flown.seconds[:, -1], min(seconds / 4, 600))
    airlines = random.integers(0, len(_AIRLINES), count)
    numbers = [np.cumsum(airlines == airline) for airline in range(len(_AIRLINES))]
    return Flights(
        [f"{_FIRST_ADDRESS + flight:06X}" for flight in range(count)],
        [f"{_AIRLINES[own]}{numbers[own][flight]}" for flight, own in enumerate(airlines)],
        random.choice(list(_TYPES), count, p=list(_TYPES.values())).tolist(),
        [airports[end].code for end in ends[:, 0]],
        [airports[end].code for end in ends[:, 1]],
        filed,
        flown,
        none if at_once else random.uniform(0, spare_s),
        random.exponential(400, count).clip(0, 3000),
    )


def _profiles(
    ends: Array, elevations_ft: Array, bends: Array, level_ft: Array, held_km: Array, pace: Array
) -> Profiles:
    """`held_km` is how far each descent levels off."""
    start, end = ends[:, :1], ends[:, 1:]
    direct_km, top_ft = _km(start, end), level_ft[:, None]
    from_ft, to_ft = elevations_ft[:, :1], elevations_ft[:, 1:]

    climb_km = _RUNWAY_KM + (top_ft - from_ft) / _CLIMB_FT_KM * _STEPS**1.5
    climb_ft = top_ft - (top_ft - from_ft) * (1 - _STEPS**1.5) ** 1.5
    upper_ft = top_ft + (_LEVEL_OFF_FT - top_ft) * _STEPS[::2] / _STEPS[-2]
    lower_ft = _LEVEL_OFF_FT + (to_ft - _LEVEL_OFF_FT) * _STEPS[::2] / _STEPS[-2]
    descent_ft = np.hstack([upper_ft, lower_ft])
    descent_km = direct_km - _RUNWAY_KM - (descent_ft - to_ft) / _DESCENT_FT_KM
    descent_km[:, : upper_ft.shape[1]] -= 0.5 + held_km[:, None]
    cruise_km = climb_km[:, -1:] + (descent_km[:, :1] - climb_km[:, -1:]) * _STEPS[1:-1]
    along = np.hstack([0 * direct_km, climb_km, cruise_km, descent_km, direct_km]) / direct_km
    feet = np.hstack([from_ft, climb_ft, top_ft + 0 * cruise_km, descent_ft, to_ft])

    angle = 1000 * direct_km / EARTH_RADIUS_M
    waves = sum(bends[:, [wave]] * np.sin((wave + 1) * np.pi * along) for wave in range(3))
    vectors = (
        start * np.sin(angle * (1 - along))[..., None]
        + end * np.sin(angle * along)[..., None]
        + np.cross(start, end) * (angle * waves)[..., None]
    )
    vectors /= np.linalg.norm(vectors, axis=-1, keepdims=True)
    legs_km = _km(vectors[:, 1:], vectors[:, :-1])
    heights_ft = feet - (from_ft + (to_ft - from_ft) * along)
    speeds_kt = np.interp((heights_ft[:, 1:] + heights_ft[:, :-1]) / 2, *_SPEEDS_KT) * pace[:, None]
    speeds_kt[:, [0, -1]] /= 2
    legs_s = 1000 * legs_km / (speeds_kt * KNOT_M_S)
    seconds, km = (np.pad(np.cumsum(legs, axis=1), ((0, 0), (1, 0))) for legs in (legs_s, legs_km))
    return Profiles(seconds, vectors, feet, km)
