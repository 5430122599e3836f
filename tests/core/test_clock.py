import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from wakeline.core.clock import Clock
from wakeline.core.columns import MINUTE_US, NO_TIME, to_numpy


def ordered(batches):
    clock, turns, ticks = Clock(), [], []
    for batch in batches:
        some_turns, markers = clock.order(np.array(batch, np.int64))
        turns += some_turns.tolist()
        ticks += zip(markers["turn"].to_pylist(), to_numpy(markers["time"]).tolist(), strict=True)
    return turns, ticks


@given(st.lists(st.integers(0, 9 * MINUTE_US) | st.just(NO_TIME), max_size=40))
def test_rows_and_ticks_take_every_turn_once_however_chopped(times_us):
    turns, ticks = ordered([times_us])
    assert ordered([time_us] for time_us in times_us) == (turns, ticks)
    assert sorted(turns + [turn for turn, _ in ticks]) == list(range(len(turns) + len(ticks)))


def test_a_wrong_time_from_two_stations_does_not_move_the_clock():
    _, ticks = ordered([[minute * MINUTE_US for minute in (1, 1, 1, 999, 999, 2, 2, 2)]])
    assert [time_us // MINUTE_US for _, time_us in ticks] == [1, 2]


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(1, 150)), max_size=4), st.integers(0, 300))
def test_a_long_leap_needs_a_hundred_rows_however_chopped(runs, cut):
    year_us = 365 * 24 * 60 * MINUTE_US
    times_us = [0] * 3 + [year * year_us for year, rows in runs for _ in range(rows)]
    _, ticks = whole = ordered([times_us])
    assert ordered([times_us[:cut], times_us[cut:]]) == whole
    assert len(ticks) == 1 or sum(map(bool, times_us)) >= 100
    assert all(ticks[-1][1] >= year_us for year, rows in runs if year and rows > 102)
