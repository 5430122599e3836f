"""The efficiency stage's kernel: reconstructs each flight and compares it with its references."""

import math
from typing import Any, NamedTuple

import numpy as np

from wakeline.air import curves, levels
from wakeline.air import horizontal as hz
from wakeline.air.charges import TOLL, Tariff, end_toll, start_toll, toll_step
from wakeline.air.curves import CHARGES, COST, FUEL, KM, WEIGHED
from wakeline.air.flight_topics import INDICATORS, PHASES, STATE, TOTALS
from wakeline.air.fuel import (
    BURN,
    CO2_PER_FUEL,
    Prices,
    burn_step,
    cost_eur,
    degrees_of,
    start_burn,
)
from wakeline.air.horizontal import Spot, excess_pct, keep, spot
from wakeline.air.track_state import fields
from wakeline.air.weather import Grids
from wakeline.core.columns import SECOND_US, Array
from wakeline.geo.sphere import unit_vector
from wakeline.jit import inline, kernel

# The last few hundred kilometres are kept, since a destination may be learnt only on landing.
_CRUMBS, _CRUMB_KM = 25, 16.0
_LEAST_FUEL_KM = 20.0  # over less, the ratio of two climbs is noise
_READING = len(curves.VALUES)

# What a match tells the kernel. `ends` is the latitude and longitude of each airport.
_TOLD = [
    *fields("i8", "type_word model forecast forecast_us period departure_us match"),
    *fields("f8", "mass_kg weight kep_pct"),
    ("ends", "f8", (4,)),
    *fields("?", "from_departure departure_seen standard_atmosphere nearest_rates"),
]
MATCH = np.dtype(
    [
        *_TOLD,
        *fields("?", "has_references is_over closes"),
        *fields("f8", "origin_ft destination_ft"),
        *fields("i8", "turn time slot"),
        ("edges", "i8", (curves.CURVES + 1,)),
    ],
    align=True,
)
FLIGHT = np.dtype(
    [
        *fields("i8", "known positions start_us end_us burn_us parent_first parent_last turn"),
        *fields("f8", "lat lon speed_kt charges_eur"),
        *hz.PASSAGE,
        *_TOLD,
        *((name, "i4", (curves.CURVES + 1,)) for name in ("edges", "segments")),
        *((name, "f8", (_READING,)) for name in ("best_at_entry", "best_at_exit")),
        ("burn", BURN),
        ("toll", TOLL),
        *levels.LEVELS,
        ("crumbs_dropped", "i8"),
        ("crumb_km", "f8"),
        ("crumbs", "f4", (_CRUMBS * hz.SPOT_FIELDS,)),
    ],
    align=True,
)
_LINEAGE = fields("i8", "parent_first parent_last match")
ROW = np.dtype(
    [
        *_LINEAGE,
        *fields("f4", f"{INDICATORS} {STATE}"),
        *fields("?", "partial standard_atmosphere nearest_rates"),
    ],
    align=True,
)
SUMMARY = np.dtype(
    [
        *_LINEAGE,
        *fields("i8", "start_time end_time positions"),
        *fields("f8", f"{INDICATORS} {TOTALS}"),
        ("phases", "f8", (len(PHASES),)),
        *fields("?", "arrival_seen complete"),
    ],
    align=True,
)


class World(NamedTuple):
    models: Array
    grids: Grids
    tariff: Tariff
    prices: Prices
    nodes: Array
    found: Array
    """Scratch, for zones."""
    readings: Array
    """Scratch: each curve's values beside the aircraft."""


@inline
def _is_charged(world: World) -> bool:
    return bool(world.tariff.rates_eur_m.shape[1])


@kernel
def _read_best(flight: Any, nodes: Array) -> None:
    """The minimum-fuel trajectory where en route starts and ends."""
    curves.read(nodes, flight, curves.MIN_FUEL, spot(flight.entry), flight.best_at_entry, 0)
    curves.read(nodes, flight, curves.MIN_FUEL, spot(flight.exit), flight.best_at_exit, 0)


@inline
def _advance(flight: Any, positions: Any, row: int, world: World) -> None:
    integers, degrees, measures, flags = positions
    time_us, lat, lon = integers[1][row], degrees[0][row], degrees[1][row]
    own_ft, speed_kt = np.float64(measures[0][row]), np.float64(measures[1][row])
    km, is_seen = np.float64(measures[2][row]), not (flags[0][row] or flags[1][row])
    x, y, z = unit_vector(lat, lon)
    before = spot(flight.now)
    if flight.positions:
        step_km, altitude_ft = km - before.km, before.altitude_ft if math.isnan(own_ft) else own_ft
        mean_ft = (
            altitude_ft
            if math.isnan(before.altitude_ft)
            else (altitude_ft + before.altitude_ft) / 2
        )
        here = Spot(
            x, y, z, km, (time_us - flight.start_us) / SECOND_US, altitude_ft,
            before.height_ft_km + (0.0 if math.isnan(mean_ft) else step_km * mean_ft),
            before.bridged_km + step_km * flags[0][row], before.skipped_km,
        )  # fmt: skip
    else:
        before = here = Spot(x, y, z, km, 0.0, own_ft, 0.0, 0.0, 0.0)
        flight.known, flight.start_us, flight.parent_first = 1, time_us, integers[2][row]
        flight.model, flight.window_ft, flight.crumb_km = -1, math.nan, -math.inf
        keep(here, flight.first)
        hz.start_leaving(flight, here)
        levels.start_climb(flight, here)
    if flags[1][row] and flight.positions:  # neither distance counts, and no fuel for the leap
        skipped_km = here.skipped_km + hz.achieved_km(flight, before, here)
        here = Spot(x, y, z, km, here[4], here[5], here[6], here[7], skipped_km)
        flight.burn.x, flight.burn.y, flight.burn.z = x, y, z
    keep(here, flight.now)
    flight.positions, flight.end_us, flight.parent_last = (
        flight.positions + 1,
        time_us,
        integers[2][row],
    )
    flight.lat, flight.lon, flight.speed_kt = lat, lon, speed_kt
    if km - flight.crumb_km >= _CRUMB_KM:
        keep(here, flight.crumbs, flight.crumbs_dropped % _CRUMBS * hz.SPOT_FIELDS)
        flight.crumbs_dropped, flight.crumb_km = flight.crumbs_dropped + 1, km

    if hz.leave(flight, before, here) | hz.arrive(flight, before, here):
        _read_best(flight, world.nodes)
    levels.climb(flight, before, here)
    levels.descend(flight, before, here)
    if not math.isnan(own_ft) and levels.watch_level(flight, here, is_seen or own_ft == before[5]):
        levels.count_level_offs(flight)
    if flight.model >= 0:
        model = world.models[flight.model]
        burn_step(
            model, world.grids, flight.forecast, flight.burn, time_us, lat, lon, own_ft, speed_kt
        )
        if _is_charged(world) and not math.isnan(flight.charges_eur):
            owed = toll_step(world.tariff, flight.period, flight.toll, lat, lon, world.found)
            flight.charges_eur = flight.weight * owed


@inline
def _same(a: float, b: float) -> bool:
    return a == b or (math.isnan(a) and math.isnan(b))


@kernel
def _retrace(flight: Any, new_origin: bool, new_destination: bool) -> None:
    """Go over the crumbs again, now that an airport is known."""
    oldest, first = max(flight.crumbs_dropped - _CRUMBS, 0), spot(flight.first)
    before = spot(flight.crumbs, oldest % _CRUMBS * hz.SPOT_FIELDS) if oldest else first
    if new_origin and not oldest:
        hz.start_leaving(flight, first)
        levels.start_climb(flight, first)
    if new_destination:
        hz.start_arriving(flight, before)
        flight.descending = False
    for crumb in range(oldest + 1, flight.crumbs_dropped + 1):
        is_crumb = crumb < flight.crumbs_dropped
        here = (
            spot(flight.crumbs, crumb % _CRUMBS * hz.SPOT_FIELDS) if is_crumb else spot(flight.now)
        )
        if new_origin and not oldest:
            hz.leave(flight, before, here)
            levels.climb(flight, before, here)
        if new_destination:
            hz.arrive(flight, before, here)
            levels.descend(flight, before, here)
        before = here
    levels.count_level_offs(flight)


@inline
def _start_engines(flight: Any, world: World) -> None:
    """References start at the airport, so a flight seen a little later is flown from there."""
    here, model = spot(flight.now), world.models[flight.model]
    lat, lon, altitude_ft, speed_kt = flight.lat, flight.lon, here.altitude_ft, flight.speed_kt
    flight.burn_us = flight.end_us
    if flight.from_departure:
        height_ft = (
            here.altitude_ft - flight.origin_ft if here.altitude_ft > flight.origin_ft else 0.0
        )
        # A climb gains speed with height, and some 3,000 ft a minute at best.
        seconds = max(
            hz.apart_km(here, flight.origin) / (0.08 + 3e-6 * height_ft), height_ft / 50, 1.0
        )
        flight.burn_us -= np.int64(max(seconds, here.seconds) * SECOND_US)
        lat, lon, altitude_ft, speed_kt = (
            flight.ends[0],
            flight.ends[1],
            flight.origin_ft,
            np.float64(model.slow_kt),
        )
    start_burn(flight.burn, flight.mass_kg, flight.burn_us, lat, lon, altitude_ft, speed_kt)
    burn_step(
        model, world.grids, flight.forecast, flight.burn, flight.end_us, flight.lat, flight.lon,
        here.altitude_ft, flight.speed_kt,
    )  # fmt: skip
    flight.charges_eur = 0.0
    if _is_charged(world):
        start_toll(world.tariff, flight.toll, lat, lon, flight.from_departure, world.found)
        owed = toll_step(
            world.tariff, flight.period, flight.toll, flight.lat, flight.lon, world.found
        )
        flight.charges_eur = flight.weight * owed


@kernel
def _apply(flight: Any, match: Any, world: World) -> None:
    new_origin = flight.positions == 1 or not _same(flight.ends[0], match.ends[0])
    new_destination = flight.positions == 1 or not _same(flight.ends[2], match.ends[2])
    starts = match.model >= 0 and (
        flight.model < 0
        or (flight.type_word, flight.mass_kg) != (match.type_word, match.mass_kg)
        or (match.from_departure and (new_origin or not flight.from_departure))
    )
    if starts or match.model < 0 or flight.forecast_us != match.forecast_us:
        flight.type_word, flight.model, flight.mass_kg = match.type_word, match.model, match.mass_kg
        flight.forecast, flight.forecast_us = match.forecast, match.forecast_us
        flight.period, flight.departure_us = match.period, match.departure_us
    flight.match, flight.weight, flight.kep_pct = match.match, match.weight, match.kep_pct
    flight.from_departure, flight.departure_seen = match.from_departure, match.departure_seen
    flight.standard_atmosphere, flight.nearest_rates = (
        match.standard_atmosphere,
        match.nearest_rates,
    )
    flight.origin_ft, flight.destination_ft = match.origin_ft, match.destination_ft
    for at in range(4):
        flight.ends[at] = match.ends[at]
    if new_origin or new_destination:
        hz.aim(flight, match.ends)
        _retrace(flight, new_origin, new_destination)
    if match.edges[0] >= 0 or not match.has_references:
        for kind in range(curves.CURVES + 1):
            flight.edges[kind], flight.segments[kind] = max(match.edges[kind], 0), 0
    _read_best(flight, world.nodes)
    if starts:
        _start_engines(flight, world)


@inline
def _compare(flight: Any, row: Any, world: World, charges_eur: float, has_landed: bool) -> Any:
    """Write the indicators. Returns the mean en-route altitudes, flown and of minimum fuel."""
    here, ref = spot(flight.now), world.readings
    row.parent_first, row.parent_last, row.match = (
        flight.parent_first,
        flight.parent_last,
        flight.match,
    )
    row.flown_km, row.achieved_km = flown_km, achieved_km = hz.en_route_km(flight)
    row.kea_pct, row.kep_pct = excess_pct(flown_km, achieved_km, hz.LEAST_KM), flight.kep_pct
    fuel_kg = flight.burn.fuel_kg if flight.model >= 0 else math.nan
    cost = cost_eur(
        world.prices, fuel_kg, (flight.end_us - flight.burn_us) / SECOND_US, charges_eur
    )
    row.fuel_kg, row.co2_kg, row.cost_eur = fuel_kg, CO2_PER_FUEL * fuel_kg, cost
    for kind in range(curves.CURVES):
        at = kind * _READING
        curves.read(world.nodes, flight, kind, here, ref, at)
        if has_landed and flight.edges[kind + 1] > flight.edges[kind]:  # its whole bill is due
            ref[at + COST] += (
                world.nodes[flight.edges[kind + 1] - 1].values[CHARGES] - ref[at + CHARGES]
            )
    geodesic, plan, best = (
        curves.GEODESIC * _READING,
        curves.PLAN * _READING,
        curves.MIN_FUEL * _READING,
    )
    least = 1.0 if ref[geodesic + KM] >= _LEAST_FUEL_KM else math.inf
    row.fea_pct = excess_pct(fuel_kg, ref[geodesic + FUEL], least)
    row.fep_pct = excess_pct(ref[plan + FUEL], ref[geodesic + FUEL], least)
    row.fea_fw_pct = excess_pct(fuel_kg, ref[best + FUEL], least)
    row.fea_user_pct = excess_pct(fuel_kg, ref[curves.USER * _READING + FUEL], least)
    row.cea_pct = excess_pct(cost, ref[curves.MIN_COST * _READING + COST], least)
    row.cea_cw2_pct = excess_pct(cost, ref[curves.MIN_COST_FILED * _READING + COST], least)
    row.cea_user_pct = excess_pct(cost, ref[curves.USER * _READING + COST], least)
    if not (flight.has_arrived or math.isnan(ref[plan + KM])):
        row.kep_pct = excess_pct(ref[plan + KM], ref[plan + WEIGHED], hz.LEAST_KM)

    best_km, best_weighed = ref[best + KM], ref[best + WEIGHED]
    if flight.has_arrived:
        best_km, best_weighed = flight.best_at_exit[KM], flight.best_at_exit[WEIGHED]
    best_km -= flight.best_at_entry[KM]
    weighed = hz.end_of_route(flight).height_ft_km - spot(flight.entry).height_ft_km
    mean_ft = weighed / flown_km if flown_km >= hz.LEAST_KM and weighed > 0 else math.nan
    best_ft = (
        (best_weighed - flight.best_at_entry[WEIGHED]) / best_km
        if best_km >= hz.LEAST_KM
        else math.nan
    )
    row.vea_pct = excess_pct(mean_ft, best_ft, 1.0)
    return mean_ft, best_ft


@kernel
def _write_row(flight: Any, row: Any, world: World) -> None:
    _compare(flight, row, world, flight.charges_eur, False)
    burn, known = flight.burn, 1.0 if flight.model >= 0 else math.nan
    row.tas_kt, row.mass_kg = known * burn.tas_kt, known * burn.mass_kg
    row.fuel_flow_kg_h = known * 3600 * burn.flow_kg_s
    row.climb_level_s, row.descent_level_s = flight.climb[2], flight.descent[2]
    row.partial = not flight.departure_seen
    row.standard_atmosphere, row.nearest_rates = flight.standard_atmosphere, flight.nearest_rates


@kernel
def _summarise(flight: Any, is_over: bool, row: Any, world: World, spare: Any) -> None:
    row.arrival_seen = is_over and flight.has_arrived
    row.complete = row.arrival_seen and flight.departure_seen
    charges_eur, is_charged = flight.charges_eur, _is_charged(world) and flight.model >= 0
    if row.arrival_seen and is_charged and not math.isnan(charges_eur):
        spare[0] = flight.toll
        toll_step(
            world.tariff, flight.period, spare[0], flight.ends[2], flight.ends[3], world.found
        )
        charges_eur = flight.weight * end_toll(world.tariff, flight.period, spare[0])
    altitudes_ft = _compare(flight, row, world, charges_eur, row.arrival_seen)
    row.mean_altitude_ft, row.min_fuel_altitude_ft = altitudes_ft
    row.charges_eur = charges_eur if is_charged else math.nan
    row.geodesic_fuel_kg = world.readings[curves.GEODESIC * _READING + FUEL]
    row.min_fuel_kg = world.readings[curves.MIN_FUEL * _READING + FUEL]
    row.min_cost_eur = world.readings[curves.MIN_COST * _READING + COST]
    row.start_time, row.end_time, row.positions = flight.start_us, flight.end_us, flight.positions
    here, n, x = spot(flight.now), spot(flight.entry), hz.end_of_route(flight)
    row.distance_km = here.km - spot(flight.first).km
    row.bridged_pct = 100 * here.bridged_km / row.distance_km
    known = 1.0 if row.flown_km > 0 else math.nan
    row.entry_km, row.exit_km = known * n.km, known * x.km
    row.entry_lat, row.entry_lon = degrees_of(known * n.x, n.y, n.z)
    row.exit_lat, row.exit_lon = degrees_of(known * x.x, x.y, x.z)
    levels.count_level_offs(flight)
    for at in range(len(levels.PHASE_COLUMNS)):
        row.phases[at] = flight.climb[at]
        row.phases[len(levels.PHASE_COLUMNS) + at] = flight.descent[at]


@kernel
def reconstruct(
    flights: Array,
    blank: Array,
    slots: Array,
    positions: Any,
    matches: Array,
    world: World,
    rows: Array,
    summaries: Array,
    last_rows: Array,
    spare_toll: Array,
) -> None:
    """A row for each position, and a summary for each match, which follows the position that it
    was made from. `last_rows` is scratch, -1 for each slot."""
    turns, times_us = positions[0][0], positions[0][1]
    at = 0
    for row in range(len(slots) + 1):
        while at < len(matches) and (
            row == len(slots) or (matches[at].turn, matches[at].time) < (turns[row], times_us[row])
        ):
            match = matches[at]
            flight, last = flights[match.slot], last_rows[match.slot]
            _apply(flight, match, world)
            if last >= 0 and turns[last] == match.turn:
                _write_row(flight, rows[last], world)
            _summarise(flight, match.is_over, summaries[at], world, spare_toll)
            flight.known, at = not match.closes, at + 1
        if row < len(slots):
            flight = flights[slots[row]]
            if not flight.known:
                flights[slots[row]] = blank[0]
            _advance(flight, positions, row, world)
            _write_row(flight, rows[row], world)
            last_rows[slots[row]] = row
