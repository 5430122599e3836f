import numpy as np
import pytest

from tests.sea.voyages import BEACH, COAST, OCEAN, RIVER, activity, fleet, positions, sail
from wakeline.core.settings import resolve
from wakeline.core.stage import Rule
from wakeline.sea.fishing import SETTINGS, explain
from wakeline.sea.profiles import PROFILES, recognise_gear

CARGO, FISHING = 70, 30
TOW = sail([(60, 3.5, 90)])
CIRCLES = [(0.5, 2, 40 * leg) for leg in range(120)]


def minutes_flagged(track, settings=None, **constants):
    fishing = activity(positions(track, **constants), settings)["fishing"].to_numpy(False)
    return (track["time"][fishing] - track["time"][0]) / 60e6


def swinging(hours, radius_m=60):
    """Back and forth on an arc of the anchor chain, at 0.1 to 0.5 kn."""
    random, bearing, legs = np.random.default_rng(4), 0.0, []
    for minute in range(60 * hours):
        knots, way = random.uniform(0.1, 0.5), 1 if minute % 50 < 25 else -1
        bearing += way * np.degrees(knots * 1852 / 60 / radius_m)
        legs.append((1, knots, bearing + 90 * way))
    return legs


def ferry(knots):
    crossings = [[(2, 3, way), (25, knots, way), (2, 3, way), (10, 0, 0)] for way in (0, 180)]
    return (crossings[0] + crossings[1]) * 20


INNOCENT = {
    "slow transit": ([(30 * 60, 3.5, 80)], [BEACH, COAST, OCEAN]),
    "slowing down": ([(120, 11, 80), (600, 3, 85)], [COAST, OCEAN]),
    "adrift": ([(30 * 60, 0.8, 80)], [COAST, OCEAN]),
    "moored": ([(30 * 60, 0, 0)], [RIVER, BEACH, COAST, OCEAN]),
    "at anchor": (swinging(30), [BEACH, COAST, OCEAN]),
    "at anchor on a long chain": (swinging(30, 250), [BEACH, COAST, OCEAN]),
    "coming to anchor": ([(120, 12, 80), (10, 4, 80), *swinging(30)], [COAST, OCEAN]),
    "leaving anchor": ([*swinging(5), (8, 3, 80), (300, 12, 80)], [COAST, OCEAN]),
    "barge": ([(2, 4, 90 + 120 * np.sin(leg / 6)) for leg in range(600)], [RIVER]),
    "ferry": (ferry(12), [BEACH, COAST]),
    "fast ferry": (ferry(16), [BEACH, COAST, OCEAN]),
}


@pytest.mark.parametrize("name", INNOCENT)
@pytest.mark.parametrize("sog", [True, False])
def test_ordinary_traffic_is_not_flagged(name, sog):
    legs, starts = INNOCENT[name]
    for start in starts:
        for every_s in (10, 180):
            assert not len(minutes_flagged(sail(legs, start, every_s, 3, sog))), (start, every_s)


@pytest.mark.parametrize("courses", [(45, 135), (60, 120), (90, 270), (0, 170)])
@pytest.mark.parametrize("leg_min", [5, 10, 20])
@pytest.mark.parametrize("knots", [2, 4])
def test_a_zigzag_with_unknown_gear_is_flagged_within_the_hour(courses, leg_min, knots):
    legs = [(leg_min, knots, course) for course in courses] * (120 // leg_min)
    for approach_min, approach_kn in [(1, knots), (180, 10), (180, 16)]:
        for sog in (True, False):
            track = sail([(approach_min, approach_kn, 90), *legs], jitter_m=3, sog=sog)
            assert 0 < minutes_flagged(track)[0] - approach_min <= 45


def test_the_flag_holds_through_long_tows_and_drops_when_the_vessel_steams_off():
    flagged = minutes_flagged(sail([(60, 3, 90), (60, 3, 270)] * 3 + [(60, 10, 0)], every_s=60))
    assert flagged[0] < 90
    assert flagged.tolist() == list(range(int(flagged[0]), 361))


def test_another_ship_type_needs_more_evidence_but_is_not_exempt():
    zigzag = sail([(10, 3, 45), (10, 3, 135)] * 9)
    honest, lying = (minutes_flagged(zigzag, ship_type=kind)[0] for kind in (FISHING, CARGO))
    assert honest < 30 < 60 <= lying < 80
    assert len(minutes_flagged(sail([(60, 3, 90), (60, 3, 270)] * 2), ship_type=CARGO))
    assert len(minutes_flagged(sail(CIRCLES, BEACH), ship_type=FISHING))
    assert not len(minutes_flagged(sail(CIRCLES, BEACH), ship_type=CARGO))


def test_the_row_picks_the_gear_and_then_the_setting():
    assert not len(minutes_flagged(TOW))
    assert not len(minutes_flagged(TOW, gear="tug"))
    assert len(minutes_flagged(TOW, gear="Trawler", ship_type=CARGO))
    assert len(minutes_flagged(TOW, {"gear": "trawl"}, ship_type=CARGO))
    assert len(minutes_flagged(TOW, {"gear": "trawl"}, gear="tug"))
    assert not len(minutes_flagged(TOW, {"gear": "trawl"}, gear="creel"))
    assert not len(minutes_flagged(TOW, {"trawl.max_speed_kn": 3.4}, gear="trawl"))


@pytest.mark.parametrize(
    ("gear", "words"),
    {
        "longline": ["LONGLINE", "drifting_longlines", "Long-liner", "set longlines", "LLD"],
        "trawl": ["trawlers", " Otter Trawl ", "OTB", "Danish seine"],
        "dredge": ["dredge_fishing", "Dredger", "DRB"],
        "pots": ["pots_and_traps", "Traps", "pot", "FPO"],
        "creel": ["Creels", "creel pots"],
        "gillnet": ["set_gillnets", "gill net", "fixed_gear", "GNS"],
        "purse_seine": ["purse_seine", "tuna_purse_seines", "Seiner", "PS"],
        None: ["tug", "passenger", "transit", "", "depot ship", "ships", "unknown", "fishing", "å"],
    }.items(),
)
def test_gear_is_recognised_by_its_usual_names(gear, words):
    assert [recognise_gear(text) for text in words] == [gear] * len(words)


@pytest.mark.parametrize("seed", [None, 1, 2])
def test_explain_agrees_with_the_verdict_and_the_score(seed):
    given = {}
    if seed:
        random = np.random.default_rng(seed)
        given = {item.name: item.default * random.uniform(0.7, 1.4) for item in SETTINGS[1:]}
    settings, seen = resolve(SETTINGS, given), set()
    for row in activity(fleet(60), given).to_pylist()[::3]:
        assert row["fishing"] == all(rule.passed for rule in explain(row, settings))
        assert row["fishing"] == (row["score"] >= 0.5)
        assert 0 <= row["score"] <= 1
        seen.add((row["profile"], row["fishing"]))
    assert len(seen) > 1.5 * len(PROFILES)


@pytest.mark.parametrize("name", ["trawl.min_speed_kn", "trawl.max_speed_kn"])
def test_a_value_on_a_threshold_meets_it(name):
    row = activity(positions(sail([(9, 3.3, 90)]), gear="trawl"), {name: 3.3}).to_pylist()[-1]
    assert row["fishing"]
    assert all(rule.passed for rule in explain(row, resolve(SETTINGS, {name: 3.3})))


def test_explain_shows_each_value_against_its_threshold():
    row = {"profile": "trawl", "speed_kn": 5.0, "shore_m": 900.0, "mean_speed_kn": None}
    assert explain(row, resolve(SETTINGS, {})) == [
        Rule("trawl: speed", 5.0, "3 to 4.5 kn", False),
        Rule("trawl: distance from shore", 900.0, "at least 500 m", True),
        Rule("trawl: mean speed over 30 min", None, "at most 6 kn", True),
    ]
