"""Finds the cells in lines of CSV or JSON. Every line is split on its own.

The result is a row of edges per line: field f lies between, and without, edges f and f + 1.
"""

from collections.abc import Sequence

import numpy as np

from wakeline.core.blocks import BLOCK, first_bytes, item, lowest_bit, matches
from wakeline.core.columns import Array
from wakeline.jit import inline, kernel
from wakeline.tables.header import Header, fold
from wakeline.tables.words import look_up, word_table

ROW, TOO_FEW, TOO_MANY, OPEN_QUOTE, NOT_JSON = range(5)
REASONS = {
    TOO_FEW: "fewer fields than the header",
    TOO_MANY: "more fields than the header",
    OPEN_QUOTE: "unclosed quote",
    NOT_JSON: "not one JSON object",
}
DOUBTFUL = 8
"""Added to the verdict on a line that may be a comment or a header: it has no number."""

_SPACE, _QUOTE, _HASH, _COMMA, _SLASH, _ZERO, _COLON, _BACKSLASH = b' "#,/0:\\'
_OPEN_LIST, _CLOSE_LIST, _OPEN_OBJECT, _CLOSE_OBJECT = b"[]{}"
_BOM = 0xBFBBEF


class Splitter:
    """Splits lines as `header` says. `places` are the indexes of the names that are wanted."""

    def __init__(self, header: Header, places: Sequence[int]) -> None:
        self._separator = ord(header.separator or "\0")
        if header.separator:
            self.fields = {place: place for place in places}
            self._width = len(header.names)
        else:
            self.fields = {place: 2 * index for index, place in enumerate(sorted(set(places)))}
            self._width = 2 * len(self.fields)
            by_name = {fold(header.names[place]): field for place, field in self.fields.items()}
            keys = {name: by_name[fold(name)] for name in header.names if fold(name) in by_name}
            self._keys = word_table(keys)
        self.empty_field = self._width
        """A field with nothing in it on any line."""

    def split(self, data: Array, offsets: Array) -> tuple[Array, Array]:
        """The edges of each line of padded `data`, and the verdict on it."""
        lines, stride = len(offsets) - 1, self._width + 2
        # A line with too many separators spills into the rows after it, which are written later.
        edges = np.empty(lines * stride + np.diff(offsets).max(initial=0), np.int32)
        verdicts = np.empty(lines, np.uint8)
        if self._separator:
            _split_csv(data, offsets, self._separator, self._width, edges, verdicts)
        else:
            _split_json(data, offsets, self._keys, stride, edges, verdicts)
        return edges[: lines * stride].reshape(lines, stride), verdicts


@inline
def _after_bom(data: Array, at: int, end: int) -> int:
    return at + 3 if end - at >= 3 and first_bytes(data, at, at + 3) == _BOM else at


@inline
def _after_blanks(data: Array, at: int, end: int, separator: int) -> int:
    while at < end:
        byte = item(data, at)
        if (byte > _SPACE) | (byte == separator):
            break
        at += 1
    return at


@inline
def _is_doubtful(data: Array, start: int, end: int) -> bool:
    in_word = False
    for at in range(start, end):
        byte = item(data, at)
        if (at == start) & ((byte == _HASH) | (byte == _SLASH)):
            return True
        if np.uint64(byte - _ZERO) > 9:
            in_word = byte > 64
        elif not in_word:
            return False
    return True


@kernel
def _split_csv(
    data: Array, offsets: Array, separator: int, width: int, edges: Array, verdicts: Array
) -> None:
    for line in range(len(verdicts)):
        end = item(offsets, line + 1)
        start = _after_bom(data, item(offsets, line), end)
        while end > start and item(data, end - 1) in (10, 13):
            end -= 1
        first = line * (width + 2)
        edges[first] = start - 1
        last, quoted = first + 1, 0
        for at in range(start, end, BLOCK):
            separators = matches(data, at, end, separator)
            quoted |= matches(data, at, end, _QUOTE)
            while separators:
                edges[np.uint64(last)] = at + lowest_bit(separators)
                last, separators = last + 1, separators & (separators - 1)
        edges[last] = end
        if quoted:
            last = _split_quoted(data, start, end, separator, edges, first)

        verdict = OPEN_QUOTE if last < 0 else TOO_FEW if last < first + width else ROW
        if last > first + width:
            for at in range(edges[first + width], end):
                byte = item(data, at)
                if (byte > _QUOTE) & (byte != separator):
                    verdict = TOO_MANY
        edges[first + width + 1] = 0
        verdicts[line] = verdict + DOUBTFUL * _is_doubtful(data, start, end)


@kernel
def _split_quoted(data: Array, at: int, end: int, separator: int, edges: Array, last: int) -> int:
    """Writes the edges after `last` and returns the final one's index, or -1 for an open quote.

    Quotes count only around a whole field. Anywhere else they are text.
    """
    while at <= end:
        at = _after_blanks(data, at, end, separator)
        if at < end and item(data, at) == _QUOTE:
            after, inside = at + 1, True
            while after < end and (inside or item(data, after) == _QUOTE):
                inside ^= item(data, after) == _QUOTE
                after += 1
            if inside:
                return -1
            after = _after_blanks(data, after, end, separator)
            if after == end or item(data, after) == separator:
                at = after
        while at < end and item(data, at) != separator:
            at += 1
        last += 1
        edges[np.uint64(last)] = at
        at += 1
    return last


@inline
def _string_end(data: Array, at: int, end: int) -> int:
    """Where the quote that closes a JSON string is; `end` if there is none."""
    while at < end:
        found = matches(data, at, end, _QUOTE) | matches(data, at, end, _BACKSLASH)
        if not found:
            at += BLOCK
            continue
        at += lowest_bit(found)
        if item(data, at) == _QUOTE:
            return at
        at += 2
    return end


@inline
def _value_end(data: Array, at: int, end: int) -> int:
    """Where the comma or brace after a JSON value is; `end` if there is none."""
    depth = 0
    while at < end:
        found = 0
        for mark in (_COMMA, _QUOTE, _OPEN_OBJECT, _CLOSE_OBJECT, _OPEN_LIST, _CLOSE_LIST):
            found |= matches(data, at, end, mark)
        if not found:
            at += BLOCK
            continue
        at += lowest_bit(found)
        byte = item(data, at)
        if (depth == 0) & ((byte == _COMMA) | (byte == _CLOSE_OBJECT)):
            return at
        if byte == _QUOTE:
            at = _string_end(data, at + 1, end)
        elif byte != _COMMA:
            depth += 1 if byte in (_OPEN_OBJECT, _OPEN_LIST) else -1
        at += 1
    return end


@kernel
def _split_json(
    data: Array, offsets: Array, keys: Array, stride: int, edges: Array, verdicts: Array
) -> None:
    for line in range(len(verdicts)):
        first, end = line * stride, item(offsets, line + 1)
        for edge in range(first, first + stride):
            edges[np.uint64(edge)] = 0
        verdicts[line] = NOT_JSON
        at = _after_blanks(data, _after_bom(data, item(offsets, line), end), end, -1)
        if at < end and item(data, at) == _OPEN_LIST:  # an array with one object per line
            at = _after_blanks(data, at + 1, end, -1)
        if at == end or item(data, at) != _OPEN_OBJECT:
            continue
        while at < end and item(data, at) != _CLOSE_OBJECT:
            at = _after_blanks(data, at + 1, end, -1)
            if at == end or item(data, at) != _QUOTE:
                break
            key, at = at + 1, _string_end(data, at + 1, end)
            field = look_up(keys, data, key, at)
            colon = _after_blanks(data, at + 1, end, -1)
            if colon >= end or item(data, colon) != _COLON:
                at = end
                break
            at = _value_end(data, colon + 1, end)
            if field < stride:
                edges[np.uint64(first + int(field))] = colon
                edges[np.uint64(first + int(field) + 1)] = at
        if at < end and item(data, at) == _CLOSE_OBJECT:
            at = _after_blanks(data, at + 1, end, -1)
            if at < end and item(data, at) in (_COMMA, _CLOSE_LIST):
                at = _after_blanks(data, at + 1, end, -1)
            if at == end:
                verdicts[line] = ROW
