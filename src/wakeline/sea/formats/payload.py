"""The payload of an AIS message as words of 48 bits, each from eight six-bit characters."""

import numpy as np

from wakeline.core.blocks import first_bytes, item
from wakeline.core.columns import Array
from wakeline.jit import inline

CHARS_PER_WORD = 8
_WORD_BITS = 6 * CHARS_PER_WORD

# The eight characters are worked on side by side, a byte of an int64 each.
_EACH = 0x0101010101010101
_HIGH_BITS = (0x80 * _EACH) - (1 << 64)
_ZEROS = np.frombuffer(b"0" * 8, np.uint8)


@inline
def _at_least(chars: int, code: int) -> int:
    """The high bit of each ASCII character that is `code` or more."""
    # Unsigned, since the compiler assumes that a signed difference never overflows.
    return int(np.int64(np.uint64(chars | _HIGH_BITS) - np.uint64(code * _EACH))) & _HIGH_BITS


@inline
def pack_payload(data: Array, at: int, end: int, words: Array, word: int) -> bool:
    """Returns whether every character was one of 0 to W, which are 0 to 39, and ` to w."""
    sound = _HIGH_BITS
    while at < end:
        chars = first_bytes(data, at, end) | (48 * _EACH ^ first_bytes(_ZEROS, 0, end - at))
        upper = _at_least(chars, 96)
        lower = _at_least(chars, 48) & ~_at_least(chars, 88)
        sound &= ~chars & (lower | upper & ~_at_least(chars, 120))
        codes = (chars & ~_HIGH_BITS) - 48 * _EACH - (upper >> 4 & 8 * _EACH)
        pairs = (codes & 0x003F003F003F003F) << 6 | codes >> 8 & 0x003F003F003F003F
        fours = (pairs & 0x00000FFF00000FFF) << 12 | pairs >> 16 & 0x00000FFF00000FFF
        words[np.uint64(word)] = (fours & 0xFFFFFF) << 24 | fours >> 32
        at, word = at + CHARS_PER_WORD, word + 1
    return sound == _HIGH_BITS


@inline
def bit_field(words: Array, word: int, start: int, width: int) -> int:
    """An unsigned field of the payload that starts at `word`. One more word must follow it."""
    skipped = int(np.int64(np.uint64(start) // np.uint64(_WORD_BITS)))
    at, end = word + skipped, start - skipped * _WORD_BITS + width
    if end <= _WORD_BITS:
        return item(words, at) >> (_WORD_BITS - end) & ((1 << width) - 1)
    both = item(words, at) << (end - _WORD_BITS) | item(words, at + 1) >> (2 * _WORD_BITS - end)
    return both & ((1 << width) - 1)
