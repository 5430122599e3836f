"""EUROCONTROL's SO6: one straight segment of a flight a line."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wakeline.air.formats.fields import nulls, number, text, tidy
from wakeline.air.formats.headless import HeadlessTable, utc_times_us
from wakeline.core.columns import NO_TIME, TIME, columns_of, to_arrow
from wakeline.core.decoder import Decoded, Sample
from wakeline.core.lines import Lines
from wakeline.tables.records import Records
from wakeline.tables.render import concat

_ENDS = ("begin", "end")
_LAYOUT = (
    *(text("segment"), text("origin"), text("destination"), text("aircraft_type")),
    *(text(f"{end}_clock") for end in _ENDS),  # HHMMSS
    *(number(f"{end}_level", low=-25, high=1300) for end in _ENDS),
    None,  # climb, descent or cruise
    text("callsign"),
    *(text(f"{end}_day") for end in _ENDS),  # YYMMDD
    *(  # in minutes of arc
        number(f"{end}_{axis}", vital=True, low=-limit, high=limit)
        for end in _ENDS
        for axis, limit in (("lat", 90 * 60), ("lon", 180 * 60))
    ),
    text("flight_key"),
)  # then the sequence, the length and the parity
_LINE = re.compile(rb"(\S+ ){4}(\d{1,6} ){2}(-?[\d.]+ ){3}\S+ (\d{6} ){2}(-?[\d.]+ ){4}\S+")
_OF_THE_FLIGHT = ("flight_key", "callsign", "aircraft_type", "origin", "destination", "parents")
_OF_A_POINT = ("time", "lat", "lon", "altitude_ft", "point")
_SAME_POINT = ("flight_key", "time", "lat", "lon")


def so6_width(lines: list[bytes]) -> int | None:
    """How many fields its lines usually have, if it is SO6."""
    widths = sorted(len(line.split()) for line in lines if _LINE.match(line))
    return widths[len(widths) // 2] if widths else None


class _Segments(HeadlessTable):
    def refine(self, columns: dict[str, pa.Array], records: Records) -> dict[str, pa.Array]:
        records.refuse(nulls(columns["flight_key"]), "no flight id")
        names = pc.extract_regex(columns["segment"], "^(?P<begin>[^_]*)_(?P<end>.*)$").flatten()
        for end, name in zip(_ENDS, names, strict=True):
            day, clock = (pc.ascii_lpad(columns[f"{end}_{p}"], 6, "0") for p in ("day", "clock"))
            century = pc.if_else(pc.less(day, "69"), "20", "19")
            times_us = utc_times_us(concat(century, day, "T", clock))
            records.refuse(times_us == NO_TIME, "unreadable time")
            columns[f"{end}_time"], columns[f"{end}_point"] = to_arrow(times_us, TIME), name
            columns[f"{end}_altitude_ft"] = pc.multiply(columns[f"{end}_level"], 100)
            for axis in (f"{end}_lat", f"{end}_lon"):
                records.refuse(nulls(columns[axis]), "no position")
                columns[axis] = pc.divide(columns[axis], 60)
        return columns


class So6Decoder:
    """A row for each point: where a segment begins at the end of the one before, that is one."""

    format = "SO6"

    def __init__(self, sample: Sample, width: int | None, with_names: bool = False) -> None:
        self._segments = _Segments(sample, _LAYOUT, " ", width or 20)
        self._with_names = with_names
        self._last_end: dict[str, object] = dict.fromkeys(_SAME_POINT)

    def decode(self, lines: Lines) -> Decoded:
        return self._points(self._segments.decode(lines))

    def finish(self) -> Decoded:
        return self._points(self._segments.finish())

    def notes(self) -> list[str]:
        return self._segments.notes()

    def _points(self, decoded: Decoded) -> Decoded:
        segments, count = columns_of(decoded.rows), len(decoded.rows)
        wanted = np.ones((count, 2), np.bool_)
        if count:
            joined = np.ones(count, np.bool_)
            for name in _SAME_POINT:
                begins, ends = (segments.get(f"{end}_{name}", segments.get(name)) for end in _ENDS)
                assert begins is not None and ends is not None
                before = pa.concat_arrays([pa.array([self._last_end[name]], ends.type), ends[:-1]])
                joined &= pc.equal(begins, before).fill_null(False).to_numpy(zero_copy_only=False)
                self._last_end[name] = ends[-1].as_py()
            wanted[:, 0] = ~joined
        rows, ends = np.nonzero(wanted)
        columns = {name: segments[name].take(rows) for name in _OF_THE_FLIGHT}
        for name in _OF_A_POINT if self._with_names else _OF_A_POINT[:-1]:
            both = pa.concat_arrays([segments[f"{end}_{name}"] for end in _ENDS])
            columns[name] = both.take(rows + count * ends)
        points = pa.record_batch(tidy(columns))
        return Decoded(points, decoded.decoded, decoded.ignored, decoded.rejects)
