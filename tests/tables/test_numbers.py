import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.tables.decoding import read, read_column

SPELLINGS = ["{!r}", "{:.0f}", "{:.5f}", "{:.15f}", "{:.25f}", "{:e}", "{:+.3E}", "{:012.4f}"]


@given(
    st.lists(st.tuples(st.floats(-90, 90), st.sampled_from(SPELLINGS)), min_size=1, max_size=40),
    st.sampled_from(".,"),
    st.sampled_from(["{}", " {} ", '"{}"']),
)
def test_numbers_are_rounded_as_python_rounds_them(numbers, mark, wrapping):
    texts = [spelling.format(number) for number, spelling in numbers]
    result = read_column("lat", [wrapping.format(text.replace(".", mark)) for text in texts])
    assert result["lat"] == [float(text) for text in texts]


@given(st.lists(st.from_regex(r"-?[0-8]?[0-9]\.[0-9]{12,20}", fullmatch=True), min_size=1))
def test_digits_at_the_edge_of_what_a_float_holds(texts):
    assert read_column("lat", texts)["lat"] == [float(text) for text in texts]


@given(st.lists(st.text("0123456789.+-eE", min_size=2, max_size=7), min_size=1, max_size=40))
def test_what_python_cannot_read_is_rejected(texts):
    def latitude(text):
        try:
            return float(text) if abs(float(text)) <= 90 else None
        except ValueError:
            return None

    result = read_column("lat", texts)
    found = {line: lat for (line,), lat in zip(result["parents"], result["lat"], strict=True)}
    assert [found.get(2 + row) for row in range(len(texts))] == [latitude(text) for text in texts]


@pytest.mark.parametrize(
    ("text", "lon"),
    [
        ("\N{MINUS SIGN}5.5", -5.5),
        ("\uff15.\uff15", 5.5),
        ("5.5°", 5.5),
        ('="5.5"', 5.5),
        ("354.5", -5.5),
        *((text, None) for text in ("", "-", "NaN", "n/a", "NULL", "\\N", "181")),
    ],
)
def test_other_spellings(text, lon):
    assert read_column("lon", [text])["lon"] == [lon]


@pytest.mark.parametrize("text", ["inf", "#DIV/0!", "ca. 60", "60.5S", "60 30.5", "(60)", "60-"])
def test_a_position_is_never_guessed(text):
    assert read_column("lat", [text, "90.5"]).rejects == [
        (2, "unreadable lat"),
        (3, "lat out of range"),
    ]


def test_a_bad_value_elsewhere_costs_only_itself_and_is_counted():
    result = read_column("sog", ["fast", "-3", "102.3", "4"])
    assert result["sog_kn"] == [None, None, None, 4]
    assert result.notes == "Unreadable or impossible values were left empty: 2 of sog_kn."


@pytest.mark.parametrize(
    ("lat", "length", "metres"),
    [
        ("60.5", "1,005", 1005),
        ("60,5", "1.005", 1005),
        ("60,5", "1,500", 1.5),
        ("60.5", "1 005", 1005),
    ],
)
def test_the_other_numbers_show_what_marks_thousands(lat, length, metres):
    assert read(f"mmsi;lat;lon;length\n1;{lat};5;{length}\n")["length_m"] == [metres]


@pytest.mark.parametrize(
    ("header", "text", "name", "value"),
    [
        ("Speed (knots)", "10", "sog_kn", 10),
        ("speed_kmh", "18.52", "sog_kn", 10),
        ("Speed (km/hr)", "18.52", "sog_kn", 10),
        ("Speed [m/s]", "1.852", "sog_kn", 3.6),
        ("Speed (m s-1)", "1.852", "sog_kn", 3.6),
        ("Speed (cm/s)", "185.2", "sog_kn", 3.6),
        ("SPEED (KNOTSx10)", "105", "sog_kn", 10.5),
        ("course_rad", "3.14159265", "cog_deg", 180),
        ("Length (ft)", "100", "length_m", 30.48),
        ("heading", "359.7", "heading_deg", 0),
    ],
)
def test_units_in_the_header(header, text, name, value):
    assert read_column(header, [text])[name] == [pytest.approx(value)]


@pytest.mark.parametrize(
    "text",
    ["25712345.0", "025712345", "2.5712345E+07", "25,712,345", "25 712 345", '="025712345"'],
)
def test_an_mmsi_is_the_same_however_it_was_rewritten(text):
    result = read(f"mmsi;lat;lon\n{text};60;5\n")
    assert (result["vessel"], result["mmsi"]) == (["25712345"], [25712345])


def test_a_converted_speed_does_not_slip_below_a_threshold():
    assert read_column("speed_kmh", ["9.26"])["sog_kn"] == [5]


def test_other_ids_are_text():
    ids = ["007", "12E3", "1.5", "GG-505", "1-2", "#7", "NAN"]
    assert read_column("vessel", ids)["vessel"] == ids


def test_ids_that_would_merge_vessels_are_rejected():
    assert read_column("vessel", ["2.57E+08", "", "-", "#REF!"]).rejects == [
        (2, "vessel id rounded by a spreadsheet"),
        *((line, "no vessel id") for line in (3, 4, 5)),
    ]


@pytest.mark.parametrize("batch_lines", [1, 100])
def test_the_note_does_not_depend_on_batches(batch_lines):
    result = read("mmsi,lat,lon,sog,cog\n1,60,5,3,north\n1,60,5,fast,9\n", batch_lines)
    assert "left empty: 1 of cog_deg, 1 of sog_kn." in result.notes
