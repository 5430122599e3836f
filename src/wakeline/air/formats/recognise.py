"""Tells the format of a source from its first lines."""

from wakeline.air.formats.allft import FlownProfiles, is_allft
from wakeline.air.formats.fields import first_lines
from wakeline.air.formats.radar import RadarDecoder, is_radar
from wakeline.air.formats.sbs import SbsDecoder, sbs_separator
from wakeline.air.formats.so6 import So6Decoder, so6_width
from wakeline.air.formats.table import PositionTable
from wakeline.core.decoder import Decoder, Sample

INPUT_FORMATS = ("sbs", "beast", "avr", "json", "cpr", "so6", "allft", "csv", "jsonl")
EXAMPLES = (
    b"".join(
        b"MSG,3,1,1,4CA000,1,2025/03/01,12:00:%02d.000,2025/03/01,12:00:%02d.000,WKL1,"
        b"35000,430,0,%.3f,5,0,1000,0,0,0,0\n" % (second, second, 50 + second / 500)
        for second in range(0, 60, 5)
    ),
)


def recognise(sample: Sample) -> Decoder:
    """Raises InputError where the source is in no known format."""
    lines, chosen = first_lines(sample), sample.input_format

    def is_it(name: str, seems_so: object) -> bool:
        return chosen == name if chosen else bool(seems_so)

    if is_it("sbs", separator := sbs_separator(lines)):
        return SbsDecoder(sample, separator)
    if is_it("so6", width := so6_width(lines)):
        return So6Decoder(sample, width)
    if is_it("cpr", is_radar(lines)):
        return RadarDecoder(sample)
    if is_it("allft", is_allft(sample.name, lines)):
        return FlownProfiles()
    return PositionTable(sample)
