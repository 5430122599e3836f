"""Makes and decodes small NMEA logs."""

from functools import reduce
from operator import xor

import pyais
import pyarrow as pa

from wakeline.core.decoder import Sample
from wakeline.core.lines import Lines
from wakeline.sea.formats.nmea import NmeaDecoder


def checked(body):
    return f"{body}*{reduce(xor, body.lstrip('!$').encode()):02X}"


def tagged(tag, sentence):
    return f"\\{checked(tag)}\\{sentence}"


def sentences(**fields):
    return pyais.encode_dict({"mmsi": 257000001} | fields, sentence_type="VDM")


def position(lat=60.0, lon=4.0, **fields):
    return sentences(**{"type": 1, "lat": lat, "lon": lon, "speed": 3} | fields)[0]


def decoder_for(content, timezone=None, **settings):
    return NmeaDecoder(
        Sample("log", lambda: iter([Lines.split(content)]), settings, None, timezone)
    )


def decode(content, **options):
    """The rows, and the reason for each rejected line."""
    if not isinstance(content, bytes):
        content = "".join(line + "\n" for line in content).encode()
    decoder = decoder_for(content, **options)
    parts = [decoder.decode(Lines.split(content)), decoder.finish()]
    rejects = {reject.line: reject.reason for part in parts for reject in part.rejects}
    return pa.Table.from_batches([part.rows for part in parts]).to_pylist(), rejects
