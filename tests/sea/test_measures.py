"""The measures against shapes with known answers, and against a slow model in lat and lon."""

import math
from itertools import pairwise
from types import SimpleNamespace

import numpy as np
import pytest

from tests.sea.voyages import (
    COAST,
    DEGREE_M,
    KNOT_M_S,
    OCEAN,
    RIVER,
    activity,
    positions,
    sail,
)


def last_row(track):
    return SimpleNamespace(**activity(positions(track)).to_pylist()[-1])


@pytest.mark.parametrize("start", [COAST, OCEAN])
def test_a_straight_line(start):
    row = last_row(sail([(26 * 60, 4, 90)], start, every_s=60))
    ratios = [row.arch_chord, row.segmented_arch_chord, row.arch_chord_24h, row.arch_chord_max]
    assert ratios == pytest.approx([1] * 4, abs=1e-4)
    assert row.mean_turn_deg < 0.3
    assert [row.mean_speed_kn, row.top_speed_24h_kn] == pytest.approx([4, 4], abs=0.01)
    assert [row.slow_motion_min, row.slow_motion_3h_min] == [30, 180]
    assert row.reach_m == pytest.approx(2 * 1852, abs=1)


def test_a_straight_line_over_the_pole():
    steps = np.arange(-8, 8) + 0.5
    track = sail([(30, 6, 0)], every_s=120)
    track |= {"lat": 90 - np.abs(steps) * 370.4 / DEGREE_M, "lon": np.where(steps < 0, 10.0, -170)}
    row = last_row(track)
    assert [row.arch_chord, row.mean_turn_deg] == pytest.approx([1, 0], abs=0.01)
    assert row.reach_m == pytest.approx(3 * 1852, abs=1)


@pytest.mark.parametrize("start", [COAST, OCEAN])
@pytest.mark.parametrize("turn_deg", [12, -12, 20])
def test_part_of_a_regular_polygon(start, turn_deg):
    row = last_row(sail([(2, 6, turn_deg * leg) for leg in range(40)], start))
    half = math.radians(turn_deg) / 2
    expected = 15 * math.sin(half) / math.sin(15 * half)
    assert [row.arch_chord, row.segmented_arch_chord] == pytest.approx([expected] * 2, rel=0.003)
    assert row.mean_turn_deg == pytest.approx(abs(turn_deg), abs=0.05)


def test_a_zigzag_is_cut_into_one_stretch_for_each_corner():
    row = last_row(sail([(2, 6, 45), (2, 6, 135)] * 15))
    assert row.arch_chord == pytest.approx(15 / math.hypot(8, 7), rel=0.002)
    assert row.mean_turn_deg == pytest.approx(90, abs=0.2)
    inner, outer = math.sqrt(2), 1.5 / math.hypot(1, 0.5)
    assert row.segmented_arch_chord == pytest.approx((12 * inner + 2 * outer) / 14, rel=0.002)


def test_a_closed_loop_has_a_finite_ratio():
    row = last_row(sail([(2, 6, 24 * leg) for leg in range(15)]))
    assert row.arch_chord == pytest.approx(3 * 1852 / 15, rel=0.001)


def test_jitter_at_rest_is_not_tortuosity():
    row = last_row(sail([(300, 0, 0)], jitter_m=2))
    assert row.arch_chord_max is row.mean_turn_deg is row.segmented_arch_chord is None
    assert row.slow_motion_min == 0


def test_speed_is_derived_where_none_is_broadcast():
    speeds = activity(positions(sail([(10, 8, 30), (10, 2, 30)], sog=False)))[
        "speed_kn"
    ].to_pylist()
    assert speeds[:5] == [None] * 5
    assert speeds[5:61] == pytest.approx([8] * 56, abs=0.01)
    assert speeds[70:] == pytest.approx([2] * 51, abs=0.01)


def test_wrong_times_within_satellite_bursts_do_not_spoil_the_speed():
    track = sail([(20 * 60, 6, 90)], OCEAN, sog=False)
    heard = np.arange(len(track["time"])) % 600 < 30
    track = {name: values[heard] for name, values in track.items()}
    errors_us = np.random.default_rng(0).integers(-30e6, 30e6, heard.sum())
    track["time"] = np.maximum.accumulate(track["time"] + errors_us)
    assert activity(positions(track))["speed_kn"].to_pylist()[30:] == pytest.approx(
        [6] * (heard.sum() - 30), abs=0.1
    )


def test_nothing_survives_a_gap_of_months():
    track = sail([(10, 3, 45), (10, 3, 135)] * 20, sog=False)
    track["time"][-1] += 90 * 86_400_000_000
    row = last_row(track)
    assert row.speed_kn is row.arch_chord_max is row.top_speed_24h_kn is row.reach_m is None
    assert row.parent_first == row.parent_last


def test_shore_distance_follows_the_vessel_from_river_to_sea():
    track = sail([(20 * 60, 5, 0)], RIVER)
    true_m = np.maximum(track["lat"], 0) * DEGREE_M
    shore_m = activity(positions(track))["shore_m"].to_numpy()
    assert np.all(shore_m[true_m == 0] == 0)
    assert np.all(np.abs(shore_m - true_m) <= 60 + 0.12 * true_m + 120 * 5 * KNOT_M_S)


def metres(a, b):
    north, east = math.radians(b.lat - a.lat), math.radians(b.lon - a.lon)
    across = math.cos(math.radians(a.lat)) * math.cos(math.radians(b.lat))
    haversine = math.sin(north / 2) ** 2 + across * math.sin(east / 2) ** 2
    return 2 * math.degrees(math.asin(math.sqrt(haversine))) * DEGREE_M


def turn_deg(a, b, c):
    def bearing(to):
        lat, to_lat, east = map(math.radians, (b.lat, to.lat, to.lon - b.lon))
        north = math.cos(lat) * math.sin(to_lat) - math.sin(lat) * math.cos(to_lat) * math.cos(east)
        return math.degrees(math.atan2(math.sin(east) * math.cos(to_lat), north))

    return abs((bearing(c) - bearing(a)) % 360 - 180)


def window(points, length_s):
    inside = [point for point in points if points[-1].s - point.s <= length_s]
    reaches_back = len(inside) == 1 < len(points) and points[-1].s - points[-2].s <= 12 * 3600
    return points[-2:] if reaches_back else inside


def length_m(a, b):
    return metres(a, b) if metres(a, b) >= 15 else 0


def ratio(points):
    path_m = sum(length_m(*leg) for leg in pairwise(points))
    if len(points) > 2 and path_m:
        return max(1, path_m / max(15, metres(points[0], points[-1])))


def slow_min(points):
    slow = [
        min(b.s - a.s, 900) / 60 for a, b in pairwise(points) if 0.3 <= b.kn <= 5 and length_m(a, b)
    ]
    return sum(slow) if len(points) > 1 else None


def model(all_short, all_medium, all_long):
    short, medium = window(all_short, 1800), window(all_medium, 3 * 3600)
    long = window(all_long, 24 * 3600)
    turns = [
        turn_deg(a, b, c)
        for (a, b), (_, c) in pairwise(pairwise(short))
        if length_m(a, b) and length_m(b, c)
    ]
    day = [point for point in all_medium if point.s >= long[0].s]
    held = [(length_m(a, b), b.s - a.s) for a, b in pairwise(day) if b.s - a.s <= 12 * 3600]
    span_s = short[-1].s - short[0].s
    travelled = sum(b.kn * (b.s - a.s) for a, b in pairwise(short))
    return {
        "arch_chord": ratio(short),
        "arch_chord_24h": ratio(long),
        "arch_chord_max": max(filter(None, map(ratio, (short, medium, long))), default=None),
        "mean_turn_deg": sum(turns) / len(turns) if turns else None,
        "reach_m": max((metres(point, short[-1]) for point in short[:-1]), default=None),
        "mean_speed_kn": travelled / span_s if span_s else None,
        "slow_motion_min": slow_min(short),
        "slow_motion_3h_min": slow_min(medium),
        "top_speed_24h_kn": max((m / s / KNOT_M_S for m, s in held), default=None),
        "parent_first": long[0].number,
    }


@pytest.mark.parametrize("start", [COAST, OCEAN, (-75, 40)])
def test_against_a_slow_model_on_a_track_with_gaps(start):
    random = np.random.default_rng(3)
    legs = zip(
        random.uniform(5, 60, 200),
        random.choice([0, 2, 4, 9, 16], 200, p=[0.2, 0.3, 0.3, 0.18, 0.02]),
        random.uniform(0, 360, 200),
        strict=True,
    )
    track = sail(list(legs), start, every_s=1)
    steps_s = random.choice([0, 30, 170, 2500, 30_000], 900, p=[0.05, 0.5, 0.41, 0.035, 0.005])
    seconds = np.cumsum(steps_s + (steps_s > 0) * random.integers(0, 9, 900))
    seconds[700:] += 50_000
    track = {name: values[seconds[seconds < len(values)]] for name, values in track.items()}

    thinned = [], [], []
    for number, row in enumerate(activity(positions(track)).to_pylist()):
        point = SimpleNamespace(
            number=number, s=seconds[number], lat=row["lat"], lon=row["lon"], kn=row["speed_kn"]
        )
        for points, step_s in zip(thinned, (120, 720, 5760), strict=True):
            if points and point.s - points[-1].s < step_s:
                break
            points.append(point)
        for name, value in model(*thinned).items():
            # Points are kept to half a metre, which shows in short legs and chords.
            slack = {"mean_turn_deg": 0.5, "reach_m": 1}.get(name, 1e-3)
            share = 0.02 if name.startswith("arch") else 1e-4
            expected = value if value is None else pytest.approx(value, abs=slack, rel=share)
            assert row[name] == expected, (name, number)
    assert number > 700
