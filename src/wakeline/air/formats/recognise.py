"""Tells the format of a source from its first lines."""

from wakeline.air.formats.allft import FlownProfiles, is_allft
from wakeline.air.formats.fields import first_lines
from wakeline.air.formats.mode_s import ModeSDecoder, is_hex
from wakeline.air.formats.radar import RadarDecoder, radar_separator
from wakeline.air.formats.sbs import SbsDecoder, sbs_separator
from wakeline.air.formats.snapshots import SnapshotDecoder, snapshot_format
from wakeline.air.formats.so6 import So6Decoder, so6_width
from wakeline.air.formats.table import PositionTable, names_aircraft
from wakeline.core.beast import is_beast
from wakeline.core.decoder import Decoder, Sample

INPUT_FORMATS = ("sbs", "beast", "avr", "json", "cpr", "so6", "allft", "csv", "jsonl")
EXAMPLES = (
    b"".join(
        b"MSG,3,1,1,4CA000,1,2025/03/01,12:00:%02d.000,2025/03/01,12:00:%02d.000,WKL1,"
        b"35000,430,0,%.3f,5,0,1000,0,0,0,0\n" % (second, second, 50 + second / 500)
        for second in range(0, 60, 5)
    ),
    b"time,icao24,lat,lon,altitude\n1740830400,4ca000,50,5,35000\n",
    b'{"now":1740830400,"aircraft":[{"hex":"4ca000","lat":50,"lon":5,"alt_baro":35000}]}\n',
)


def recognise(sample: Sample) -> Decoder:
    """Raises InputError where the source is in no known format."""
    return _by_own_format(sample) or PositionTable(sample)


def is_of_aircraft(sample: Sample) -> bool:
    """Whether no other domain could claim it."""
    return _by_own_format(sample) is not None or names_aircraft(sample)


def _by_own_format(sample: Sample) -> Decoder | None:
    lines, chosen = first_lines(sample), sample.input_format

    def is_it(name: str, seems_so: object) -> bool:
        return chosen == name if chosen else bool(seems_so)

    if is_it("beast", is_beast(b"".join(lines[:8]))):
        return ModeSDecoder(sample, is_beast=True)
    if is_it("sbs", separator := sbs_separator(lines)):
        return SbsDecoder(sample, separator)
    if is_it("so6", width := so6_width(lines)):
        return So6Decoder(sample, width)
    if is_it("cpr", mark := radar_separator(lines)):
        return RadarDecoder(sample, mark)
    if is_it("allft", is_allft(sample.name, lines)):
        return FlownProfiles()
    if is_it("json", name := snapshot_format(lines)):
        return SnapshotDecoder(name)
    if is_it("avr", is_hex(lines)):
        return ModeSDecoder(sample, is_beast=False)
    return None
