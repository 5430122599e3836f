"""The cells of split lines, and their text.

Kernels take the usual spellings and mark the rest as odd. Those are mended by library calls.
"""

import contextlib
import json
import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wakeline.core.blocks import BLOCK, copy_span, item, padded_text
from wakeline.core.columns import Array, text_column
from wakeline.jit import inline, kernel
from wakeline.tables.words import look_up, word_table

NULL_WORDS = (
    *("null", "NULL", "Null", "None", "nan", "NaN", "NaT", "NA", "N/A", "n/a", "#N/A", "<NA>"),
    *("\\N", "Unknown", "Undefined"),
)
"""In text only these exact spellings are null, so that a name such as NAN stays."""

_SPACE, _QUOTE, _APOSTROPHE, _BACKSLASH = b" \"'\\"
_LONGEST_NULL = max(map(len, NULL_WORDS))
_GUARDED = re.compile(r"""^'(?=[=+\-@\t\r])|^="(.*)"$""")  # kept from a spreadsheet's formulas


@dataclass(frozen=True)
class Cells:
    data: Array
    """Padded."""
    edges: Array
    """Field f of a row lies between, and without, edges[row, f] and edges[row, f + 1]."""
    is_json: bool = False

    @classmethod
    def of(cls, text: pa.Array) -> "Cells":
        """A text column as field 0."""
        data, offsets = padded_text(text)
        return cls(data, np.column_stack([offsets[:-1] - 1, offsets[1:]]))

    def __len__(self) -> int:
        return len(self.edges)

    def take(self, rows: Array | slice) -> "Cells":
        return replace(self, edges=self.edges[rows])

    def text(self, field: int) -> pa.Array:
        """Valid UTF-8 without quotes, escapes and padding; null if empty or a null word."""
        data = np.empty(_text_size(self.edges, field) + BLOCK, np.uint8)
        offsets, odd = np.zeros(len(self) + 1, np.int32), np.zeros(len(self), np.bool_)
        _copy_text(self.data, self.edges, field, _null_words(), data, offsets, odd)
        text = text_column(data, offsets)
        return mend(text.view(pa.binary()), odd, self._decode) if odd.any() else text

    def _decode(self, cell: bytes) -> str | None:
        text = cell.decode(errors="replace")
        if self.is_json:
            with contextlib.suppress(ValueError):
                text = json.loads(f'"{text}"', strict=False).encode(errors="replace").decode()
        else:
            text = _GUARDED.sub(r"\1", text.replace('""', '"'))
        return unicodedata.normalize("NFC", text).replace("\xa0", " ").strip(" ") or None


def mend(text: pa.Array, odd: Array, respell: Callable[[Any], str | None]) -> pa.Array:
    """`text` with its odd values respelled, each distinct one once."""
    mask = pa.array(odd)
    distinct = text.filter(mask).dictionary_encode()
    mended = pa.array([respell(value) for value in distinct.dictionary.to_pylist()], text.type)
    return pc.replace_with_mask(text, mask, mended.take(distinct.indices)).view(pa.string())


@inline
def _trim(data: Array, start: int, end: int) -> tuple[int, int]:
    while start < end and item(data, start) <= _SPACE:
        start += 1
    while start < end and item(data, end - 1) <= _SPACE:
        end -= 1
    return start, end


@kernel
def _unwrap(data: Array, start: int, end: int) -> tuple[int, int]:
    start, end = _trim(data, start, end)
    if start < end - 1 and (item(data, start) == _QUOTE) & (item(data, end - 1) == _QUOTE):
        return _trim(data, start + 1, end - 1)
    return start, end


@inline
def cell_span(data: Array, edges: Array, row: int, field: int) -> tuple[int, int]:
    """A cell without its padding and quotes. It is empty unless start < end."""
    start = edges[np.uint64(row), np.uint64(field)] + 1
    end = edges[np.uint64(row), np.uint64(field + 1)] + 0  # as wide as `start`
    if (start < end) & (min(item(data, start), item(data, max(start, end - 1))) <= _QUOTE):
        return _unwrap(data, start, end)
    return start, end


@kernel
def _text_size(edges: Array, field: int) -> int:
    size = 0
    for row in range(len(edges)):
        size += max(0, edges[row, np.uint64(field + 1)] - edges[row, np.uint64(field)] - 1)
    return size


@cache
def _null_words() -> Array:
    return word_table(dict.fromkeys(NULL_WORDS, 0))


@inline
def _is_odd(text: Array, start: int, end: int) -> bool:
    odd = False
    for at in range(start, end):
        byte = text[np.uint64(at)]
        odd |= (byte < _SPACE) | (byte > 126) | (byte == _QUOTE) | (byte == _BACKSLASH)
    return odd


@kernel
def _copy_text(
    data: Array, edges: Array, field: int, nulls: Array, text: Array, offsets: Array, odd: Array
) -> None:
    size = 0
    for row in range(len(edges)):
        start, end = cell_span(data, edges, row, field)
        if start < end and (end - start > _LONGEST_NULL or look_up(nulls, data, start, end)):
            copy_span(data, start, end, text, size)
            odd[row] = item(data, start) == _APOSTROPHE
            size += end - start
        offsets[row + 1] = size
    for first in range(0, len(edges), 64):  # many rows at once, since few are odd
        last = min(first + 64, len(edges))
        if _is_odd(text, item(offsets, first), item(offsets, last)):
            for row in range(first, last):
                odd[row] |= _is_odd(text, item(offsets, row), item(offsets, row + 1))
