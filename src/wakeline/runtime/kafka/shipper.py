"""Sends a feeder's outbox to the cluster, in order, through any loss of the link."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import Any

from msgspec import Raw

from wakeline.errors import InputError, WakelineError
from wakeline.runtime.job import Job
from wakeline.runtime.kafka import outbox
from wakeline.runtime.kafka.cluster import Cluster, Unreachable
from wakeline.runtime.kafka.messages import (
    KEY,
    MAX_MESSAGE_BYTES,
    Parcel,
    Pipelines,
    SetupChange,
    encode,
    sealed,
)
from wakeline.runtime.setup import Setup
from wakeline.store.database import Database
from wakeline.store.files import read_file, try_lock
from wakeline.store.loads import find_loads

_ROUND_S = 0.1  # shorter would leave the shards little but the fixed cost of their steps
_POLL_S, _RETRY_S, _CONNECT_S = 0.01, 0.5, 3.5
_GRACE_S = 5.0  # for what is left after Ctrl-C
# A parcel ends with the item that takes it past the limit, so it can be twice as large.
_MOST_BYTES, _FEWEST_BYTES = 3 * MAX_MESSAGE_BYTES // 8, 32 << 10
_QUICK_S = 2.0


class Shipper:
    """One process at a time sends a store's loads, whichever process made them."""

    def __init__(self, job: Job, cluster: Cluster, pipelines: Pipelines) -> None:
        self._job, self._cluster, self._pipelines = job, cluster, pipelines
        outbox.prepare(job.database)
        self._item_bytes = _MOST_BYTES
        self._fault: tuple[float, WakelineError] | None = None
        self._connected, self._closing = threading.Event(), threading.Event()
        self._pool = ThreadPoolExecutor(1, "shipper")
        self._work = self._pool.submit(self._run)
        self._work.add_done_callback(lambda work: job.stop.set() if work.exception() else None)

    def finish(self, timeout_s: float) -> bool:
        """Wait until the brokers have everything. False if Ctrl-C came first."""
        job, stopped_at = self._job, None
        job.progress.phase("Sending", None, "")
        ours = {load.id for load in job.report.loads}
        loads = [load for load in find_loads(job.database) if load.end_turn or load.id in ours]
        while loads or not self._connected.is_set():
            if self._work.done():
                self._work.result()
            loads = [load for load in loads if not outbox.is_all_sent(job.database, load)]
            stopped_at = stopped_at or (time.monotonic() if job.stop.is_set() else None)
            if stopped_at and time.monotonic() - stopped_at > _GRACE_S:
                return False
            if (fault := self._fault) and time.monotonic() - fault[0] > timeout_s:
                raise InputError(
                    f"{str(fault[1]).partition(';')[0]}; the input is safe in "
                    f"{job.database.folder}, so run the same command again to send it."
                )
            time.sleep(_POLL_S)
        return True

    def close(self) -> None:
        self._closing.set()
        self._cluster.abandon()
        self._pool.shutdown()

    def _run(self) -> None:
        folder, say = self._job.database.folder, self._job.progress.say
        with closing(Database(folder)) as database:
            while not self._closing.is_set():
                try:
                    self._ship(database, self._connect(database))
                except (Unreachable, InputError) as error:
                    # Wrong credentials end a run at its start; later, its feed matters more.
                    if isinstance(error, InputError) and not self._connected.is_set():
                        raise
                    if self._fault is None and not self._closing.is_set():
                        self._fault = time.monotonic(), error
                        say(f"{str(error).partition(';')[0]}; the input is kept here meanwhile.")
                    self._closing.wait(_RETRY_S)

    def _connect(self, database: Database) -> int:
        cluster = self._cluster
        layout = cluster.connect(create=True, timeout_s=_CONNECT_S)
        layout.bind(database, cluster)
        if not self._connected.is_set():
            cluster.publish(f"pipeline/{self._job.pipeline.name}", self._job.pipeline.name)
        self._connected.set()
        return layout.shards

    def _ship(self, database: Database, shards: int) -> None:
        if not (lock := try_lock(database.folder / "shipper.lock", _RETRY_S)):
            self._recovered()  # another process sends; connecting again tells whether it can
            return
        try:
            self._send_as_it_comes(database, shards)
        finally:
            lock.release()

    def _send_as_it_comes(self, database: Database, shards: int) -> None:
        cluster, version = self._cluster, None
        producer = cluster.producer()

        def change_to(value: str) -> SetupChange:
            files = Setup.from_json(value).reference.values()
            return SetupChange(value, {sha: offset_of(sha) for some in files for _, sha in some})

        def offset_of(sha256: str) -> int:
            if (offset := database.option(f"file/{sha256}")) is None:
                offset = cluster.send_file(producer, read_file(database.folder, sha256))
                database.put("options", name=f"file/{sha256}", value=offset)
            return int(offset)

        def send(items: list[Any]) -> None:
            """One parcel is in flight at a time, so none overtakes another."""
            started, parcel = time.monotonic(), sealed(Parcel(time.time_ns() // 1000, items))
            size, self._item_bytes = self._item_bytes, max(_FEWEST_BYTES, self._item_bytes // 4)
            cluster.send(producer, cluster.input, [parcel], KEY)  # on a slow link, less next time
            is_quick = time.monotonic() - started < _QUICK_S
            self._item_bytes = box.item_bytes = min(_MOST_BYTES, size * (1 + is_quick))
            box.save()
            self._recovered()

        box = outbox.Outbox(
            database, self._pipelines, shards, self._item_bytes, change_to, self._begin
        )
        while not self._closing.wait(_POLL_S):
            if version == (version := database.value("PRAGMA data_version")):
                continue
            due, items, size = time.monotonic() + _ROUND_S - _POLL_S, [], 0
            for item in box.items():
                items.append(Raw(encode(item)))
                if (size := size + len(items[-1])) >= box.item_bytes:
                    send(items)
                    items, size = [], 0
            if items:
                send(items)
            self._recovered()
            self._closing.wait(due - time.monotonic())

    def _recovered(self) -> None:
        if self._fault:
            self._fault = None
            self._job.progress.say(f"Reached {self._cluster} again.")

    def _begin(self, load: int) -> outbox.Stream:
        (receipts,) = self._cluster.offsets(self._cluster.receipts, 1)
        return outbox.Stream(load, receipts=receipts)
