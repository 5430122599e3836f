"""What `wakeline convert` writes is a table that it reads."""

import csv
import io
import subprocess
import sys

import pyarrow as pa
import pytest
from pyais.encode import encode_dict

from wakeline.api.convert import decode
from wakeline.tables.writer import write

MESSAGES = [
    {"type": 1, "mmsi": 257000001, "lat": 60.5, "lon": -5.25, "speed": 3.1, "turn": -20},
    {"type": 5, "mmsi": 257000001, "shipname": '=SUM(1,"2")', "destination": "-A\\B", "imo": 91},
    {"type": 4, "mmsi": 2570000, "lat": 60, "lon": 5, "year": 2024, "month": 1, "day": 31},
    {"type": 18, "mmsi": 257000002, "lat": -33.123456, "lon": 179.99999, "course": 359.9},
    {"type": 21, "mmsi": 992570001, "lat": 61, "lon": 4, "name": "NAN", "virtual_aid": True},
]


def converted(source, format, target):
    with target.open("wb") as out:
        write(decode([source]), format, out)
    return target


def assert_reads_back(source, format, folder):
    expected = decode([source]).read_all().drop_columns("line")
    actual = decode([converted(source, format, folder / "out")]).read_all()
    assert len(expected)
    for name in expected.column_names:
        assert actual[name].equals(expected[name]), name


@pytest.fixture
def log(tmp_path):
    lines = [f"1706702400,{line}\n" for message in MESSAGES for line in encode_dict(message)]
    (tmp_path / "ais.log").write_text("".join(lines))
    return tmp_path / "ais.log"


@pytest.mark.parametrize("format", ["csv", "json", "parquet"])
def test_messages_read_back(log, format, tmp_path):
    assert_reads_back(log, format, tmp_path)


@pytest.mark.parametrize("format", ["csv", "json", "parquet"])
@pytest.mark.parametrize(
    "name",
    [
        "conformance/sample.aivdm",
        "nmea/denmark_2013-11-12_pghp.log.gz",
        "nmea/australia_bare.log.gz",
        "layouts/barentswatch_2023-04-20.jsonl.gz",
        "layouts/dma_2022_ferry.csv",
        "layouts/gfw_training_columns.csv",
        "layouts/noaa_2020_nyharbor_hour.csv.gz",
        "labelled/dredge_pots_portugal.csv.gz",
    ],
)
def test_real_files_read_back(sea_data, name, format, tmp_path):
    assert_reads_back(sea_data / name, format, tmp_path)


def convert(path):
    program = "from wakeline.cli.main import main; main()"
    command = [sys.executable, "-c", program, "convert", path, "--to", "csv"]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_the_command_reads_a_compressed_download_and_says_what_it_left_out(tmp_path):
    with pa.output_stream(tmp_path / "ais.csv.zst") as out:
        out.write(b"mmsi,base_date_time,longitude,latitude\n1,2025-01-02 03:04:05,5,60\n2,x,5,6\n")
    done = convert(tmp_path / "ais.csv.zst")
    (row,) = csv.DictReader(io.StringIO(done.stdout))
    assert (row["time"], row["lat"], row["lon"]) == ("2025-01-02T03:04:05Z", "60", "5")
    assert done.returncode == 0
    assert "line 3: unreadable time (1)" in done.stderr


def test_the_command_refuses_an_ambiguous_file_before_any_output(tmp_path):
    (tmp_path / "t.csv").write_text("mmsi,time,lat,lon\n1,01/02/2024 12:00,60,5\n")
    done = convert(tmp_path / "t.csv")
    assert (done.returncode, done.stdout) == (2, "")
    assert "--set date_order=dmy" in done.stderr
