"""Reconstructs airspeed, mass and fuel from one position to the next.

Flown tracks and references go through the same step, so the model's bias cancels between them.
"""

import math
from typing import NamedTuple

import numpy as np

from wakeline.air.atmosphere import FOOT_M, between, density_kg_m3, impact_pa, mach_at, sound_m_s
from wakeline.air.performance_model import Record, flow_kg_s
from wakeline.air.weather import STANDARD, Grids, weather_at
from wakeline.geo.sphere import KNOT_M_S, arc_m, unit_vector
from wakeline.jit import inline, kernel

CO2_PER_FUEL = 3.16
USUAL_CEILING_SHARE = 0.85

_NUMBERS = """
    mass_kg fuel_kg flow_kg_s tas_kt
    x y z altitude_m ground_m_s seen_m_s east north settled_m settled_m_s
"""
BURN = np.dtype([("time_us", "i8"), *((name, "f8") for name in _NUMBERS.split())])
"""One flight's state. `seen_m_s` is the speed that its positions show, `east` and `north` its
direction, and `settled_*` the height and airspeed whose energy has been paid for."""

# Altitude comes in steps of 25 ft and times jitter, so a change of energy is paid for over a
# while. All of it is paid in the end, and points this far apart are not smoothed at all.
_SETTLING_S = 20.0
_SPEED_WINDOW_S = 60.0
_LONGEST_PART_S = 150.0
_MOST_PARTS = 400
_OVERSPEED = 1.15  # of the greatest Mach number, leaving room for a wind that is not known
# As shares of the landing speed: too slow to be in the air, or to have flown straight; and a hold.
_ROLLING, _CIRCLING, _HOLDING = 0.6, 0.9, 1.5
_HIGHEST_RUNWAY_M = 4500.0
_SEA_LEVEL_KG_M3 = 1.225
_RESERVE_S = 45 * 60
_CLIMB_ALLOWANCE = 1.01  # what climb and descent together burn beyond a cruise, by mass


class Prices(NamedTuple):
    fuel_eur_kg: float
    index_kg_min: float
    """The cost index: the fuel that a minute is worth."""


@inline
def cost_eur(prices: Prices, fuel_kg: float, seconds: float, charges_eur: float) -> float:
    return prices.fuel_eur_kg * (fuel_kg + prices.index_kg_min * seconds / 60) + charges_eur


@inline
def start_burn(
    burn: Record,
    mass_kg: float,
    time_us: int,
    lat: float,
    lon: float,
    altitude_ft: float,
    ground_speed_kt: float,
) -> None:
    """Begin at a first airborne point. Its altitude and speed may be NaN."""
    burn.time_us, burn.mass_kg, burn.fuel_kg = time_us, mass_kg, 0.0
    burn.x, burn.y, burn.z = unit_vector(lat, lon)
    burn.altitude_m = burn.settled_m = altitude_ft * FOOT_M
    burn.ground_m_s = burn.seen_m_s = ground_speed_kt * KNOT_M_S
    burn.flow_kg_s = burn.tas_kt = burn.settled_m_s = math.nan
    burn.east = burn.north = 0.0


@kernel
def burn_step(
    model: Record,
    grids: Grids,
    forecast: int,
    burn: Record,
    time_us: int,
    lat: float,
    lon: float,
    altitude_ft: float,
    ground_speed_kt: float,
) -> None:
    """Fly on to a later point. A missing altitude is the last one; positions give a missing speed.

    Nothing is burnt before the first altitude, nor in taxiing. A long step is flown in parts, on
    a great circle.
    """
    seconds = (time_us - burn.time_us) * 1e-6
    if seconds <= 0:
        return
    x, y, z = unit_vector(lat, lon)
    dx, dy, dz = x - burn.x, y - burn.y, z - burn.z
    from_m_s, to_m_s = _ground_speeds(burn, arc_m(dx, dy, dz), seconds, ground_speed_kt * KNOT_M_S)
    to_m = burn.altitude_m if math.isnan(altitude_ft) else altitude_ft * FOOT_M
    if math.isnan(burn.altitude_m):
        burn.altitude_m = burn.settled_m = to_m

    parts = 0 if math.isnan(to_m) else min(math.ceil(seconds / _LONGEST_PART_S), _MOST_PARTS)
    u = v = warmer_k = 0.0
    for part in range(parts):
        share = (part + 0.5) / parts
        middle_m = between(burn.altitude_m, to_m, share)
        if forecast != STANDARD:
            at_x, at_y, at_z = burn.x + share * dx, burn.y + share * dy, burn.z + share * dz
            _steer(burn, at_x, at_y, at_z, dx, dy, dz)
            at_lat, at_lon = degrees_of(at_x, at_y, at_z)
            at_us = burn.time_us + int(share * seconds * 1e6)
            u, v, warmer_k = weather_at(grids, forecast, at_us, at_lat, at_lon, middle_m)
        fastest = _OVERSPEED * model.mmo * sound_m_s(middle_m, warmer_k)
        thinness = _SEA_LEVEL_KG_M3 / density_kg_m3(middle_m, warmer_k)
        slowest = model.slow_kt * KNOT_M_S * math.sqrt(thinness)
        if math.isnan(burn.settled_m_s):
            burn.settled_m_s = min(max(_airspeed(burn, burn.ground_m_s, u, v), slowest), fastest)
        end = (part + 1) / parts
        tas_m_s = min(_airspeed(burn, between(from_m_s, to_m_s, share), u, v), fastest)
        end_m_s = min(_airspeed(burn, between(from_m_s, to_m_s, end), u, v), fastest)
        burn.tas_kt = end_m_s / KNOT_M_S

        rolling = _ROLLING * slowest
        on_ground = tas_m_s < rolling and not ground_speed_kt * KNOT_M_S > rolling
        on_ground &= middle_m < _HIGHEST_RUNWAY_M
        if tas_m_s < _CIRCLING * slowest and parts > 1:  # it has been holding, unseen
            slowest *= _HOLDING
        slowest = min(slowest, fastest)
        tas_m_s, end_m_s = max(tas_m_s, slowest), max(end_m_s, slowest)

        pace = 1 / max(seconds / parts, _SETTLING_S)
        climb_m_s = pace * (between(burn.altitude_m, to_m, end) - burn.settled_m)
        gain_m_s2 = pace * (end_m_s - burn.settled_m_s)
        flow = flow_kg_s(model, burn.mass_kg, middle_m, tas_m_s, warmer_k, climb_m_s, gain_m_s2)
        flow = 0.0 if on_ground else flow
        burn.settled_m += climb_m_s * seconds / parts
        burn.settled_m_s += gain_m_s2 * seconds / parts
        burn.fuel_kg += flow * seconds / parts
        burn.mass_kg = max(burn.mass_kg - flow * seconds / parts, model.empty_kg)
        burn.flow_kg_s = flow
    burn.time_us, burn.altitude_m, burn.ground_m_s = time_us, to_m, to_m_s
    burn.x, burn.y, burn.z = x, y, z


@inline
def _ground_speeds(
    burn: Record, distance_m: float, seconds: float, reported_m_s: float
) -> tuple[float, float]:
    """At the two ends of a step. A reported speed counts only if the positions bear it out."""
    mean_m_s, weight = distance_m / seconds, min(seconds / _SPEED_WINDOW_S, 1.0)
    if math.isnan(burn.seen_m_s):
        burn.seen_m_s = burn.ground_m_s = mean_m_s if math.isnan(reported_m_s) else reported_m_s
    burn.seen_m_s = between(burn.seen_m_s, mean_m_s, weight)
    if abs(reported_m_s - burn.seen_m_s) < 30 + 0.35 * burn.seen_m_s:
        if seconds > _LONGEST_PART_S and abs(burn.ground_m_s + reported_m_s - 2 * mean_m_s) > 20:
            return mean_m_s, mean_m_s  # the ends of a gap say little of its middle
        return burn.ground_m_s, reported_m_s
    speed_m_s = between(burn.ground_m_s, mean_m_s, weight)
    return speed_m_s, speed_m_s


@inline
def degrees_of(x: float, y: float, z: float) -> tuple[float, float]:
    """The latitude and longitude under a vector of any length."""
    return math.degrees(math.atan2(z, math.sqrt(x * x + y * y))), math.degrees(math.atan2(y, x))


@inline
def bearing_of(
    x: float, y: float, z: float, dx: float, dy: float, dz: float
) -> tuple[float, float]:
    """The shares to the east and north of a move from a place. NaN if it is no move."""
    east = (x * dy - y * dx) * math.sqrt(x * x + y * y + z * z)
    north = dz * (x * x + y * y) - z * (x * dx + y * dy)
    length = math.sqrt(east * east + north * north)
    return east / length, north / length


@inline
def _steer(burn: Record, x: float, y: float, z: float, dx: float, dy: float, dz: float) -> None:
    east, north = bearing_of(x, y, z, dx, dy, dz)
    if math.isfinite(east):
        burn.east, burn.north = east, north


@inline
def _airspeed(burn: Record, ground_m_s: float, u: float, v: float) -> float:
    tailwind = u * burn.east + v * burn.north
    return math.sqrt(max(ground_m_s * (ground_m_s - 2 * tailwind) + u * u + v * v, 0.0))


@kernel
def starting_mass_kg(model: Record, distance_m: float, load_factor: float) -> float:
    """The take-off mass of so long a flight, with `load_factor` of a full load.

    The fuel is worked backwards from landing: the reserve, a usual cruise, and the climb to it.
    """
    altitude_m = USUAL_CEILING_SHARE * model.ceiling_ft * FOOT_M
    tas_m_s = cruise_m_s(model)
    mass_kg: float = model.empty_kg + min(load_factor, 1.0) * model.payload_kg
    distance_m += _RESERVE_S * tas_m_s
    for _ in range(8):
        flow = flow_kg_s(model, mass_kg, altitude_m, tas_m_s, 0.0, 0.0, 0.0)
        mass_kg += flow * distance_m / 8 / tas_m_s
    return min(mass_kg * _CLIMB_ALLOWANCE, float(model.mtow_kg))


@kernel
def cruise_m_s(model: Record) -> float:
    """The usual true airspeed at a usual level."""
    altitude_m = USUAL_CEILING_SHARE * model.ceiling_ft * FOOT_M
    mach = min(model.mach, mach_at(impact_pa(model.cruise_kt * KNOT_M_S), altitude_m))
    return float(mach * sound_m_s(altitude_m, 0.0))
