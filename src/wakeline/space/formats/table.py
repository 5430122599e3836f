"""Decodes tables of radar detections: CSV, JSON lines and JSON lists."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from wakeline.core.columns import TIME, to_numpy
from wakeline.core.decoder import Sample
from wakeline.errors import InputError
from wakeline.space.topics import DETECTIONS
from wakeline.tables.header import Column, find_header
from wakeline.tables.reader import ZONE_SUFFIXES, TableReader
from wakeline.tables.records import Records

_DEGREES = {"deg": 1.0, "degrees": 1.0, "rad": 180 / math.pi}
_KILOMETRES = {"km": 1.0, "m": 1e-3}
_KM_PER_SECOND = {"km/s": 1.0, "kmps": 1.0, "m/s": 1e-3, "mps": 1e-3}


def _column(name: str, aliases: str, **rules: Any) -> Column:
    return Column(name, DETECTIONS.columns.field(name).type, (name, *aliases.split()), **rules)


_NEEDED = {"required": True, "vital": True}
ESSENTIAL = (
    Column(
        "time", TIME, ("epoch", "time", "timestamp", "ob_time", "utc"), True, True, ZONE_SUFFIXES
    ),
    _column("azimuth_deg", "azimuth az", **_NEEDED, units=_DEGREES, low=-180, high=360),
    _column("elevation_deg", "elevation el", **_NEEDED, units=_DEGREES, low=-10, high=90),
    _column("range_km", "range slant_range", **_NEEDED, units=_KILOMETRES, low=0, high=1e6),
)
_OPTIONAL = (
    _column("range_rate_km_s", "range_rate", units=_KM_PER_SECOND, low=-30, high=30),
    _column("detection_id", "measurement_id id"),
    _column("tracklet_id", "track_id tracklet track"),
    _column("sensor", "sensor_id sensor_name"),
    _column("rcs_m2", "rcs", units={"m2": 1.0}, low=0),
    _column("snr_db", "snr", units={"db": 1.0}),
)


class DetectionTable(TableReader):
    def __init__(self, sample: Sample, sensors: Sequence[str]) -> None:
        header = find_header(sample, ESSENTIAL)
        if len(sensors) > 1 and not any(header.find(c) for c in _OPTIONAL if c.name == "sensor"):
            raise InputError(
                f"{sample.name} does not say which of {len(sensors)} sensors it is from; "
                "add a sensor column, or give one sensor."
            )
        self._kind, self._only_sensor = "csv", sensors[0] if len(sensors) == 1 else None
        if not header.separator:
            start = bytes(next(sample.read()).content[:64]).lstrip(b"\xef\xbb\xbf \t\r\n")
            self._kind = "json" if start.startswith(b"[") else "jsonl"
            # A key may be missing from every object so far, and come later.
            absent = (column.name for column in _OPTIONAL if not header.find(column))
            header = replace(header, names=(*header.names, *absent))
        super().__init__(sample, header, (*ESSENTIAL, *_OPTIONAL))
        self.format = "JSON" if self._kind == "json" else self.format

    def refine(self, columns: dict[str, pa.Array], records: Records) -> dict[str, pa.Array]:
        for column in ESSENTIAL:
            if columns[column.name].null_count:
                records.refuse(to_numpy(columns[column.name].is_null()), f"no {column.aliases[0]}")
        count = len(records.cells)
        sensor = pa.repeat(pa.scalar(self._only_sensor, pa.string()), count)
        if "sensor" in columns and columns["sensor"].null_count < count:
            sensor = pc.coalesce(columns["sensor"], sensor)
        kind = pa.repeat(self._kind, count)
        return columns | {"sensor": sensor, "epoch": columns["time"], "format": kind}
