"""EUROCONTROL's ALLFT+: a version line, then one flight a line, with its filed and flown profiles.

Most of a line is lists of airspaces, which are skipped without being split.
"""

import re
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wakeline.air.formats.coordinates import positions
from wakeline.air.formats.fields import number, respelled, tidy
from wakeline.air.formats.headless import utc_times_us
from wakeline.core.blocks import find, item, padded_text
from wakeline.core.columns import NO_TIME, TIME, Array, columns_of, to_arrow, to_numpy
from wakeline.core.decoder import Decoded, Reject, one_line_each
from wakeline.core.lines import Lines
from wakeline.core.words import counted
from wakeline.errors import InputError
from wakeline.jit import kernel
from wakeline.tables.cells import Cells
from wakeline.tables.dates import TimeColumn
from wakeline.tables.numbers import NumberColumns

FILED, FLOWN = 86, 114
"""The fields, counted from 1, with the points of FTFM and of CTFM."""

TEXTS = {
    **{"origin": 1, "destination": 2, "callsign": 3, "airline": 4, "aircraft_type": 5},
    **{"flight_key": 7, "tact_id": 23, "operator": 51, "icao24": 57, "registration": 58},
}
OFF_BLOCK = 18  # as estimated
_FUEL_BEFORE, _CHARGES_BEFORE = 3, 2  # fields before a profile's points
_WIDTHS = (172, 181, 189)  # versions 3, 4 and 5, and 6
_OTHER_VERSIONS = {151: 2, 214: 8}
# A point is time:name:route:FL:km:type:position:relative distance:visible.
_TIME, _NAME, _LEVEL, _POSITION, _PARTS = 0, 1, 3, 6, 9
_SEMICOLON, _COLON, _SPACE = b";: "
_LINE = re.compile(rb"[A-Z0-9]{4};[A-Z0-9]{4};[^;]*;[^;]*;[^;]*;(\d{14})?;")
_NOTHING = re.compile(rb"(\xef\xbb\xbf)?\s*\d{0,2}\s*$")


def is_allft(name: str, lines: list[bytes]) -> bool:
    """Raises InputError for a version whose fields lie elsewhere."""
    widths = {line.count(b";") + 1 for line in lines if _LINE.match(line)}
    if widths.isdisjoint(_WIDTHS) and (others := widths & _OTHER_VERSIONS.keys()):
        raise InputError(
            f"{name} is ALLFT+ version {_OTHER_VERSIONS[min(others)]}, and only 3 to 6 can be "
            "read; export its flights as SO6."
        )
    return not widths.isdisjoint(_WIDTHS)


@dataclass(frozen=True)
class Profiles:
    flights: dict[str, pa.Array]
    """A row for each readable line."""
    points: dict[str, pa.Array]
    """Those with a time and a position."""
    owners: Array
    """The row in `flights` of each point."""
    ignored: int
    rejects: list[Reject]


def read_profiles(lines: Lines, model: int) -> Profiles:
    """The flights of some lines, with the points of their FILED or FLOWN profiles."""
    data, offsets = padded_text(lines.text)
    edges, widths = np.zeros((len(lines), model + 1), np.int32), np.empty(len(lines), np.int32)
    _split_flights(data, offsets, edges, widths)
    whole = np.isin(widths, _WIDTHS)
    others = ((n, lines.line(n)) for n in (lines.first + np.flatnonzero(~whole)).tolist())
    rejects = [Reject(n, "not an ALLFT+ flight", t) for n, t in others if not _NOTHING.match(t)]
    cells = Cells(data, edges[whole])
    flights = {name: cells.text(field - 1) for name, field in TEXTS.items()}
    flights["flight_key"] = pc.coalesce(flights["flight_key"], flights.pop("tact_id"))
    flights["airline"] = pc.coalesce(flights.pop("operator"), flights["airline"])
    flights["origin"] = pc.utf8_ltrim(flights["origin"], "\ufeff")
    flights = respelled(flights) | {"line": pa.array(lines.first + np.flatnonzero(whole))}
    flights["departure"] = to_arrow(utc_times_us(cells.text(OFF_BLOCK - 1)), TIME)
    for name, before in (("fuel_kg", _FUEL_BEFORE), ("charges_eur", _CHARGES_BEFORE)):
        flights[name] = _numbers(cells, model - 1 - before, 0, 1e7)

    room = int(np.sum(np.diff(cells.edges[:, -2:]) // _PARTS))
    parts, owners = np.empty((room + 1, _PARTS + 1), np.int32), np.empty(room + 1, np.int32)
    count = _split_points(data, cells.edges, parts, owners)
    points = Cells(data, parts[:count])
    times = TimeColumn("dmy")
    times.field, times.small_numbers = _TIME, "wrong"
    times_us, (lat, lon) = times.read(points)[0], positions(points, _POSITION)
    usable = (times_us != NO_TIME) & (lat == lat)
    points = points.take(usable)
    columns = {
        "time": to_arrow(times_us[usable], TIME),
        "lat": pa.array(lat[usable]),
        "lon": pa.array(lon[usable]),
        "altitude_ft": pc.multiply(_numbers(points, _LEVEL, -25, 1300), 100),
        "point": points.text(_NAME),
    }
    ignored = len(lines) - len(cells) - len(rejects)
    return Profiles(flights, columns, owners[:count][usable], ignored, rejects)


def _numbers(cells: Cells, field: int, low: float, high: float) -> pa.Array:
    reader = NumberColumns([number("value", low=low, high=high)])
    reader.bind({"value": field}, {"value": 1.0})
    return reader.read(cells)["value"][0]


class FlownProfiles:
    """A decoder that gives the points of each flown profile as reports."""

    format = "ALLFT+ flown profiles"

    def __init__(self) -> None:
        self._unflown = 0

    def decode(self, lines: Lines) -> Decoded:
        found = read_profiles(lines, FLOWN)
        flights = pa.record_batch(found.flights).drop_columns(["fuel_kg", "charges_eur"])
        columns = columns_of(flights.drop_columns("departure").take(found.owners)) | found.points
        # The address is filed for only some flights, and the aircraft may have been changed.
        columns["aircraft"] = pc.coalesce(columns["flight_key"], columns["callsign"])
        columns["parents"] = one_line_each(to_numpy(columns.pop("line")))
        del columns["point"]
        rows = pa.record_batch(tidy(columns))
        rows = rows.filter(rows["aircraft"].is_valid())
        decoded = len(rows["parents"].values.unique())
        self._unflown += len(flights) - decoded
        return Decoded(rows, decoded, found.ignored + len(flights) - decoded, found.rejects)

    def finish(self) -> Decoded:
        return self.decode(Lines.split(b""))

    def notes(self) -> list[str]:
        unflown = f"Passed over {counted(self._unflown, 'flight')} with no flown profile."
        return [unflown] if self._unflown else []


@kernel
def _split_flights(data: Array, offsets: Array, edges: Array, widths: Array) -> None:
    for line in range(len(widths)):
        at, end, width = item(offsets, line) - 1, item(offsets, line + 1), 0
        edges[line, 0] = at
        while at < end:
            at, width = find(data, at + 1, end, _SEMICOLON), width + 1
            if width < edges.shape[1]:
                edges[line, width] = at
        widths[line] = width


@kernel
def _split_points(data: Array, edges: Array, parts: Array, owners: Array) -> int:
    """Splits each flight's last field, leaving out items that do not have every part."""
    count = 0
    for flight in range(len(edges)):
        at, end = item(edges[flight], edges.shape[1] - 2), item(edges[flight], edges.shape[1] - 1)
        while at < end:
            stop, part = find(data, at + 1, end, _SPACE), 0
            parts[count, 0], owners[count] = at, flight
            while at < stop and part < _PARTS:
                at, part = find(data, at + 1, stop, _COLON), part + 1
                parts[count, part] = at
            count, at = count + (part == _PARTS), stop
    return count
