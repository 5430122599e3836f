"""Lets kernels look up words by a 64-bit hash of their bytes."""

from collections.abc import Mapping

import numpy as np

from wakeline.core.blocks import hash_span, padded
from wakeline.core.columns import Array
from wakeline.jit import inline, kernel

_ENTRY = np.dtype([("key", np.int64), ("value", np.float64)])
_FREE = 0


def word_table(values: Mapping[str, float], room: int = 0) -> Array:
    """A hash table, with `room` for that many words if there are fewer."""
    slots = 8 << max(room, len(values)).bit_length()  # sparse, so that one probe is the rule
    table = np.full(slots, np.array((_FREE, np.inf), _ENTRY))
    for word, value in values.items():
        data = np.frombuffer(word.encode(errors="replace"), np.uint8)
        _insert(table, padded(data), len(data), float(value))
    return table


@inline
def _find(table: Array, data: Array, start: int, end: int) -> tuple[int, int]:
    """A word's slot, or the free one where it belongs, and its key."""
    key = hash_span(data, start, end)
    slot = key >> 40
    while True:
        slot &= len(table) - 1
        found = table[np.uint64(slot)]["key"]
        if (found == key) | (found == _FREE):
            return slot, key
        slot += 1


@kernel
def _insert(table: Array, word: Array, length: int, value: float) -> None:
    slot, key = _find(table, word, np.int64(0), length)  # type: ignore[arg-type]
    table[slot]["key"], table[slot]["value"] = key, value


@inline
def look_up(table: Array, data: Array, start: int, end: int) -> float:
    """The value of the word in a span, or infinity if it has none."""
    return table[np.uint64(_find(table, data, start, end)[0])]["value"]  # type: ignore[no-any-return]
