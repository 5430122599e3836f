"""Every message of the real logs against pyais, with each kind of disagreement explained."""

import gzip
import re

import pyais
import pytest
from pyais.exceptions import AISBaseException

from tests.sea.nmea_text import decode

SENTENCE = re.compile(rb"[!$]..VD[MO],[^*]*\*[0-9A-Fa-f]{2}")
WITH_COLUMNS = {1, 2, 3, 4, 5, 9, 11, 18, 19, 21, 24, 27}

# pyais's name, ours, and whether a value means "available". pyais passes on the codes that do not.
FIELDS = [
    ("msg_type", "msg_type", None), ("mmsi", "mmsi", None), ("repeat", "repeat", None),
    ("lat", "lat", lambda v: abs(v) <= 90), ("lon", "lon", lambda v: abs(v) <= 180),
    ("speed", "sog_kn", lambda v: v not in (102.3, 1023)), ("course", "cog_deg", lambda v: v < 360),
    ("heading", "heading_deg", lambda v: v < 360), ("status", "nav_status", None),
    ("accuracy", "position_accurate", None), ("raim", "raim", None), ("maneuver", "maneuver", None),
    ("alt", "altitude_m", lambda v: v < 4095), ("imo", "imo", bool), ("epfd", "epfd", None),
    ("shipname", "name", bool), ("full_name", "name", bool), ("callsign", "call_sign", bool),
    ("destination", "destination", bool), ("ship_type", "ship_type", bool),
    ("draught", "draught_m", bool), ("to_bow", "to_bow_m", None), ("to_stern", "to_stern_m", None),
    ("to_port", "to_port_m", None), ("to_starboard", "to_starboard_m", None),
    ("partno", "part", None), ("aid_type", "aid_type", None), ("virtual_aid", "virtual_aid", None),
    ("off_position", "off_position", None), ("mothership_mmsi", "mothership_mmsi", None),
]  # fmt: skip


def explanation(kind, column, ours, theirs):
    if isinstance(theirs, str):
        if "@" in theirs and theirs.split("@")[0].strip() == (ours or ""):
            return "text ends at its first @, as in gpsd; pyais keeps the rubbish after it"
        if kind == 5 and theirs[:-1] == ours:
            return "in a message that is cut short, pyais makes a character of the last few bits"
        if kind == 21 and len(ours) < 20 and theirs.startswith(ours):
            return "an aid's name continues in its extension only if it fills its field"
        if kind == 21 and ours.replace(" ", "") == theirs.replace(" ", ""):
            return "pyais drops spaces between an aid's name and its extension"
    if column == "ship_type" and (theirs is None or "Reserved" in theirs.name):
        return "pyais maps reserved and regional ship types to one of their range, or to none"
    if (kind, column, ours, theirs) == (27, "sog_kn", None, 63):
        return "63 kn means not available in type 27"
    return None


def agree(ours, theirs):
    if isinstance(theirs, float) and ours is not None:
        return abs(ours - theirs) < 1e-6  # pyais rounds to six decimals
    return ours == theirs


def compare(path):
    """Returns the number of messages compared."""
    content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    found = [match and match[0] for match in map(SENTENCE.search, content.split(b"\n"))]
    rows, rejects = decode(content)
    used = {line for row in rows for line in row["parents"]}
    for number, sentence in enumerate(found, 1):
        # pyais makes a message even of one that ends before its MMSI.
        if sentence and number not in used and rejects[number] != "message too short":
            with pytest.raises(AISBaseException):
                pyais.decode(sentence, error_if_checksum_invalid=True)
    for row in rows:
        parts = [found[line - 1] for line in row["parents"] if found[line - 1]]
        message, kind = pyais.decode(*parts, error_if_checksum_invalid=True), row["msg_type"]
        for name, column, available in FIELDS if kind in WITH_COLUMNS else FIELDS[:3]:
            if hasattr(message, name):
                ours, theirs = row[column], getattr(message, name)
                theirs = theirs if theirs is None or not available or available(theirs) else None
                assert agree(ours, theirs) or explanation(kind, column, ours, theirs), (name, parts)
    return len(rows)


def test_every_message_of_every_log(sea_data):
    assert sum(map(compare, sorted((sea_data / "nmea").iterdir()))) > 300_000
