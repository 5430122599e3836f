"""Reference trajectories that users bring as a table, one row a point."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wakeline.air.atmosphere import FOOT_M
from wakeline.air.optimum_path import NODE, distances_m, vectors, vectors_of
from wakeline.air.references_table import read_table
from wakeline.core.columns import HOUR_US, TIME, Array
from wakeline.core.settings import Settings
from wakeline.errors import InputError
from wakeline.tables.header import Column
from wakeline.tables.reader import ZONE_SUFFIXES

KINDS = ("plan", "geodesic", "min_fuel", "min_cost", "min_cost_filed", "user")

_DEGREES = {"deg": 1.0, "degrees": 1.0}
_FEET = {"ft": 1.0, "feet": 1.0, "m": 1 / FOOT_M}
_COLUMNS = (
    Column("callsign", pa.string(), ("callsign",), True, True),
    Column("time", TIME, ("time", "timestamp"), True, True, ZONE_SUFFIXES),
    Column("lat", pa.float64(), ("lat", "latitude"), True, True, _DEGREES, -90, 90),
    Column("lon", pa.float64(), ("lon", "longitude"), True, True, _DEGREES, -180, 360),
    Column("altitude", pa.float64(), ("altitude", "alt"), True, True, _FEET, -2000, 65_000),
    Column("kind", pa.string(), ("reference", "kind")),
)
_NEXT_FLIGHT_US = 3 * HOUR_US  # a wait between rows that starts another flight
_SAME_FLIGHT_US = 6 * HOUR_US
_SAME_AIRPORT_M = 100_000.0
_FASTEST_M_S = 500.0


class UserReferences:
    def __init__(self, files: Sequence[tuple[str, bytes]], settings: Settings) -> None:
        self._paths: dict[str, list[tuple[str, int, Array]]] = defaultdict(list)
        for name, content in files:
            self._add(name, read_table(name, content, _COLUMNS, settings))

    def _add(self, name: str, table: pa.Table) -> None:
        kinds = table["kind"] if "kind" in table.column_names else pa.nulls(len(table), pa.string())
        kinds = pc.utf8_lower(pc.utf8_trim_whitespace(kinds.fill_null("user")))
        if unknown := {*kinds.unique().to_pylist()} - {*KINDS}:
            raise InputError(
                f"{name} has a reference called {min(unknown)!r}; leave that column empty, or "
                f"choose from {', '.join(KINDS)}."
            )
        callsigns = pc.utf8_upper(pc.utf8_trim_whitespace(table["callsign"]))
        keys = pc.binary_join_element_wise(kinds, callsigns, " ")
        table = table.append_column("key", keys).sort_by(
            [("key", "ascending"), ("time", "ascending")]
        )
        keys, times_us = table["key"].to_numpy(), table["time"].cast(pa.int64()).to_numpy()
        places = vectors(table["lat"].to_numpy(), table["lon"].to_numpy())
        altitudes_m = table["altitude"].to_numpy() * FOOT_M
        breaks = (keys[1:] != keys[:-1]) | (np.diff(times_us) > _NEXT_FLIGHT_US)
        for first, end in pairwise(sorted({0, *(np.flatnonzero(breaks) + 1), len(table)})):
            kind, callsign = keys[first].split(" ", 1)
            rows = first + np.unique(times_us[first:end], return_index=True)[1]
            path = np.zeros(len(rows), NODE)
            path["x"], path["y"], path["z"] = places[rows].T
            path["distance_m"], path["altitude_m"] = distances_m(places[rows]), altitudes_m[rows]
            path["time_s"] = (times_us[rows] - times_us[first]) / 1e6
            if len(rows) < 2 or path["distance_m"][-1] > _FASTEST_M_S * path["time_s"][-1]:
                raise InputError(
                    f"The reference of {callsign} in {name} is a single point or too fast to fly; "
                    "give each point its own time, under 3 hours apart."
                )
            speeds = np.diff(path["distance_m"]) / np.diff(path["time_s"])
            path["ground_m_s"] = path["entry_m_s"] = path["tas_m_s"] = [speeds[0], *speeds]
            self._paths[callsign].append((kind, int(times_us[first]), path))

    def find(self, callsign: str | None, departure_us: int, ends: Array) -> dict[str, Array]:
        """By kind, the path that starts nearest in time, of those between the same two `ends`."""
        found = {}
        listed = self._paths.get((callsign or "").strip().upper(), [])
        for kind, start_us, path in sorted(listed, key=lambda one: -abs(one[1] - departure_us)):
            own_ends = vectors_of(path[[0, -1]])
            apart_m = distances_m(np.array([ends[0], *own_ends, ends[1]]))
            if (
                abs(start_us - departure_us) <= _SAME_FLIGHT_US
                and np.diff(apart_m)[::2].max() <= _SAME_AIRPORT_M
            ):
                found[kind] = path
        return found
