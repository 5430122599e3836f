"""Writes AIS sentences by columns, with the layouts of ITU-R M.1371.

Text is a matrix of bytes with a row for each character and a column for each message.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import numpy.typing as npt

from wakeline.core.columns import Array

Layout = tuple[tuple[str, int], ...]
"""Each field's name and width in bits. Values are the standard's own integers."""

_HEAD = (("msg_type", 6), ("repeat", 2), ("mmsi", 30))
_PLACE = (("accurate", 1), ("lon", 28), ("lat", 27))
_COURSE = (("cog", 12), ("heading", 9), ("second", 6))
_HULL = (("to_bow", 9), ("to_stern", 9), ("to_port", 6), ("to_starboard", 6))

CLASS_A_POSITION: Layout = (  # types 1 to 3
    *_HEAD, ("nav_status", 4), ("rot", 8), ("sog", 10), *_PLACE, *_COURSE, ("spare", 6),
    ("radio", 19),
)  # fmt: skip
BASE_STATION: Layout = (  # type 4
    *_HEAD, ("year", 14), ("month", 4), ("day", 5), ("hour", 5), ("minute", 6), ("second", 6),
    *_PLACE, ("epfd", 4), ("spare", 11), ("radio", 19),
)  # fmt: skip
VOYAGE: Layout = (  # type 5
    *_HEAD, ("version", 2), ("imo", 30), ("call_sign", 42), ("name", 120), ("ship_type", 8),
    *_HULL, ("epfd", 4), ("eta_month", 4), ("eta_day", 5), ("eta_hour", 5), ("eta_minute", 6),
    ("draught", 8), ("destination", 120), ("spare", 2),
)  # fmt: skip
CLASS_B_POSITION: Layout = (  # type 18
    *_HEAD, ("spare", 8), ("sog", 10), *_PLACE, *_COURSE, ("spare", 10), ("radio", 19),
)  # fmt: skip
AID: Layout = (  # type 21
    *_HEAD, ("aid_type", 5), ("name", 120), *_PLACE, *_HULL, ("epfd", 4), ("second", 6),
    ("spare", 13),
)  # fmt: skip
STATIC_A: Layout = (*_HEAD, ("part", 2), ("name", 120))  # type 24
STATIC_B: Layout = (  # type 24
    *_HEAD, ("part", 2), ("ship_type", 8), ("vendor", 42), ("call_sign", 42), *_HULL, ("spare", 6),
)  # fmt: skip

_FRAGMENT_CHARACTERS = 60


class Payloads(NamedTuple):
    text: Array
    fill_bits: int


def payloads(layout: Layout, values: Mapping[str, npt.ArrayLike]) -> Payloads:
    """A payload for each `mmsi`. Text is upper-case numpy bytes, and a missing field is zero."""
    length = sum(width for _, width in layout)
    sextets = np.zeros((-(-length // 6), np.size(values["mmsi"])), np.uint8)
    start = 0
    for name, width in layout:
        if name in values:
            value = np.asarray(values[name])
            if value.dtype.kind == "S":
                letters = value.astype(f"S{width // 6}").reshape(-1, 1).view(np.uint8)
                for place, letter in enumerate(letters.T):
                    _put(sextets, start + 6 * place, 6, letter)
            else:
                _put(sextets, start, width, value)
        start += width
    return Payloads(sextets + np.uint8(48) + np.uint8(8) * (sextets >= 40), -length % 6)


def sentences(messages: Payloads, on_b: Array, sequence_id: Array, talker: bytes) -> list[Array]:
    """Each fragment of the messages, with its line ending. `on_b` picks radio channel B."""
    starts = range(0, len(messages.text), _FRAGMENT_CHARACTERS)
    fragments = []
    for number, start in enumerate(starts, 1):
        body = joined(
            b"%sVDM,%d,%d," % (talker, len(starts), number),
            digits(sequence_id, 1) if len(starts) > 1 else b"",
            b",",
            (ord("A") + on_b[None]).astype(np.uint8),
            b",",
            messages.text[start : start + _FRAGMENT_CHARACTERS],
            b",%d" % (messages.fill_bits if number == len(starts) else 0),
        )
        fragments.append(joined(b"!", body, b"*", _checksum(body), b"\r\n"))
    return fragments


def tag_blocks(station: Array, epoch_s: Array) -> Array:
    """What goes in front of a sentence to say which station heard it, and when."""
    body = joined(b"s:", digits(station, 7), b",c:", digits(epoch_s, 10))
    return joined(b"\\", body, b"*", _checksum(body), b"\\")


def joined(*parts: bytes | Array) -> Array:
    """Text from its parts. Plain bytes are the same in every message."""
    count = next(part.shape[1] for part in parts if not isinstance(part, bytes))
    matrices = [np.frombuffer(p, np.uint8)[:, None] if isinstance(p, bytes) else p for p in parts]
    return np.concatenate([np.broadcast_to(part, (len(part), count)) for part in matrices])


def digits(numbers: Array, width: int) -> Array:
    """The last decimal digits of numbers from 0 to 2**32."""
    text, rest = np.empty((width, len(numbers)), np.uint8), numbers.astype(np.uint32)
    for place in reversed(range(width)):
        tens = rest // 10
        text[place], rest = rest - 10 * tens + ord("0"), tens
    return text


def _put(sextets: Array, start: int, width: int, value: Array) -> None:
    bits, end = value.astype(np.int32) & ((1 << width) - 1), start + width
    for place in range(start // 6, -(-end // 6)):
        beyond = end - 6 * (place + 1)  # bits of the field that follow this character
        sextets[place] |= (bits >> beyond if beyond >= 0 else bits << -beyond).astype(np.uint8) & 63


def _checksum(text: Array) -> Array:
    parity = np.bitwise_xor.reduce(text)
    return np.frombuffer(b"0123456789ABCDEF", np.uint8).take([parity >> 4, parity & 15])
