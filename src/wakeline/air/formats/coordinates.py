"""Positions as the Network Manager writes them: DDMMSS[NS], perhaps a space, DDDMMSS[EW]."""

import numpy as np

from wakeline.core.blocks import item, read_digits
from wakeline.core.columns import Array
from wakeline.jit import inline, kernel
from wakeline.tables.cells import Cells, cell_span

_NORTH, _SOUTH, _EAST, _WEST, _SPACE = b"NSEW "


def positions(cells: Cells, field: int) -> tuple[Array, Array]:
    """Latitudes and longitudes in degrees; both NaN where a cell is empty or unreadable."""
    lat, lon = np.empty(len(cells)), np.empty(len(cells))
    _read_positions(cells.data, cells.edges, field, lat, lon)
    return lat, lon


@inline
def _angle(data: Array, at: int, end: int, width: int, plus: int, minus: int) -> tuple[float, int]:
    value, stop = read_digits(data, at, end, 0)
    if stop - at == width - 2:  # whole minutes
        value *= 100
    elif stop - at != width:
        return np.nan, end
    minutes, seconds, side = value // 100 % 100, value % 100, item(data, stop)
    if stop == end or minutes > 60 or seconds > 60 or side not in (plus, minus):
        return np.nan, end
    degrees = value // 10_000 + minutes / 60 + seconds / 3600
    return (degrees if side == plus else -degrees), stop + 1


@kernel
def _read_positions(data: Array, edges: Array, field: int, lat: Array, lon: Array) -> None:
    for row in range(len(edges)):
        start, end = cell_span(data, edges, row, field)
        end = max(start, end)
        north, at = _angle(data, start, end, 6, _NORTH, _SOUTH)
        at += at < end and item(data, at) == _SPACE
        east, at = _angle(data, at, end, 7, _EAST, _WEST)
        possible = at == end and abs(north) <= 90 and abs(east) <= 180
        lat[row], lon[row] = (north, east) if possible else (np.nan, np.nan)
