"""The cells of split lines, and their text.

Kernels take the usual spellings and mark the rest as odd. Those are mended by library calls.
"""

import contextlib
import json
import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wakeline.core.columns import Array, text_buffers, text_column
from wakeline.jit import inline, kernel
from wakeline.tables.words import byte_at, look_up, lookup_table

NULL_WORDS = [
    r"null",
    r"NULL",
    r"Null",
    r"None",
    r"nan",
    r"NaN",
    r"NA",
    r"N/A",
    r"n/a",
    r"#N/A",
    r"\N",
    r"NaT",
    r"<NA>",
    r"Unknown",
    r"Undefined",
]
"""In text only these exact spellings are null, so that a name such as NAN stays."""

_SPACE, _QUOTE, _APOSTROPHE = b" \"'"
_NULLS = lookup_table({int.from_bytes(word.encode()[-8:]): len(word) for word in NULL_WORDS})
_ODD_BYTES = np.array([not 32 <= byte < 127 or byte in b'"\\' for byte in range(256)])
_GUARDED = re.compile(r"""^'(?=[=+\-@\t\r])|^="(.*)"$""")  # kept from a spreadsheet's formulas


@dataclass(frozen=True)
class Cells:
    data: Array
    edges: Array
    """Field f of a row lies between, and without, edges[row, f] and edges[row, f + 1]."""
    is_json: bool = False

    @classmethod
    def of(cls, text: pa.Array) -> "Cells":
        """A text column as field 0."""
        data, offsets = text_buffers(text)
        return cls(data, np.column_stack([offsets[:-1] - 1, offsets[1:]]))

    def __len__(self) -> int:
        return len(self.edges)

    def take(self, rows: Array | slice) -> "Cells":
        return replace(self, edges=self.edges[rows])

    def text(self, field: int) -> pa.Array:
        """Valid UTF-8 without quotes, escapes and padding; null if empty or a null word."""
        size = _text_size(self.edges, field)
        data, offsets = np.empty(size, np.uint8), np.zeros(len(self) + 1, np.int32)
        odd = np.empty(len(self), np.bool_)
        any_odd = _copy_text(self.data, self.edges, field, _NULLS, data, offsets, odd)
        text = text_column(data, offsets)
        return mend(text.view(pa.binary()), odd, self._decode) if any_odd else text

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
    while start < end and byte_at(data, start) <= _SPACE:
        start += 1
    while start < end and byte_at(data, end - 1) <= _SPACE:
        end -= 1
    return start, end


@inline
def cell_span(data: Array, edges: Array, row: int, field: int) -> tuple[int, int]:
    """A cell without its padding and quotes. It is empty unless start < end."""
    start, end = byte_at(edges[row], field) + 1, byte_at(edges[row], field + 1)
    if start < end and min(byte_at(data, start), byte_at(data, end - 1)) <= _QUOTE:
        start, end = _trim(data, start, end)
        if start < end - 1 and (byte_at(data, start) == _QUOTE) & (data[end - 1] == _QUOTE):
            start, end = _trim(data, start + 1, end - 1)
    return start, end


@kernel
def _text_size(edges: Array, field: int) -> int:
    size = 0
    for row in range(len(edges)):
        size += max(0, edges[row, np.uint64(field + 1)] - edges[row, np.uint64(field)] - 1)
    return size


@kernel
def _copy_text(
    data: Array, edges: Array, field: int, nulls: Array, text: Array, offsets: Array, odd: Array
) -> bool:
    size, any_odd = 0, False
    for row in range(len(edges)):
        start, end = cell_span(data, edges, row, field)
        tail, is_odd = 0, False
        for at in range(start, end):
            byte = byte_at(data, at)
            text[np.uint64(size + at - start)] = byte
            tail = tail << 8 | byte
            is_odd |= _ODD_BYTES[np.uint64(byte)]
        if start < end and look_up(nulls, tail) != end - start:
            is_odd |= byte_at(data, start) == _APOSTROPHE
            size += end - start
        else:
            is_odd = False
        offsets[row + 1], odd[row] = size, is_odd
        any_odd |= is_odd
    return any_odd
