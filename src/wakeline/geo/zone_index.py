"""Finds the zones that hold a point, exactly, from a tree of grid cells.

A point is in a zone when the zone's rings wind around it. A cell lists only the edges that pass
through it, since all the others add up to one constant per zone. A crowded cell is split 4 by 4.
"""

from typing import Any, NamedTuple

import numpy as np

from wakeline.core.columns import Array
from wakeline.jit import inline, kernel

EDGE = np.dtype([("lon_a", "f8"), ("lat_a", "f8"), ("lon_b", "f8"), ("lat_b", "f8")])
# A cell has a run of entries for each zone: its edges, then NO_EDGE with the constant.
_ENTRY = np.dtype([("zone", "i4"), ("edge", "i4"), ("winding", "i4")])
_CELL = np.dtype([("column", "i4"), ("row", "i4"), ("first", "i8"), ("end", "i8")])
_NO_EDGE = -1

_DEPTH = 10
_STEPS = 4**_DEPTH  # the smallest cells, 38 m high, around the equator
_STEP_DEG = 360 / _STEPS
_BORDER_DEPTH = 6  # so that a point 15 km from every border meets no edge at all
_FEW_EDGES = 8
_MARGIN_DEG = 1e-9  # far more than rounding can move a point across a cell's side


class ZoneIndex(NamedTuple):
    """What a kernel passes to `zones_at`."""

    children: Array
    """The first of each cell's 16 children, or 0."""
    offsets: Array
    """Cell i has entries[offsets[i]:offsets[i + 1]]."""
    entries: Array
    edges: Array


@inline
def zones_at(index: ZoneIndex, lat: float, lon: float, found: Array) -> int:
    """Put the zones that hold a point, border included, into `found` in order. Returns how many.

    `found` must have room for every zone.
    """
    if not (abs(lat) <= 90 and abs(lon) <= 180):
        return 0
    column = min(int((lon + 180) * (1 / _STEP_DEG)), _STEPS - 1)
    row = int((lat + 180) * (1 / _STEP_DEG))
    cell, shift = 0, 2 * _DEPTH
    while index.children[cell]:
        shift -= 2
        cell = index.children[cell] + 4 * ((row >> shift) & 3) + ((column >> shift) & 3)
    east = _degrees(((column >> shift) + 1) << shift)
    count, winding, on_border = 0, 0, False
    for at in range(index.offsets[cell], index.offsets[cell + 1]):
        entry = index.entries[at]
        if entry.edge != _NO_EDGE:
            edge = index.edges[entry.edge]
            winding += _winding(edge, lat, lon, east)
            on_border |= _side(edge, lat, lon) == 0 and _spans(edge, lat, lon, 0.0)
            continue
        if on_border or winding + entry.winding > 0:
            found[count] = entry.zone
            count += 1
        winding, on_border = 0, False
    return count


def build_index(edges: Array, zone_of_edge: Array) -> ZoneIndex:
    """Index closed rings that have their zone on the left. The edges come in order of zone."""
    zones, edge_counts = np.unique(zone_of_edge, return_counts=True)
    entries = np.zeros(len(edges), _ENTRY)
    entries["zone"], entries["edge"] = zone_of_edge, np.arange(len(edges))
    constants = np.zeros(len(zones), _ENTRY)
    constants["zone"], constants["edge"] = zones, _NO_EDGE
    entries = np.insert(entries, np.cumsum(edge_counts), constants)
    cells = np.array([(0, 0, 0, len(entries))], _CELL)

    # Splitting never separates edges that coincide, so it also stops when the index gets large.
    most_entries = 4 * len(entries) + 200_000
    children, sizes, kept, cell_count = [], [], [], 1
    for depth in range(_DEPTH + 1):
        edges_before = np.concatenate([[0], np.cumsum(entries["edge"] != _NO_EDGE)])
        edge_count = edges_before[cells["end"]] - edges_before[cells["first"]]
        split = edge_count > (0 if depth < _BORDER_DEPTH else _FEW_EDGES)
        split &= depth < _DEPTH and len(entries) <= most_entries
        size = cells["end"] - cells["first"]
        children.append(np.where(split, cell_count + 16 * (np.cumsum(split) - 1), 0))
        sizes.append(np.where(split, 0, size))
        kept.append(entries.compress(np.repeat(~split, size)))
        if not split.any():
            break
        parts = np.empty(16 * split.sum(), _CELL)
        part_entries = np.empty(16 * size[split].sum(), _ENTRY)
        _split(cells[split], _STEPS >> 2 * (depth + 1), entries, edges, parts, part_entries)
        cells, entries = parts, part_entries[: parts["end"][-1]]
        cell_count += len(cells)
    offsets = np.cumsum(np.concatenate([[0], *sizes]))
    return ZoneIndex(
        np.concatenate(children).astype(np.uint32),
        offsets.astype(np.uint32),
        np.concatenate(kept),
        edges,
    )


@kernel
def _split(
    cells: Array, steps: int, entries: Array, edges: Array, parts: Array, part_entries: Array
) -> None:
    """Share each cell's entries among its 16 parts, each `steps` wide."""
    reach_deg = steps * _STEP_DEG / 2 + _MARGIN_DEG
    count = 0
    for number in range(len(parts)):
        cell, part = cells[number // 16], parts[number]
        part.column = cell.column + number % 4 * steps
        part.row = cell.row + number // 4 % 4 * steps
        part.first = count
        lat, lon = _degrees(part.row + steps / 2), _degrees(part.column + steps / 2)
        cell_east, part_east = _degrees(cell.column + 4 * steps), _degrees(part.column + steps)
        # The new constant is whatever makes the part agree with the cell at the part's centre.
        winding, run_start = 0, count
        for at in range(cell.first, cell.end):
            entry = entries[at]
            if entry.edge != _NO_EDGE:
                edge = edges[entry.edge]
                winding += _winding(edge, lat, lon, cell_east)
                if _passes(edge, lat, lon, reach_deg):
                    winding -= _winding(edge, lat, lon, part_east)
                    part_entries[count] = entry
                    count += 1
                continue
            if count > run_start or winding + entry.winding > 0:
                part_entries[count] = entry
                part_entries[count].winding += winding
                count += 1
            winding, run_start = 0, count
        part.end = count


@inline
def _degrees(steps: Any) -> Any:
    return steps * _STEP_DEG - 180


@inline
def _side(edge: Any, lat: float, lon: float) -> Any:
    """Positive to the left of an edge, and zero in line with it."""
    along_lon, along_lat = edge.lon_b - edge.lon_a, edge.lat_b - edge.lat_a
    return along_lon * (lat - edge.lat_a) - along_lat * (lon - edge.lon_a)


@inline
def _winding(edge: Any, lat: float, lon: float, east: float) -> Any:
    """1 or -1 where an edge crosses the ray that runs east from a point in a cell.

    An end that is east of the cell also stands in for the unlisted edges that continue from it.
    """
    a_below, b_below = edge.lat_a <= lat, edge.lat_b <= lat
    crossed = (_side(edge, lat, lon) > 0) == a_below
    return a_below * (crossed - (edge.lon_a > east)) - b_below * (crossed - (edge.lon_b > east))


@inline
def _spans(edge: Any, lat: float, lon: float, reach_deg: float) -> Any:
    """Whether an edge's bounding box meets the square around a point."""
    return (
        min(edge.lat_a, edge.lat_b) <= lat + reach_deg
        and max(edge.lat_a, edge.lat_b) >= lat - reach_deg
        and min(edge.lon_a, edge.lon_b) <= lon + reach_deg
        and max(edge.lon_a, edge.lon_b) >= lon - reach_deg
    )


@inline
def _passes(edge: Any, lat: float, lon: float, reach_deg: float) -> Any:
    """Whether an edge meets the square around a point."""
    length_deg = abs(edge.lon_b - edge.lon_a) + abs(edge.lat_b - edge.lat_a)
    return (
        _spans(edge, lat, lon, reach_deg) and abs(_side(edge, lat, lon)) <= reach_deg * length_deg
    )
