"""Route charges by the CRCO formula: unit rate x (km / 100) x sqrt(MTOW in t / 50), zone by zone.

A zone's km are the great circle from entry to exit, less 20 for a take-off or a landing in it.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from wakeline.air.airspace import Airspace, AirspaceIndex, airspaces_at
from wakeline.air.charges_rates import read_rates
from wakeline.air.fuel import degrees_of
from wakeline.air.performance_model import Record
from wakeline.core.columns import Array
from wakeline.core.settings import Settings
from wakeline.errors import InputError
from wakeline.geo.sphere import arc_m, unit_vector
from wakeline.jit import inline, kernel

NO_ZONE = -1
_NUMBERS = "x y z entry_x entry_y entry_z free_m paid_eur"
TOLL = np.dtype([("zone", "i8"), *((name, "f8") for name in _NUMBERS.split())])
"""One flight's state. `paid_eur` is for the zones that it has left."""

_TERMINAL_M = 20_000.0
_EXEMPT_KG = 2000
_STRIDE_M = 10_000.0  # a corner of a zone that is crossed in less may be missed
_HALVINGS = 8  # of a stride, to place a border within 20 m


class Tariff(NamedTuple):
    zones: AirspaceIndex
    rates_eur_m: Array
    """By period and zone, at a weight factor of 1."""


def weight_factor(mtow_kg: float) -> float:
    return round(math.sqrt(round(mtow_kg / 1000, 1) / 50), 2) if mtow_kg >= _EXEMPT_KG else 0.0


class Charges:
    def __init__(
        self,
        zones: Sequence[tuple[str, bytes]] = (),
        rates: Sequence[tuple[str, bytes]] = (),
        settings: Settings | None = None,
    ) -> None:
        if bool(zones) != bool(rates):
            raise InputError(
                "Route charges need both zones and unit rates; give --charges and --rates together."
            )
        airspace = Airspace.read(zones)
        self.known = bool(zones)
        self.names, self.room, self.notes = airspace.names, airspace.room, list(airspace.notes)
        found = [rate for name, data in rates for rate in read_rates(name, data, settings or {})]
        numbers = {name.upper(): number for number, name in enumerate(self.names)}
        found = [rate for rate in found if rate.zone in numbers]
        if zones and not found:
            raise InputError(
                f"No zone in {rates[0][0]} is in {zones[0][0]} (which has "
                f"{', '.join(self.names[:3])}); give rates under the same names as the zones."
            )
        if free := sorted(set(numbers) - {rate.zone for rate in found}):
            self.notes.append(f"These zones have no unit rate and are free: {', '.join(free)}.")

        # Time is cut wherever a rate starts or ends, and in the middle of each wait for the next.
        edges = np.unique([time for rate in found for time in (rate.start_us, rate.end_us)])
        self._cuts_us = np.unique([*edges, *(edges[:-1] + edges[1:]) // 2]).astype(np.int64)
        moments = np.concatenate([self._cuts_us[:1] - 1, self._cuts_us]) if found else np.zeros(1)
        table = np.zeros((len(moments), len(self.names)))
        apart_us = np.full(table.shape, np.inf)
        for rate in found:  # of two for one day, the later in the files holds
            zone = numbers[rate.zone]
            apart = np.maximum(np.maximum(rate.start_us - moments, moments + 1 - rate.end_us), 0)
            nearer = apart <= apart_us[:, zone]
            table[nearer, zone], apart_us[nearer, zone] = rate.eur / 100_000, apart[nearer]
        self._nearest = ((apart_us > 0) & np.isfinite(apart_us)).any(axis=1)
        self.tariff = Tariff(airspace.index, table)

    def period(self, time_us: int) -> tuple[int, bool]:
        """The rates in force, and whether any zone's is only the nearest in time."""
        period = int(self._cuts_us.searchsorted(time_us, "right"))
        return period, bool(self._nearest[period])


@kernel
def zone_at(tariff: Tariff, lat: float, lon: float, last: int, found: Array) -> int:
    """Where zones overlap, a flight stays in the `last` one that it was in."""
    count = airspaces_at(tariff.zones, lat, lon, math.nan, found)
    for place in range(count):
        if found[place] == last:
            return last
    return int(found[0]) if count else NO_ZONE


@inline
def start_toll(
    tariff: Tariff, toll: Record, lat: float, lon: float, took_off: bool, found: Array
) -> None:
    toll.x, toll.y, toll.z = unit_vector(lat, lon)
    toll.entry_x, toll.entry_y, toll.entry_z = toll.x, toll.y, toll.z
    toll.zone = zone_at(tariff, lat, lon, NO_ZONE, found)
    toll.free_m, toll.paid_eur = _TERMINAL_M if took_off else 0.0, 0.0


@kernel
def toll_step(
    tariff: Tariff, period: int, toll: Record, lat: float, lon: float, found: Array
) -> float:
    """Fly on to a point by the great circle. Returns the euros so far at a weight factor of 1."""
    if tariff.rates_eur_m.shape[1] == 0:
        return 0.0
    x, y, z = unit_vector(lat, lon)
    start = toll.x, toll.y, toll.z
    move = x - toll.x, y - toll.y, z - toll.z
    stride = _STRIDE_M / max(arc_m(move[0], move[1], move[2]), _STRIDE_M)
    done = 0.0
    while done < 1:
        ahead = min(done + stride, 1.0)
        at = (lat, lon) if ahead == 1 else _place(start, move, ahead)
        zone = zone_at(tariff, at[0], at[1], toll.zone, found)
        if zone != toll.zone:
            for _ in range(_HALVINGS):
                middle = (done + ahead) / 2
                at = _place(start, move, middle)
                there = zone_at(tariff, at[0], at[1], toll.zone, found)
                if there == toll.zone:
                    done = middle
                else:
                    ahead, zone = middle, there
            at = _place(start, move, (done + ahead) / 2)
            toll.x, toll.y, toll.z = unit_vector(at[0], at[1])
            toll.paid_eur = _owed_eur(tariff, period, toll, 0.0)
            toll.entry_x, toll.entry_y, toll.entry_z = toll.x, toll.y, toll.z
            toll.zone, toll.free_m = zone, 0.0
        done = ahead
    toll.x, toll.y, toll.z = x, y, z
    return _owed_eur(tariff, period, toll, 0.0)


@inline
def end_toll(tariff: Tariff, period: int, toll: Record) -> float:
    """The euros at a weight factor of 1, if the flight has landed at its last point."""
    return _owed_eur(tariff, period, toll, _TERMINAL_M)


@inline
def _owed_eur(tariff: Tariff, period: int, toll: Record, also_free_m: float) -> float:
    owed: float = toll.paid_eur
    if toll.zone != NO_ZONE:
        flown_m = arc_m(toll.x - toll.entry_x, toll.y - toll.entry_y, toll.z - toll.entry_z)
        owed += tariff.rates_eur_m[period, toll.zone] * max(flown_m - toll.free_m - also_free_m, 0)
    return owed


@inline
def _place(
    start: tuple[float, float, float], move: tuple[float, float, float], share: float
) -> tuple[float, float]:
    return degrees_of(
        start[0] + share * move[0], start[1] + share * move[1], start[2] + share * move[2]
    )
