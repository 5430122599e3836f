import csv
import io
import json
from collections import Counter, defaultdict
from datetime import UTC, datetime, timedelta, timezone

import numpy as np
import pyais
import pyarrow.csv
import pytest
import shapely
from pyais.exceptions import InvalidNMEAChecksum
from shapely.geometry import shape

from wakeline.errors import InputError
from wakeline.geo.shore import load_shore, shore_distances_m
from wakeline.sea.simulate import LAYOUTS, simulate, truth, zones_geojson

START = datetime(2026, 2, 28, 23, 30, tzinfo=UTC)


def content(layout, vessels=60, hours=1, seed=3, start=START, shuffle=False):
    chunks = list(simulate(vessels, hours, seed, start, layout, shuffle))
    assert all(chunk.endswith(b"\n") for chunk in chunks)
    return b"".join(chunks)


def table(**options):
    rows = pyarrow.csv.read_csv(io.BytesIO(content("noaa", **options)))
    return {name: rows[name].to_numpy() for name in ("MMSI", "BaseDateTime", "LAT", "LON", "SOG")}


@pytest.fixture(scope="module")
def heard():
    """The station, time and content of each message as pyais reads it. None if it is corrupt."""
    messages, waiting = [], []
    for line in content("nmea").splitlines():
        _, tag, sentence = line.split(b"\\")
        waiting.append(sentence)
        if not sentence.startswith(b"!BSVDM,2,1"):
            try:
                message = pyais.decode(*waiting, error_if_checksum_invalid=True)
            except InvalidNMEAChecksum:
                message = None
            messages.append((tag[2:9], int(tag[12:22]), message))
            waiting = []
    return messages


def test_the_feed_is_in_order_with_a_realistic_mix(heard):
    times = [time for _, time, _ in heard]
    assert times == sorted(times)
    assert START.timestamp() <= times[0] < times[-1] < START.timestamp() + 3600
    types = Counter(message and message.msg_type for _, _, message in heard)
    assert 0 < types.pop(None) < len(heard) / 1000
    assert set(types) == {1, 3, 4, 5, 18, 21, 24}
    assert 0.7 < (types[1] + types[3]) / len(heard) < 0.95

    stations = defaultdict(set)
    for station, time, message in heard:
        if message and message.msg_type in (1, 3, 18):
            stations[message.mmsi, time].add(station)
    assert 0.01 < np.mean([len(group) == 2 for group in stations.values()]) < 0.05


def test_vessels_broadcast_what_the_truth_says(heard):
    vessels, named = truth(60, 3), set()
    for _, time, message in heard:
        if message and message.msg_type == 4:
            fields = ("year", "month", "day", "hour", "minute", "second")
            assert datetime(*(getattr(message, f) for f in fields), tzinfo=UTC).timestamp() == time
        elif message and message.msg_type != 21:
            vessel = vessels[str(message.mmsi)]
            assert vessel.class_b == (message.msg_type in (18, 24))
            assert message.msg_type > 3 or vessel.says_fishing == (message.status == 7)
            if hasattr(message, "shipname"):
                named.add(message.shipname)
    assert named == {vessel.name for vessel in vessels.values()}


@pytest.mark.parametrize(
    ("layout", "sample", "columns", "time_format"),
    [
        ("noaa", "noaa_2023_old_layout.csv", "BaseDateTime LAT LON", "%Y-%m-%dT%H:%M:%S"),
        ("dma", "dma_2022_ferry.csv", "#_Timestamp Latitude Longitude", "%d/%m/%Y %H:%M:%S"),
    ],
)
def test_tables_have_the_real_layout_and_the_positions_of_the_feed(
    heard, sea_data, layout, sample, columns, time_format
):
    real = (sea_data / "layouts" / sample).read_text().splitlines()
    lines = content(layout).decode().splitlines()
    assert lines[0] == real[0]
    assert {line.count(",") for line in lines} == {real[0].count(",")}
    assert np.mean([*map(len, lines)]) == pytest.approx(np.mean([*map(len, real)]), rel=0.15)

    time, lat, lon = (name.replace("_", " ") for name in columns.split())
    rows = {}
    for row in csv.DictReader(lines):
        epoch_s = datetime.strptime(row[time], time_format).replace(tzinfo=UTC).timestamp()
        rows[int(row["MMSI"]), epoch_s] = [float(row[name]) for name in (lat, lon, "SOG", "COG")]
    feed = {
        (m.mmsi, epoch_s): [m.lat, m.lon, m.speed, m.course]
        for _, epoch_s, m in heard
        if m and m.msg_type in (1, 3, 18)
    }
    assert len(feed) > 0.999 * len(rows)
    np.testing.assert_allclose([rows[key] for key in feed], list(feed.values()), 0, 1e-5)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_only_the_arguments_matter(layout):
    same_moment = START.astimezone(timezone(timedelta(hours=5)))
    assert content(layout) == content(layout, start=same_moment) != content(layout, seed=4)
    assert content(layout, hours=3).startswith(content(layout))


def test_shuffling_gives_the_same_rows_from_all_over_the_period():
    ordered, shuffled = (content("dma", hours=3, shuffle=s).splitlines() for s in (False, True))
    assert sorted(ordered) == sorted(shuffled)
    assert ordered[0] == shuffled[0]
    steps = np.diff(table(hours=3, shuffle=True)["BaseDateTime"])
    assert np.median(np.abs(steps)) > np.timedelta64(30, "m")


def test_vessels_move_at_the_speed_that_they_report_and_fish_where_the_truth_says():
    rows = table(hours=6)
    areas = {
        f["properties"]["name"]: shape(f["geometry"])
        for f in json.loads(zones_geojson())["features"]
    }
    vessels = truth(60, 3)
    assert {vessel.zone for vessel in vessels.values()} == {None, *areas}
    for vessel in vessels.values():
        _, time, lat, lon, sog_kn = (
            column[rows["MMSI"] == vessel.mmsi] for column in rows.values()
        )
        second = (time - np.datetime64(START.replace(tzinfo=None))) / np.timedelta64(1, "s")
        miles = 60 * np.hypot(np.diff(lat[::6]), np.diff(lon[::6]) * np.cos(np.radians(lat[6::6])))
        assert np.median(np.abs(3600 * miles / np.diff(second[::6]) - sog_kn[6::6])) < 0.4
        if vessel.role in ("moored", "anchored"):
            assert np.median(np.diff(second)) == 180
        if vessel.fishes_from_s:
            fishing = second >= vessel.fishes_from_s
            assert sog_kn[fishing].max() < 5.2 < sog_kn[~fishing].min()
            assert np.median(np.diff(second[~fishing])) == (30 if vessel.class_b else 10)
            for name, area in areas.items():
                share = shapely.contains_xy(area, lon[fishing], lat[fishing]).mean()
                assert share == pytest.approx(int(name == vessel.zone), abs=0.005)


def test_traffic_is_on_the_water_and_much_of_it_is_near_the_coast():
    rows = table(vessels=140, hours=20)
    distances_m = shore_distances_m(load_shore(), rows["LAT"][::7], rows["LON"][::7])
    assert np.mean(distances_m == 0) < 1e-4  # the odd jump
    assert 0.2 < np.mean(distances_m < 1852) < 0.6


@pytest.mark.parametrize(
    "options",
    [
        {"layout": "xml"},
        {"shuffle": True},
        {"vessels": 0},
        {"hours": float("nan")},
        {"start": datetime(1969, 1, 1, tzinfo=UTC)},
    ],
)
def test_unusable_arguments_are_refused_before_any_output(options):
    usable = {"vessels": 1, "hours": 1, "seed": 0, "start": START, "layout": "nmea"}
    with pytest.raises(InputError):
        simulate(**usable | options)
