"""Level-offs in climb and descent, as EUROCONTROL's Performance Review Unit counts them."""

import math
from typing import Any

from wakeline.air.horizontal import Spot, crossing, within
from wakeline.air.track_state import fields
from wakeline.geo.sphere import NAUTICAL_MILE_M
from wakeline.jit import inline, kernel

_REACH_KM = 200 * NAUTICAL_MILE_M / 1000
_CLIMB_FROM_FT, _DESCENT_TO_FT = 3000.0, 1800.0  # above the airport
_WINDOW_S, _LEVEL_FT_S = 10.0, 300 / 60
_CRUISE_S, _CRUISE_SHARE = 300.0, 0.9
_SAME_LEVEL_FT = 100.0  # an altimeter wanders by this much
_STRETCHES = 24  # beyond that, those in the middle of the flight are forgotten

PHASE_COLUMNS = ("s", "km", "level_s", "level_km", "level_offs", "lowest_level_ft")
LEVEL_S = PHASE_COLUMNS.index("level_s")
LEVELS = [
    *fields("i8", "stretches is_level climb_over descending"),
    *fields("f8", "window_s window_km window_ft origin_ft destination_ft"),
    # The bottom and top of the climb, and the top and bottom of the descent.
    *((name, "f8", (3,)) for name in ("climb_from", "climb_to", "descent_from", "descent_to")),
    *((name, "f4", (_STRETCHES,)) for name in ("from_s", "to_s", "from_km", "to_km", "level_ft")),
    *((name, "f4", (len(PHASE_COLUMNS),)) for name in ("climb", "descent")),
]
_S, _KM, _FT = range(3)


@inline
def _note(place: Any, a: Spot, b: Spot, altitude_ft: float) -> None:
    """Where a step passes an altitude, or else its end."""
    passes = min(a.altitude_ft, b.altitude_ft) < altitude_ft < max(a.altitude_ft, b.altitude_ft)
    share = (altitude_ft - a.altitude_ft) / (b.altitude_ft - a.altitude_ft) if passes else 1.0
    place[_S], place[_KM] = (
        a.seconds + share * (b.seconds - a.seconds),
        a.km + share * (b.km - a.km),
    )
    place[_FT] = altitude_ft


@inline
def start_climb(flight: Any, first: Spot) -> None:
    flight.climb_over = not (flight.has_origin and within(first, flight.origin, _REACH_KM))
    flight.climb_from[_S], flight.climb_to[_FT] = math.nan, -math.inf


@inline
def climb(flight: Any, a: Spot, b: Spot) -> None:
    if flight.climb_over:
        return
    if not within(b, flight.origin, _REACH_KM):
        b, flight.climb_over = crossing(a, b, flight.origin, _REACH_KM), True
    floor_ft = flight.origin_ft + _CLIMB_FROM_FT
    if math.isnan(flight.climb_from[_S]) and b.altitude_ft >= floor_ft:
        _note(flight.climb_from, a, a if a.altitude_ft >= floor_ft else b, floor_ft)
    if b.altitude_ft > flight.climb_to[_FT] + _SAME_LEVEL_FT:
        _note(flight.climb_to, b, b, b.altitude_ft)


@inline
def descend(flight: Any, a: Spot, b: Spot) -> None:
    was_inside = flight.descending
    flight.descending = flight.has_destination and within(b, flight.destination, _REACH_KM)
    if not flight.descending:
        return
    if not was_inside:
        if not within(a, flight.destination, _REACH_KM):
            a = crossing(a, b, flight.destination, _REACH_KM)
        _note(flight.descent_from, a, a, a.altitude_ft)
        _note(flight.descent_to, a, a, a.altitude_ft)
    if not b.altitude_ft < flight.descent_from[_FT] - _SAME_LEVEL_FT:
        top_ft = flight.descent_from[_FT]
        _note(flight.descent_from, b, b, top_ft if top_ft > b.altitude_ft else b.altitude_ft)
    floor_ft = flight.destination_ft + _DESCENT_TO_FT
    if max(a.altitude_ft, b.altitude_ft) > floor_ft:
        _note(flight.descent_to, a, b, floor_ft)


@inline
def watch_level(flight: Any, here: Spot, after_gap: bool) -> None:
    """Given a point with an altitude of its own. Across a gap, only the same level is level."""
    seconds = here.seconds - flight.window_s
    if seconds < _WINDOW_S and not math.isnan(flight.window_ft):
        return
    leeway_ft = _SAME_LEVEL_FT if after_gap else _LEVEL_FT_S * seconds
    is_level = abs(here.altitude_ft - flight.window_ft) <= leeway_ft
    if is_level:
        if not flight.is_level:
            if flight.stretches == _STRETCHES:
                for at in range(_STRETCHES // 2, _STRETCHES - 1):
                    flight.from_s[at], flight.to_s[at] = flight.from_s[at + 1], flight.to_s[at + 1]
                    flight.from_km[at] = flight.from_km[at + 1]
                    flight.to_km[at] = flight.to_km[at + 1]
                    flight.level_ft[at] = flight.level_ft[at + 1]
            flight.stretches = min(flight.stretches + 1, _STRETCHES)
            flight.from_s[flight.stretches - 1] = flight.window_s
            flight.from_km[flight.stretches - 1] = flight.window_km
        last = flight.stretches - 1
        flight.to_s[last], flight.to_km[last] = here.seconds, here.km
        flight.level_ft[last] = flight.window_ft if flight.is_level else here.altitude_ft
    flight.is_level = is_level
    flight.window_s, flight.window_km, flight.window_ft = here.seconds, here.km, here.altitude_ft
    count_level_offs(flight)


@kernel
def count_level_offs(flight: Any) -> None:
    """Bring `climb` and `descent` up to date. A phase that was not seen is NaN."""
    top_s, top_km = flight.climb_to[_S], flight.climb_to[_KM]
    for at in range(flight.stretches):
        if _is_cruise(flight, at, flight.climb_to[_FT]) and flight.from_s[at] < top_s:
            top_s, top_km = flight.from_s[at], flight.from_km[at]
    bottom = flight.climb_from
    _count(flight, flight.climb, bottom[_S], bottom[_KM], top_s, top_km, bottom[_FT])

    top_s, top_km = (
        flight.descent_from[_S] if flight.descending else math.nan,
        flight.descent_from[_KM],
    )
    for at in range(flight.stretches):
        if _is_cruise(flight, at, flight.descent_from[_FT]) and flight.to_s[at] > top_s:
            top_s, top_km = flight.to_s[at], flight.to_km[at]
    floor_ft, bottom = flight.destination_ft + _DESCENT_TO_FT, flight.descent_to
    _count(flight, flight.descent, top_s, top_km, bottom[_S], bottom[_KM], floor_ft)


@inline
def _is_cruise(flight: Any, at: int, top_ft: float) -> bool:
    is_long = flight.to_s[at] - flight.from_s[at] > _CRUISE_S
    return bool(is_long and flight.level_ft[at] >= _CRUISE_SHARE * top_ft)


@inline
def _count(
    flight: Any,
    phase: Any,
    from_s: float,
    from_km: float,
    to_s: float,
    to_km: float,
    floor_ft: float,
) -> None:
    level_s = level_km = 0.0
    count, lowest_ft = 0, math.inf
    for at in range(flight.stretches):
        seconds = min(flight.to_s[at], to_s) - max(flight.from_s[at], from_s)
        # A window that only overlaps the top of the phase is the cruise's.
        if seconds >= _WINDOW_S - 0.5 and flight.level_ft[at] >= floor_ft:
            level_s, count = level_s + seconds, count + 1
            level_km += min(flight.to_km[at], to_km) - max(flight.from_km[at], from_km)
            lowest_ft = min(lowest_ft, flight.level_ft[at])
    known = 0.0 * (from_s + to_s)  # NaN if either is
    phase[0], phase[1] = known + max(to_s - from_s, 0.0), known + max(to_km - from_km, 0.0)
    phase[2], phase[3], phase[4] = known + level_s, known + level_km, known + count
    phase[5] = known + lowest_ft if count else math.nan
