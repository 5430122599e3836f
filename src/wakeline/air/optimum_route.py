"""Bends a route towards tailwinds and away from dear zones, by dynamic programming.

Wind and unit rates are sampled once over a corridor along the great circle. The best way through
a coarse lattice over all of it is then refined in ever narrower ones.
"""

import math

import numpy as np

from wakeline.air.atmosphere import FOOT_M, between, cell
from wakeline.air.charges import NO_ZONE, Tariff, zone_at
from wakeline.air.fuel import bearing_of, degrees_of
from wakeline.air.optimum_path import distances_m
from wakeline.air.optimum_profile import over_ground_m_s
from wakeline.air.weather import Grids, weather_at
from wakeline.core.columns import Array
from wakeline.geo.sphere import EARTH_RADIUS_M
from wakeline.jit import inline, kernel

_LEGS, _STRIPS_PER_LEG = 24, 2
_STRIPS = _LEGS * _STRIPS_PER_LEG
_SIDE = 24  # lanes on each side of the great circle
_LANES = 2 * _SIDE + 1
_WIDTH, _WIDEST_RAD = 0.35, 0.35  # of one side: as a share of the length, and at most
_TAILWIND, _CROSSWIND, _RATE, _NARROWING = range(4)
_COARSE_LEGS, _SHARPEST_LANES = 3, 10  # in one step of the coarse lattice
_FINE_LANES = (1.0, 0.5, 0.5, 0.25, 0.25, 0.12, 0.12, 0.06, 0.03)
_WORTHWHILE = 2e-4


class Corridor:
    """The surroundings of `straight`, a reference along the great circle between two `ends`."""

    def __init__(
        self,
        ends: Array,
        straight: Array,
        departure_us: int,
        weather: tuple[Grids, int],
        charges: tuple[Tariff, int],
        found: Array,
    ) -> None:
        self._length = length = float(distances_m(ends)[1]) / EARTH_RADIUS_M
        self._start = ends[0]
        self._ahead = (ends[1] - math.cos(length) * ends[0]) / math.sin(length)
        self._left = np.cross(self._start, self._ahead)
        self._lane = min(_WIDTH * length, _WIDEST_RAD) / _SIDE

        along = length * (np.arange(_STRIPS) + 0.5) / _STRIPS
        at_km, flown_km = along * EARTH_RADIUS_M / 1000, straight["distance_km"]
        times_s = np.interp(at_km, flown_km, straight["time_s"])
        self._field = np.empty((_STRIPS, _LANES, 4))
        _sample(
            self._on_circle(along),
            self._on_circle(along + math.pi / 2),
            self._left,
            self._lane,
            departure_us + (times_s * 1e6).astype(np.int64),
            np.interp(at_km, flown_km, straight["altitude_ft"]) * FOOT_M,
            *weather,
            *charges,
            found,
            self._field,
        )

    def _on_circle(self, along: Array) -> Array:
        places: Array = np.outer(np.cos(along), self._start) + np.outer(np.sin(along), self._ahead)
        return places

    def best_turns(self, tas_m_s: float, per_second: float, per_euro: float) -> Array | None:
        """The route on which time and charges weigh least, unless that is the great circle."""
        strip_m, lane_m = EARTH_RADIUS_M * self._length / _STRIPS, EARTH_RADIUS_M * self._lane
        terms = np.array([strip_m, lane_m, tas_m_s, per_second, per_euro])
        scratch = np.empty((_LEGS + 1, _LANES)), np.empty((_LEGS + 1, _LANES), np.int64)

        def improve(lanes: Array, stride: int, step: float, side: int) -> float:
            return _improve(self._field, terms, lanes, stride, step, side, *scratch)

        near, far = np.zeros(_LEGS + 1), np.zeros(_LEGS + 1)
        straight = improve(near, 1, 0.0, 0)
        improve(far, _COARSE_LEGS, 1.0, _SIDE)
        tried = []
        for lanes in [near, far] if far.any() else [near]:
            # Long steps first: a gentle bend is too many small ones away.
            for step in _FINE_LANES[1:6:2]:
                improve(lanes, _COARSE_LEGS, step, 2)
            tried.append(([improve(lanes, 1, step, 2) for step in _FINE_LANES][-1], lanes))
        least, lanes = min(tried, key=lambda found: found[0])
        if not least < straight * (1 - _WORTHWHILE):
            return None
        across = (lanes * self._lane)[:, None]
        centre = self._on_circle(np.linspace(0, self._length, _LEGS + 1))
        turns: Array = np.cos(across) * centre + np.sin(across) * self._left
        return turns


@kernel
def _sample(
    centres: Array,
    headings: Array,
    left: Array,
    lane_rad: float,
    times_us: Array,
    altitudes_m: Array,
    grids: Grids,
    forecast: int,
    tariff: Tariff,
    period: int,
    found: Array,
    field: Array,
) -> None:
    for lane in range(_LANES):
        inward, outward = math.cos((lane - _SIDE) * lane_rad), math.sin((lane - _SIDE) * lane_rad)
        for at in range(_STRIPS):
            x = inward * centres[at, 0] + outward * left[0]
            y = inward * centres[at, 1] + outward * left[1]
            z = inward * centres[at, 2] + outward * left[2]
            lat, lon = degrees_of(x, y, z)
            east, north = bearing_of(x, y, z, headings[at, 0], headings[at, 1], headings[at, 2])
            if math.isnan(east):  # exactly over a pole
                east = north = 0.0
            u, v, _ = weather_at(grids, forecast, times_us[at], lat, lon, altitudes_m[at])
            zone = zone_at(tariff, lat, lon, NO_ZONE, found)
            field[at, lane, _TAILWIND] = u * east + v * north
            field[at, lane, _CROSSWIND] = v * east - u * north
            field[at, lane, _RATE] = 0.0 if zone == NO_ZONE else tariff.rates_eur_m[period, zone]
            field[at, lane, _NARROWING] = inward


@inline
def _weigh(field: Array, terms: Array, first: int, strips: int, a: float, b: float) -> float:
    """What it costs to go from lane `a` to lane `b` over some strips."""
    lane, on = cell((a + b) / 2 + _SIDE, _LANES)
    ahead_m = terms[0] * between(field[0, lane, _NARROWING], field[0, lane + 1, _NARROWING], on)
    aside_m = terms[1] * (b - a) / strips
    length_m = math.sqrt(ahead_m * ahead_m + aside_m * aside_m)
    ahead, aside, cost = ahead_m / length_m, aside_m / length_m, 0.0
    for strip in range(strips):
        lane, on = cell(between(a, b, (strip + 0.5) / strips) + _SIDE, _LANES)
        at = first + strip
        along = between(field[at, lane, _TAILWIND], field[at, lane + 1, _TAILWIND], on)
        across = between(field[at, lane, _CROSSWIND], field[at, lane + 1, _CROSSWIND], on)
        tail, cross = along * ahead + across * aside, across * ahead - along * aside
        cost += terms[3] / over_ground_m_s(terms[2], tail, cross)
        cost += terms[4] * between(field[at, lane, _RATE], field[at, lane + 1, _RATE], on)
    return cost * length_m


@kernel
def _improve(
    field: Array,
    terms: Array,
    lanes: Array,
    stride: int,
    step: float,
    side: int,
    costs: Array,
    came_from: Array,
) -> float:
    """Move every `stride`th turn by up to `side` steps, all at once, to where the route costs
    least. Returns that cost."""
    width, strips = 2 * side + 1, stride * _STRIPS_PER_LEG
    for choice in range(width):
        costs[0, choice] = 0.0 if choice == side else math.inf
    for turn in range(stride, _LEGS + 1, stride):
        before = turn - stride
        for choice in range(width):
            lane = lanes[turn] + (choice - side) * step
            costs[turn, choice], came_from[turn, choice] = math.inf, side
            if abs(lane) > _SIDE or (turn == _LEGS and choice != side):
                continue
            for last in range(max(choice - _SHARPEST_LANES, 0), width):
                if last <= choice + _SHARPEST_LANES and costs[before, last] < costs[turn, choice]:
                    from_lane = lanes[before] + (last - side) * step
                    cost = _weigh(field, terms, before * _STRIPS_PER_LEG, strips, from_lane, lane)
                    if costs[before, last] + cost < costs[turn, choice]:
                        costs[turn, choice] = costs[before, last] + cost
                        came_from[turn, choice] = last
    choice = side
    for turn in range(_LEGS, 0, -stride):
        choice = came_from[turn, choice]
        lanes[turn - stride] += (choice - side) * step
        for skipped in range(1, stride):
            lanes[turn - skipped] = between(lanes[turn], lanes[turn - stride], skipped / stride)
    return float(costs[_LEGS, side])
