from functools import reduce
from operator import xor

import numpy as np
import pyais
import pytest

from wakeline.sea.formats import encode

COUNT = 200
# The least and greatest value of a field, its name in pyais, and how many of ours make one of its.
FIELDS = {
    "mmsi": (0, 2**30 - 1, "mmsi", 1),
    "repeat": (0, 3, "repeat", 1),
    "nav_status": (0, 8, "status", 1),
    "sog": (0, 1022, "speed", 10),
    "accurate": (0, 1, "accuracy", 1),
    "lon": (-108_000_000, 108_000_000, "lon", 600_000),
    "lat": (-54_000_000, 54_000_000, "lat", 600_000),
    "cog": (0, 3599, "course", 10),
    "heading": (0, 511, "heading", 1),
    "second": (0, 59, "second", 1),
    "radio": (0, 2**19 - 1, "radio", 1),
    "year": (1, 9999, "year", 1),
    "month": (1, 12, "month", 1),
    "day": (1, 31, "day", 1),
    "hour": (0, 23, "hour", 1),
    "minute": (0, 59, "minute", 1),
    "epfd": (0, 8, "epfd", 1),
    "imo": (0, 2**30 - 1, "imo", 1),
    "ship_type": (30, 37, "ship_type", 1),
    "to_bow": (0, 511, "to_bow", 1),
    "to_stern": (0, 511, "to_stern", 1),
    "to_port": (0, 63, "to_port", 1),
    "to_starboard": (0, 63, "to_starboard", 1),
    "eta_month": (1, 12, "month", 1),
    "eta_day": (1, 31, "day", 1),
    "eta_hour": (0, 23, "hour", 1),
    "eta_minute": (0, 59, "minute", 1),
    "draught": (0, 255, "draught", 10),
    "aid_type": (0, 31, "aid_type", 1),
}
TEXTS = {"name": "shipname", "call_sign": "callsign", "destination": "destination"}


def columns(text):
    return [column.tobytes() for column in text.T]


@pytest.mark.parametrize(
    ("layout", "fixed", "bits"),
    [
        (encode.CLASS_A_POSITION, {"msg_type": 1}, 168),
        (encode.BASE_STATION, {"msg_type": 4}, 168),
        (encode.VOYAGE, {"msg_type": 5}, 424),
        (encode.CLASS_B_POSITION, {"msg_type": 18}, 168),
        (encode.AID, {"msg_type": 21}, 272),
        (encode.STATIC_A, {"msg_type": 24}, 160),
        (encode.STATIC_B, {"msg_type": 24, "part": 1}, 168),
    ],
)
def test_pyais_reads_back_every_field(layout, fixed, bits):
    random, values = np.random.default_rng(0), dict(fixed)
    letters = list("ABCXYZ0189-./?")
    for name, width in layout:
        if name in FIELDS:
            values[name] = random.integers(*FIELDS[name][:2], COUNT, endpoint=True)
        elif name in TEXTS:
            lengths = random.integers(1, width // 6, COUNT, endpoint=True)
            values[name] = np.array(["".join(random.choice(letters, n)) for n in lengths], "S")
    values["mmsi"] %= 900_000_000  # above this, type 24 gives a mother ship instead of a size
    messages = encode.payloads(layout, values)
    assert 6 * len(messages.text) - messages.fill_bits == bits

    fragments = encode.sentences(messages, np.arange(COUNT) % 2 == 1, np.arange(COUNT), b"AI")
    for row, lines in enumerate(zip(*map(columns, fragments), strict=True)):
        assert all(
            len(line) <= 82 and line.split(b",")[4] == b"AB"[row % 2 :][:1] for line in lines
        )
        decoded = pyais.decode(*(line.strip() for line in lines), error_if_checksum_invalid=True)
        assert decoded.msg_type == fixed["msg_type"]
        for name in values.keys() & FIELDS.keys():
            _, _, theirs, scale = FIELDS[name]
            assert getattr(decoded, theirs) == pytest.approx(values[name][row] / scale, abs=6e-7)
        for name in values.keys() & TEXTS.keys():
            theirs = "name" if layout is encode.AID else TEXTS[name]
            assert getattr(decoded, theirs) == values[name][row].decode()


def test_tag_blocks():
    [tag] = columns(encode.tag_blocks(np.array([2573010]), np.array([4_000_000_123])))
    assert tag == b"\\s:2573010,c:4000000123*%02X\\" % reduce(xor, b"s:2573010,c:4000000123")
