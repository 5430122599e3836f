"""EUROCONTROL's achieved-distance method, one point at a time.

En route runs from the first crossing of the 40 NM circle round the origin to the last crossing of
that round the destination. Where an airport is not known, the end of what was seen stands in.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from wakeline.air.track_state import fields
from wakeline.core.columns import Array
from wakeline.geo.sphere import EARTH_RADIUS_M, NAUTICAL_MILE_M, arc_m, unit_vector
from wakeline.jit import inline, kernel

TERMINAL_KM = 40 * NAUTICAL_MILE_M / 1000
LEAST_KM = 5.0  # of achieved distance; over less, a ratio is noise
_HALVINGS = 24


class Spot(NamedTuple):
    """A point of a flight, with what has added up by then."""

    x: float
    y: float
    z: float
    km: float
    seconds: float
    altitude_ft: float
    height_ft_km: float  # the integral of altitude over distance
    bridged_km: float
    hole_km: float  # flown in holes and jumps, which count on neither side
    skipped_km: float  # achieved in them


SPOT_FIELDS = len(Spot._fields)
HOLE, SKIPPED = map(Spot._fields.index, ("hole_km", "skipped_km"))
PASSAGE = [
    *fields("i8", "has_origin has_destination has_left has_arrived"),
    *((name, "f8", (3,)) for name in ("origin", "destination")),
    *((name, "f8", (SPOT_FIELDS,)) for name in ("first", "entry", "exit", "now")),
]
"""The fields that a flight's record needs."""


@inline
def spot(p: Any, at: int = 0) -> Spot:
    return Spot(
        np.float64(p[at]), np.float64(p[at + 1]), np.float64(p[at + 2]), np.float64(p[at + 3]),
        np.float64(p[at + 4]), np.float64(p[at + 5]), np.float64(p[at + 6]), np.float64(p[at + 7]),
        np.float64(p[at + 8]), np.float64(p[at + 9]),
    )  # fmt: skip


@inline
def keep(point: Spot, place: Any, at: int = 0) -> None:
    for field in range(SPOT_FIELDS):
        place[at + field] = point[field]


@inline
def apart_km(a: Any, b: Any) -> float:
    """Between any two things that start with a unit vector."""
    return arc_m(a[0] - b[0], a[1] - b[1], a[2] - b[2]) / 1000


@inline
def within(a: Any, b: Any, km: float) -> bool:
    chord = 2 * math.sin(500 * km / EARTH_RADIUS_M)  # folded when compiled
    return bool((a[0] - b[0]) ** 2 + (a[1] - b[1]) ** 2 + (a[2] - b[2]) ** 2 <= chord * chord)


@inline
def along(a: Spot, b: Spot, share: float) -> tuple[float, float, float]:
    x, y, z = a.x + share * (b.x - a.x), a.y + share * (b.y - a.y), a.z + share * (b.z - a.z)
    length = math.sqrt(x * x + y * y + z * z)
    return x / length, y / length, z / length


@kernel
def crossing(a: Spot, b: Spot, centre: Any, km: float) -> Spot:
    """Where the great circle between two points, one on each side of a circle, crosses it."""
    low, high, starts_inside = 0.0, 1.0, within(a, centre, km)
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        if within(along(a, b, middle), centre, km) == starts_inside:
            low = middle
        else:
            high = middle
    x, y, z = along(a, b, low)
    s = apart_km(a, (x, y, z)) / max(apart_km(a, b), 1e-9)
    return Spot(
        x, y, z, a[3] + s * (b[3] - a[3]), a[4] + s * (b[4] - a[4]), a[5] + s * (b[5] - a[5]),
        a[6] + s * (b[6] - a[6]), a[7] + s * (b[7] - a[7]), a[8] + s * (b[8] - a[8]),
        a[9] + s * (b[9] - a[9]),
    )  # fmt: skip


@inline
def start_leaving(flight: Any, first: Spot) -> None:
    flight.has_left = not (flight.has_origin and within(first, flight.origin, TERMINAL_KM))
    keep(first, flight.entry)


@inline
def leave(flight: Any, a: Spot, b: Spot) -> bool:
    """Returns whether en route starts in this step."""
    if flight.has_left or within(b, flight.origin, TERMINAL_KM):
        return False
    keep(crossing(a, b, flight.origin, TERMINAL_KM), flight.entry)
    flight.has_left = True
    return True


@inline
def start_arriving(flight: Any, first: Spot) -> None:
    flight.has_arrived = flight.has_destination and within(first, flight.destination, TERMINAL_KM)
    keep(first, flight.exit)


@inline
def arrive(flight: Any, a: Spot, b: Spot) -> bool:
    """Returns whether en route ends in this step, for now: leaving the circle takes that back."""
    was_inside = flight.has_arrived
    flight.has_arrived = flight.has_destination and within(b, flight.destination, TERMINAL_KM)
    if was_inside or not flight.has_arrived:
        return False
    keep(crossing(a, b, flight.destination, TERMINAL_KM), flight.exit)
    return True


@inline
def achieved_km(flight: Any, n: Spot, x: Spot) -> float:
    """Of a portion entered at N and left at X: ((ND - XD) + (OX - ON)) / 2."""
    direct = 0.0 if flight.has_origin and flight.has_destination else apart_km(n, x)
    closer = further = direct
    if flight.has_destination:
        closer = apart_km(n, flight.destination) - apart_km(x, flight.destination)
    if flight.has_origin:
        further = apart_km(x, flight.origin) - apart_km(n, flight.origin)
    return (closer + further) / 2


@inline
def headway_km(flight: Any, a: Spot, b: Spot) -> float:
    """What one step adds to the achieved distance, as far as can be told before the end."""
    if flight.has_destination and flight.has_origin:
        return achieved_km(flight, a, b)
    if flight.has_destination:
        return apart_km(a, flight.destination) - apart_km(b, flight.destination)
    return apart_km(b, flight.entry) - apart_km(a, flight.entry)


@inline
def end_of_route(flight: Any) -> Spot:
    return spot(flight.exit) if flight.has_arrived else spot(flight.now)


@inline
def en_route_km(flight: Any) -> tuple[float, float]:
    """The distances flown and achieved so far, which are 0 before en route."""
    n, x = spot(flight.entry), end_of_route(flight)
    if not flight.has_left or x.km <= n.km:
        return 0.0, 0.0
    flown_km = x.km - n.km - (x.hole_km - n.hole_km)
    return flown_km, achieved_km(flight, n, x) - (x.skipped_km - n.skipped_km)


@inline
def excess_pct(actual: float, reference: float, least: float) -> float:
    return 100 * (actual / reference - 1) if reference >= least else math.nan


@inline
def aim(flight: Any, ends: Any) -> None:
    """`ends` are the origin's latitude and longitude, then the destination's; NaN if unknown."""
    flight.has_origin, flight.has_destination = not math.isnan(ends[0]), not math.isnan(ends[2])
    origin, destination = unit_vector(ends[0], ends[1]), unit_vector(ends[2], ends[3])
    for axis in range(3):
        flight.origin[axis], flight.destination[axis] = origin[axis], destination[axis]


_ROUTE = np.dtype(PASSAGE)


def measure_route(lats: Array, lons: Array, ends: Any) -> Array:
    """The en-route distances flown and achieved by each point of a whole route, in two rows."""
    found = np.zeros((2, len(lats)))
    points = np.array([lats, lons], np.float64)
    _measure_route(np.zeros(1, _ROUTE), points, np.array(ends, np.float64), found)
    return found


@kernel
def _measure_route(routes: Array, points: Array, ends: Array, found: Array) -> None:
    route = routes[0]
    aim(route, ends)
    for at in range(points.shape[1]):
        before, (x, y, z) = spot(route.now), unit_vector(points[0, at], points[1, at])
        km = before.km + apart_km(before, (x, y, z)) if at else 0.0
        here = Spot(x, y, z, km, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0)
        keep(here, route.now)
        if at:
            leave(route, before, here)
            arrive(route, before, here)
        else:
            start_leaving(route, here)
            start_arriving(route, here)
        found[0, at], found[1, at] = en_route_km(route)
