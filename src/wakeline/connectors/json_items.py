"""Cuts a JSON list at its items, however it is laid out in lines."""

import re

import numpy as np

from wakeline.core.columns import Array
from wakeline.jit import kernel

_LIST = re.compile(rb"(\xef\xbb\xbf)?\s*\[\s*\{")
_AN_ITEM_A_LINE = re.compile(rb"(\xef\xbb\xbf)?\s*\[\s*\{[^{}\n]*\}\s*[,\]]?\s*\n")
_QUOTE, _COMMA, _BACKSLASH, _OPEN, _CLOSE = b'",\\{}'


def needs_cutting(start: bytes) -> bool:
    return bool(_LIST.match(start)) and not _AN_ITEM_A_LINE.match(start)


def item_offsets(data: bytes) -> Array:
    """Zero, and the place after the comma that follows each whole object."""
    offsets = np.zeros(data.count(b"}") + 1, np.int32)
    return offsets[: _find_commas(np.frombuffer(data, np.uint8), offsets)]


@kernel
def _find_commas(data: Array, offsets: Array) -> int:
    count, depth, in_text, escaped, ended = 1, 0, False, False, False
    for at in range(len(data)):
        byte = data[at]
        if in_text:
            in_text, escaped = escaped or byte != _QUOTE, byte == _BACKSLASH and not escaped
        elif byte == _QUOTE:
            in_text = True
        elif byte == _OPEN:
            depth, ended = depth + 1, False
        elif byte == _CLOSE:
            depth, ended = max(0, depth - 1), depth == 1
        elif byte == _COMMA and ended:
            offsets[count], ended = at + 1, False
            count += 1
    return count
