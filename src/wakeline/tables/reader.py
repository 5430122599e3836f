"""Turns the lines of a CSV or JSON lines table into typed columns, accounting for each line."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wakeline.core.columns import TIME, Array, to_arrow, to_numpy
from wakeline.core.decoder import PARENT_LINES, Decoded, Sample
from wakeline.core.lines import Lines
from wakeline.core.settings import Setting
from wakeline.tables.cells import Cells
from wakeline.tables.dates import AMBIGUOUS, TimeColumn, holds_dates
from wakeline.tables.header import Column, Header, fold
from wakeline.tables.numbers import OUT_OF_RANGE, UNREADABLE, NumberColumns
from wakeline.tables.records import RecordFinder, Records
from wakeline.tables.render import characters_in
from wakeline.tables.split import Splitter
from wakeline.tables.times import LocalTimes

DATE_ORDER = Setting(
    "date_order",
    "auto",
    "Whether 01/02/2024 in a table is day first (dmy) or month first (mdy).",
    choices=("auto", "dmy", "mdy"),
)
SETTINGS = (DATE_ORDER,)

ZONE_SUFFIXES = dict.fromkeys(("utc", "gmt", "z", "local", "iso", "unix", "s", "ms", "us"), 1.0)
"""The `units` of a time column."""

_DATE = Column("date", TIME, ("date", "day", "dato"), units=ZONE_SUFFIXES)
_CLOCK = Column("clock", TIME, ("time", "utc time", "time of day"), units=ZONE_SUFFIXES)
_IN_UTC = re.compile("^(utc|gmt)|(utc|gmt)$")
_NOT_UTF8 = 4
_REPLACED = "\N{REPLACEMENT CHARACTER}"
_FAULTS = {
    UNREADABLE: "unreadable {}",
    OUT_OF_RANGE: "{} out of range",
    AMBIGUOUS: "ambiguous date (set date_order)",
    _NOT_UTF8: "{} is not UTF-8 text",
}


class TableReader:
    """A Decoder whose rows have those of `columns` that `header` names.

    `usual_order` is the order of dates in this layout, for when the dates do not show it.
    A format adds its own rules by overriding `refine`.
    """

    def __init__(
        self, sample: Sample, header: Header, columns: Sequence[Column], usual_order: str = "auto"
    ) -> None:
        self.format = header.kind
        self._columns = [_by_content(c, sample, header) for c in columns if header.find(c)]
        wanted = [*self._columns, _DATE]
        self._finder = RecordFinder(header, wanted)
        self._local_times = LocalTimes(sample.timezone)
        self._nulled: Counter[str] = Counter()
        self._garbled: Counter[str] = Counter()

        def surveyed() -> Iterator[tuple[Cells, Array]]:
            return ((found.cells, found.first_lines) for found in _survey(sample, header, wanted))

        order = sample.settings.get(DATE_ORDER.name, DATE_ORDER.default)
        self._times = {c.name: TimeColumn(order) for c in self._columns if c.type == TIME}
        self._numbers = NumberColumns(
            [c for c in self._columns if c.type not in (TIME, pa.string())]
        )
        self._bind(header, self._finder.splitter)
        for cells, _ in surveyed():
            self._numbers.survey(cells)
            break
        for column in self._columns:
            if column.type == TIME and column.vital:
                self._times[column.name].survey(surveyed(), sample.name, usual_order)

    def _bind(self, header: Header, splitter: Splitter) -> None:
        """Points each column at its field under `header`."""
        self._header, self._fields = header, {}
        self._in_utc, factors = set(), {}
        for column in self._columns:
            place, factors[column.name] = header.find(column) or (-1, 1.0)
            self._fields[column.name] = splitter.fields.get(place, splitter.empty_field)
            if column.type == TIME:
                date, clock = header.find(_DATE), header.find(_CLOCK)
                times = self._times[column.name]
                times.field, times.date_field = self._fields[column.name], None
                names = [header.names[place]] if place >= 0 else []
                if date and clock and clock[0] == place:
                    times.date_field = splitter.fields[date[0]]
                    names.append(header.names[date[0]])
                if any(_IN_UTC.search(fold(name)) for name in names):
                    self._in_utc.add(column.name)
        self._numbers.bind(self._fields, factors)

    def refine(self, columns: dict[str, pa.Array], records: Records) -> dict[str, pa.Array]:
        """The columns to keep, given those that were read. It may refuse records."""
        return columns

    def decode(self, lines: Lines) -> Decoded:
        return self._decode(self._finder.find(lines))

    def finish(self) -> Decoded:
        return self._decode(self._finder.find(final=True))

    def notes(self) -> list[str]:
        notes = self._local_times.notes()
        small = {times.small_numbers for times in self._times.values() if times.any_small}
        if "serial" in small:
            notes.append("Times were read as a spreadsheet's serial dates.")
        if "seconds" in small:
            notes.append("Times were read as seconds since 1970, which puts them before 1974.")
        if counts := _listed(self._nulled):
            notes.append(f"Unreadable or impossible values were left empty: {counts}.")
        if counts := _listed(self._garbled):
            notes.append(f"Text that is not UTF-8 lost letters: {counts}; save the file as UTF-8.")
        return notes

    def _decode(self, found: Iterator[Records]) -> Decoded:
        parts = [self._read(records) for records in found]
        if len(parts) == 1:
            return parts[0]
        return Decoded(
            pa.concat_batches([part.rows for part in parts]),
            sum(part.decoded for part in parts),
            sum(part.ignored for part in parts),
            [reject for part in parts for reject in part.rejects],
        )

    def _read(self, records: Records) -> Decoded:
        if records.header is not self._header:
            self._bind(records.header, records.splitter)
        read = self._numbers.read(records.cells)
        for name, times in self._times.items():
            times_us, zoned, faults = times.read(records.cells)
            if name not in self._in_utc:
                times_us = self._local_times.to_utc(times_us, zoned)
            read[name] = to_arrow(times_us, TIME), faults

        columns, nulled = {}, {}
        for column in self._columns:
            name = column.name
            columns[name], wrong = read.get(name) or _text(records.cells, self._fields[name])
            if wrong is None or not wrong.any():
                continue
            if column.vital:
                for fault, reason in _FAULTS.items():
                    records.refuse(wrong == fault, reason.format(name))
            else:
                nulled[name] = wrong

        columns = self.refine(columns, records)
        columns[PARENT_LINES.name] = _parents(records.first_lines, records.line_counts)
        rows, kept = pa.RecordBatch.from_pydict(columns), records.settle()
        for name, wrong in nulled.items():
            counts = self._nulled if name in read else self._garbled
            counts[name] += int(np.count_nonzero(wrong[kept]))
        decoded = len(records.lines) - records.ignored - len(records.rejects)
        rows = rows if kept.all() else rows.filter(kept)
        return Decoded(rows, decoded, records.ignored, records.rejects)


def _survey(sample: Sample, header: Header, columns: Sequence[Column]) -> Iterator[Records]:
    """The records under the first header, in batches that are never empty."""
    finder = RecordFinder(header, columns)
    for records in (found for lines in sample.read() for found in finder.find(lines)):
        if records.header is not header:
            return
        if len(records.cells):
            yield records


def _by_content(column: Column, sample: Sample, header: Header) -> Column:
    """Of several time columns, prefers one with dates: `timestamp` may be a mere second."""
    if column.type != TIME:
        return column
    dates = header.find_all(_DATE)
    places = [found[0] for found in header.find_all(column) if found not in dates]
    rivals = [replace(column, aliases=(header.names[place], *column.aliases)) for place in places]
    if len(rivals) > 1 and (records := next(_survey(sample, header, rivals), None)):
        for place, rival in zip(places, rivals, strict=True):
            field = records.splitter.fields.get(place, records.splitter.empty_field)
            if holds_dates(records.cells, field):
                return rival
    return column


def _text(cells: Cells, field: int) -> tuple[pa.Array, Array | None]:
    text = cells.text(field)
    if not characters_in(text, _REPLACED):
        return text, None
    return text, to_numpy(pc.match_substring(text, _REPLACED)) * np.uint8(_NOT_UTF8)


def _listed(counts: Counter[str]) -> str:
    return ", ".join(f"{count:,} of {name}" for name, count in sorted(counts.items()) if count)


def _parents(first_lines: Array, counts: Array) -> pa.Array:
    offsets = np.zeros(len(counts) + 1, np.int32)
    np.cumsum(counts, out=offsets[1:])
    if offsets[-1] > len(counts):
        first_lines = np.repeat(first_lines - offsets[:-1], counts) + np.arange(offsets[-1])
    return pa.ListArray.from_arrays(offsets, pa.array(first_lines, pa.int64()))
