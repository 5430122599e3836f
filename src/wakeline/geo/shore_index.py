"""Turns land polygons into the arrays that `shore` searches."""

import struct
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from wakeline.core.columns import Array

FAN = 8
"""Children of a node, and segments in a run."""
PARALLEL_DEG = 0.001

_LONGEST_EDGE_DEG = 0.05  # short enough for a straight line on the map to be a chord of the globe
_CHUNK_POINTS = 250_000


class Shore(NamedTuple):
    """Read-only arrays that kernels take as one argument."""

    runs: Array
    """[run, FAN + 1, xyz]: unit vectors along a stretch of coast."""
    boxes: Array
    """[node, low xyz then high xyz, child]. The children of node n are numbered from FAN * n + 1,
    and the numbers after the last node's are the runs."""
    crossings: Array
    """The longitudes at which outlines cross each parallel, south to north and west to east."""
    parallels: Array
    """Where each parallel starts in `crossings`. They lie mid-way in bands of PARALLEL_DEG."""


def build_shore(wkb: bytes) -> Shore:
    """Index a little-endian MultiPolygon of land that is cut, like a map, at 180 degrees."""
    run_parts, crossing_parts = [], []
    for points, joined in _outlines(wkb):
        points, joined = _densified(points, joined)
        run_parts.append(_runs(points, joined & ~_along_map_border(points)))
        crossing_parts.append(_crossings(points, joined))
    del wkb
    crossings, parallels = _by_parallel(crossing_parts)
    runs = np.concatenate(run_parts)
    del run_parts
    runs = runs[_kd_order(runs[:, FAN // 2])]
    shore = Shore(runs, _boxes(runs), crossings, parallels)
    for values in shore:
        values.flags.writeable = False
    return shore


def _outlines(wkb: bytes) -> Iterator[tuple[Array, Array]]:
    """Some rings at a time: their (lon, lat) points, and whether an edge joins each to the next."""
    count = struct.Struct("<I").unpack_from
    at, rings, ends = 9, [], [0]
    for polygons_left in reversed(range(count(wkb, 5)[0])):
        at += 9
        for _ in range(count(wkb, at - 4)[0]):
            (length,) = count(wkb, at)
            rings.append(wkb[at + 4 : at + 4 + 16 * length])
            ends.append(ends[-1] + length)
            at += 4 + 16 * length
        if ends[-1] >= _CHUNK_POINTS or not polygons_left:
            joined = np.ones(ends[-1], bool)
            joined[np.array(ends[1:]) - 1] = False
            yield np.frombuffer(b"".join(rings), "<f8").reshape(-1, 2), joined
            rings, ends = [], [0]


def _spread(counts: Array) -> tuple[Array, Array]:
    """The pairs (i, 0), (i, 1) ... (i, counts[i] - 1) for every i."""
    owners = np.repeat(np.arange(len(counts)), counts)
    return owners, np.arange(len(owners)) - (np.cumsum(counts) - counts)[owners]


def _densified(points: Array, joined: Array) -> tuple[Array, Array]:
    steps = np.diff(points, axis=0, append=points[-1:]) * joined[:, None]
    pieces = np.maximum(*np.abs(steps).T) // _LONGEST_EDGE_DEG + 1
    edge, piece = _spread(pieces.astype(np.int64))
    return points[edge] + steps[edge] * (piece / pieces[edge])[:, None], joined[edge]


def _along_map_border(points: Array) -> Array:
    """The edges along 180 degrees or a pole, which close a polygon but are no coast."""
    border = (np.abs(points[:, 0]) == 180) | (np.abs(points[:, 1]) == 90)
    return np.append(border[:-1] & border[1:], False)


def _runs(points: Array, coast: Array) -> Array:
    """Cut each stretch of coast into runs. A short run repeats its last point."""
    first, last = np.flatnonzero(np.diff(coast, prepend=False)).reshape(-1, 2).T
    stretch, run = _spread(-((first - last) // FAN))
    members = (first[stretch] + run * FAN)[:, None] + np.arange(FAN + 1)
    lon, lat = np.radians(points).T
    across = np.cos(lat)
    vectors = np.stack([across * np.cos(lon), across * np.sin(lon), np.sin(lat)], axis=1)
    runs: Array = vectors.astype(np.float32)[np.minimum(members, last[stretch, None])]
    return runs


def _crossings(points: Array, joined: Array) -> Array:
    """Each crossing of a parallel as one sortable number: 512 * parallel + longitude + 180."""
    lon, height = points[:, 0], (points[:, 1] + 90) / PARALLEL_DEG - 0.5
    above = np.ceil(height).astype(np.int64)
    edge, nth = _spread(np.abs(np.diff(above)) * joined[:-1])
    parallel = np.minimum(above[edge], above[edge + 1]) + nth
    along = (parallel - height[edge]) / (height[edge + 1] - height[edge])
    keys: Array = 512.0 * parallel + (lon[edge] + along * (lon[edge + 1] - lon[edge]) + 180)
    return keys


def _by_parallel(parts: list[Array]) -> tuple[Array, Array]:
    keys = np.concatenate(parts)
    parts.clear()
    keys.sort()
    parallels = np.searchsorted(keys, 512.0 * np.arange(round(180 / PARALLEL_DEG) + 1))
    keys %= 512
    keys -= 180
    return keys.astype(np.float32), parallels


def _kd_order(places: Array) -> Array:
    """An order in which each aligned block of 2**k places is halved across its longest side."""
    count = len(places)
    order, axes = np.arange(count), np.ascontiguousarray(places.T)
    size = 1 << (count - 1).bit_length()
    while size > FAN:
        starts = np.arange(0, count, size)
        sides = np.maximum.reduceat(axes, starts, 1) - np.minimum.reduceat(axes, starts, 1)
        keys = np.full((len(starts), size), np.inf, np.float32)  # the padding stays at the end
        keys.ravel()[:count] = axes[np.repeat(sides.argmax(0), size)[:count], np.arange(count)]
        moves = (keys.argpartition(size // 2) + starts[:, None]).ravel()
        moves = moves[moves < count]
        order, axes, size = order[moves], axes.take(moves, 1), size // 2
    return order


def _boxes(runs: Array) -> Array:
    """The nodes of a full tree whose leaves are the runs, from the root down."""
    width = FAN
    while width < len(runs):
        width *= FAN
    bounds = np.empty((width, 6), np.float32)
    bounds[:, :3], bounds[:, 3:] = np.inf, -np.inf  # nothing is near an empty box
    bounds[: len(runs), :3], bounds[: len(runs), 3:] = runs.min(axis=1), runs.max(axis=1)
    levels: list[Array] = []
    while len(bounds) > 1:
        nodes = bounds.reshape(-1, FAN, 6)
        levels.insert(0, nodes.transpose(0, 2, 1))
        bounds = np.hstack([nodes[:, :, :3].min(axis=1), nodes[:, :, 3:].max(axis=1)])
    return np.ascontiguousarray(np.concatenate(levels))
