import hashlib
import math

import pytest
from pytest import approx

from tests.air.decoding import allft_line, content, decode, micros
from wakeline import InputError
from wakeline.air.airports import Airports
from wakeline.air.plans import DIGESTS, Plans

AMSTERDAM, LONDON, SYDNEY = (
    {"lat": 52.3, "lon": 4.7},
    {"lat": 51.5, "lon": -0.4},
    {"lat": -33, "lon": 151},
)
NOON = micros("2024-05-31 12:00")
LIST = """Callsign;ADEP;ADES;Type;EOBT;icao24
KLM1;EHAM;EGLL;B738;30.05.2024 12:00;484000
KLM1;AMS;LHR;A320;31.05.2024 12:00;484001
KLM1;EGLL;EHAM;A321;31.05.2024 13:00;484001
"""


def plans(settings=None, **roles):
    reference = {
        role: [
            (f"{role}{n}", text.encode()) for n, text in enumerate([f] if isinstance(f, str) else f)
        ]
        for role, f in roles.items()
    }
    return Plans.read(reference, settings)


def filed(time, level):
    points = f"{time}:ZZZA:DCT:5:0:A:100000N0100000E::Y"
    points += f" 20240531140000::DCT:{level}:9:V:110000N0110000E::Y"
    return "5\n" + allft_line(f1="ZZZA", f2="EGLL", f3="KLM1", f7="AA1", f86=points)


def test_allft_has_the_published_figures_and_names_its_line(real_data):
    data = content(real_data / "air/ddr/sample_v5.ALL_FT+.gz")
    blocks = [data[at : at + 100_000] for at in range(0, len(data), 100_000)]
    digest = DIGESTS["flights"]("day", iter(blocks))
    assert digest == DIGESTS["flights"]("renamed", iter([data])) and len(digest) < len(data) / 20
    (plan,) = (p for p in Plans.read({"flights": [("day", digest)]}) if p.callsign == "RYR9QR")
    assert (plan.sha256, plan.line) == (hashlib.sha256(data).hexdigest(), 7)
    assert (plan.charges_eur, plan.aircraft_type, plan.icao24) == (913, "B738", "4ca1c1")
    assert plan.departure_us == micros("2019-01-03 20:33")
    assert (len(plan.route.lat), plan.route.names[-1]) == (66, "LEBL")
    assert (plan.route.lat[-1], plan.route.altitude_ft.max()) == (approx(41.297, abs=1e-3), 39000)


@pytest.mark.parametrize("version", [4, 5])
@pytest.mark.parametrize("keys", [("flight_key",), ("callsign", "lat", "lon")])
def test_every_flown_point_finds_its_own_plan(real_data, version, keys):
    data = content(real_data / f"air/ddr/sample_v{version}.ALL_FT+.gz")
    known = Plans.read({"flights": [("day", data)]})
    for row in decode(data).rows:
        facts = known.facts(int(row["time"].timestamp()) * 10**6, **{k: row[k] for k in keys})
        assert [facts.plan.line] == row["parents"]
        assert (facts.origin.code, facts.type_from) == (row["origin"], "plan")


def test_so6_and_a_flight_list_as_plans(real_data):
    names = ("ddr/sample.so6", "tracks/adsb_20170205_flights.csv")
    known = Plans.read({"flights": [(n, content(real_data / "air" / n)) for n in names]})
    assert len(known) == 21 and not known.notes
    assert next(iter(known)).route.names == ["EHAM", "*AM80", "!AAEW", "!AAEX"]
    facts = known.facts(NOON, flight_key="207611111")
    assert (facts.callsign, facts.airline, facts.aircraft_type) == ("EZY63HU", "EZY", "A320")
    assert (facts.origin_code, facts.destination_code) == ("EDDB", "LFPO")
    assert facts.plan.icao24 == "4070c6"  # as radar reports of the same flight have it


@pytest.mark.parametrize(
    ("time", "seen", "line"),
    [
        ("2024-05-30 12:20", {"callsign": "KLM1", **AMSTERDAM}, 2),
        ("2024-05-31 12:20", {"callsign": "KLM1", **AMSTERDAM}, 3),
        ("2024-05-31 13:20", {"callsign": "KLM1", **LONDON}, 4),
        ("2024-05-31 14:00", {"callsign": "KLM1", "origin": "EHAM"}, 3),
        ("2024-05-31 12:20", {"icao24": "484001", **AMSTERDAM}, 3),
        ("2024-05-31 12:20", {"icao24": "484001", "callsign": "KLM2"}, None),
        ("2024-05-31 12:20", {"callsign": "KLM1", **SYDNEY}, None),
        ("2024-05-31 04:00", {"callsign": "KLM1", **AMSTERDAM}, None),
        ("2024-06-01 12:20", {"callsign": "KLM1", **AMSTERDAM}, None),
    ],
)
def test_a_plan_must_fit_in_time_and_place(time, seen, line):
    plan = plans(flights=LIST).facts(micros(time), **seen).plan
    assert (plan and plan.line) == line


def test_plans_that_fit_equally_well_are_not_guessed_between():
    known = plans(flights="callsign,from,to\nKLM1,EHAM,EGLL\nKLM1,EHAM,LIRF\n")
    assert known.facts(NOON, callsign="KLM1").plan is None
    assert known.facts(NOON, callsign="KLM1", lat=47, lon=9).destination_code == "LIRF"


def test_a_flight_number_beside_an_id_is_not_taken_for_a_callsign():
    known = plans(flights="flight_id,flight,from,to\n7,KL1001,AMS,LHR\n")
    assert known.facts(NOON, flight_key="7", callsign="KLM19K").destination_code == "EGLL"


def test_a_list_with_only_dates_holds_for_the_whole_day():
    known = plans(flights="date,callsign,from,to\n2024-05-31,K1,AMS,LHR\n2024-06-01,K1,AMS,CDG\n")
    assert known.facts(micros("2024-05-31 23:00"), callsign="K1").destination_code == "EGLL"


def test_a_later_file_revises_a_plan_which_places_an_unlisted_airport():
    known = plans(flights=[filed("20240531120000", 300), filed("20240531124500", 340)])
    facts = known.facts(NOON, callsign="KLM1")
    assert (facts.plan.file, facts.plan.route.altitude_ft[-1]) == ("flights1", 34000)
    assert facts.origin[:4] == ("ZZZA", 10, 10, 500) and math.isnan(facts.plan.fuel_kg)


def test_each_fact_says_where_it_came_from():
    known = plans(
        flights=LIST,
        aircraft=[
            "icao24,registration,typecode\n4CA000,EI-AAA,B38M\n",
            "484009;PH-ZZZ;E190;00;;\n",
        ],
        routes=[
            "Callsign,AirportCodes\nRYR1,EIDW-EHAM-LIRF\n",
            "callsign,from,to\nRYR2,AMS,QQQQ\n",
        ],
    )

    def told(**seen):
        f = known.facts(NOON, **seen)
        return f.aircraft_type, f.type_from, f.origin_code, f.destination_code, f.destination_from

    table, routes = "aircraft table", "routes table"
    assert told(callsign="KLM1") == ("A320", "plan", "EHAM", "EGLL", "plan")
    assert told(callsign="KLM1", icao24="484009") == ("E190", table, "EHAM", "EGLL", "plan")
    assert told(registration="EIAAA", callsign="RYR1", **AMSTERDAM) == (
        "B38M",
        table,
        "EHAM",
        "LIRF",
        routes,
    )
    assert told(callsign="RYR1", lat=53, lon=-2) == (None, None, "EIDW", "EHAM", routes)
    assert told(callsign="RYR2") == (None, None, "EHAM", "QQQQ", routes)
    assert told(callsign="RYR1", **SYDNEY) == (None,) * 5
    own = {"icao24": "4ca000", "aircraft_type": "B738", "origin": "DUB", "destination": "FRA"}
    assert told(callsign="RYR1", **own) == ("B738", "surveillance", "EIDW", "EDDF", "surveillance")


def test_lines_that_are_left_out_are_counted():
    known = plans(flights=[filed("20240531120000", 300) + "EHAM;EGLL\n", LIST + ";EHAM;EGLL;;;\n"])
    assert len(known) == 4
    assert (
        known.notes[0]
        == "flights0: 1 line left out, the first being line 3: not an ALLFT+ flight (1)."
    )
    assert "the first being line 5" in known.notes[1]


def test_an_ambiguous_date_needs_the_setting():
    text = "callsign,from,to,std\nK1,AMS,LHR,05/06/2024 12:00\n"
    with pytest.raises(InputError, match="date_order"):
        plans(flights=text)
    (plan,) = plans({"date_order": "mdy"}, flights=text)
    assert plan.departure_us == micros("2024-05-06 12:00")


@pytest.mark.parametrize(
    ("role", "text", "cause"),
    [
        ("flights", "callsign,type\nK1,A320\n", "no column for origin, destination"),
        ("flights", "from,to\nAMS,LHR\n", "which flight each row is"),
        ("aircraft", "icao24,owner\n4ca000,me\n", "no column for aircraft_type"),
        ("routes", "", "is empty"),
        ("airports", "icao,lat,lon\nEHAM,95,4\n", "lat out of range"),
    ],
)
def test_an_unusable_table_is_refused(role, text, cause):
    with pytest.raises(InputError, match=cause):
        plans(**{role: text})


def test_airports_by_code_and_by_place():
    airports = Airports.read()
    assert airports.find("lhr") == airports.find("EGLL") == airports.nearest(51.48, -0.43, 10)
    assert airports.find("OKBK").name.startswith("Kuwait") and airports.find("QQQQ") is None
    assert airports.nearest(45, -35, 300) is None
    assert airports.nearest(-16.69, 179.99, 30).code == "NFNM"  # across 180 degrees


def test_overrides_add_and_move_airports():
    text = b"ICAO,IATA,Latitude,Longitude,Elevation (m)\nllsd,sdv,32.1,34.8,30.48\nEGLL,,45,-35,\n"
    airports = Airports.read([("mine", text)])
    assert airports.find("SDV")[:4] == ("LLSD", 32.1, 34.8, 100)
    assert airports.nearest(45, -35, 1) == airports.find("LHR")
    assert airports.nearest(51.47, -0.46, 3) is None
