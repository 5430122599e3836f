"""The efficiency stage's kernel: compares each flight, as reconstructed, with its references."""

import math
from typing import Any

import numpy as np

from wakeline.air import curves, levels
from wakeline.air import horizontal as hz
from wakeline.air.charges import end_toll, toll_step
from wakeline.air.curves import CHARGES, COST, FUEL, GEODESIC, KM, MIN_FUEL, PLAN, WEIGHED
from wakeline.air.flight_topics import INDICATORS, MARKS, PHASES, STATE, TOTALS
from wakeline.air.fuel import CO2_PER_FUEL, cost_eur, degrees_of
from wakeline.air.horizontal import LEAST_KM, excess_pct, spot
from wakeline.air.reconstruction import Positions, World, advance, apply, is_blind, is_charged
from wakeline.air.track_state import fields
from wakeline.core.columns import SECOND_US, Array
from wakeline.jit import inline, kernel

_LEAST_FUEL_KM = 20.0  # over less, the ratio of two climbs is noise
_SEARCH_KM = 10.0  # how often all of a reference is searched for its nearest point

_LINEAGE = fields("i8", "parent_first parent_last match")
ROW = np.dtype([*_LINEAGE, *fields("f4", f"{INDICATORS} {STATE}"), *fields("?", MARKS)], align=True)
SUMMARY = np.dtype(
    [
        *_LINEAGE,
        *fields("i8", "start_time end_time positions"),
        *fields("f8", f"{INDICATORS} {TOTALS}"),
        ("phases", "f8", (len(PHASES),)),
        *fields("?", "arrival_seen complete blind"),
    ],
    align=True,
)


@inline
def _mean_altitudes_ft(flight: Any, best: Array) -> tuple[float, float]:
    """En route, of the flight and of the minimum-fuel trajectory beside it."""
    n, x = spot(flight.entry), hz.end_of_route(flight)
    if not flight.has_left or x.km - n.km < LEAST_KM or x.height_ft_km <= n.height_ft_km:
        return math.nan, math.nan
    if is_blind(flight):
        return math.nan, math.nan
    km, weighed = best[KM], best[WEIGHED]
    if flight.has_arrived:
        km, weighed = flight.best_at_exit[KM], flight.best_at_exit[WEIGHED]
    km, weighed = km - flight.best_at_entry[KM], weighed - flight.best_at_entry[WEIGHED]
    flown_ft = (x.height_ft_km - n.height_ft_km) / (x.km - n.km)
    return flown_ft, weighed / km if km >= LEAST_KM else math.nan


@inline
def _is_late(flight: Any) -> bool:
    """What is counted only from when the type was learnt would pass for the whole flight's."""
    return bool(flight.departure_seen and not flight.from_departure)


@inline
def _compare(flight: Any, row: Any, world: World, charges_eur: float, has_landed: bool) -> None:
    here, ref = spot(flight.now), world.readings
    row.parent_first, row.parent_last = flight.parent_first, flight.parent_last
    row.match = flight.match
    row.flown_km, row.achieved_km = flown_km, achieved_km = hz.en_route_km(flight)
    row.kea_pct = excess_pct(flown_km, achieved_km, LEAST_KM if flown_km >= LEAST_KM else math.inf)
    row.kep_pct = flight.kep_pct
    has_fuel = flight.model >= 0 and not (_is_late(flight) or is_blind(flight))
    fuel_kg = flight.burn.fuel_kg if has_fuel else math.nan
    seconds = (flight.end_us - flight.burn_us) / SECOND_US
    cost = cost_eur(world.prices, fuel_kg, seconds, charges_eur)
    row.fuel_kg, row.co2_kg, row.cost_eur = fuel_kg, CO2_PER_FUEL * fuel_kg, cost
    search = here.km - flight.searched_km >= _SEARCH_KM
    if search:
        flight.searched_km = here.km
    for kind in range(curves.CURVES):
        curves.read(world.nodes, flight, kind, here, search, ref[kind])
        if has_landed and flight.edges[kind + 1] > flight.edges[kind]:  # its whole bill is due
            last = world.nodes[flight.edges[kind + 1] - 1]
            ref[kind, COST] += last.values[CHARGES] - ref[kind, CHARGES]
    least = 1.0 if ref[GEODESIC, KM] >= _LEAST_FUEL_KM else math.inf
    row.fea_pct = excess_pct(fuel_kg, ref[GEODESIC, FUEL], least)
    row.fep_pct = excess_pct(ref[PLAN, FUEL], ref[GEODESIC, FUEL], least)
    row.fea_fw_pct = excess_pct(fuel_kg, ref[MIN_FUEL, FUEL], least)
    row.fea_user_pct = excess_pct(fuel_kg, ref[curves.USER, FUEL], least)
    row.cea_pct = excess_pct(cost, ref[curves.MIN_COST, COST], least)
    row.cea_cw2_pct = excess_pct(cost, ref[curves.MIN_COST_FILED, COST], least)
    row.cea_user_pct = excess_pct(cost, ref[curves.USER, COST], least)
    if not (flight.has_arrived or math.isnan(ref[PLAN, KM])):
        row.kep_pct = excess_pct(ref[PLAN, KM], ref[PLAN, WEIGHED], LEAST_KM)
    flown_ft, best_ft = _mean_altitudes_ft(flight, ref[MIN_FUEL])
    row.vea_pct = excess_pct(flown_ft, best_ft, 1.0)


@kernel
def _write_row(flight: Any, row: Any, world: World) -> None:
    _compare(flight, row, world, flight.charges_eur, False)
    burn, known = flight.burn, math.nan if math.isnan(row.fuel_kg) else 1.0
    row.tas_kt, row.mass_kg = known * burn.tas_kt, known * burn.mass_kg
    row.fuel_flow_kg_h = known * 3600 * burn.flow_kg_s
    known = math.nan if is_blind(flight) else 1.0
    row.climb_level_s = known * flight.climb[levels.LEVEL_S]
    row.descent_level_s = known * flight.descent[levels.LEVEL_S]
    row.partial = not flight.departure_seen
    row.standard_atmosphere, row.nearest_rates = flight.standard_atmosphere, flight.nearest_rates


@kernel
def _summarise(flight: Any, is_over: bool, row: Any, world: World, spare_toll: Array) -> None:
    row.arrival_seen = is_over and flight.has_arrived
    row.complete = row.arrival_seen and flight.departure_seen
    charges_eur, tariff, ref = flight.charges_eur, world.tariff, world.readings
    if row.arrival_seen and is_charged(flight, world):
        spare_toll[0] = flight.toll
        toll_step(tariff, flight.period, spare_toll[0], flight.ends[2], flight.ends[3], world.found)
        charges_eur = flight.weight * end_toll(tariff, flight.period, spare_toll[0])
    _compare(flight, row, world, charges_eur, row.arrival_seen)
    row.charges_eur = (
        charges_eur if is_charged(flight, world) and not _is_late(flight) else math.nan
    )
    row.mean_altitude_ft, row.min_fuel_altitude_ft = _mean_altitudes_ft(flight, ref[MIN_FUEL])
    row.geodesic_fuel_kg, row.min_fuel_kg = ref[GEODESIC, FUEL], ref[MIN_FUEL, FUEL]
    row.min_cost_eur = ref[curves.MIN_COST, COST]
    row.kep_pct = flight.kep_pct  # of the whole plan
    row.start_time, row.end_time, row.positions = flight.start_us, flight.end_us, flight.positions
    here, n, x = spot(flight.now), spot(flight.entry), hz.end_of_route(flight)
    row.distance_km = here.km - spot(flight.first).km
    row.bridged_pct = 100 * here.bridged_km / row.distance_km
    known = 1.0 if row.flown_km > 0 else math.nan
    row.entry_km, row.exit_km = known * n.km, known * x.km
    row.entry_lat, row.entry_lon = degrees_of(known * n.x, n.y, n.z)
    row.exit_lat, row.exit_lon = degrees_of(known * x.x, x.y, x.z)
    levels.count_level_offs(flight)
    row.blind = is_blind(flight)
    known = math.nan if row.blind else 1.0
    for at in range(len(levels.PHASE_COLUMNS)):
        row.phases[at] = known * flight.climb[at]
        row.phases[len(levels.PHASE_COLUMNS) + at] = known * flight.descent[at]


@kernel
def measure_flights(
    flights: Array,
    blank: Array,
    slots: Array,
    positions: Positions,
    matches: Array,
    world: World,
    rows: Array,
    summaries: Array,
    last_rows: Array,
    spare_toll: Array,
) -> None:
    """A row for each position, and a summary for each match, which follows the position that it
    was made from. `last_rows` is scratch, -1 for each slot."""
    turns, times_us, at = positions.turn, positions.time, 0
    for row in range(len(slots) + 1):
        while at < len(matches) and (
            row == len(slots) or (matches[at].turn, matches[at].time) < (turns[row], times_us[row])
        ):
            match = matches[at]
            flight, last = flights[match.slot], last_rows[match.slot]
            apply(flight, match, world)
            if last >= 0 and turns[last] == match.turn:
                _write_row(flight, rows[last], world)
            _summarise(flight, match.is_over, summaries[at], world, spare_toll)
            flight.known, at = not match.closes, at + 1
        if row < len(slots):
            flight = flights[slots[row]]
            if not flight.known:
                flights[slots[row]] = blank[0]
            advance(flight, positions, row, world)
            _write_row(flight, rows[row], world)
            last_rows[slots[row]] = row
