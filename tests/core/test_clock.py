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
