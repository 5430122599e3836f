"""Reads the number columns of a table."""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wakeline.core.blocks import first_bytes, item, read_digits
from wakeline.core.columns import Array, to_arrow
from wakeline.jit import inline, kernel
from wakeline.tables.cells import NULL_WORDS, Cells, cell_span
from wakeline.tables.header import Column, fold
from wakeline.tables.words import look_up, word_table

UNREADABLE, OUT_OF_RANGE = 1, 2

_COMMA, _MINUS, _DOT = b",-."
_NULL_WORDS = (*NULL_WORDS, "-", "nil", "not available", "missing", "Unknown value")
_POWERS = 10.0 ** np.arange(19)
_PLAIN = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"
_GROUPED = r"^[+-]?[1-9]\d{{0,2}}({mark}\d{{3}}){{{least},}}({decimal}\d*)?$"
_SURVEYED_ROWS = 1000
_TILE_ROWS = 128  # few enough to stay in the cache while each column is read


class NumberColumns:
    """Reads all number columns in one pass, so that each line is fetched from memory once."""

    def __init__(self, columns: Sequence[Column]) -> None:
        self.columns = columns
        self._factors: Mapping[str, float] = {}
        self._unknown = [np.array(column.unknown, np.float64) for column in columns]
        prefixes = [column.prefix.encode() for column in columns]
        rules = [(0, len(prefix), int.from_bytes(prefix, "little")) for prefix in prefixes]
        self._rules = np.array(rules, np.int64).reshape(-1, 3)  # field, prefix length, prefix
        self._words = [dict.fromkeys(_NULL_WORDS, np.nan) | dict(c.words) for c in columns]
        room = max(map(len, self._words), default=0)
        self._tables = np.array([word_table(words, room) for words in self._words or [{}]])
        self._thousands = ""

    def bind(self, fields: Mapping[str, int], factors: Mapping[str, float]) -> None:
        self._rules[:, 0] = [fields[column.name] for column in self.columns]
        self._factors = factors

    def survey(self, cells: Cells) -> None:
        """Learns from the other numbers whether 1,234 or 1.234 is over a thousand."""
        cells = cells.take(slice(_SURVEYED_ROWS))
        texts = pa.chunked_array([cells.text(f) for f in self._rules[:, 0].tolist()], pa.string())
        dots, commas = (
            pc.any(pc.match_substring_regex(texts, rf"\d{mark}(\d\d?|\d{{4,}})$")).as_py()
            for mark in (r"\.", ",")
        )
        self._thousands = "" if dots == commas else "," if dots else "."

    def read(self, cells: Cells) -> dict[str, tuple[pa.Array, Array | None]]:
        """Each column, and what is wrong with each of its values if anything is."""
        values = np.empty((len(self.columns), len(cells)))
        any_odd = np.zeros(len(self.columns), np.bool_)
        marks = (
            (_DOT, _COMMA) if not self._thousands else (_DOT + _COMMA - ord(self._thousands),) * 2
        )
        _parse(cells.data, cells.edges, self._rules, self._tables, *marks, values, any_odd)
        results = {}
        for index, column in enumerate(self.columns):
            numbers = values[index]
            if any_odd[index]:
                odd = np.isinf(numbers)
                text = cells.take(odd).text(int(self._rules[index, 0]))
                numbers[odd] = self._respelled(text, self._words[index], column.prefix)
            factor = self._factors[column.name]
            results[column.name] = self._typed(column, numbers, factor, self._unknown[index])
        return results

    def _respelled(self, text: pa.Array, words: Mapping[str, float], prefix: str) -> Array:
        numbers = respelled_numbers(text, self._thousands).copy()
        if (left := np.isinf(numbers)).any():
            folded = {fold(word): value for word, value in words.items()}
            distinct = text.filter(left).dictionary_encode()
            values = []
            for word in map(fold, distinct.dictionary.to_pylist()):
                digits = word.removeprefix(fold(prefix)) if prefix else ""
                values.append(float(digits) if digits.isdecimal() else folded.get(word, np.inf))
            numbers[left] = np.array(values)[distinct.indices]
        return numbers

    @staticmethod
    def _typed(
        column: Column, numbers: Array, factor: float, unknown: Array
    ) -> tuple[pa.Array, Array | None]:
        if factor != 1:
            with np.errstate(over="ignore"):  # rounded, so that 9.26 km/h is 5 kn exactly
                numbers = np.round(numbers * factor, 10)
        whole = not pa.types.is_floating(column.type)
        valid, faults = np.empty(len(numbers), np.bool_), np.empty(len(numbers), np.uint8)
        low, high = float(column.low), float(column.high)
        any_fault = _check(numbers, low, high, unknown, whole, valid, faults)
        typed = numbers.astype(column.type.to_pandas_dtype(), copy=False)
        return to_arrow(typed, column.type, valid), faults if any_fault else None


def respelled_numbers(text: pa.Array, thousands: str = "") -> Array:
    """Numbers with exponents, many digits or marks between thousands; infinity if unreadable."""
    try:
        numbers = None if thousands == "." else text.cast(pa.float64())
    except pa.ArrowInvalid:
        numbers = None
    if numbers is None:
        text = pc.replace_substring(pc.utf8_normalize(text, "NFKC"), "\N{MINUS SIGN}", "-")
        text = pc.utf8_rtrim(text, "\N{DEGREE SIGN} ")
        for mark, decimal in ((",", r"\."), (".", ","), (" ", "[.,]")):
            least = 1 if mark in (thousands, " ") else 2
            pattern = _GROUPED.format(mark=f"[{mark}]", least=least, decimal=decimal)
            grouped = pc.match_substring_regex(text, pattern)
            text = pc.if_else(grouped, pc.replace_substring(text, mark, ""), text)
        text = pc.replace_substring(text, ",", ".")
        numbers = pc.if_else(pc.match_substring_regex(text, _PLAIN), text, "inf").cast(pa.float64())
    values: Array = numbers.to_numpy(zero_copy_only=False)
    return values


@inline
def _plain_number(data: Array, start: int, end: int, mark: int, other_mark: int) -> float:
    """A decimal whose digits fit a float, so that one division rounds it correctly; or infinity."""
    negative = item(data, start) == _MINUS
    start += negative
    digits, point = read_digits(data, start, end, 0)
    stop, decimals = point, 0
    if (point < end) & ((item(data, point) == mark) | (item(data, point) == other_mark)):
        digits, stop = read_digits(data, point + 1, end, digits)
        decimals = stop - point - 1
    if (stop < end) | (np.uint64(point - start + decimals - 1) >= 18) | (digits > 2**53):
        return np.inf
    value = digits / _POWERS[np.uint64(decimals)]
    return -value if negative else value  # type: ignore[no-any-return]


@kernel
def _parse(
    data: Array,
    edges: Array,
    rules: Array,
    words: Array,
    mark: int,
    other_mark: int,
    values: Array,
    any_odd: Array,
) -> None:
    for tile in range(0, len(edges), _TILE_ROWS):
        for column in range(len(rules)):
            field, skip, prefix = rules[column, 0], rules[column, 1], rules[column, 2]
            table, numbers, odd = words[column], values[column], False
            for row in range(tile, min(tile + _TILE_ROWS, len(edges))):
                start, end = cell_span(data, edges, row, field)
                value = np.nan
                if start < end:
                    if 0 < skip < end - start and first_bytes(data, start, start + skip) == prefix:
                        start += skip
                    value = _plain_number(data, start, end, mark, other_mark)
                    if value == np.inf:
                        value = look_up(table, data, start, end)
                        odd |= value == np.inf
                numbers[np.uint64(row)] = value
            any_odd[column] |= odd


@kernel
def _check(
    values: Array, low: float, high: float, unknown: Array, whole: bool, valid: Array, faults: Array
) -> bool:
    for marker in unknown:
        for row in range(len(values)):  # not exactly, since it may have been a 32-bit float
            values[row] = np.nan if abs(values[row] - marker) < 1e-5 else values[row]
    any_fault = 0
    for row in range(len(values)):
        value = np.rint(values[row]) if whole else values[row]
        outside = OUT_OF_RANGE * ((value < low) | (value > high))
        fault = UNREADABLE if abs(value) == np.inf else outside
        usable = (fault == 0) & (value == value)
        values[row], valid[row], faults[row] = value if usable else 0.0, usable, fault
        any_fault |= fault
    return any_fault != 0
