"""Tables as people, spreadsheets and other programs save them."""

import csv
import io
import json
import unicodedata
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.tables.decoding import read
from wakeline.errors import InputError

HEADER = "mmsi,base_date_time,lat,lon,name\n"
FIRST = "257000001,2024-01-31T12:00:00,60.5,-5.25,TERN\n"
SECOND = "257000002,2024-01-31T12:00:30,61.75,4.5,SKÅRE II\n"
CLEAN = HEADER + FIRST + SECOND
EXPECTED = [
    {"time": datetime(2024, 1, 31, 12, 0, second, tzinfo=UTC), "vessel": str(mmsi), "mmsi": mmsi}
    | {"lat": lat, "lon": lon, "name": name}
    for second, mmsi, lat, lon, name in [
        (0, 257000001, 60.5, -5.25, "TERN"),
        (30, 257000002, 61.75, 4.5, "SKÅRE II"),
    ]
]
OBJECTS = [json.dumps(row) for row in csv.DictReader(io.StringIO(CLEAN))]


def each_line(change, text=CLEAN):
    return "".join(change(line) + "\n" for line in text.splitlines())


SAVED = {
    "clean": CLEAN,
    "byte order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "no last line end": CLEAN.rstrip(),
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "declared separator": "sep=~\n" + CLEAN.replace(",", "~"),
    "padding": CLEAN.replace(",", " , "),
    "quotes": each_line(lambda line: '"' + line.replace(",", '", "') + '"'),
    "names as words": "MMSI,Base Date Time,Latitude (°),LONGITUDE,Vessel-Name\n" + FIRST + SECOND,
    "reversed": each_line(lambda line: ",".join(reversed(line.split(",")))),
    "empty outer columns": each_line(lambda line: f",{line},,"),
    "title": "Positions, January\nExported: 2024-02-01\n\n,,Position,,\n" + CLEAN,
    "empty rows": HEADER + "\n" + FIRST + "  \n,,,,\n" + SECOND + ",,,,\n\x1a",
    "dashes under the header": HEADER + "-,,-,-,\n" + FIRST + SECOND,
    "comments": "# a\n" + HEADER + "#" + SECOND + FIRST + "// b\n" + SECOND,
    "code fence": f"```csv\n{CLEAN}```\n",
    "decomposed accents": unicodedata.normalize("NFD", CLEAN),
    "no-break space and NUL": CLEAN.replace(" ", "\xa0").replace("TERN", "TERN\0\0"),
    "joined": HEADER + FIRST + "\ufeff" + HEADER + SECOND,
    "joined to another layout": HEADER
    + FIRST
    + "name;lon;lat;time;mmsi\nSKÅRE II;4.5;61.75;2024-01-31 12:00:30;257000002\n",
    "JSON lines": "\n\n".join(OBJECTS),
    "JSON list": "[\n" + ",\n".join(OBJECTS) + "\n]\n",
    "JSON keys in two cases": OBJECTS[0].upper() + "\r\n" + OBJECTS[1],
    "JSON with nested keys": "\n".join(o[:-1] + ', "x": {"lat": [1, "}"]}}' for o in OBJECTS),
}


@pytest.mark.parametrize("batch_lines", [1, 100])
@pytest.mark.parametrize("name", SAVED)
def test_the_same_rows(name, batch_lines):
    result = read(SAVED[name], batch_lines)
    assert (result.values, result.rejects) == (EXPECTED, [])


NAMES = st.lists(
    st.text('ab ,;"\\\n\t{}[]:ø贯😀', max_size=15).map(lambda text: f"<{text}>"), min_size=1
)


@given(NAMES, st.sampled_from(",;\t"), st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]))
def test_text_that_the_csv_module_wrote(names, separator, quoting):
    out = io.StringIO()
    rows = [["mmsi", "lat", "lon", "name"], *([1, 60, 5, name] for name in names)]
    csv.writer(out, delimiter=separator, quoting=quoting).writerows(rows)
    assert read(out.getvalue(), batch_lines=3)["name"] == names


@given(NAMES, st.booleans())
def test_text_that_the_json_module_wrote(names, ascii):
    rows = [{"name": name, "mmsi": 1, "lat": 60, "lon": 5} for name in names]
    assert read("\n".join(json.dumps(row, ensure_ascii=ascii) for row in rows))["name"] == names


def test_a_line_break_in_the_first_column_makes_no_other_vessel():
    result = read('vessel,lat,lon\n"A\nB",60,5\n"C\nD,61,5\n"E",62,5\n')
    assert (result["vessel"], result.rejects) == (["A\nB", "D", "E"], [(4, "unclosed quote")])


def test_a_record_names_all_its_lines():
    result = read(CLEAN.replace("TERN", '"A\n\nB"'))
    assert (result["name"][0], result["parents"]) == ("A\n\nB", [[2, 3, 4], [5]])


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        (FIRST[:30], "fewer fields than the header"),
        (FIRST.replace(".", ","), "more fields than the header"),
        (FIRST.replace("TERN", '"TERN'), "unclosed quote"),
        (FIRST.replace("257000001", "#REF!"), "no vessel id"),
        (FIRST.replace("257000001", "########"), "no vessel id"),
        (",UTC,deg,deg,", "unreadable time"),
    ],
)
def test_a_bad_line_costs_only_itself(line, reason):
    line = line.rstrip() + "\n"
    result = read(HEADER + line + FIRST + SECOND + line)
    assert (result.values, result.rejects) == (EXPECTED, [(2, reason), (5, reason)])


@pytest.mark.parametrize("line", [OBJECTS[0][:-1], OBJECTS[0] * 2, "7", '{"mmsi" 1}'])
def test_a_bad_json_line_costs_only_itself(line):
    result = read("\n".join([OBJECTS[0], line, OBJECTS[1]]))
    assert (result.values, result.rejects) == (EXPECTED, [(2, "not one JSON object")])


def test_letters_that_are_not_utf8_are_never_lost_silently():
    result = read(CLEAN.encode("cp1252"))
    assert result["name"] == ["TERN", "SK\ufffdRE II"]
    assert "not UTF-8 lost letters: 1 of name" in result.notes
    ids = read("vessel,lat,lon\nBØ,60,5\nBÅ,61,5\n".encode("cp1252"))
    assert ids.rejects == [(line, "vessel is not UTF-8 text") for line in (2, 3)]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("", "is empty"),
        ("\n\n", "holds no table"),
        (CLEAN.encode("utf-16"), "is not UTF-8"),
        (CLEAN.encode("utf-16-be"), "is not UTF-8"),
        (OBJECTS[0].encode("utf-16"), "is not UTF-8"),
        (FIRST + SECOND, "has no column for vessel, lat, lon .*header line"),
        (CLEAN.replace("lon", "lengde"), "has no column for lon .*'lengde'"),
        ('{"mmsi": 1, "at": {"lat": 60, "lon": 5}}', "has no column for lat, lon .*flat JSON"),
        (json.dumps({"data": [json.loads(OBJECTS[0])]}, indent=2), "is JSON, but not a list of"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_an_unusable_file_is_named_with_the_cause(content, words):
    with pytest.raises(InputError, match=rf"^t\.csv {words}"):
        read(content)
