"""Which rows belong to a tracklet's object, however they are spoiled, labelled or ordered."""

from dataclasses import replace

import numpy as np
import pytest

from tests.space.filtering import (
    MEASURES,
    SIGMAS,
    at,
    catalog_of,
    in_sequence,
    in_time,
    overhead,
    pick,
    seen,
    sift,
    without_rate,
)
from wakeline.space.elements import Elements

OURS, THEIRS = overhead(1, aside_km=200), overhead(2, heading_deg=140, height_km=800)
CATALOG = catalog_of(OURS, THEIRS)
RELEASED, WITHHELD = ("released", "identified", 1), ("withheld", "not_whitelisted", 2)


def spoiled(rows, places, measure, sigmas):
    values = rows[MEASURES[measure]].copy()
    values[places] += sigmas * SIGMAS[measure] * (3.3 if measure == 0 else 1)  # 1 / cos(elevation)
    return rows | {MEASURES[measure]: values}


@pytest.mark.parametrize("sigmas", [12, -40, 3000])
@pytest.mark.parametrize("measure", range(4))
@pytest.mark.parametrize("hz", [33, 1])
def test_an_outlier_is_never_released_wherever_it_falls(hz, measure, sigmas):
    for place in (0, 1, 2, 5, 9, 14, 30, 59):
        rows = spoiled(seen(OURS, "a", -30 / hz, 30 / hz, hz), [place], measure, sigmas)
        outcome = sift(rows, OURS, CATALOG)
        assert not outcome.out[place], place
        assert outcome.out.sum() >= 57, place
        (holder,) = [row for row in outcome.tracklets if place in row["parents"]]
        assert place in [holder["parents"][at] for at in holder["strays"]] or not holder["released"]


@pytest.mark.parametrize("value", [np.nan, np.inf, -1e300])
@pytest.mark.parametrize("name", MEASURES[:3])
def test_what_is_no_measurement_is_left_out(name, value):
    rows = seen(OURS, "a")
    rows[name][[0, 100]] = value
    assert np.flatnonzero(~sift(rows, OURS, CATALOG).out).tolist() == [0, 100]
    rows[name][:] = value
    assert sift(rows, OURS, CATALOG).verdicts == [("withheld", "no_match", None)]


@pytest.mark.parametrize("place", [0, 100])
@pytest.mark.parametrize("error_s", [-1e8, -20, 20, 1e8])
def test_one_wrong_timestamp_costs_one_row(error_s, place):
    rows = seen(OURS, "a")
    rows["epoch"][place] += int(error_s * 1e6)
    assert np.flatnonzero(~sift(rows, OURS, CATALOG).out).tolist() == [place]


STRANGERS = {
    "far away": overhead(3, heading_deg=140, height_km=800),
    "crossing": overhead(3, heading_deg=68, aside_km=200),
    "3 km ahead": overhead(3, ahead_km=3, aside_km=200),
    "2 km aside": overhead(3, aside_km=202),
    "100 m above": overhead(3, height_km=600.1, aside_km=200),
}


@pytest.mark.parametrize("spoil", [dict, without_rate])
@pytest.mark.parametrize("stranger", STRANGERS)
def test_after_a_switch_to_an_unknown_object_nothing_more_gets_out(stranger, spoil):
    for seed in range(5):
        parts = seen(OURS, "a", -4, 0, seed=seed), seen(STRANGERS[stranger], "a", 0, 4, seed=seed)
        outcome = sift(spoil(in_time(*parts)), OURS, CATALOG)
        assert outcome.share(3) == 0
        assert outcome.share(1) > 0.8
        assert outcome.tracklets[0]["ending"] == "switched"
        assert outcome.verdicts[-1][0] == "withheld"


def test_a_switch_to_a_whitelisted_object_releases_only_that():
    outcome = sift(in_time(seen(THEIRS, "a", -4, 0), seen(OURS, "a", 0, 4)), OURS, CATALOG)
    assert outcome.verdicts == [WITHHELD, RELEASED]
    assert (outcome.share(1), outcome.share(2)) == (1, 0)


def test_a_switch_in_the_last_rows_or_back_and_forth():
    ours, theirs = seen(OURS, "a"), seen(THEIRS, "a")
    for is_theirs in (np.arange(264) > 260, np.arange(264) % 2 == 1, np.arange(264) // 66 == 1):
        outcome = sift(in_time(pick(ours, ~is_theirs), pick(theirs, is_theirs)), OURS, CATALOG)
        assert outcome.share(2) == 0
        assert outcome.share(1) > 0.9


@pytest.mark.parametrize("later_s", [20, 70, 7200])
def test_a_reused_id_is_decided_afresh(later_s):
    second, third = overhead(3, later_s), overhead(4, 2 * later_s, heading_deg=20)
    rows = in_time(
        seen(OURS, "a"),
        seen(second, "a", later_s - 4, later_s + 4),
        seen(third, "a", 2 * later_s - 4, 2 * later_s + 4),
    )
    outcome = sift(rows, Elements.concat([OURS, third]), catalog_of(OURS, second, third))
    assert [row["norad_id"] for row in outcome.tracklets] == [1, 3, 4]
    assert outcome.share(3) == 0
    assert min(outcome.share(1), outcome.share(4)) > 0.95


@pytest.mark.parametrize("spoil", [dict, without_rate])
@pytest.mark.parametrize("hz", [33, 1])
def test_detections_without_an_id_are_sorted_into_tracklets(hz, spoil):
    crossing, span = overhead(3, heading_deg=110, aside_km=200), (-130 / hz, 130 / hz, hz)
    clutter = seen(overhead(4), None, *span)
    clutter["range_km"] = np.random.default_rng(1).uniform(400, 2000, 260)
    parts = [seen(orbit, None, *span) for orbit in (OURS, THEIRS, crossing)]
    outcome = sift(spoil(in_time(*parts, pick(clutter, slice(0, None, 5)))), OURS, CATALOG)
    assert outcome.share(1) > 0.97
    assert [outcome.share(number) for number in (2, 3, 4)] == [0, 0, 0]
    assert sorted(len(row["parents"]) > 250 for row in outcome.tracklets)[-4:] == [0, 1, 1, 1]


@pytest.mark.parametrize("name", [None, "a"])
def test_two_echoes_that_cannot_be_told_apart_are_both_withheld(name):
    twin = replace(OURS, norad_id=np.array([3]))
    outcome = sift(in_time(seen(OURS, name), seen(twin, name)), OURS, CATALOG)
    assert not outcome.released


@pytest.mark.parametrize("name", [None, "a"])
def test_copies_are_released_once(name):
    rows = seen(OURS, name)
    again = pick(rows, slice(75, 150))
    for sent in (
        in_time(rows, rows),
        in_sequence(pick(rows, slice(150)), again, pick(rows, slice(150, None))),
    ):
        outcome = sift(sent, OURS, CATALOG)
        assert outcome.verdicts == [RELEASED]
        assert sorted(sent["epoch"][outcome.out]) == rows["epoch"].tolist()


@pytest.mark.parametrize("name", [None, "a"])
def test_a_tracklet_sent_again_after_it_closed_is_late(name):
    rows, later = seen(OURS, name), seen(overhead(3, 200), "b", 196, 204)
    outcome = sift(in_sequence(rows, later, rows), OURS, CATALOG)
    assert outcome.verdicts[::2] == [RELEASED, ("withheld", "late", 1)]
    assert np.flatnonzero(outcome.out).tolist() == list(range(264))


@pytest.mark.parametrize("name", [None, "a"])
def test_rows_a_little_out_of_order_are_put_in_order(name):
    rows = seen(OURS, name)
    jitter = np.random.default_rng(1).uniform(0, 5, 264)
    assert sift(pick(rows, np.argsort(np.arange(264) + jitter)), OURS, CATALOG).out.mean() > 0.98


def test_rows_that_released_ones_have_overtaken_are_withheld():
    order = np.r_[0:75, 150:225, 75:150, 225:264]
    outcome = sift(pick(seen(OURS, "a"), order), OURS, CATALOG)
    assert order[~outcome.out].tolist() == list(range(75, 150))


def test_a_sensor_may_lag_minutes_behind_the_clock():
    lagging, leading = seen(OURS, "a"), seen(overhead(3, 600), "b", 596, 604)
    rows = in_sequence(lagging, leading)
    rows = pick(rows, np.argsort(np.tile(np.arange(264) // 20, 2), kind="stable"))
    assert sift(rows, OURS, CATALOG).share(1) == 1


def test_a_tracklet_that_never_ends_is_cut_without_losing_a_row():
    high = overhead(1, heading_deg=90, height_km=35_786, aside_km=5000)
    for rows in (seen(high, "a", 0, 4000, hz=1), seen(high, "a", 0, 700, hz=33)):
        outcome = sift(rows, high, catalog_of(high))
        assert outcome.tracklets[0]["ending"] == "too_long"
        assert outcome.out.mean() > 0.999
        for row in outcome.tracklets:
            assert row["detections"] <= 20_000
            assert np.ptp(rows["epoch"][row["parents"]]) <= at(1800) - at(0)
