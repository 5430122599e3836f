"""Reading and writing detections."""

import csv
import gzip
import json
from datetime import UTC, datetime

import pytest

from tests.contract import DecoderContract
from tests.stores import command
from wakeline import InputError
from wakeline.api.convert import decode
from wakeline.connectors.splitter import LineSplitter
from wakeline.core.decoder import Sample
from wakeline.core.lines import Lines
from wakeline.space.formats.table import DetectionTable
from wakeline.space.formats.tdm import TdmDecoder

HEADER = "tracklet_id,epoch,azimuth_deg,elevation_deg,range_km,range_rate_km_s"
ROW = {
    "tracklet_id": "7", "epoch": datetime(2026, 2, 1, 6, 0, 0, 500_000, UTC), "azimuth_deg": 10.5,
    "elevation_deg": 80.0, "range_km": 550.25, "range_rate_km_s": -1.5,
}  # fmt: skip
ITEM = ROW | {"epoch": "2026-02-01T06:00:00.5Z", "note": 'a "}," in text'}


def tdm(time="2026-02-01T06:00:00.5", range_km=550.25, **meta):
    meta = {"TRACK_ID": 7, "TIME_SYSTEM": "UTC", "PARTICIPANT_1": "X", "ANGLE_TYPE": "AZEL"} | meta
    data = {"RANGE": range_km, "ANGLE_1": 10.5, "ANGLE_2": 80, "DOPPLER_INSTANTANEOUS": -1.5}
    lines = ["CCSDS_TDM_VERS = 2.0", "META_START", *(f"{k} = {v}" for k, v in meta.items())]
    lines += ["META_STOP", "DATA_START", *(f"{k} = {time} {v}" for k, v in data.items())]
    return "\n".join([*lines, "DATA_STOP", ""])


FILES = {
    "CSV": f"{HEADER}\n7,2026-02-01T06:00:00.5Z,10.5,80,550.25,-1.5\n",
    "spreadsheet": "Pass 1\n\nTrack;Time;Az (deg);El;Range (m);Range rate (m/s)\r\n"
    "7;01.02.2026 06:00:00,5;10,5;80;550250;-1500\r\n",
    "JSON lines": json.dumps(ITEM),
    "JSON list": json.dumps([ITEM, ITEM]),
    "indented JSON list": json.dumps([ITEM, ITEM], indent=2),
    "TDM": tdm(),
    "TDM by day of year": tdm("2026-032T06:00:00.500Z"),
    "TDM in TAI": tdm("2026-02-01T06:00:37.5", TIME_SYSTEM="TAI"),
    "TDM in GPS time": tdm("2026-02-01T06:00:18.5", TIME_SYSTEM="GPS"),
    "TDM not yet corrected": tdm(range_km=550, CORRECTION_RANGE=0.25, CORRECTIONS_APPLIED="NO"),
}


def read(tmp_path, text):
    (path := tmp_path / "file").write_text(text)
    return decode([path]).read_all()


@pytest.mark.parametrize("kind", FILES)
def test_every_form_gives_the_same_detection(tmp_path, kind):
    rows = read(tmp_path, FILES[kind]).select(list(ROW)).to_pylist()
    assert rows == [ROW] * (2 if "list" in kind else 1)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (tdm(ANGLE_TYPE="RADEC"), "not AZEL"),
        (tdm(RANGE_UNITS="RU"), "not km"),
        (tdm(TIME_SYSTEM="TDB"), "TIME_SYSTEM"),
        (tdm(range_km="nan"), "out of range"),
        (f"{HEADER}\n7,2026-02-01T06:00:00Z,10,80,NaN,0\n", "no range_km"),
        ("epoch,azimuth,elevation\n", "no column for range_km"),
        ('<?xml version="1.0"?>\n<tdm id="CCSDS_TDM_VERS">\n', "XML"),
    ],
)
def test_what_cannot_be_used_is_named(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, text)


def test_a_json_list_is_cut_alike_wherever_its_reads_end():
    content = json.dumps([ITEM | {"n": "\\" * n} for n in range(9)], indent=1).encode()
    for size in (20, 77, len(content)):
        blocks = (content[at : at + size] for at in range(0, len(content), size))
        items = [
            text for lines in LineSplitter().split_all(blocks) for text in lines.text.to_pylist()
        ]
        assert b"".join(items) == content
        assert [json.loads(item.strip(b"[],\n")) for item in items] == json.loads(content)


def test_the_standards_example(real_data):
    rows = decode([real_data / "space/radar/tracking/ccsds-example.tdm"]).read_all()
    assert rows["range_km"].to_pylist() == [80452.7542, 80452.7368, 80452.7197, 80452.6331]
    assert rows["epoch"][3].as_py() == datetime(1998, 6, 10, 0, 57, 44, tzinfo=UTC)


def test_the_scenario_as_python_reads_it(real_data):
    path = real_data / "space/radar/scenario/detections.csv.gz"
    rows = decode([path]).read_all()
    with gzip.open(path, "rt") as file:
        names, *records = csv.reader(file)
    for name, texts in zip(names, zip(*records, strict=True), strict=True):
        parse = str if name.endswith("id") else datetime.fromisoformat if name == "epoch" else float
        assert rows[name].to_pylist() == list(map(parse, texts)), name


def test_a_tdm_is_read_back_as_it_was_written(radar, tmp_path):
    command("convert", radar.detections, "-o", tmp_path / "out.tdm", check=True)
    order = [("tracklet_id", "ascending"), ("epoch", "ascending")]
    written, read_back = (
        decode([path]).read_all().select([*ROW, "rcs_m2"]).sort_by(order)
        for path in (radar.detections, tmp_path / "out.tdm")
    )
    assert read_back == written


class TestTdmContract(DecoderContract):
    @pytest.fixture(scope="class")
    @staticmethod
    def feed():
        return lambda: TdmDecoder(["a"]), "".join(
            t for k, t in FILES.items() if "TDM" in k
        ).encode() * 9


class TestTableContract(DecoderContract):
    @pytest.fixture(scope="class")
    @staticmethod
    def feed():
        content = (FILES["CSV"] * 200).encode()
        return lambda: DetectionTable(
            Sample("", lambda: iter([Lines.split(content)]), {}), "a"
        ), content


def test_joined_tables_are_each_read_by_their_own_header(tmp_path):
    narrow = "range_km,elevation_deg,azimuth_deg,epoch\n550.25,80,10.5,2026-02-01T06:00:00.5Z\n"
    rows = read(tmp_path, (FILES["CSV"] + narrow) * 3)
    assert rows["range_km"].to_pylist() == [550.25] * 6
    assert rows["tracklet_id"].to_pylist() == ["7", None] * 3
