"""JSON documents. Flightradar24 forbids passing its feed on, so its snapshots are made up."""

import json

import pytest
from pytest import approx

from tests.air.decoding import content, decode, decoder_for, utc
from tests.contract import DecoderContract

NOW = 1717164000
FLYING = {"hex": "4ca000", "flight": "RYR1  ", "t": "B738", "alt_baro": 35000, "gs": 430.5}
FLYING |= {"lat": 50.5, "lon": 5.5, "seen_pos": 1.5, "seen": 0.1, "mlat": [], "desc": 'a "}" \\'}
PARKED = {"hex": "~00a1b2", "alt_baro": "ground", "seen": 2}
SNAPSHOT = {"now": NOW, "aircraft": [FLYING, PARKED]}
FLIGHT = ["4CA000", 50.5, 5.5, 90, 35000, 430, "0271", "F-X", "B738", "EI-AAA", NOW, "DUB", "FRA"]
FLIGHT += ["FR1", 0, -64, "RYR1", 0, "RYR"]
TRACE = {"icao": "4ca000", "r": "EI-AAA", "t": "B738", "timestamp": NOW}
TRACE["trace"] = [
    [0, 50, 5, "ground", 10, 90, 0, None, {"flight": "RYR1 ", "squawk": "0271"}],
    [9.5, 50, 5.1, 900, 150, 90, 8, 2000],
]


def without_lines(result):
    return result.table.drop_columns("parents").to_pylist()


class TestContract(DecoderContract):
    @pytest.fixture
    def feed(self):
        documents = [SNAPSHOT, {"full_count": 1, "2f1a": FLIGHT}, TRACE] * 4
        data = "".join(json.dumps(d, indent=i) + "\n" for d in documents for i in (None, 0, 2))
        return lambda: decoder_for(data.encode()), data.encode()


def test_a_snapshot_is_timed_by_each_position():
    flying, parked = decode(json.dumps(SNAPSHOT)).rows
    assert (flying["time"], flying["callsign"]) == (utc("2024-05-31 13:59:58.5"), "RYR1")
    assert (flying["altitude_ft"], flying["aircraft_type"]) == (35000, "B738")
    assert (parked["aircraft"], parked["on_ground"]) == ("~00a1b2", True)
    assert parked["time"] == utc("2024-05-31 13:59:58")


@pytest.mark.parametrize(
    "text",
    [
        json.dumps(SNAPSHOT, indent=2) * 2,
        json.dumps(SNAPSHOT, indent=0).replace("\n", "\r\n") * 2,
        "\ufeff" + json.dumps(SNAPSHOT) * 2,
        json.dumps([SNAPSHOT] * 2),
        json.dumps(SNAPSHOT).replace(str(NOW), "1.717164e9").replace("35000", '"35000"') * 2,
        (json.dumps({"ac": [FLYING, PARKED], "now": NOW * 1000}, indent=1) + "\n") * 2,
    ],
    ids=["indented", "flat", "joined", "in a list", "respelled", "time last"],
)
def test_the_layout_of_documents_changes_nothing(text):
    assert without_lines(decode(text)) == without_lines(decode(json.dumps(SNAPSHOT))) * 2


def test_a_row_names_its_own_lines_and_that_of_the_time():
    items = ",\n".join(map(json.dumps, (FLYING, {"hex": 5}, {"lat": 1}, PARKED)))
    result = decode(f'{{\n"now": {NOW},\n"aircraft": [\n{items},\n]}}\nBad gateway\n')
    assert [row["parents"] for row in result.rows] == [[2, 4], [2, 7]]
    assert result.reasons == {"unreadable JSON": 1, "no aircraft id": 1, "not JSON of aircraft": 1}


def test_a_document_that_is_cut_short_costs_only_its_last_item():
    whole = json.dumps(SNAPSHOT, indent=1)
    result = decode(whole[: whole.index("ground")] + "\n" + whole)
    assert [row["aircraft"] for row in result.rows] == ["4ca000", "4ca000", "~00a1b2"]
    assert set(result.reasons) == {"JSON cut short"}


@pytest.mark.parametrize(
    "document",
    [
        {"full_count": 9, "version": 4, "2f1a": FLIGHT, "stats": {"total": {"ads-b": 9}}},
        {"2f1a": FLIGHT[:17]},
        {"full_count": 9, "aircraft": [["2f1a", *FLIGHT]]},
    ],
)
def test_flightradar(document):
    (row,) = decode(json.dumps(document)).rows
    assert row | {"airline": "RYR"} == {
        **{"time": utc("2024-05-31 14:00"), "aircraft": "4ca000", "icao24": "4ca000"},
        **{"flight_key": "2f1a", "callsign": "RYR1", "lat": 50.5, "lon": 5.5, "track_deg": 90},
        **{"altitude_ft": 35000, "ground_speed_kt": 430, "vertical_rate_ft_min": -64},
        **{"on_ground": False, "squawk": "0271", "aircraft_type": "B738", "airline": "RYR"},
        **{"registration": "EI-AAA", "origin": "DUB", "destination": "FRA", "parents": [1]},
    }


def test_a_feeder_has_no_flight_ids_and_zero_is_no_position():
    unplaced = ["4CA000", 0, 0, 0, 0, 0, "1034", 0, "", "", NOW, "", "", "", 0, 0, ""]
    (row,) = decode(json.dumps({"x4ca000": unplaced})).rows
    assert set(row) == {"time", "aircraft", "icao24", "squawk", "parents"}


def test_a_trace():
    taxiing, climbing = decode(json.dumps(TRACE)).rows
    assert (taxiing["on_ground"], taxiing["callsign"], taxiing["squawk"]) == (True, "RYR1", "0271")
    assert (climbing["time"], climbing["registration"]) == (utc("2024-05-31 14:00:09.5"), "EI-AAA")
    assert climbing["gnss_altitude_ft"] == 900 and "altitude_ft" not in climbing


def test_opensky_states():
    state = ["4ca000", "RYR1 ", "Ireland", NOW - 4, NOW, 5.5, 50.5, 3048, False, 92.6, 90, 5.08]
    (row,) = decode(
        json.dumps({"time": NOW, "states": [[*state, None, 3100, "0271", False, 0]]})
    ).rows
    assert (row["time"], row["lat"]) == (utc("2024-05-31 13:59:56"), 50.5)
    assert (row["altitude_ft"], row["ground_speed_kt"]) == (10_000, 180)


def test_a_real_snapshot_agrees_with_a_json_parser(real_data):
    data = content(real_data / "air/feeds/readsb_aircraft_a.json")
    document = json.loads(data)
    for row, aircraft in zip(decode(data).rows, document["aircraft"], strict=True):
        assert (row["aircraft"], row.get("lon")) == (aircraft["hex"], aircraft.get("lon"))
        age_s = aircraft["seen_pos" if "lat" in aircraft else "seen"]
        assert row["time"].timestamp() == approx(document["now"] - age_s, abs=1e-3)
