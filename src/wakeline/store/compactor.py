"""Compaction and retention beside a running pipeline."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from wakeline.store.compaction import compact_segment, due_segments, expire
from wakeline.store.database import Database
from wakeline.store.writer import TimelineWriter

_PAUSE_S = 0.5


class Compactor:
    """Works in a thread with its own connection, so that commits never wait for it."""

    def __init__(self, writer: TimelineWriter) -> None:
        self._writer = writer
        self._wake = threading.Event()
        self._abandoned = False
        self._pool = ThreadPoolExecutor(1, "compactor")
        self._work = self._pool.submit(self._run)

    def check(self) -> None:
        """Raise whatever stopped the thread."""
        if self._work.done():
            self._work.result()

    def finish(self) -> None:
        """Compact what is left, once the last commit is done."""
        self._wake.set()
        self._work.result()

    def close(self) -> None:
        """Stop after the present segment."""
        self._abandoned = True
        self._wake.set()
        self._pool.shutdown()

    def _run(self) -> None:
        timeline, finishing = self._writer.timeline, False
        with closing(Database(self._writer.database.folder)) as database:
            while not finishing:
                finishing = self._wake.wait(_PAUSE_S)
                # Inside a transaction, so that every chunk below `settled` is seen as committed.
                with database.transaction():
                    shards = {} if finishing else dict(self._writer.shards)
                    settled = {place: shard.settled for place, shard in shards.items()}
                    runs = list(due_segments(database, timeline, settled, finishing))
                for run in runs:
                    if self._abandoned:
                        return
                    compact_segment(database, run)
                expire(database, timeline)
            database.rows("PRAGMA incremental_vacuum")
