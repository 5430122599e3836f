"""Distance from the coastline, anywhere on Earth."""

import math
import os
import shutil
from collections.abc import Callable
from pathlib import Path

import numpy as np
from filelock import FileLock, Timeout

from wakeline.core.blocks import on_stack
from wakeline.core.columns import Array
from wakeline.geo.shore_index import FAN, PARALLEL_DEG, Shore, build_shore
from wakeline.geo.sphere import arc_m, unit_vector
from wakeline.jit import cache_folder, inline, kernel

__all__ = ["Shore", "build_shore", "load_shore", "shore_distance_m", "shore_distances_m"]

_FOLDER = "shore-osm-1"  # renumber it whenever the index or its source changes

Single = np.float32  # good to half a metre on the unit sphere
_ZERO, _TINY, _ONE, _FAR = Single(0), Single(1e-30), Single(1), Single(4)
# Skipping the boxes that could win by under 2% spares most of the search far from land.
_WORTH_SEARCHING = Single(1 / 1.02**2)
_MOST_WAITING = FAN * 10  # siblings at each level of a tree for a billion runs


def load_shore(progress: Callable[[str], None] = lambda message: None) -> Shore:
    """Map the index of OpenStreetMap's coastline into memory, building it on first use."""
    folder = cache_folder() / _FOLDER
    if shore := _mapped(folder):
        return shore
    lock = FileLock(folder.with_suffix(".lock"))
    try:
        lock.acquire(blocking=False)
    except Timeout:
        progress("Waiting for another process to index the coastline")
        lock.acquire()
    try:
        if not _mapped(folder):
            progress("Indexing the coastline (first run only)")
            _save(build_shore(_world_wkb()), folder)
        return _map(folder)
    finally:
        lock.release()


def shore_distances_m(shore: Shore, lat: Array, lon: Array) -> Array:
    """`shore_distance_m` of each place."""
    lat, lon = np.broadcast_arrays(lat, lon)
    flat = [np.array(values, np.float64).ravel() for values in (lat, lon)]
    distances = np.empty(lat.size)
    _fill_distances(shore, flat[0], flat[1], distances)
    return distances.reshape(lat.shape)


@kernel
def shore_distance_m(shore: Shore, lat: float, lon: float) -> float:
    """Metres to the coast, within 60 m plus 2%. Land, with its rivers and lakes, is at 0.

    NaN for a place that is not on Earth.
    """
    if not (abs(lat) <= 90 and abs(lon) <= 180):
        return math.nan
    if _on_land(shore, lat, lon):
        return 0.0
    x, y, z = unit_vector(lat, lon)
    squared = _nearest_squared(shore.boxes, shore.runs, Single(x), Single(y), Single(z))
    return arc_m(math.sqrt(squared), 0.0, 0.0)


@kernel
def _fill_distances(shore: Shore, lat: Array, lon: Array, distances: Array) -> None:
    for row in range(len(lat)):
        distances[row] = shore_distance_m(shore, lat[row], lon[row])


@inline
def _on_land(shore: Shore, lat: float, lon: float) -> bool:
    """Whether an odd number of outlines lie to the west, along the nearest indexed parallel."""
    parallel = min(int((lat + 90) / PARALLEL_DEG), len(shore.parallels) - 2)
    low, high = shore.parallels[parallel], shore.parallels[parallel + 1]
    lon = min(lon, 179.9999)  # west of where the outlines are cut
    while low < high:
        middle = (low + high) >> 1
        if shore.crossings[middle] <= lon:
            low = middle + 1
        else:
            high = middle
    return bool(low & 1)  # outlines are closed, so every parallel starts at an even place


@inline
def _nearest_squared(boxes: Array, runs: Array, x: Single, y: Single, z: Single) -> Single:
    """The squared chord to the coast: a depth-first search that tries the nearest box first."""
    nodes = on_stack(_MOST_WAITING, np.int64)
    gaps = on_stack(_MOST_WAITING, np.float32)
    nodes[0], gaps[0], waiting = 0, 0, 1
    best = _FAR
    while waiting:
        waiting -= 1
        node, limit = nodes[waiting], best * _WORTH_SEARCHING
        if gaps[waiting] >= limit:
            continue
        if node >= len(boxes):
            best = min(best, _run_squared(runs[node - len(boxes)], x, y, z))
            continue
        box, nearest, nearest_gap = boxes[node], waiting, limit
        for child in range(FAN):  # without branches, which would be mispredicted
            dx = max(box[0, child] - x, x - box[3, child], _ZERO)
            dy = max(box[1, child] - y, y - box[4, child], _ZERO)
            dz = max(box[2, child] - z, z - box[5, child], _ZERO)
            gap = dx * dx + dy * dy + dz * dz
            nodes[waiting], gaps[waiting] = node * FAN + 1 + child, gap
            nearest = waiting if gap < nearest_gap else nearest
            nearest_gap = min(nearest_gap, gap)
            waiting += 1 if gap < limit else 0
        if nearest < waiting:
            top = waiting - 1
            nodes[top], nodes[nearest] = nodes[nearest], nodes[top]
            gaps[top], gaps[nearest] = gaps[nearest], gaps[top]
    return best


@inline
def _run_squared(run: Array, x: Single, y: Single, z: Single) -> Single:
    best = _FAR
    for at in range(FAN):
        ax, ay, az = run[at, 0] - x, run[at, 1] - y, run[at, 2] - z
        ex, ey, ez = run[at + 1, 0] - x - ax, run[at + 1, 1] - y - ay, run[at + 1, 2] - z - az
        along = -(ax * ex + ay * ey + az * ez) / (ex * ex + ey * ey + ez * ez + _TINY)
        along = min(_ONE, max(_ZERO, along))
        dx, dy, dz = ax + along * ex, ay + along * ey, az + along * ez
        best = min(best, dx * dx + dy * dy + dz * dz)
    return best


def _world_wkb() -> bytes:
    from roaring_landmask import LandmaskProvider, Shapes  # large, and needed only once

    wkb: bytes = Shapes.wkb(LandmaskProvider.Osm)
    return wkb


def _map(folder: Path) -> Shore:
    return Shore(*(np.asarray(np.load(folder / f"{name}.npy", "r")) for name in Shore._fields))


def _mapped(folder: Path) -> Shore | None:
    try:
        return _map(folder)
    except (FileNotFoundError, EOFError, ValueError):  # missing or cut short
        return None


def _save(shore: Shore, folder: Path) -> None:
    """The folder appears whole or not at all. The caller holds the lock."""
    draft = folder.with_suffix(".draft")
    draft.mkdir(exist_ok=True)
    for name, values in shore._asdict().items():
        with (draft / f"{name}.npy").open("wb") as file:
            np.save(file, values)
            file.flush()
            os.fsync(file.fileno())
    shutil.rmtree(folder, ignore_errors=True)
    draft.rename(folder)
