"""The Network Manager's correlated position reports (CPR), which come from radar."""

import re

import pyarrow as pa
import pyarrow.compute as pc

from wakeline.air.formats import fields
from wakeline.air.formats.coordinates import positions
from wakeline.air.formats.fields import nulls, number, text
from wakeline.air.formats.headless import HeadlessTable, utc_times_us
from wakeline.core.columns import NO_TIME, TIME, to_arrow
from wakeline.core.decoder import Sample
from wakeline.tables.cells import Cells
from wakeline.tables.records import Records
from wakeline.tables.render import concat

_LAYOUT = (
    *(None, text("flight_key"), None, text("measured")),  # 1-4: the key is the TACT id
    *(None, None, None, None, text("callsign"), text("origin"), text("destination"), None),  # 5-12
    *(text("position"), number("level", low=-25, high=1300), None, text("squawk")),  # 13-16
    *(fields.SPEED, text("heading"), None, None, None, text("icao24")),  # 17-22
)
_LINE = re.compile(rb'([;,\t])(?:[ "]*\d\d/\d\d/\d\d [\d:]{8}"?\1){2}(?:[^;,\t]*\1){17}')
_POSITION = re.compile(rb"\d{6}[NS] \d{7}[EW]")
_HEADING = r"^(?P<degrees>\d{1,3}) (?P<minutes>\d\d)\D(?P<seconds>\d\d)"


def radar_separator(lines: list[bytes]) -> str | None:
    found = (_LINE.search(line, 0, 512) for line in lines if _POSITION.search(line, 0, 512))
    return next((match[1].decode() for match in found if match), None)


class RadarDecoder(HeadlessTable):
    def __init__(self, sample: Sample, separator: str | None) -> None:
        super().__init__(sample, _LAYOUT, separator or ";", len(_LAYOUT))
        self.format = "radar CPR"

    def refine(self, columns: dict[str, pa.Array], records: Records) -> dict[str, pa.Array]:
        times_us = utc_times_us(concat("20", columns.pop("measured")))
        records.refuse(times_us == NO_TIME, "unreadable time")
        written = columns.pop("position")
        lat, lon = positions(Cells.of(written), 0)
        records.refuse((lat != lat) & ~nulls(written), "unreadable position")
        parts = pc.extract_regex(columns.pop("heading"), _HEADING).flatten()
        degrees, minutes, seconds = (part.cast(pa.float64()) for part in parts)
        columns |= {
            "time": to_arrow(times_us, TIME),
            "lat": to_arrow(lat, pa.float64()),
            "lon": to_arrow(lon, pa.float64()),
            "altitude_ft": pc.multiply(columns.pop("level"), 100),
            "track_deg": pc.add(degrees, pc.divide(pc.add(minutes, pc.divide(seconds, 60)), 60)),
            # Only some radars give the address, so it would cut a flight in two.
            "aircraft": pc.coalesce(columns["flight_key"], columns["callsign"]),
        }
        columns = fields.tidy(columns)
        records.refuse(nulls(columns["aircraft"]), "no aircraft id")
        return columns
