"""Takes whole tracks through the steps that kernels call point by point."""

import numpy as np

from wakeline.air.charges import TOLL, end_toll, start_toll, toll_step
from wakeline.air.fuel import BURN, burn_step, start_burn
from wakeline.air.weather import STANDARD, Weather

KM_PER_DEGREE = 111.19508


def files(folder, pattern):
    return [(path.name, path.read_bytes()) for path in sorted(folder.glob(pattern))]


def burn_along(model, mass_kg, seconds, lat, lon, altitude_ft, speed_kt=np.nan, weather=None, at=0):
    """The state after each point. With `weather`, in its first forecast from the time `at`."""
    grids, forecast = (weather.grids, 0) if weather else (Weather().grids, STANDARD)
    times_us = at + np.round(np.asarray(seconds, float) * 1e6).astype(np.int64)
    others = (
        np.broadcast_to(np.float64(v), len(times_us)) for v in (lat, lon, altitude_ft, speed_kt)
    )
    first, *rest = zip(times_us, *others, strict=True)
    states, burn = np.zeros(len(times_us), BURN), np.zeros(1, BURN)[0]
    start_burn(burn, float(mass_kg), *first)
    states[0] = burn
    for row, point in enumerate(rest, 1):
        burn_step(model, grids, forecast, burn, *point)
        states[row] = burn
    return states


def charge_along(charges, points, time_us=0, whole=True):
    """Euros at a weight factor of 1, from take-off to landing or else in overflight."""
    toll, found = np.zeros(1, TOLL)[0], np.empty(charges.room, np.int32)
    period, _ = charges.period(time_us)
    start_toll(charges.tariff, toll, *map(float, points[0]), whole, found)
    for point in points[1:]:
        so_far = toll_step(charges.tariff, period, toll, *map(float, point), found)
    return end_toll(charges.tariff, period, toll) if whole else so_far


def are(**boxes):
    """An `.are` file of boxes (south, west, north, east), with a floor and a ceiling if given."""
    text = ""
    for name, (south, west, north, east, *levels) in boxes.items():
        floor, ceiling = levels or (0, 999)
        text += f"5 0 0 0 {floor} {ceiling} 0 0 0 0 0 0 0 0 {name}\n"
        ring = (south, west), (north, west), (north, east), (south, east), (south, west)
        text += "".join(f"{lat * 60} {lon * 60}\n" for lat, lon in ring)
    return [("zones.are", text.encode())]
