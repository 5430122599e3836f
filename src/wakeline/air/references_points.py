"""A reference trajectory as points: how one is flown, and how it is read near an aircraft."""

import math

import numpy as np

from wakeline.air.atmosphere import FOOT_M, between
from wakeline.air.charges import Tariff, end_toll, start_toll, toll_step
from wakeline.air.fuel import Prices, burn_step, cost_eur, degrees_of, start_burn
from wakeline.air.optimum_path import lat_lon, vectors_of
from wakeline.air.performance_model import Record
from wakeline.air.weather import Grids
from wakeline.core.columns import Array
from wakeline.geo.sphere import EARTH_RADIUS_M, KNOT_M_S
from wakeline.jit import inline, kernel

__all__ = ["POINT", "between", "columns", "fly", "nearest"]

_MEASURES = "time_s distance_km altitude_ft tas_kt fuel_kg charges_eur cost_eur height_ft_km"
POINT = np.dtype([(name, "f4") for name in ("x", "y", "z", *_MEASURES.split())])
"""Totals are since take-off. `height_ft_km` is altitude summed over distance, for mean levels."""

_RADIUS_KM = EARTH_RADIUS_M / 1000
_ROUNDING_KM = 0.05


def columns(points: Array) -> dict[str, Array]:
    lat, lon = lat_lon(vectors_of(points))
    measures = {name: points[name].astype(np.float64) for name in _MEASURES.split()}
    return {"lat": lat, "lon": lon, **measures}


@kernel
def fly(
    model: Record,
    grids: Grids,
    forecast: int,
    tariff: Tariff,
    period: int,
    weight: float,
    prices: Prices,
    mass_kg: float,
    departure_us: int,
    path: Array,
    burn: Record,
    toll: Record,
    found: Array,
    points: Array,
) -> None:
    """Fill `points` by taking a timed path through the steps that a flown track goes through."""
    height_ft_km = 0.0
    for at in range(len(path)):
        node, point = path[at], points[at]
        lat, lon = degrees_of(node.x, node.y, node.z)
        time_us = departure_us + int(node.time_s * 1e6)
        altitude_ft, speed_kt = node.altitude_m / FOOT_M, node.ground_m_s / KNOT_M_S
        if at == 0:
            start_burn(burn, mass_kg, time_us, lat, lon, altitude_ft, speed_kt)
            start_toll(tariff, toll, lat, lon, True, found)
        else:
            burn.ground_m_s = node.entry_m_s  # in wind, a turn changes the ground speed at once
            burn_step(model, grids, forecast, burn, time_us, lat, lon, altitude_ft, speed_kt)
            mean_ft = (node.altitude_m + path[at - 1].altitude_m) / 2 / FOOT_M
            height_ft_km += mean_ft * (node.distance_m - path[at - 1].distance_m) / 1000
        charges_eur = weight * toll_step(tariff, period, toll, lat, lon, found)
        if at == len(path) - 1:
            charges_eur = weight * end_toll(tariff, period, toll)
        point.x, point.y, point.z = node.x, node.y, node.z
        point.time_s, point.distance_km = node.time_s, node.distance_m / 1000
        point.altitude_ft, point.height_ft_km = altitude_ft, height_ft_km
        point.tas_kt = burn.tas_kt if at else node.tas_m_s / KNOT_M_S
        point.fuel_kg, point.charges_eur = burn.fuel_kg, charges_eur
        point.cost_eur = cost_eur(prices, burn.fuel_kg, node.time_s, charges_eur)


@kernel
def nearest(points: Array, hint: int, x: float, y: float, z: float) -> tuple[int, float]:
    """The segment nearest to a unit vector, and the share of the way along it.

    `hint`, such as the last answer, only saves time.
    """
    last = len(points) - 2
    best = min(max(hint, 0), last)
    least, share = _to_segment(points[best], points[best + 1], x, y, z)
    least_km = _RADIUS_KM * math.sqrt(least)
    at = 0
    while at <= last:
        # Nothing nearer lies within the distance along the path by which this point is too far.
        point = points[at]
        away_km = _RADIUS_KM * math.sqrt(
            (x - point.x) ** 2 + (y - point.y) ** 2 + (z - point.z) ** 2
        )
        clear_km = point.distance_km + away_km - least_km - _ROUNDING_KM
        while at <= last and points[at + 1].distance_km < clear_km:
            at += 1
        if at <= last and at != best:
            squared, along = _to_segment(points[at], points[at + 1], x, y, z)
            if squared < least or (squared == least and at < best):
                best, least, share = at, squared, along
                least_km = _RADIUS_KM * math.sqrt(least)
        at += 1
    return best, share


@inline
def _to_segment(a: Record, b: Record, x: float, y: float, z: float) -> tuple[float, float]:
    px, py, pz = x - a.x, y - a.y, z - a.z
    dx, dy, dz = float(b.x) - a.x, float(b.y) - a.y, float(b.z) - a.z
    share = (px * dx + py * dy + pz * dz) / max(dx * dx + dy * dy + dz * dz, 1e-30)
    share = min(max(share, 0.0), 1.0)
    return (px - share * dx) ** 2 + (py - share * dy) ** 2 + (pz - share * dz) ** 2, share
