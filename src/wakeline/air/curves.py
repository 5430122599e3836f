"""Reference trajectories, thinned to what reading them beside a flight needs."""

import math
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wakeline.air.horizontal import apart_km, measure_route
from wakeline.air.references_points import nearest
from wakeline.air.track_state import fields
from wakeline.core.blocks import item
from wakeline.core.columns import Array, to_numpy
from wakeline.geo.sphere import EARTH_RADIUS_M, unit_vector
from wakeline.jit import inline, kernel

KINDS = ("geodesic", "plan", "min_fuel", "min_cost", "min_cost_filed", "user")
GEODESIC, PLAN, MIN_FUEL, MIN_COST, MIN_COST_FILED, USER = range(6)
CURVES = len(KINDS)

# Along a plan, `km` and `weighed` are the distances flown and achieved en route. Along any other
# they are the distance, and the integral of altitude over it.
VALUES = ("fuel_kg", "cost_eur", "charges_eur", "km", "weighed")
FUEL, COST, CHARGES, KM, WEIGHED = range(5)
NODE = np.dtype([*fields("f4", "x y z distance_km"), ("values", "f4", (len(VALUES),))])

# A point is left out if those beside it give its place within 1 km and its values within 0.1%.
_ASIDE, _SHARE = 1000 / EARTH_RADIUS_M, 0.001
_SLACKS = np.array([1.0, 1.0, np.inf, 1.0, 5000.0])


class Pool:
    """The nodes of all flights, each flight's side by side."""

    def __init__(self, nodes: Array | None = None) -> None:
        self.nodes = np.zeros(0, NODE) if nodes is None else nodes.copy()
        self.used = len(self.nodes)

    def add(self, references: pa.RecordBatch, matches: pa.RecordBatch) -> Array:
        """For each match, the edges in the pool of its new curves, or -1 if it has none."""
        edges = np.full((len(matches), CURVES + 1), -1, np.int64)
        if not len(references):
            return edges
        owners = np.searchsorted(to_numpy(matches["leg"]), to_numpy(references["leg"]))
        kinds = to_numpy(pc.index_in(references["kind"], pa.array(KINDS)))
        chosen = np.full((len(matches), CURVES), -1)
        for weather in (False, True):
            rows = np.flatnonzero(to_numpy(references["with_weather"]) == weather)
            chosen[owners[rows], kinds[rows]] = rows
        names = ("lat", "lon", "fuel_kg", "cost_eur", "charges_eur", "distance_km", "altitude_ft")
        points = np.array([references[f"points_{name}"].flatten() for name in names], np.float64)
        offsets = to_numpy(references["points_lat"].offsets)
        offsets = (offsets - offsets[0]).astype(np.int64)
        _integrate(points[-2], points[-1], offsets)
        places = (f"{end}_{axis}" for end in ("origin", "destination") for axis in ("lat", "lon"))
        ends = np.array([to_numpy(matches[name]) for name in places]).T
        for row in chosen[chosen[:, PLAN] >= 0, PLAN]:
            own = points[:, offsets[row] : offsets[row + 1]]
            own[-2:] = measure_route(own[0], own[1], ends[owners[row]])
        if len(self.nodes) < (room := self.used + points.shape[1]):
            self.nodes = np.concatenate([self.nodes[: self.used], np.empty(room, NODE)], dtype=NODE)
        self.used = _thin(points, offsets, chosen, self.nodes, self.used, edges)
        return edges

    def of(self, edges: Array) -> tuple[Array, Array]:
        """The nodes of some flights alone, and their edges there."""
        counts, packed = edges[:, -1] - edges[:, 0], self.packed(edges)
        shifts = np.repeat(edges[:, 0] - packed[:, 0], counts)
        return self.nodes.take(np.arange(len(shifts)) + shifts), packed

    @staticmethod
    def packed(edges: Array) -> Array:
        """The edges that flights have once no other nodes lie between theirs."""
        ends = np.cumsum(edges[:, -1] - edges[:, 0])
        packed: Array = edges + (ends - edges[:, -1])[:, None]
        return packed


@kernel
def _integrate(km: Array, altitudes_ft: Array, offsets: Array) -> None:
    for row in range(len(offsets) - 1):
        total, before_ft = 0.0, 0.0
        for at in range(offsets[row], offsets[row + 1]):
            if at > offsets[row]:
                total += (km[at] - km[at - 1]) * (altitudes_ft[at] + before_ft) / 2
            before_ft, altitudes_ft[at] = altitudes_ft[at], total


@kernel
def _thin(
    points: Array, offsets: Array, chosen: Array, nodes: Array, used: int, edges: Array
) -> int:
    for match in range(len(chosen)):
        if chosen[match, GEODESIC] < 0:
            continue
        for kind in range(CURVES):
            edges[match, kind], row = used, chosen[match, kind]
            if row < 0:
                continue
            count = offsets[row + 1] - offsets[row]
            for at in range(count):
                node, source = nodes[used + at], offsets[row] + at
                node.x, node.y, node.z = unit_vector(points[0, source], points[1, source])
                for value in range(len(VALUES)):
                    node.values[value] = points[2 + value, source]
            last, end, used = used, used + count, used + 1
            nodes[last].distance_km = 0.0
            for at in range(last + 1, end):
                if at == end - 1 or not _spans(nodes, last, at + 1):
                    a, b = nodes[used - 1], nodes[at]
                    b.distance_km = a.distance_km + apart_km((a.x, a.y, a.z), (b.x, b.y, b.z))
                    nodes[used], last, used = b, at, used + 1
        edges[match, CURVES] = used
    return used


@inline
def _spans(nodes: Array, first: int, last: int) -> bool:
    a, b = nodes[first], nodes[last]
    for at in range(first + 1, last):
        p = nodes[at]
        share = _share(a, b, p.x, p.y, p.z)
        x, y, z = a.x + share * (b.x - a.x), a.y + share * (b.y - a.y), a.z + share * (b.z - a.z)
        scale = 1 / math.sqrt(x * x + y * y + z * z)
        aside = (x * scale - p.x) ** 2 + (y * scale - p.y) ** 2 + (z * scale - p.z) ** 2
        if not (0 <= share <= 1 and aside <= _ASIDE**2):
            return False
        for value in range(len(VALUES)):
            error = a.values[value] + share * (b.values[value] - a.values[value]) - p.values[value]
            if abs(error) > _SLACKS[value] + _SHARE * abs(p.values[value]):
                return False
    return True


@inline
def _share(a: Any, b: Any, x: float, y: float, z: float) -> float:
    """How far along a segment a place lies."""
    dx, dy, dz = np.float64(b.x) - a.x, np.float64(b.y) - a.y, np.float64(b.z) - a.z
    return float(((x - a.x) * dx + (y - a.y) * dy + (z - a.z) * dz) / (dx * dx + dy * dy + dz * dz))


@inline
def read(nodes: Array, flight: Any, kind: int, point: Any, search: bool, values: Array) -> None:
    """Put a curve's values at its point nearest to another into `values`. NaN if there is none.

    Unless told to `search`, it stays with the last segment for as long as the point is abeam.
    """
    first, end, segment = flight.edges[kind], flight.edges[kind + 1], item(flight.segments, kind)
    if end - first < 2:
        for value in range(len(VALUES)):
            values[value] = math.nan
        return
    x, y, z = point[0], point[1], point[2]
    share = _share(nodes[first + segment], nodes[first + segment + 1], x, y, z)
    if search or not 0 < share < 1:
        flight.segments[kind], share = nearest(nodes[first:end], segment, x, y, z)
    a, b = nodes[first + flight.segments[kind]], nodes[first + flight.segments[kind] + 1]
    for value in range(len(VALUES)):
        values[value] = a.values[value] + share * (b.values[value] - a.values[value])
