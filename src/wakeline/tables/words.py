"""Reads bytes and looks up words, for kernels."""

from collections.abc import Mapping

import numpy as np

from wakeline.core.columns import Array
from wakeline.jit import inline, kernel

# Letters in lower case, digits and all that is not ASCII; 0 for the rest.
_FOLDED = np.array([b * (b > 127 or chr(b).isalnum()) for b in bytes(range(256)).lower()], np.uint8)


@inline
def byte_at(data: Array, at: int) -> int:
    # An unsigned index spares numba's test for a negative one.
    return np.int64(data[np.uint64(at)])  # type: ignore[return-value]


@inline
def extend_key(key: int, byte: int) -> int:
    """One step of a 64-bit hash that overlooks letter case, spacing and punctuation."""
    folded = byte_at(_FOLDED, byte)
    return key * 257 + folded if folded else key


@inline
def word_key(data: Array, start: int, end: int) -> int:
    key = 0
    for at in range(start, end):
        key = extend_key(key, byte_at(data, at))
    return key


@kernel
def _whole_key(data: Array) -> int:
    return word_key(data, 0, len(data))


def key_of(word: str) -> int:
    return _whole_key(np.frombuffer(word.encode(errors="replace"), np.uint8))


_ENTRY = np.dtype([("key", np.int64), ("value", np.float64)])
_SLOT_BITS = 9
_FREE = -1


def lookup_table(values: Mapping[int, float]) -> Array:
    """A hash table of a few hundred keys at most. Any other key finds infinity."""
    table = np.full(1 << _SLOT_BITS, np.array((_FREE, np.inf), _ENTRY))
    for key, value in values.items():
        table[_slot(table, key)] = key, value
    return table


@inline
def _slot(table: Array, key: int) -> int:
    slot = (key * 0x5851F42D4C957F2D >> 40) & (len(table) - 1)
    while True:
        found = table[np.uint64(slot)]["key"]
        if (found == key) | (found == _FREE):
            return slot
        slot = (slot + 1) & (len(table) - 1)


@inline
def look_up(table: Array, key: int) -> float:
    return table[np.uint64(_slot(table, key))]["value"]  # type: ignore[no-any-return]
