"""A route as nodes: close together where an aircraft climbs and descends, and at every turn."""

import numpy as np

from wakeline.core.columns import Array
from wakeline.geo.sphere import EARTH_RADIUS_M

_NUMBERS = "x y z distance_m filed_m altitude_m tas_m_s entry_m_s ground_m_s time_s"
NODE = np.dtype([(name, "f8") for name in _NUMBERS.split()])
"""`filed_m` is NaN where no level is filed. The fields after it are set by flying the path:
the leg to a node starts at the ground speed `entry_m_s` and ends at `ground_m_s`."""

_NEAR_AIRPORT_M = 1000.0 * np.cumsum([0, 3, 4, 5, 7, 9, 12, 15, 20, 25, 25, 25, 30, 30, 40, 50, 60])
_CRUISE_LEG_M = 120_000.0
_MOST_CRUISE_LEGS = 60
_SAME_PLACE_M = 500.0


def vectors(lat: Array, lon: Array) -> Array:
    lat, lon = np.radians(lat), np.radians(lon)
    return np.column_stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)])


def vectors_of(points: Array) -> Array:
    return np.column_stack([points[axis] for axis in "xyz"]).astype(np.float64)


def lat_lon(places: Array) -> tuple[Array, Array]:
    x, y, z = places.T
    return np.degrees(np.arctan2(z, np.hypot(x, y))), np.degrees(np.arctan2(y, x))


def distances_m(places: Array) -> Array:
    """Along the great circles from the first place to each."""
    chords = np.sqrt((np.diff(places, axis=0) ** 2).sum(axis=1))
    legs_m = 2 * EARTH_RADIUS_M * np.arcsin(np.minimum(chords / 2, 1))
    return np.concatenate([[0], np.cumsum(legs_m)])


def lay_path(turns: Array, filed_m: Array | None = None) -> Array:
    """The nodes of a route through some unit vectors, with a level at each if any is filed."""
    turns_m = distances_m(turns)
    apart = (np.diff(turns_m, prepend=-np.inf) > _SAME_PLACE_M) & (
        turns_m < turns_m[-1] - _SAME_PLACE_M
    )
    apart[0] = apart[-1] = True
    if not apart.all():
        turns, filed_m = turns[apart], None if filed_m is None else filed_m[apart]
        turns_m = distances_m(turns)

    total_m = turns_m[-1]
    ends_m = _NEAR_AIRPORT_M[: _NEAR_AIRPORT_M.searchsorted(total_m / 2 - 1500)]
    middle_m = total_m - 2 * ends_m[-1]
    legs = min(max(round(middle_m / _CRUISE_LEG_M), 2), _MOST_CRUISE_LEGS)
    cruise_m = ends_m[-1] + middle_m / legs * np.arange(1, legs)
    extra_m = np.concatenate([ends_m[1:], cruise_m, total_m - ends_m[:0:-1]])
    after = turns_m.searchsorted(extra_m)
    to_turn_m = np.minimum(turns_m[after] - extra_m, extra_m - turns_m[after - 1])
    needed = to_turn_m > 0.3 * np.diff(extra_m, prepend=0)
    along_m = np.sort(np.concatenate([turns_m, extra_m[needed]]))

    after = np.maximum(turns_m.searchsorted(along_m), 1)
    past = np.sin((along_m - turns_m[after - 1]) / EARTH_RADIUS_M)[:, None]
    ahead = np.sin((turns_m[after] - along_m) / EARTH_RADIUS_M)[:, None]
    places = ahead * turns[after - 1] + past * turns[after]
    path = np.zeros(len(along_m), NODE)
    path["x"], path["y"], path["z"] = places.T / np.sqrt((places**2).sum(axis=1))
    path["distance_m"], path["filed_m"] = along_m, np.nan
    if filed_m is not None and (known := np.isfinite(filed_m)).any():
        path["filed_m"] = np.interp(along_m, turns_m[known], filed_m[known])
    return path
