"""Heights and speeds along a given path: a profile of a few numbers, and the search for the best.

An aircraft climbs at full climb thrust to a level that may drift along the way, and comes down
losing energy at a steady rate per kilometre, as in a glide.
"""

import math

import numpy as np

from wakeline.air.atmosphere import (
    FOOT_M,
    GRAVITY_M_S2,
    between,
    cell,
    impact_pa,
    mach_at,
    sound_m_s,
)
from wakeline.air.fuel import USUAL_CEILING_SHARE, bearing_of, cruise_m_s, degrees_of
from wakeline.air.performance_model import Record, climb_thrust_n, drag_n, flow_kg_s
from wakeline.air.weather import Grids, weather_at
from wakeline.core.columns import Array
from wakeline.geo.sphere import KNOT_M_S
from wakeline.jit import inline, kernel

# A profile: levels in m at the start, middle and end of the path; the energy height lost per
# metre in descent; the greatest Mach number; and calibrated airspeeds in m/s, the last being the
# limit below 10,000 ft.
EARLY, MIDWAY, LATE, GLIDE, MACH, CLIMB, DESCENT, CRUISE, LOW = range(9)
LEVELS_ONLY, EVERYTHING = 5, 8
"""How many of the moves below a search may make."""
_MOVES = np.zeros((EVERYTHING, 9))
_MOVES[0, :GLIDE] = 600
_MOVES[1, EARLY], _MOVES[1, LATE] = -600, 600
_MOVES[2, EARLY], _MOVES[2, MIDWAY], _MOVES[2, LATE] = -300, 600, -300
_MOVES[3, LATE], _MOVES[4, GLIDE] = 600, 0.008
_MOVES[5, MACH], _MOVES[6, CLIMB], _MOVES[7, DESCENT] = 0.04, 12, 12
_SCALES = 4  # each half of the last
_MOST_SWEEPS = 3
_WORTHWHILE = 1e-5

AIR_LEVELS, _AIR_STEP_M = 21, 800.0
_LOWEST_CRUISE_M = 600.0  # above the higher airport
_SPEED_LIMIT_M_S, _LIMITED_BELOW_M, _LIMIT_FADES_M = 250 * KNOT_M_S, 10_000 * FOOT_M, 500.0
_FOR_SPEED = 0.7  # the share of spare power that goes to speed, while speed is lacking
_FINAL_BRAKING = 0.035  # energy height per metre that goes to slowing down for the landing
_GLIDES = 0.04, 0.14
_LEAST_FILED_CLIMB_M_S = 1.5
_LEAST_HEADWAY = 0.2  # of the airspeed, whatever the wind
_CLIMB_DELAY_S = 300.0


def usual_profile(model: Record) -> Array:
    level_m = USUAL_CEILING_SHARE * model["ceiling_ft"] * FOOT_M
    speeds = [model[name] * KNOT_M_S for name in ("climb_kt", "descent_kt", "cruise_kt")]
    return np.array([level_m, level_m, level_m, 0.06, model["mach"], *speeds, _SPEED_LIMIT_M_S])


@kernel
def sample_air(
    model: Record, grids: Grids, forecast: int, departure_us: int, path: Array, air: Array
) -> None:
    """By node and level: the tailwind, crosswind and warmth midway along the leg to the node."""
    speed_m_s = cruise_m_s(model)
    for at in range(1, len(path)):
        a, b = path[at - 1], path[at]
        x, y, z = a.x + b.x, a.y + b.y, a.z + b.z
        east, north = bearing_of(x, y, z, b.x - a.x, b.y - a.y, b.z - a.z)
        if math.isnan(east):  # exactly over a pole
            east = north = 0.0
        lat, lon = degrees_of(x, y, z)
        seconds = (a.distance_m + b.distance_m) / 2 / speed_m_s + _CLIMB_DELAY_S
        time_us = departure_us + int(seconds * 1e6)
        for level in range(AIR_LEVELS):
            u, v, k = weather_at(grids, forecast, time_us, lat, lon, level * _AIR_STEP_M)
            air[at, level, 0], air[at, level, 1] = u * east + v * north, v * east - u * north
            air[at, level, 2] = k


@inline
def over_ground_m_s(tas_m_s: float, tailwind: float, crosswind: float) -> float:
    forward = math.sqrt(max(tas_m_s * tas_m_s - crosswind * crosswind, 0.0))
    return max(forward + tailwind, _LEAST_HEADWAY * tas_m_s)


@inline
def _air_at(air: Array, at: int, altitude_m: float) -> tuple[float, float, float]:
    level, up = cell(altitude_m * (1 / _AIR_STEP_M), AIR_LEVELS)
    return (
        between(air[at, level, 0], air[at, level + 1, 0], up),
        between(air[at, level, 1], air[at, level + 1, 1], up),
        between(air[at, level, 2], air[at, level + 1, 2], up),
    )


@inline
def _speed_m_s(impact: float, low: float, mach: float, altitude_m: float, warmer_k: float) -> float:
    """At a calibrated airspeed, within a Mach number and, below 10,000 ft, a `low` one."""
    _, free = cell((altitude_m - _LIMITED_BELOW_M) * (1 / _LIMIT_FADES_M), 2)
    impact = between(min(impact, low), impact, free)
    return min(mach_at(impact, altitude_m), mach) * sound_m_s(altitude_m, warmer_k)


@inline
def _head_m(speed_m_s: float) -> float:
    """The height that a speed is worth."""
    return speed_m_s * speed_m_s * (0.5 / GRAVITY_M_S2)


@kernel
def shape(
    model: Record,
    mass_kg: float,
    index_kg_s: float,
    from_m: float,
    to_m: float,
    as_filed: bool,
    profile: Array,
    air: Array,
    path: Array,
) -> float:
    """Set the path's heights, speeds and times. Returns about what fuel and time cost, in kg."""
    last, mach = len(path) - 1, profile[MACH]
    total_m, floor_m = path[last].distance_m, max(from_m, to_m) + _LOWEST_CRUISE_M
    climb, cruise = impact_pa(profile[CLIMB]), impact_pa(profile[CRUISE])
    descent, slow = impact_pa(profile[DESCENT]), impact_pa(model.slow_kt * KNOT_M_S)
    low, liftoff = impact_pa(profile[LOW]), impact_pa(model.liftoff_kt * KNOT_M_S)
    landing_m = _head_m(_speed_m_s(slow, slow, model.mmo, to_m, _air_at(air, last, to_m)[2]))
    tail, cross, k = _air_at(air, 1, from_m)
    height_m, tas_m_s = from_m, _speed_m_s(liftoff, liftoff, model.mmo, from_m, k)
    path[0].altitude_m, path[0].tas_m_s, path[0].time_s = height_m, tas_m_s, 0.0
    path[0].ground_m_s = over_ground_m_s(tas_m_s, tail, cross)
    fuel_kg, slope, coming_down = 0.0, 0.05, False

    for at in range(1, last + 1):
        node = path[at]
        leg_m, left_m = node.distance_m - path[at - 1].distance_m, total_m - node.distance_m
        now_kg = max(mass_kg - fuel_kg, model.empty_kg)
        most_m = to_m + landing_m + profile[GLIDE] * left_m  # of height and speed together
        next_m, head_m = height_m, _head_m(tas_m_s)
        if not coming_down:
            if as_filed:
                level_m = max(node.filed_m, min(floor_m, from_m + 0.05 * node.distance_m))
            else:
                knot, share = cell(2 * node.distance_m / total_m, 3)
                lighter_ft = model.ceiling_ft_kg * (model.mtow_kg - now_kg)
                ceiling_m = FOOT_M * min(model.ceiling_ft, model.heavy_ceiling_ft + lighter_ft)
                level_m = between(profile[knot], profile[knot + 1], share)
                level_m = max(min(level_m, ceiling_m), floor_m)
            guess_m = min(level_m, height_m + slope * leg_m)
            middle_m = (height_m + guess_m) / 2
            tail, cross, k = _air_at(air, at, middle_m)
            _, arrived = cell((guess_m - level_m) * (1 / 300) + 1, 2)
            impact = between(climb, cruise, arrived)
            if as_filed and abs(level_m - height_m) > 0.01 * leg_m:
                impact = climb if level_m > height_m else descent
            wanted_m_s = _speed_m_s(impact, low, mach, guess_m, k)
            mean_m_s = (tas_m_s + min(wanted_m_s, tas_m_s + 30)) / 2
            spare_n = climb_thrust_n(model, middle_m, mean_m_s, k)
            spare_n -= drag_n(model, 0, now_kg, middle_m, mean_m_s, k)
            seconds = leg_m / over_ground_m_s(mean_m_s, tail, cross)
            gain_m = spare_n * mean_m_s * seconds / (now_kg * GRAVITY_M_S2)
            if as_filed or height_m < floor_m:  # these levels are flown, whatever the model says
                gain_m = max(gain_m, _LEAST_FILED_CLIMB_M_S * seconds)
            faster_m = max(_FOR_SPEED * gain_m, gain_m - (level_m - height_m), 0.0)
            energy_m = height_m + head_m + gain_m
            head_m = min(_head_m(wanted_m_s), head_m + faster_m)
            next_m = max(min(level_m, energy_m - head_m), min(height_m, to_m))
            slope = max(next_m - height_m, 0.0) / leg_m
        if coming_down or next_m + head_m > most_m:
            coming_down = not as_filed and height_m >= to_m
            guess_m = min(max(most_m - head_m, to_m), next_m)
            wanted_m = _head_m(_speed_m_s(descent, low, mach, guess_m, k))
            wanted_m = min(wanted_m, landing_m + _FINAL_BRAKING * left_m)
            next_m, head_m = min(next_m, most_m - wanted_m), max(wanted_m, most_m - next_m)
            head_m = min(head_m, max(wanted_m, _head_m(tas_m_s)))
        if at == last:
            next_m, head_m = to_m, landing_m

        middle_m, next_m_s = (height_m + next_m) / 2, math.sqrt(2 * GRAVITY_M_S2 * head_m)
        tail, cross, k = _air_at(air, at, middle_m)
        node.entry_m_s = over_ground_m_s(tas_m_s, tail, cross)
        node.ground_m_s = over_ground_m_s(next_m_s, tail, cross)
        seconds = 2 * leg_m / (node.entry_m_s + node.ground_m_s)
        rise, gain = (next_m - height_m) / seconds, (next_m_s - tas_m_s) / seconds
        mean_m_s = (tas_m_s + next_m_s) / 2
        fuel_kg += seconds * flow_kg_s(model, now_kg, middle_m, mean_m_s, k, rise, gain)
        height_m, tas_m_s = next_m, next_m_s
        node.altitude_m, node.tas_m_s = height_m, tas_m_s
        node.time_s = path[at - 1].time_s + seconds
    return float(fuel_kg + index_kg_s * path[last].time_s)


@inline
def _move(model: Record, profile: Array, move: int, size: float, trial: Array) -> bool:
    """Put a neighbour of `profile` into `trial`, within the type's limits. Says if it differs."""
    differs = False
    for part in range(len(profile)):
        low, high = 1.15 * model.slow_kt * KNOT_M_S, model.vmo_kt * KNOT_M_S
        if part < GLIDE:
            low, high = 0.0, model.ceiling_ft * FOOT_M
        elif part == GLIDE:
            low, high = _GLIDES
        elif part == MACH:
            low, high = 0.55 * model.mmo, model.mmo
        trial[part] = profile[part]
        if _MOVES[move, part]:
            trial[part] = min(max(profile[part] + size * _MOVES[move, part], low), high)
            differs |= trial[part] != profile[part]
    return differs


@kernel
def search(
    model: Record,
    mass_kg: float,
    index_kg_s: float,
    from_m: float,
    to_m: float,
    as_filed: bool,
    profile: Array,
    air: Array,
    path: Array,
    moves: int,
    trial: Array,
) -> None:
    """Improve `profile` by ever smaller moves, and leave the path shaped by it."""
    least = shape(model, mass_kg, index_kg_s, from_m, to_m, as_filed, profile, air, path)
    if moves == 0:
        return
    # Winds can make several levels each the best nearby, so the whole range is tried first.
    best_shift = 0.0
    for shift in range(-14, 8, 2):
        _move(model, profile, 0, shift, trial)
        cost = shape(model, mass_kg, index_kg_s, from_m, to_m, as_filed, trial, air, path)
        if cost < least:
            least, best_shift = cost, shift
    _move(model, profile, 0, best_shift, profile)

    for scale in range(_SCALES):
        for _ in range(_MOST_SWEEPS):
            before = least
            for move in range(moves):
                size, turned = 0.5**scale, False
                while True:
                    cost = math.inf
                    if _move(model, profile, move, size, trial):
                        cost = shape(
                            model, mass_kg, index_kg_s, from_m, to_m, as_filed, trial, air, path
                        )
                    if cost < least * (1 - _WORTHWHILE):
                        least, turned = cost, True
                        _move(model, profile, move, size, profile)
                    elif turned:
                        break
                    else:
                        size, turned = -size, True
            if least > before * (1 - 20 * _WORTHWHILE):
                break
    shape(model, mass_kg, index_kg_s, from_m, to_m, as_filed, profile, air, path)
