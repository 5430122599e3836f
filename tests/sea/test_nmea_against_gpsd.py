"""Decoded fields against gpsd's conformance files, in their unscaled form."""

import json
import re

import pytest

from tests.sea.nmea_text import decode

SAME = {
    "type": "msg_type", "repeat": "repeat", "mmsi": "mmsi", "status": "nav_status", "raim": "raim",
    "accuracy": "position_accurate", "maneuver": "maneuver", "epfd": "epfd", "aid_type": "aid_type",
    "to_bow": "to_bow_m", "to_stern": "to_stern_m", "to_port": "to_port_m", "alt": "altitude_m",
    "to_starboard": "to_starboard_m", "off_position": "off_position", "virtual_aid": "virtual_aid",
    "mothership_mmsi": "mothership_mmsi",
}  # fmt: skip
# Ours, and the value that gpsd prints for "not available".
NULLABLE = {
    "turn": ("rot_code", -128), "heading": ("heading_deg", 511), "imo": ("imo", 0),
    "shiptype": ("ship_type", 0), "callsign": ("call_sign", ""), "shipname": ("name", ""),
    "name": ("name", ""), "destination": ("destination", ""), "vendorid": ("vendor", ""),
    "eta": ("eta", "00-00T24:60Z"),
}  # fmt: skip
WITH_COLUMNS = {1, 2, 3, 4, 5, 9, 11, 18, 19, 21, 24, 27}


def expected_columns(record):
    kind = record["type"]
    if kind not in WITH_COLUMNS:
        return {SAME[key]: record[key] for key in ("type", "repeat", "mmsi")}
    columns = {ours: record[key] for key, ours in SAME.items() if key in record}
    for key, (ours, missing) in NULLABLE.items():
        if key in record:
            columns[ours] = None if record[key] == missing else record[key]
    per_degree = 600 if kind == 27 else 600_000
    scales = {
        "lat": ("lat", per_degree, 91 * per_degree),
        "lon": ("lon", per_degree, 181 * per_degree),
        "speed": ("sog_kn", 1 if kind in (9, 27) else 10, 63 if kind == 27 else 1023),
        "course": ("cog_deg", *((1, 511) if kind == 27 else (10, 3600))),
        "draught": ("draught_m", 10, 0),
    }
    for key, (ours, scale, missing) in scales.items():
        if key in record:
            columns[ours] = (
                None if record[key] == missing else pytest.approx(record[key] / scale, 1e-7)
            )
    if "second" in record:
        columns["second"] = record["second"] if record["second"] < 60 else None
    if columns.get("heading_deg") == 360:  # gpsd passes it on, though the standard ends at 359
        columns["heading_deg"] = None
    if "timestamp" in record:
        columns["reported_time"] = (
            None if re.search("-00-|T24", record["timestamp"]) else record["timestamp"]
        )
    if abs(record.get("lat", 0)) > 90 * per_degree:  # gpsd prints places that are not on Earth
        columns |= {"lat": None, "lon": None}
    return columns


def as_gpsd_groups_them(rows):
    """gpsd holds back part A of a type 24 and prints it with part B, or drops a lone part B."""
    names = {}
    for row in rows:
        if row["reported_time"]:
            row["reported_time"] = row["reported_time"].strftime("%Y-%m-%dT%H:%M:%SZ")
        if row["part"] == 0:
            names[row["mmsi"]] = row["name"]
        elif row["part"] is None:
            yield row
        elif row["mmsi"] in names:
            yield row | {"name": names.pop(row["mmsi"])}


@pytest.mark.parametrize(
    ("log", "answers", "types"),
    [
        ("sample.aivdm", "sample.aivdm.ju.chk", WITH_COLUMNS),
        ("ais-18-27.log", "ais-18-27.log.chk", {18, 27}),
    ],
)
def test_every_field(sea_data, log, answers, types):
    folder = sea_data / "conformance"
    lines = (folder / answers).read_text().splitlines()
    records = [json.loads(line) for line in lines if line.startswith("{")]
    rows, _ = decode((folder / log).read_bytes())
    rows = list(as_gpsd_groups_them(rows))
    assert {record["type"] for record in records} >= types
    assert [(r["msg_type"], r["mmsi"]) for r in rows] == [(r["type"], r["mmsi"]) for r in records]
    for row, record in zip(rows, records, strict=True):
        expected = expected_columns(record)
        assert {name: row[name] for name in expected} == expected
