"""The stage that notes where each flight enters and leaves each airspace."""

import math
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wakeline.air.airspace import Airspace, AirspaceIndex, airspaces_at
from wakeline.air.fleet import Fleet, fields_of
from wakeline.air.flight_topics import CROSSINGS
from wakeline.air.fuel import degrees_of
from wakeline.air.track_state import IS_CLOSED, STATUSES, fields
from wakeline.air.track_topics import LEGS, POSITIONS
from wakeline.core.columns import Array, record_batch, to_numpy
from wakeline.core.stage import Batch, Snapshot
from wakeline.core.topic import Topic
from wakeline.geo.sphere import unit_vector
from wakeline.jit import inline, kernel

MOST_AT_ONCE = 16  # airspaces that hold one point
_STRIDE_KM, _HALVINGS = 10.0, 8  # a corner cut in less may be missed; borders are found to 40 m

_TIME, _LAT, _LON, _FT, _KM = range(5)
_FLIGHT = np.dtype(
    [
        *fields("i8", "known inside position"),
        ("last", "f8", (5,)),
        ("airspaces", "i4", (MOST_AT_ONCE,)),
        ("entered_by", "i8", (MOST_AT_ONCE,)),
        *((f"entry_{name}", "f8", (MOST_AT_ONCE,)) for name in ("us", "lat", "lon", "km")),
    ]
)
_CROSSING = np.dtype(
    [
        *fields("i8", "cause airspace time entry_time parent_first parent_last"),
        *fields("f8", "entry_km entry_lat entry_lon exit_km exit_lat exit_lon"),
    ]
)


class CrossingStage:
    name: ClassVar[str] = "air.airspaces"
    version: ClassVar[int] = 1
    inputs: ClassVar[tuple[Topic, ...]] = (POSITIONS, LEGS)
    outputs: ClassVar[tuple[Topic, ...]] = (CROSSINGS,)

    def __init__(self, airspace: Airspace) -> None:
        self._airspace, self._names = airspace, pa.array(airspace.names, pa.string())
        self._fleet = Fleet(_FLIGHT)

    def step(self, batch: Batch) -> Batch:
        if not self._airspace.names:
            return {}
        self._fleet.tidy()
        positions, legs = batch[POSITIONS.name], batch[LEGS.name]
        causes = pa.concat_batches(
            [r.select(["aircraft", "flight", "turn", "time"]) for r in (positions, legs)]
        )
        slots, turns = self._fleet.slots(causes["aircraft"]), to_numpy(causes["turn"])
        order = (
            np.lexsort((to_numpy(causes["time"]), turns)) if len(legs) else np.arange(len(slots))
        )
        order = order[np.append(~to_numpy(positions["on_ground"]), np.ones(len(legs), bool))[order]]
        names = ("time", "lat", "lon", "altitude_ft", "distance_km", "sequence", "jumped")
        points = np.array([to_numpy(positions[name]) for name in names], np.float64)
        points[-1] += to_numpy(positions["after_hole"])
        statuses = to_numpy(pc.index_in(legs["status"], pa.array(STATUSES)))
        flights, found, room = self._fleet.records, np.empty(self._airspace.room, np.int32), 1024
        # A step can cross any number of borders, so one that runs out of room is taken again.
        parts, done = [], 0
        while done < len(order):
            rows, counts = np.empty(room, _CROSSING), np.zeros(1, np.int64)
            done = _cross(
                flights, np.empty(1, _FLIGHT), self._airspace.index, order, done, slots, points,
                statuses, found, rows, counts,
            )  # fmt: skip
            parts.append(rows[: counts[0]])
            room *= 2
        if not parts or not len(rows := np.concatenate(parts)):
            return {}
        causes, columns = causes.take(rows["cause"]), fields_of(rows)
        columns |= {name: causes[name] for name in ("aircraft", "flight", "turn")}
        columns["airspace"] = self._names.take(rows["airspace"])
        entered = pa.array(rows["entry_time"] // 1000).cast(pa.string())
        key = pc.binary_join_element_wise(causes["flight"], columns["airspace"], entered, "/")
        return {CROSSINGS.name: record_batch(CROSSINGS.columns, columns | {"crossing": key})}

    def snapshot(self) -> Snapshot:
        return {"flights": self._fleet.snapshot(), "names": pa.table({"key": self._names})}

    def restore(self, snapshot: Snapshot) -> None:
        if not self._airspace.names:
            return
        self._fleet.restore(snapshot["flights"])
        # An airspace that has gone gets -1, and is left without a word.
        numbers = to_numpy(pc.index_in(snapshot["names"]["key"].combine_chunks(), self._names))
        airspaces = self._fleet.records["airspaces"]
        airspaces[:] = np.append(numbers, -1).take(airspaces, mode="wrap")


@inline
def _between(a: Any, b: Any, share: float) -> tuple[float, float, float, float, float]:
    if share == 1:
        return b[0], b[1], b[2], b[3], b[4]
    (ax, ay, az), (bx, by, bz) = unit_vector(a[_LAT], a[_LON]), unit_vector(b[_LAT], b[_LON])
    lat, lon = degrees_of(ax + share * (bx - ax), ay + share * (by - ay), az + share * (bz - az))
    time_us, km = a[_TIME] + share * (b[_TIME] - a[_TIME]), a[_KM] + share * (b[_KM] - a[_KM])
    return time_us, lat, lon, a[_FT] + share * (b[_FT] - a[_FT]), km


@inline
def _holds(airspaces: Array, count: int, airspace: int) -> bool:
    for at in range(count):  # noqa: SIM110
        if airspaces[at] == airspace:
            return True
    return False


@kernel
def _look(flight: Any, index: AirspaceIndex, point: Any, found: Array) -> tuple[int, bool]:
    """How many airspaces hold a point, and whether they are others than the flight is in."""
    count = min(airspaces_at(index, point[_LAT], point[_LON], point[_FT], found), MOST_AT_ONCE)
    differs = count != flight.inside
    for at in range(count):
        differs |= not _holds(flight.airspaces, flight.inside, found[at])
    return count, differs


@kernel
def _write(flight: Any, at: int, point: Any, cause: int, rows: Array, counts: Array) -> None:
    if flight.airspaces[at] < 0:
        return
    row = rows[min(counts[0], len(rows) - 1)]  # the last is never kept
    counts[0] += 1
    row.cause, row.airspace, row.time = cause, flight.airspaces[at], point[_TIME]
    row.entry_time, row.entry_km = flight.entry_us[at], flight.entry_km[at]
    row.entry_lat, row.entry_lon = flight.entry_lat[at], flight.entry_lon[at]
    row.exit_lat, row.exit_lon, row.exit_km = point[_LAT], point[_LON], point[_KM]
    row.parent_first, row.parent_last = flight.entered_by[at], flight.position


@kernel
def _move(
    flight: Any, found: Array, count: int, point: Any, cause: int, rows: Array, counts: Array
) -> None:
    """Leave the airspaces that are not among those found, and enter the new ones."""
    kept = 0
    for at in range(flight.inside):
        if not _holds(found, count, flight.airspaces[at]):
            _write(flight, at, point, cause, rows, counts)
            continue
        flight.airspaces[kept], flight.entered_by[kept] = (
            flight.airspaces[at],
            flight.entered_by[at],
        )
        flight.entry_us[kept], flight.entry_km[kept] = flight.entry_us[at], flight.entry_km[at]
        flight.entry_lat[kept], flight.entry_lon[kept] = flight.entry_lat[at], flight.entry_lon[at]
        kept += 1
    for at in range(count):
        if not _holds(flight.airspaces, kept, found[at]):
            flight.airspaces[kept], flight.entered_by[kept] = found[at], flight.position
            flight.entry_us[kept], flight.entry_km[kept] = point[_TIME], point[_KM]
            flight.entry_lat[kept], flight.entry_lon[kept] = point[_LAT], point[_LON]
            kept += 1
    flight.inside = kept


@kernel
def _cross(
    flights: Array,
    saved: Array,
    index: AirspaceIndex,
    order: Array,
    first: int,
    slots: Array,
    points: Array,
    statuses: Array,
    found: Array,
    rows: Array,
    counts: Array,
) -> int:
    """`order` numbers the positions and then the legs. Returns how many there was room for."""
    for place in range(first, len(order)):
        cause, written = order[place], counts[0]
        flight, saved[0] = flights[slots[cause]], flights[slots[cause]]
        last = flight.last
        a = last[0], last[1], last[2], last[3], last[4]
        if cause >= points.shape[1]:
            for at in range(flight.inside):
                _write(flight, at, a, cause, rows, counts)
            if statuses[cause - points.shape[1]] >= IS_CLOSED:
                flight.known = flight.inside = 0
        else:
            has_altitude = not math.isnan(points[_FT, cause])
            altitude_ft = points[_FT, cause] if has_altitude or not flight.known else a[_FT]
            b = points[0, cause], points[1, cause], points[2, cause], altitude_ft, points[4, cause]
            if points[6, cause]:
                _move(flight, found, np.int64(0), a, cause, rows, counts)  # type: ignore[arg-type]
            if points[6, cause] or not flight.known or math.isnan(a[_FT]):
                a = b
            flight.known, flight.position = 1, points[5, cause]
            # Without any altitude yet, a flight would be in every layer at once.
            done = 1.0 if math.isnan(altitude_ft) else 0.0
            stride = _STRIDE_KM / max(b[_KM] - a[_KM], _STRIDE_KM)
            while done < 1:
                ahead = min(done + stride, 1.0)
                if _look(flight, index, _between(a, b, ahead), found)[1]:
                    for _ in range(_HALVINGS if a != b else 0):
                        middle = (done + ahead) / 2
                        if _look(flight, index, _between(a, b, middle), found)[1]:
                            ahead = middle
                        else:
                            done = middle
                    border = _between(a, b, ahead)
                    count, _ = _look(flight, index, border, found)
                    _move(flight, found, count, border, cause, rows, counts)
                done = ahead
            for at in range(5):
                last[at] = b[at]
        if counts[0] >= len(rows):
            flights[slots[cause]], counts[0] = saved[0], written
            return place
    return len(order)
