"""A stable sort by time of more rows than fit in memory."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wakeline.core.columns import to_numpy
from wakeline.store.chunks import concat

RUN_ROWS = 1_000_000
BATCH_ROWS = 131_072
_BLOCK_ROWS = 2048  # a merge holds one block of every run


class Sorter:
    """Rows are sorted in runs, which are spilled to disk and merged. Rows with no time come first.
    Batches may differ in which columns they have."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._held: list[pa.RecordBatch] = []
        self._held_rows = 0
        self._runs: list[_Run] = []

    def add(self, rows: pa.RecordBatch) -> None:
        if len(rows):
            self._held.append(rows)
            self._held_rows += len(rows)
        if self._held_rows >= RUN_ROWS:
            self._spill()

    def batches(self) -> Iterator[pa.RecordBatch]:
        if self._runs:
            self._spill()
            yield from self._merge()
        elif self._held:
            rows = _sorted(self._held)
            for start in range(0, len(rows), BATCH_ROWS):
                yield rows.slice(start, BATCH_ROWS)

    def _spill(self) -> None:
        if self._held:
            self._runs.append(_Run(self._folder / f"run-{len(self._runs)}", _sorted(self._held)))
        self._held_rows = 0

    def _merge(self) -> Iterator[pa.RecordBatch]:
        """Order the blocks by where they end; every so many of them bound a batch."""
        ends = sorted(
            (time_us, number, block)
            for number, run in enumerate(self._runs)
            for block, time_us in enumerate(run.last_times_us)
        )
        step = max(1, BATCH_ROWS // _BLOCK_ROWS)
        for time_us, bounding, block in [*ends[step - 1 : -1 : step], ends[-1]]:
            parts: list[pa.RecordBatch] = []
            for number, run in enumerate(self._runs):
                # Of equal times, those of earlier runs come first.
                last_block = block if number == bounding else len(run.last_times_us)
                parts += run.take(time_us + (number <= bounding), last_block)
            yield _sorted(parts)


class _Run:
    def __init__(self, path: Path, rows: pa.RecordBatch) -> None:
        times_us = to_numpy(rows["time"])
        starts = np.arange(0, len(rows), _BLOCK_ROWS)
        self._first_times_us = times_us[starts].tolist()
        self.last_times_us = times_us[np.minimum(starts + _BLOCK_ROWS, len(rows)) - 1].tolist()
        with path.open("wb") as sink, pa.ipc.new_stream(sink, rows.schema) as writer:
            for start in starts:
                writer.write(rows.slice(start, _BLOCK_ROWS))
        self._path = path
        self._reader: pa.RecordBatchStreamReader | None = None
        self._next_block = 0
        self._held: pa.RecordBatch | None = None

    def take(self, before_us: int, last_block: int) -> Iterator[pa.RecordBatch]:
        """The next rows with earlier times, up to the end of a block."""
        while self._held is not None or self._read_block(before_us, last_block):
            assert self._held is not None
            rows, count = self._held, len(self._held)
            if self.last_times_us[self._next_block - 1] >= before_us:
                count = int(np.searchsorted(to_numpy(rows["time"]), before_us))
            if count < len(rows):
                self._held = rows.slice(count)
                yield rows.slice(0, count)
                return
            self._held = None
            yield rows

    def _read_block(self, before_us: int, last_block: int) -> bool:
        block, blocks = self._next_block, len(self.last_times_us)
        if block == blocks or block > last_block or self._first_times_us[block] >= before_us:
            return False
        self._reader = self._reader or pa.ipc.open_stream(pa.OSFile(str(self._path)))
        self._held = self._reader.read_next_batch()
        self._next_block += 1
        if self._next_block == blocks:
            self._reader = None
            self._path.unlink()
        return True


def _sorted(parts: list[pa.RecordBatch]) -> pa.RecordBatch:
    """Empties `parts`, so that only two copies of the rows exist at a time."""
    if any(part.schema != parts[0].schema for part in parts):
        parts[:] = pa.concat_tables(map(pa.table, parts), promote_options="default").to_batches()
    rows = concat(parts)
    parts.clear()
    times_us = to_numpy(rows["time"])
    if np.all(times_us[1:] >= times_us[:-1]):
        return rows
    return pc.take(rows, np.argsort(times_us, kind="stable"), boundscheck=False)
