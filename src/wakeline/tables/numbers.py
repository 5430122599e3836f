"""Reads the number columns of a table."""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wakeline.core.columns import Array, to_arrow
from wakeline.jit import inline, kernel
from wakeline.tables.cells import NULL_WORDS, Cells, cell_span
from wakeline.tables.header import Column
from wakeline.tables.words import byte_at, key_of, look_up, lookup_table, word_key

UNREADABLE, OUT_OF_RANGE = 1, 2

_COMMA, _MINUS, _DOT, _ZERO = b",-.0"
_NULL_WORDS = (*NULL_WORDS, "-", "nil", "not available", "missing", "unknown value")
_POWERS = 10.0 ** np.arange(19)
_PLAIN = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"
_GROUPED = r"^[+-]?[1-9]\d{{0,2}}({mark}\d{{3}}){{{least},}}({decimal}\d*)?$"
_SURVEYED_ROWS = 1000


class NumberColumns:
    """Reads all number columns in one pass, so that each line is fetched from memory once."""

    def __init__(self, columns: Sequence[Column]) -> None:
        self.columns = columns
        self._factors: Mapping[str, float] = {}
        self._unknown = [np.array(column.unknown, np.float64) for column in columns]
        self._rules = np.zeros((len(columns), 3), np.int64)
        self._words = np.repeat([lookup_table({})], len(columns), axis=0)
        nulls = dict.fromkeys(map(key_of, _NULL_WORDS), np.nan)
        for index, column in enumerate(columns):
            self._rules[index] = 0, len(column.prefix), key_of(column.prefix)
            words = {key_of(word): value for word, value in column.words.items()}
            self._words[index] = lookup_table(nulls | words)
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
        _parse(cells.data, cells.edges, self._rules, self._words, *marks, values, any_odd)
        results = {}
        for index, column in enumerate(self.columns):
            numbers = values[index]
            if any_odd[index]:
                odd = np.isinf(numbers)
                text = cells.take(odd).text(int(self._rules[index, 0]))
                numbers[odd] = respelled_numbers(text, self._thousands)
            factor = self._factors[column.name]
            results[column.name] = self._typed(column, numbers, factor, self._unknown[index])
        return results

    @staticmethod
    def _typed(
        column: Column, numbers: Array, factor: float, unknown: Array
    ) -> tuple[pa.Array, Array | None]:
        if factor != 1:
            numbers *= factor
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
    negative = byte_at(data, start) == _MINUS
    start += negative
    digits, point = 0, -1
    for at in range(start, end):
        byte = byte_at(data, at)
        if np.uint64(byte - _ZERO) <= 9:
            digits = digits * 10 + byte - _ZERO
        elif (point < 0) & ((byte == mark) | (byte == other_mark)):
            point = at
        else:
            return np.inf
    if (end - start > 18) | (end - start <= (point >= 0)) | (digits > 2**53):
        return np.inf
    value = digits / _POWERS[np.uint64(end - 1 - point if point >= 0 else 0)]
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
    for row in range(len(edges)):
        for column in range(len(rules)):
            start, end = cell_span(data, edges, row, rules[column, 0])
            value, after = np.nan, start + rules[column, 1]
            if start < end:
                if (start < after) & (after < end) and word_key(data, start, after) == rules[
                    column, 2
                ]:
                    start = after
                value = _plain_number(data, start, end, mark, other_mark)
                if value == np.inf:
                    value = look_up(words[column], word_key(data, start, end))
                    any_odd[column] |= value == np.inf
            values[column, row] = value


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
