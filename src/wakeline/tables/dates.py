"""Reads a time column, given what only the whole table can tell about its spelling."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wakeline.core.blocks import item
from wakeline.core.columns import NO_TIME, SECOND_US, Array
from wakeline.errors import InputError
from wakeline.jit import kernel
from wakeline.tables.cells import Cells, cell_span
from wakeline.tables.numbers import UNREADABLE, respelled_numbers
from wakeline.tables.times import DAY_US, parse_time

AMBIGUOUS = 3

# What the kernel says of a cell.
_ZONED, _FAILED, _LOOSE = 1, 2, 4  # loose: it starts like 01/02, so the order matters

_SMALL_US = 10**8 * SECOND_US  # numbers below this are no epoch times of the last fifty years
_SERIAL_DAYS = (20_000, 80_000)  # 1954 to 2119, in a spreadsheet's days since 1899-12-30
_SERIAL_1970 = 25_569
_MIDNIGHT = r"[ T](0?0:00(:00(\.0+)?)?Z?|12:00(:00)? AM)$"
_EXPONENT = r"^\d[.,]?\d*e\+?\d+$|^\d[.,]\d{6,}E\+?\d+$"  # but not a spreadsheet's 1.40374E+12


class TimeColumn:
    """The times in `field`, or in `date_field` and `field` together. `order` is `date_order`."""

    def __init__(self, order: str) -> None:
        self.order = order
        self.field = 0
        self.date_field: int | None = None
        self.small_numbers = "seconds"
        """What a number too small for an epoch time is: "seconds", "serial" or "wrong"."""
        self.any_small = False

    def survey(self, batches: Iterable[tuple[Cells, Array]], source: str, usual_order: str) -> None:
        """Reads cells and their line numbers for as long as the order of dates is in doubt."""
        doubt, first = "", True
        for cells, lines in batches:
            by_day, flags = self._parse(cells, True)
            if first:
                first = False
                self._survey_numbers(by_day[by_day != NO_TIME])
                if self.order != "auto" or 2 * np.count_nonzero(flags & _LOOSE) <= np.count_nonzero(
                    by_day != NO_TIME
                ):
                    break
            by_month, _ = self._parse(cells, False)
            votes = np.count_nonzero(by_month == NO_TIME) - np.count_nonzero(by_day == NO_TIME)
            if votes or usual_order != "auto":
                self.order = "dmy" if votes > 0 else "mdy" if votes < 0 else usual_order
                return
            if not doubt and len(rows := np.flatnonzero(by_day != by_month)):
                field = self.field if self.date_field is None else self.date_field
                value = cells.take(rows[:1]).text(field)[0].as_py()
                doubt = f"Line {lines[rows[0]]} of {source} has the date {value!r}"
        if doubt:
            raise InputError(
                f"{doubt}, and no date there shows whether day or month comes first; "
                "add --set date_order=dmy or --set date_order=mdy."
            )
        if self.order == "auto":
            self.order = usual_order

    def _survey_numbers(self, times_us: Array) -> None:
        if len(times_us):
            typical = np.median(times_us)
            if _is_serial(typical):
                self.small_numbers = "serial"
            elif typical >= _SMALL_US:
                self.small_numbers = "wrong"

    def read(self, cells: Cells) -> tuple[Array, Array, Array]:
        """The times, which of them fixed their zone, and what is wrong with each."""
        times_us, flags = self._parse(cells, self.order != "mdy")
        faults = (flags & _FAILED != 0) * np.uint8(UNREADABLE)
        if self.order == "auto" and (loose := flags & _LOOSE != 0).any():
            by_day = times_us[loose]
            by_month, month_flags = self._parse(cells.take(loose), False)
            times_us[loose] = np.maximum(by_day, by_month)  # the one that is a date
            flags[loose] |= month_flags
            both = (np.minimum(by_day, by_month) != NO_TIME) & (by_day != by_month)
            faults[loose] = np.where(both, AMBIGUOUS, UNREADABLE * (times_us[loose] == NO_TIME))

        zoned = flags & _ZONED != 0
        if (small := zoned & (times_us < _SMALL_US)).any():
            self.any_small = True
            if self.small_numbers == "serial":
                faults[small & ~_is_serial(times_us)] = UNREADABLE
                days = times_us[small] / SECOND_US - _SERIAL_1970
                times_us[small] = np.rint(days * (DAY_US // SECOND_US)).astype(np.int64) * SECOND_US
                zoned[small] = False
            elif self.small_numbers == "wrong":
                faults[small] = UNREADABLE
        times_us[faults != 0] = NO_TIME
        return times_us, zoned, faults

    def _parse(self, cells: Cells, day_first: bool) -> tuple[Array, Array]:
        field = self.field
        if self.date_field is not None:
            date, clock = cells.text(self.date_field), cells.text(self.field)
            date = pc.replace_substring_regex(date, _MIDNIGHT, "")
            has_date = pc.match_substring_regex(clock, r"^\d{9}|^\d+[-/]|[. ]\d{4},? ")
            both = pc.binary_join_element_wise(date, clock, " ", null_handling="replace")
            cells, field = Cells.of(pc.if_else(has_date, clock, both)), 0
        times_us, flags = _times(cells, field, day_first)
        if (odd := flags & _FAILED != 0).any():  # null words, escapes, odd spaces and exponents
            text = pc.utf8_normalize(cells.take(odd).text(field), "NFKC")
            numbers = respelled_numbers(text)
            is_number = pc.and_(pc.match_substring_regex(text, _EXPONENT), abs(numbers) < 9e18)
            plain = pa.array(np.where(abs(numbers) < 9e18, numbers, 0)).cast(pa.decimal128(25, 6))
            text = pc.if_else(is_number, plain.cast(pa.string()), text)
            times_us[odd], flags[odd] = _times(Cells.of(text), 0, day_first)
        return times_us, flags


def holds_dates(cells: Cells, field: int) -> bool:
    """Whether most cells are full times, and not times of day or seconds of the minute."""
    times_us = np.maximum(_times(cells, field, True)[0], _times(cells, field, False)[0])
    return 2 * int(np.count_nonzero((times_us >= _SMALL_US) | _is_serial(times_us))) > len(cells)


def _is_serial(times_us: Array) -> Array:
    return (times_us >= _SERIAL_DAYS[0] * SECOND_US) & (times_us < _SERIAL_DAYS[1] * SECOND_US)


def _times(cells: Cells, field: int, day_first: bool) -> tuple[Array, Array]:
    times_us, flags = np.empty(len(cells), np.int64), np.empty(len(cells), np.uint8)
    _parse_times(cells.data, cells.edges, field, day_first, times_us, flags)
    return times_us, flags


@kernel
def _parse_times(
    data: Array, edges: Array, field: int, day_first: bool, times_us: Array, flags: Array
) -> None:
    for row in range(len(edges)):
        start, end = cell_span(data, edges, row, field)
        time_us, flag = NO_TIME, 0
        if start < end:
            time_us, zoned = parse_time(data, start, end, day_first)
            flag = _FAILED if time_us == NO_TIME else _ZONED * zoned
            for at in range(start + 1, min(start + 3, end - 1)):
                if item(data, at) in (32, 45, 47) and 48 <= item(data, at + 1) <= 57:
                    flag |= _LOOSE
        times_us[row], flags[row] = time_us, flag
