"""Forecasts of wind and temperature: which one a flight uses, and its value anywhere."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from wakeline.air.atmosphere import between, cell, pressure_altitude_m, standard_k
from wakeline.air.performance_model import Record
from wakeline.air.weather_grib import DIGEST_START, QUANTITIES, UNIT, ZERO_K, digest_grib
from wakeline.core.columns import HOUR_US, Array
from wakeline.jit import inline, kernel

STANDARD = -1
"""In place of a forecast: still air at standard temperature."""

_REACH_US = 3 * HOUR_US  # how long before its first time and after its last a forecast holds
_LONGEST_GAP_US = 12 * HOUR_US  # GFS's widest spacing
_MOST_LEVELS = 48
_GRID = ("rows", "columns", "south", "west", "lat_step", "lon_step")
_FRAME = np.dtype(
    [
        *((name, "i8") for name in ("valid_us", "first", "levels", "wraps", *_GRID[:2])),
        *((name, "f8") for name in _GRID[2:]),
        ("altitudes_m", "f8", _MOST_LEVELS),
    ]
)


class Grids(NamedTuple):
    """What a kernel passes to `weather_at`. A forecast is one run's frames over one area."""

    starts: Array
    """Forecast i has frames[starts[i]:starts[i + 1]], in order of time."""
    frames: Array
    values: Array
    """From a frame's `first` on: by row, column, level upwards, and quantity."""


class Weather:
    """`files` are GRIB2, or digests of it. A run counts as known `delay_h` after its time."""

    def __init__(self, files: Sequence[tuple[str, bytes]] = (), delay_h: float = 0.0) -> None:
        self.notes: list[str] = []
        self._delay_us = round(delay_h * HOUR_US)
        self._runs_us: list[int] = []
        self._files: list[list[str]] = []
        found = self._complete_frames(files)
        starts, frames, size = [0], np.zeros(len(found), _FRAME), 0
        for frame, ((_, grid, valid_us), levels) in zip(frames, found.items(), strict=True):
            for name, value in zip(_GRID, grid, strict=True):
                frame[name] = value
            frame["valid_us"], frame["first"], frame["levels"] = valid_us, size, len(levels)
            frame["wraps"] = frame["columns"] * frame["lon_step"] > 359.99
            frame["altitudes_m"][: len(levels)] = [pressure_altitude_m(p) for p in levels]
            size += frame["rows"] * frame["columns"] * len(levels) * len(QUANTITIES)
        values = np.empty(size, np.int16)
        for frame, levels in zip(frames, found.values(), strict=True):
            _unpack([field for level in levels.values() for field in level], frame, values)
        for (run_us, _), group in groupby(found, lambda key: key[:2]):
            keys = list(group)
            fields = (field for key in keys for level in found[key].values() for field in level)
            starts.append(starts[-1] + len(keys))
            self._runs_us.append(run_us)
            self._files.append(sorted({field["file"] for field in fields}))
        self.grids = Grids(np.array(starts), frames, values)

    def _complete_frames(self, files: Sequence[tuple[str, bytes]]) -> dict[Any, dict[float, Any]]:
        """By run, grid and time, the three fields of each level. They may be in several files."""
        found: Any = defaultdict(lambda: defaultdict(lambda: [None] * len(QUANTITIES)))
        for name, content in files:
            digest = content if content.startswith(DIGEST_START) else digest_grib(name, [content])
            table = pa.ipc.open_file(digest).read_all()
            for field, values in zip(
                table.drop("values").to_pylist(), table["values"], strict=True
            ):
                key = field["run_us"], tuple(field[part] for part in _GRID), field["valid_us"]
                field |= {"file": name, "values": values.as_buffer()}
                found[key][field["level_pa"]][field["quantity"]] = field
        frames = {}
        for key, levels in sorted(found.items()):
            whole = sorted((p for p, fields in levels.items() if all(fields)), reverse=True)
            if whole:
                frames[key] = {p: levels[p] for p in whole[-_MOST_LEVELS:]}
            else:
                name = next(field["file"] for level in levels.values() for field in level if field)
                self.notes.append(f"{name} is not used, as no level has all of u, v and t.")
        return frames

    def choose(
        self, departure_us: int, arrival_us: int, lats: Sequence[float], lons: Sequence[float]
    ) -> int:
        """The latest forecast known at departure that covers these times and places."""
        starts, frames, _ = self.grids
        for reach_us in (0, _REACH_US):
            for forecast in reversed(range(len(self._runs_us))):
                own = frames[starts[forecast] : starts[forecast + 1]]
                if (
                    self._runs_us[forecast] + self._delay_us <= departure_us
                    and _spans(own["valid_us"], departure_us, arrival_us, reach_us)
                    and _holds(own[0], np.asarray(lats), np.asarray(lons))
                ):
                    return forecast
        return STANDARD

    def run_us(self, forecast: int) -> int | None:
        return None if forecast == STANDARD else self._runs_us[forecast]

    def find(
        self, run_us: int | None, lats: Sequence[float] = (), lons: Sequence[float] = ()
    ) -> int:
        """The forecast of a run, among other files too. Places tell apart its several areas."""
        starts, frames, _ = self.grids
        for forecast in reversed(range(len(self._runs_us))):
            frame = frames[starts[forecast]]
            if self._runs_us[forecast] == run_us and _holds(frame, np.array(lats), np.array(lons)):
                return forecast
        return STANDARD

    def files(self, forecast: int) -> list[str]:
        return [] if forecast == STANDARD else self._files[forecast]

    def at(
        self, forecast: int, time_us: int, lat: float, lon: float, altitude_m: float
    ) -> tuple[float, float, float]:
        """The wind to the east and to the north in m/s, and the temperature in K."""
        place = float(lat), float(lon), float(altitude_m)
        u, v, warmer_k = weather_at(self.grids, forecast, time_us, *place)
        return u, v, standard_k(float(altitude_m)) + warmer_k


def _unpack(fields: list[dict[str, Any]], frame: Any, values: Array) -> None:
    points = int(frame["rows"] * frame["columns"])
    planes = [pa.decompress(field["values"], 2 * points, "zstd") for field in fields]
    own = values[frame["first"] :][: points * len(fields)].reshape(points, len(fields))
    own[:] = np.stack([np.frombuffer(plane, "<i2") for plane in planes]).T


def _spans(times_us: Array, start_us: int, end_us: int, reach_us: int) -> bool:
    if not times_us[0] - reach_us <= start_us <= end_us <= times_us[-1] + reach_us:
        return False
    during = (times_us[:-1] + reach_us < end_us) & (times_us[1:] - reach_us > start_us)
    return not (during & (np.diff(times_us) > _LONGEST_GAP_US)).any()


def _holds(frame: Any, lats: Array, lons: Array) -> bool:
    rows = (lats - frame["south"]) / frame["lat_step"]
    columns = (lons - frame["west"]) % 360 / frame["lon_step"]
    inside = frame["wraps"] or (columns <= frame["columns"] - 1).all()
    return bool(inside and ((rows >= 0) & (rows <= frame["rows"] - 1)).all())


@kernel
def weather_at(
    grids: Grids, forecast: int, time_us: int, lat: float, lon: float, altitude_m: float
) -> tuple[float, float, float]:
    """The wind to the east and north in m/s, and how much warmer than standard the air is.

    Linear in time, latitude, longitude and pressure altitude. Beyond an edge, as at the edge.
    """
    if forecast == STANDARD:
        return 0.0, 0.0, 0.0
    at, last = grids.starts[forecast], grids.starts[forecast + 1] - 1
    while at < last and grids.frames[at + 1].valid_us <= time_us:
        at += 1
    before = grids.frames[at]
    u, v, k = _in_frame(before, grids.values, lat, lon, altitude_m)
    if at == last or time_us <= before.valid_us:
        return u, v, k
    after = grids.frames[at + 1]
    share = (time_us - before.valid_us) / (after.valid_us - before.valid_us)
    next_u, next_v, next_k = _in_frame(after, grids.values, lat, lon, altitude_m)
    return between(u, next_u, share), between(v, next_v, share), between(k, next_k, share)


@inline
def _in_frame(
    frame: Record, values: Array, lat: float, lon: float, altitude_m: float
) -> tuple[float, float, float]:
    row, north = cell((lat - frame.south) / frame.lat_step, frame.rows)
    degrees = lon - frame.west
    degrees -= 360 * np.floor(degrees * (1 / 360))
    if not frame.wraps and degrees > 180 + frame.lon_step * (frame.columns - 1) / 2:
        degrees = 0.0  # nearer to the western edge than to the eastern
    column, east = cell(degrees / frame.lon_step, frame.columns + frame.wraps)
    next_column = column + 1 if column + 1 < frame.columns else 0

    heights, top = frame.altitudes_m, frame.levels - 1
    altitude_m = min(max(altitude_m, heights[0]), heights[top])
    upper = top
    while upper > 1 and heights[upper - 1] > altitude_m:
        upper -= 1
    lower = max(upper - 1, 0)
    up = (altitude_m - heights[lower]) / max(heights[upper] - heights[lower], 1e-9)

    u = v = k = 0.0
    for corner in range(4):
        point = (row + corner // 2) * frame.columns + (next_column if corner % 2 else column)
        weight = (north if corner // 2 else 1 - north) * (east if corner % 2 else 1 - east)
        low = frame.first + 3 * (point * frame.levels + lower)
        high = low + 3 * (upper - lower)
        u += weight * between(float(values[low]), float(values[high]), up)
        v += weight * between(float(values[low + 1]), float(values[high + 1]), up)
        k += weight * between(float(values[low + 2]), float(values[high + 2]), up)
    return u * UNIT, v * UNIT, k * UNIT + ZERO_K - standard_k(altitude_m)
