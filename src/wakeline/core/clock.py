"""The event-time clock of a timeline, and the turns that put rows and markers in one order."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from wakeline.core.columns import HOUR_US, MINUTE_US, NO_TIME, Array, record_batch
from wakeline.core.topic import Marker, markers_topic

TICK_US = MINUTE_US
# Sorting puts a file's wrong years side by side, so a leap this long needs many more rows.
_LEAP_US, _LEAP_ROWS = 30 * 24 * HOUR_US, 100
_MARKER_COLUMNS = markers_topic("").columns


@dataclass
class Clock:
    """Moves to a time once three rows in a row have reached it, so that one wrong timestamp, even
    if two stations pass it on, never moves it. It ticks on entering each new `tick_us`."""

    next_turn: int = 0
    time_us: int = NO_TIME
    last_times_us: tuple[int, int] = (NO_TIME, NO_TIME)
    leaping_rows: int = 0
    tick_us: int = TICK_US

    @property
    def rows_time_us(self) -> int:
        """The time by the latest rows, which on a stalled replay may be behind the ticks."""
        return min(self.time_us, *self.last_times_us)

    def order(self, times_us: Array) -> tuple[Array, pa.RecordBatch]:
        """The turns of rows with these times, and the ticks that come between them."""
        timed = np.flatnonzero(times_us != NO_TIME)
        seen = np.concatenate([self.last_times_us, times_us[timed]])
        reached = np.minimum(np.minimum(seen[:-2], seen[1:-1]), seen[2:])
        clock = np.maximum.accumulate(np.concatenate([[self.time_us], reached]))
        if len(timed):
            known_us = clock[clock != NO_TIME]
            leaps = (np.diff(known_us) > _LEAP_US).any()
            clock, self.leaping_rows = self._warily(reached) if leaps else (clock, 0)
        ticking = np.flatnonzero(np.diff(clock // self.tick_us))
        self.time_us, self.last_times_us = int(clock[-1]), (int(seen[-2]), int(seen[-1]))

        tick_turns = self.next_turn + timed[ticking] + np.arange(len(ticking))
        is_row = np.ones(len(times_us) + len(ticking), np.bool_)
        is_row[tick_turns - self.next_turn] = False
        turns = self.next_turn + np.flatnonzero(is_row)
        self.next_turn += len(is_row)
        return turns, _markers(
            Marker.TICK, clock[ticking + 1] // self.tick_us * self.tick_us, tick_turns
        )

    def run_on(self, time_us: int) -> pa.RecordBatch | None:
        """Move to a time that no row has reached, as on a quiet feed. Returns the tick, if due."""
        if time_us // self.tick_us <= self.time_us // self.tick_us:
            return None
        self.time_us = time_us // self.tick_us * self.tick_us
        return self.mark(Marker.TICK)

    def mark(self, kind: Marker, value: str | None = None) -> pa.RecordBatch:
        self.next_turn += 1
        return _markers(kind, np.array([self.time_us]), np.array([self.next_turn - 1]), value)

    def _warily(self, reached: Array) -> tuple[Array, int]:
        """The clock before and after each row, and how many rows are now leaping."""
        clock, leaping = [self.time_us], self.leaping_rows
        for time_us in reached.tolist():
            leaps = clock[-1] != NO_TIME and time_us - clock[-1] > _LEAP_US
            leaping = (leaping + 1) % _LEAP_ROWS if leaps else 0
            clock.append(clock[-1] if leaping else max(clock[-1], time_us))
        return np.array(clock), leaping


def _markers(
    kind: Marker, times_us: Array, turns: Array, value: str | None = None
) -> pa.RecordBatch:
    columns = {"time": times_us, "kind": np.full(len(turns), kind, np.int8), "turn": turns}
    return record_batch(_MARKER_COLUMNS, columns | ({"value": pa.array([value])} if value else {}))
