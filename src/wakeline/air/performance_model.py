"""One aircraft type as a record of numbers and tables, and the forces that follow from it."""

from typing import Any

import numpy as np

from wakeline.air.atmosphere import (
    FOOT_M,
    GRAVITY_M_S2,
    between,
    cell,
    density_kg_m3,
    impact_pa,
    pressure_pa,
    standard_k,
)
from wakeline.geo.sphere import KNOT_M_S
from wakeline.jit import inline

Record = Any
"""One row of a structured array, whose fields kernels read as attributes."""

_ALTITUDE_STEP_M, _SPEED_STEP_M_S = 1000 * FOOT_M, 10.0
TABLE_ALTITUDES_FT = 1000.0 * np.arange(56)
TABLE_SPEEDS_KT = np.maximum(np.arange(33), 1) * _SPEED_STEP_M_S / KNOT_M_S
_LEAST_THRUST = -0.125
TABLE_THRUSTS = np.linspace(_LEAST_THRUST, 1, 289)
"""As shares of `most_thrust_n`. A steep descent needs less than none."""

_NUMBERS = """
    empty_kg payload_kg mtow_kg wing_m2
    vmo_kt mmo ceiling_ft heavy_ceiling_ft ceiling_ft_kg
    liftoff_kt slow_kt climb_kt cruise_kt descent_kt mach
    most_thrust_n hot_from_k hot_loss_k cruise_factor idle_kg_s idle_loss_m
"""
MODEL = np.dtype(
    [
        *((name, "f8") for name in _NUMBERS.split()),
        ("cd0", "f8", 3),
        ("cd2", "f8", 3),
        ("flaps_kt", "f8", 2),
        ("flow_by_speed", "f8", 3),
        ("flow_kg_s", "f4", len(TABLE_THRUSTS)),
        ("climb_thrust_n", "f4", (len(TABLE_ALTITUDES_FT), len(TABLE_SPEEDS_KT))),
    ],
    align=True,
)
"""
| Fields | Meaning |
|---|---|
| payload_kg | Passengers and freight when it is full |
| heavy_ceiling_ft, ceiling_ft_kg | The ceiling at `mtow_kg`, and its rise per kg less |
| liftoff_kt ... mach | Usual calibrated airspeeds: at lift-off, at touchdown, and by phase |
| hot_from_k, hot_loss_k | Thrust falls by this share per kelvin, from so far above standard |
| idle_kg_s, idle_loss_m | Idle flow at sea level, and the share that it loses per metre |
| cd0, cd2 | Drag polars: clean, approach, landing |
| flaps_kt | The least speeds, at `mtow_kg`, of the clean and the approach polar; 0 for none |
| flow_kg_s, flow_by_speed | Fuel flow by thrust, times a quadratic in true airspeed (m/s) |
"""

_APPROACH_M, _LANDING_M = 8000 * FOOT_M, 3000 * FOOT_M
_FLAP_MARGIN_KT = 9.9  # BADA's is 10, which is also exactly where its schedules fly
_MOST_LIFT = 2.5  # a coefficient beyond any wing's, so that a wrong speed cannot run away
_LEVEL_M_S, _NOT_LEVEL_M_S = 0.5, 1.25


@inline
def climb_thrust_n(model: Record, altitude_m: float, tas_m_s: float, warmer_k: float) -> float:
    table = model.climb_thrust_n
    row, up = cell(altitude_m * (1 / _ALTITUDE_STEP_M), table.shape[0])
    column, on = cell(tas_m_s * (1 / _SPEED_STEP_M_S), table.shape[1])
    low = between(table[row, column], table[row, column + 1], on)
    high = between(table[row + 1, column], table[row + 1, column + 1], on)
    loss: float = min(max(model.hot_loss_k * (warmer_k - model.hot_from_k), 0.0), 0.4)
    return between(low, high, up) * (1 - loss)


@inline
def drag_n(
    model: Record, polar: int, mass_kg: float, altitude_m: float, tas_m_s: float, warmer_k: float
) -> float:
    weight_n = mass_kg * GRAVITY_M_S2
    force_n = 0.5 * density_kg_m3(altitude_m, warmer_k) * tas_m_s * tas_m_s * model.wing_m2
    force_n = max(force_n, weight_n * (1 / _MOST_LIFT))
    drag: float = model.cd0[polar] * force_n + model.cd2[polar] * weight_n * weight_n / force_n
    return drag


@inline
def _polar(model: Record, mass_kg: float, altitude_m: float, tas_m_s: float, k: float) -> int:
    """Flaps come out as a descending aircraft slows down near the ground."""
    heating = 1 + tas_m_s * tas_m_s / (2009.37 * (standard_k(altitude_m) + k))  # 1 + 0.2 M^2
    impact = pressure_pa(altitude_m) * (heating**3 * np.sqrt(heating) - 1)
    scale = np.sqrt(mass_kg / model.mtow_kg)
    if impact >= impact_pa((model.flaps_kt[0] * scale + _FLAP_MARGIN_KT) * KNOT_M_S):
        return 0
    slower = impact < impact_pa((model.flaps_kt[1] * scale + _FLAP_MARGIN_KT) * KNOT_M_S)
    return 2 if slower and altitude_m < _LANDING_M else 1


@inline
def flow_kg_s(
    model: Record,
    mass_kg: float,
    altitude_m: float,
    tas_m_s: float,
    warmer_k: float,
    climb_m_s: float,
    gain_m_s2: float,
) -> float:
    """The fuel flow at which thrust pays for drag, climb and acceleration. Never negative."""
    polar = 0
    if altitude_m < _APPROACH_M and model.flaps_kt[0] > 0 and climb_m_s < -_LEVEL_M_S:
        polar = _polar(model, mass_kg, altitude_m, tas_m_s, warmer_k)
    rise_m_s = climb_m_s * (1 + warmer_k / standard_k(altitude_m))  # warm layers are thicker
    extra_n = mass_kg * (GRAVITY_M_S2 * rise_m_s / max(tas_m_s, 10.0) + gain_m_s2)
    thrust_n = drag_n(model, polar, mass_kg, altitude_m, tas_m_s, warmer_k) + extra_n

    count = len(model.flow_kg_s)
    place = (thrust_n / model.most_thrust_n - _LEAST_THRUST) * ((count - 1) / (1 - _LEAST_THRUST))
    row, share = cell(place, count)
    by_speed = model.flow_by_speed
    flow = between(model.flow_kg_s[row], model.flow_kg_s[row + 1], share)
    flow *= by_speed[0] + tas_m_s * (by_speed[1] + tas_m_s * by_speed[2])
    _, sloping = cell((abs(climb_m_s) - _LEVEL_M_S) * (1 / (_NOT_LEVEL_M_S - _LEVEL_M_S)), 2)
    flow *= between(model.cruise_factor, 1.0, sloping)
    idle = model.idle_kg_s * (1 - model.idle_loss_m * altitude_m) if extra_n < 0 else 0.0
    return max(flow, idle, 0.0)
