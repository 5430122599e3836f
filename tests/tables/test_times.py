from datetime import UTC, datetime, timedelta, timezone
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.tables.decoding import read, read_column
from wakeline.errors import InputError

EPOCH, NOON = datetime(1970, 1, 1, tzinfo=UTC), datetime(2024, 1, 31, 12, tzinfo=UTC)
DATES = ["%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y", "%d %b %Y", "%B %d, %Y", "%d-%b-%y", "%a, %d %b %Y"]
CLOCKS = [" %H:%M:%S", "T%H:%M:%S.%f", " %H:%M", " %I:%M:%S %p", "T%H%M%S", " %H.%M.%S", ""]
WALL_TIMES = st.datetimes(datetime(1980, 1, 1), datetime(2068, 1, 1))  # noqa: DTZ001
MOMENTS = st.lists(WALL_TIMES.map(lambda time: time.replace(tzinfo=UTC)), min_size=1, max_size=20)


def times(cells, **options):
    return read_column("time", cells, **options)["time"]


@given(
    MOMENTS,
    st.sampled_from([*((d, "auto") for d in DATES), ("%d/%m/%Y", "dmy"), ("%m/%d/%y", "mdy")]),
    st.sampled_from(CLOCKS),
)
def test_times_agree_with_strptime(moments, date, clock):
    pattern = date[0] + clock
    texts = [moment.strftime(pattern) for moment in moments]
    expected = [datetime.strptime(text, pattern).replace(tzinfo=UTC) for text in texts]
    assert times(texts, date_order=date[1]) == expected


@given(MOMENTS, st.integers(-12 * 4, 14 * 4), st.sampled_from(["%:z", "%z", " %z", " GMT%z"]))
def test_an_offset_overrides_the_zone(moments, quarters, suffix):
    local = [moment.astimezone(timezone(timedelta(minutes=15 * quarters))) for moment in moments]
    texts = [
        time.isoformat() if suffix == "%:z" else time.strftime("%Y-%m-%d %H:%M:%S.%f" + suffix)
        for time in local
    ]
    assert times(texts, timezone="Asia/Tokyo") == moments


@given(MOMENTS)
def test_epoch_numbers_in_any_unit(moments):
    counts = [(moment - EPOCH) // timedelta(microseconds=1) for moment in moments]
    for texts in (
        [f"{us // 10**6}.{us % 10**6:06}" for us in counts],
        [f"{us // 1000}.{us % 1000:03}" for us in counts],
        [f"{us}" for us in counts],
        [f"{us}999" for us in counts],
    ):
        assert times(texts, timezone="Asia/Tokyo") == moments


def test_only_days_of_the_calendar_are_dates():
    texts = [
        f"{year}-{month:02}-{day:02}T00:00:00Z"
        for year in (2000, 2023, 2024, 2100)
        for month in range(14)
        for day in range(33)
    ]
    expected = []
    for text in texts:
        try:
            expected.append(datetime.fromisoformat(text))
        except ValueError:
            continue
    assert times(texts) == expected


@given(MOMENTS, st.sampled_from(["Europe/Oslo", "America/St_Johns", "Australia/Lord_Howe"]))
def test_local_times_agree_with_zoneinfo(moments, zone):
    local = [moment.replace(tzinfo=ZoneInfo(zone)) for moment in sorted(moments)]
    local = [time for time in local if time.utcoffset() == time.replace(fold=1).utcoffset()]
    texts = [time.strftime("%Y-%m-%d %H:%M:%S.%f") for time in local]
    assert times(texts, timezone=zone) == [time.astimezone(UTC) for time in local]


@pytest.mark.parametrize("batch_lines", [1, 1000])
@pytest.mark.parametrize("night", ["2024-03-30T23:00Z", "2024-10-26T23:00Z"])
def test_a_log_runs_on_through_a_change_of_the_clocks(night, batch_lines):
    moments = [datetime.fromisoformat(night) + timedelta(minutes=7 * n) for n in range(40)]
    texts = [f"{moment.astimezone(ZoneInfo('Europe/Oslo')):%Y-%m-%d %H:%M}" for moment in moments]
    assert times(texts, timezone="Europe/Oslo", batch_lines=batch_lines) == moments


@pytest.mark.parametrize(
    "text",
    [
        *("20240131120000", "202401311200", "20240131T120000Z", "1.7067024E+09", "45322.5"),
        *("January 31st, 2024 12:00 pm", "31/Jan/2024:13:00:00 +0100", "2024-01-31:12:00:00"),
        *("1/31/2024 12:00:00\u202fPM", "2024-01-31\xa012:00 UTC", "2024-01-31 11:59:60"),
    ],
)
def test_other_spellings(text):
    assert times([text]) == [NOON]


@pytest.mark.parametrize(
    "text",
    [
        *("Jan 31 12:00:00", "01/31 12:00:00", "12:00:00", "00:00.0", "2024-01-31 25:00"),
        *("2024-01-31 12:00 CET", "1.70670E+12", "0", "-5", "9" * 30),
    ],
)
def test_a_time_that_has_lost_a_part_is_rejected(text):
    result = read_column("time", ["1706702400", "1706702400", text])
    assert (result["time"], result.rejects) == ([NOON, NOON], [(4, "unreadable time")])


def test_small_numbers_are_explained():
    serial = read_column("time", ["45322.5", "45322,75", "0"], timezone="Europe/Oslo")
    assert serial["time"] == [NOON - timedelta(hours=1), NOON + timedelta(hours=5)]
    assert serial.rejects == [(4, "unreadable time")]
    assert "serial dates" in serial.notes
    seconds = read_column("time", ["0", "1.5"])
    assert seconds["time"] == [EPOCH, EPOCH + timedelta(seconds=1.5)]
    assert "seconds since 1970" in seconds.notes


@pytest.mark.parametrize(("telling", "month"), [("13/02/2024", 2), ("01/13/2024", 1)])
def test_a_later_date_shows_the_order(telling, month):
    assert times(["01/02/2024"] * 300 + [telling])[0].month == month


def test_an_order_that_nothing_shows_is_asked_for():
    with pytest.raises(InputError, match=r"Line 3 of t.csv .*'01/02/2024'.*date_order=dmy"):
        times(["01/01/2024", "01/02/2024"])


def test_an_ambiguous_date_among_clear_ones_is_rejected():
    result = read_column("time", [*["2024-01-31 12:00"] * 3, "1/31/2024 12:00", "01/02/2024"])
    assert (result["time"], result.rejects) == (
        [NOON] * 4,
        [(6, "ambiguous date (set date_order)")],
    )


@pytest.mark.parametrize(
    ("names", "cells"),
    [
        ("date,time", "31 Jan 2024,12:00"),
        ("time,date", "120000,20240131"),
        ("date,time", "2024-01-31 00:00:00,12:00:00"),
        ("date,time", "1/31/2024 0:00,12:00\u202fPM"),
        ("date,time", "1/31/2024 12:00:00 AM,12:00 PM"),
        ("date,time", "2024-01-31,31 Jan 2024 12:00"),
        ("date,timestamp", "2024-01-31,1706702400"),
        ("time,timestamp", "12:00,2024-01-31 12:00"),
        ("timestamp,datetime", "41,2024-01-31 12:00"),
        ("datetime,time", "2020-01-01,2024-01-31 12:00"),
    ],
)
def test_several_time_columns(names, cells):
    assert read(f"mmsi,lat,lon,{names}\n1,60,5,{cells}\n")["time"] == [NOON]


@pytest.mark.parametrize("names", ["x,Time (UTC)", "x,utc_time", "Date (GMT),Time"])
def test_a_header_that_says_utc_overrides_the_zone(names):
    result = read(f"mmsi,lat,lon,{names}\n1,60,5,,2024-01-31 12:00\n", timezone="Asia/Tokyo")
    assert (result["time"], result.notes) == ([NOON], "")


def test_assumptions_are_noted():
    assert "taken as UTC" in read_column("time", ["2024-01-31"]).notes
    assert "Asia/Tokyo" in read_column("time", ["2024-01-31"], timezone="Asia/Tokyo").notes
    untimed = read("mmsi,lat,lon\n1,60,5\n")
    assert untimed["time"] == [None]
    assert "no time column" in untimed.notes
