"""JSON documents of many aircraft, or of one aircraft's trace, one after another in any layout."""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterator
from functools import partial

import msgspec
import pyarrow as pa

from wakeline.air.formats import json_layouts
from wakeline.air.formats.fields import tidy_records
from wakeline.air.formats.json_layouts import Envelope, Record
from wakeline.air.formats.json_scan import DocumentEnds, Span, documents
from wakeline.core.decoder import Decoded, Reject
from wakeline.core.lines import Lines

_LISTS = {
    b"aircraft": json_layouts.aircraft,
    b"ac": json_layouts.aircraft,
    b"trace": json_layouts.trace_point,
    b"states": json_layouts.state_vector,
}
_FLIGHTRADAR = rb'\[\s*"[^"]{0,8}"\s*,\s*(?:"[^"]{0,8}"\s*,\s*)?-?[\d.]+\s*,\s*-?[\d.]+\s*,'
_SIGNS = {
    "Flightradar24 JSON": re.compile(rb'"full_count"\s*:|"\s*:\s*(\[\s*)?' + _FLIGHTRADAR),
    "readsb trace": re.compile(rb'"trace"\s*:\s*\['),
    "readsb or dump1090 JSON": re.compile(rb'"(aircraft|ac)"\s*:\s*\['),
    "OpenSky JSON": re.compile(rb'"states"\s*:\s*(\[|null)'),
}
_A_FLIGHT = re.compile(rb'\[\s*"')
_KEY = re.compile(rb'"([\w~-]{1,40})"\s*:\s*$')
_TIME = re.compile(rb'"(?:now|timestamp)"\s*:\s*"?(\d{1,14}(?:\.\d+)?(?:[eE]\+?\d\d?)?)[\s",}]')
_NAMES = {b"icao": "icao24", b"r": "registration", b"t": "aircraft_type"}
_NAME = re.compile(rb'"(icao|r|t)"\s*:\s*"([ -!#-~]{1,20})"')
_NOTHING = re.compile(rb"(\xef\xbb\xbf)?[\s,\[\]{}]*$")
_MILLISECONDS_FROM = 1e11


def snapshot_format(lines: list[bytes]) -> str | None:
    unmarked = (line for line in lines if not line.startswith((b"#", b"//", b"```")))
    start = b"".join(line[:8192] for line in unmarked).lstrip(b" \t\r\n[")[:8192]
    names = (name for name, sign in _SIGNS.items() if sign.search(start))
    return next(names, None) if start.startswith(b"{") else None


class SnapshotDecoder:
    """A document's lines are pending until it ends, since its time may come last."""

    def __init__(self, name: str | None) -> None:
        self.format = name or "JSON"
        self._ends = DocumentEnds()
        self._held: list[Lines] = []
        self._lost = 0

    def decode(self, lines: Lines) -> Decoded:
        count = self._ends.last(lines)
        if count < 0:
            self._held.append(lines)
            return self._read([])
        ready, self._held = [*self._held, lines.slice(0, count)], [lines.slice(count)]
        return self._read(ready)

    def finish(self) -> Decoded:
        ready, self._held, self._ends = self._held, [], DocumentEnds()
        return self._read(ready)

    def notes(self) -> list[str]:
        note = f"{self._lost:,} unreadable JSON items shared a line with good ones, and were lost."
        return [note] if self._lost else []

    def _read(self, parts: list[Lines]) -> Decoded:
        parts = [part for part in parts if len(part)]
        if not parts:
            return Decoded(tidy_records([]), 0, 0, [])
        lines = Lines(pa.concat_arrays([part.text for part in parts]), parts[0].first)
        reading = _Reading(lines)
        rows = tidy_records(reading.records)
        if rows["aircraft"].null_count:
            for numbers in rows.filter(rows["aircraft"].is_null())["parents"].to_pylist():
                reading.faults.append(
                    ([n for n in numbers if n not in reading.heads], "no aircraft id")
                )
            rows = rows.filter(rows["aircraft"].is_valid())
        used = set(rows["parents"].flatten().to_pylist())
        self._lost += sum(used.issuperset(numbers) for numbers, _ in reading.faults)
        reasons = {number: reason for numbers, reason in reading.faults for number in numbers}
        for number in set(range(lines.first, lines.first + len(lines))) - reading.covered:
            if not _NOTHING.match(lines.line(number)):
                reasons.setdefault(number, "not JSON of aircraft")
        rejects = [Reject(n, reasons[n], lines.line(n)) for n in sorted(reasons.keys() - used)]
        return Decoded(rows, len(used), len(lines) - len(used) - len(rejects), rejects)


class _Reading:
    """The items of whole lines, and the numbers of the lines behind them."""

    def __init__(self, lines: Lines) -> None:
        self.records: list[Record] = []
        self.faults: list[tuple[list[int], str]] = []
        self.heads: set[int] = set()
        """Lines with a document's time or its aircraft."""
        self.covered: set[int] = set()
        """Lines of documents in a known layout."""
        self._first, self._data = lines.first, lines.buffers[0].tobytes()
        self._offsets = lines.buffers[1].tolist()
        for document in documents(lines):
            self._read(document)

    def _lines(self, start: int, end: int) -> list[int]:
        first, last = (bisect_right(self._offsets, at) - 1 for at in (start, end - 1))
        return list(range(self._first + first, self._first + last + 1))

    def _read(self, document: Span) -> None:
        envelope, heads = self._envelope(document)
        self.heads |= heads
        any_item = False
        for span, read in self._items(document, envelope):
            numbers, any_item = self._lines(span.start, span.end), True
            try:
                record = read(self._data[span.start : span.end])
            except (msgspec.DecodeError, ValueError, RecursionError):
                self.faults.append((numbers, "unreadable JSON" if span.whole else "JSON cut short"))
            else:
                self.records.append(record | {"parents": sorted(heads.union(numbers))})
        signs = (sign.search(self._data, document.start, document.end) for sign in _SIGNS.values())
        if any_item or any(signs):
            self.covered.update(self._lines(document.start, document.end))

    def _envelope(self, document: Span) -> tuple[Envelope, set[int]]:
        envelope, heads = Envelope(), set()
        edges = [edge for child in document.children for edge in (child.start, child.end)]
        edges = [document.start, *edges, document.end]
        for start, end in zip(edges[::2], edges[1::2], strict=True):
            if time := _TIME.search(self._data, start, end):
                count = float(time[1])
                envelope.time_s = count / 1000 if count > _MILLISECONDS_FROM else count
                heads.update(self._lines(*time.span(1)))
            for name in _NAME.finditer(self._data, start, end):
                setattr(envelope, _NAMES[name[1]], name[2].decode())
                heads.update(self._lines(*name.span()))
        return envelope, heads

    def _items(
        self, document: Span, envelope: Envelope
    ) -> Iterator[tuple[Span, Callable[[bytes], Record]]]:
        after = document.start
        for child in document.children:
            key, after = _KEY.search(self._data, after, child.start), child.end
            if key and key[1] in _LISTS:
                read = partial(_LISTS[key[1]], envelope=envelope)
                yield from ((item, read) for item in child.children)
            elif _A_FLIGHT.match(self._data, child.start):
                yield child, partial(json_layouts.flightradar, key=key[1].decode() if key else None)
