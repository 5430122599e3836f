"""When objects are within a site's view, from states that are minutes apart.

Between two states the path is the cubic that fits both positions and velocities. The search
strides by the distance to the view's edge over the top speed, so it cannot step over a crossing.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from wakeline.core.columns import SECOND_US, Array
from wakeline.jit import inline, kernel
from wakeline.space.frames import Site, Vector, topocentric

STEP_US = 300 * SECOND_US
"""Between states. The cubic is then within 0.3 km of a low orbit, and 1 km of an eccentric one."""

_STEP_S = STEP_US / SECOND_US
_SHORTEST_STRIDE_S = 0.5
_PRECISION_S = 1e-4
_PEAK_SAMPLES = 32
_SPEED_SLACK = 1.1  # for a perigee between two states


class View(NamedTuple):
    """Above an elevation, within a range, and behind some planes through the site."""

    min_elevation_deg: float
    max_range_km: float
    walls: Array = np.empty((0, 3))
    """Each plane's outward unit normal as east, north and up."""

    def contains(self, seen: Array) -> Array:
        """For rows of `frames.looks`. NaN is outside."""
        inside: Array = (seen[:, 1] >= self.min_elevation_deg) & (seen[:, 2] <= self.max_range_km)
        if len(self.walls):
            azimuth, elevation = np.radians(seen[:, 0]), np.radians(seen[:, 1])
            east, north, up = np.sin(azimuth), np.cos(azimuth), np.tan(elevation)
            for wall in self.walls:
                inside &= wall[0] * east + wall[1] * north + wall[2] * up <= 0
        return inside


class Paths:
    """Objects as a site sees them, from TEME states [object, time, 6] that are STEP_US apart."""

    def __init__(self, site: Site, first_us: int, states: Array) -> None:
        self._first_us = first_us
        self._nodes = np.empty(states.shape)
        _to_site(site, first_us, np.ascontiguousarray(states), self._nodes)

    def windows(self, view: View, margin_km: float = 0.0) -> tuple[Array, Array, Array]:
        """The object, start and end of each stay within `margin_km` of the view.

        They are ordered by object and time, and cut short where the states end or are NaN.
        """
        elevation = math.radians(view.min_elevation_deg)
        edge = (math.sin(elevation), math.cos(elevation), float(view.max_range_km), margin_km)
        found = np.empty((256 + len(self._nodes), 3))
        while (count := _find_windows(self._nodes, edge, view.walls, found)) > len(found):
            found = np.empty((count, 3))
        start_us, end_us = self._times_us(found[:count, 1:].T)
        return found[:count, 0].astype(np.int64), start_us, end_us

    def highest_us(self, index: int, start_us: int, end_us: int) -> int:
        """When an object's elevation is greatest within one of its windows."""
        start_s, end_s = ((time - self._first_us) / SECOND_US for time in (start_us, end_us))
        return self._first_us + 1000 * round(1000 * _highest(self._nodes[index], start_s, end_s))

    def _times_us(self, seconds: Array) -> Array:
        times_us: Array = self._first_us + 1000 * np.rint(1000 * seconds).astype(np.int64)
        return times_us


@kernel
def _to_site(site: Site, first_us: int, states: Array, nodes: Array) -> None:
    for index in range(states.shape[0]):
        for step in range(states.shape[1]):
            local = topocentric(site, first_us + step * STEP_US, states[index, step])
            for axis in range(6):
                nodes[index, step, axis] = local[axis]


@inline
def _position(path: Array, step: int, time_s: float) -> Vector:
    u = time_s / _STEP_S - step
    late = u * u * (3 - 2 * u)
    leaving, arriving = _STEP_S * u * (1 - u) ** 2, _STEP_S * u * u * (u - 1)
    a, b = path[step], path[step + 1]
    return (
        a[0] + late * (b[0] - a[0]) + leaving * a[3] + arriving * b[3],
        a[1] + late * (b[1] - a[1]) + leaving * a[4] + arriving * b[4],
        a[2] + late * (b[2] - a[2]) + leaving * a[5] + arriving * b[5],
    )


@kernel
def _outside_km(path: Array, step: int, time_s: float, edge: Any, walls: Array) -> float:
    """Negative inside. It never changes faster than the object moves."""
    sin_elevation, cos_elevation, max_range_km, margin_km = edge
    east, north, up = _position(path, step, time_s)
    level2 = east * east + north * north
    outside_km = max(
        math.sqrt(level2) * sin_elevation - up * cos_elevation,
        math.sqrt(level2 + up * up) - max_range_km,
    )
    for wall in range(len(walls)):
        beyond_km = walls[wall, 0] * east + walls[wall, 1] * north + walls[wall, 2] * up
        outside_km = max(outside_km, beyond_km)
    return float(outside_km - margin_km)


@inline
def _speed_km_s(node: Array) -> float:
    return math.sqrt(node[3] ** 2 + node[4] ** 2 + node[5] ** 2)


@inline
def _note(found: Array, count: int, index: int, start_s: float, end_s: float) -> int:
    if count < len(found):
        found[count, 0], found[count, 1], found[count, 2] = index, start_s, end_s
    return count + 1


@kernel
def _find_windows(nodes: Array, edge: Any, walls: Array, found: Array) -> int:
    """Returns how many there are, which may be more than `found` holds."""
    count = 0
    for index in range(len(nodes)):
        path = nodes[index]
        inside, since_s = False, 0.0
        for step in range(len(path) - 1):
            time_s, end_s = step * _STEP_S, (step + 1) * _STEP_S
            before_km_s, after_km_s = _speed_km_s(path[step]), _speed_km_s(path[step + 1])
            if math.isnan(before_km_s + after_km_s):
                if inside:
                    inside, count = False, _note(found, count, index, since_s, time_s)
                continue
            top_km_s = _SPEED_SLACK * max(before_km_s, after_km_s)
            outside_km = _outside_km(path, step, time_s, edge, walls)
            if outside_km < 0 and not inside:
                inside, since_s = True, time_s
            while time_s < end_s:
                early_s = time_s
                time_s = min(end_s, time_s + max(_SHORTEST_STRIDE_S, abs(outside_km) / top_km_s))
                outside_km = _outside_km(path, step, time_s, edge, walls)
                if (outside_km < 0) == inside:
                    continue
                late_s = time_s
                while late_s - early_s > _PRECISION_S:
                    middle_s = (early_s + late_s) / 2
                    if (_outside_km(path, step, middle_s, edge, walls) < 0) == inside:
                        early_s = middle_s
                    else:
                        late_s = middle_s
                if inside:
                    count = _note(found, count, index, since_s, late_s)
                inside, since_s = not inside, late_s
        if inside:
            count = _note(found, count, index, since_s, (len(path) - 1) * _STEP_S)
    return count


@kernel
def _highest(path: Array, start_s: float, end_s: float) -> float:
    """Samples ever more finely around the best, since a long pass can have two peaks."""
    best_s = start_s
    while end_s - start_s > _PRECISION_S:
        stride_s, best = (end_s - start_s) / _PEAK_SAMPLES, -math.inf
        for sample in range(_PEAK_SAMPLES + 1):
            time_s = start_s + sample * stride_s
            east, north, up = _position(path, min(int(time_s / _STEP_S), len(path) - 2), time_s)
            sine = up / math.sqrt(east * east + north * north + up * up)
            if sine > best:
                best, best_s = sine, time_s
        start_s, end_s = max(start_s, best_s - stride_s), min(end_s, best_s + stride_s)
    return best_s
