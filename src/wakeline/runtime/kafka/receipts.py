"""Tells a feeder what the cluster made of its loads, and waits while workers are at them."""

import time
from collections.abc import Iterator
from contextlib import closing

from confluent_kafka import TopicPartition

from wakeline.errors import InputError
from wakeline.runtime.job import Job
from wakeline.runtime.kafka.cluster import Cluster, Unreachable
from wakeline.runtime.kafka.messages import Receipt, unsealed
from wakeline.runtime.kafka.outbox import Stream, find_streams
from wakeline.store.loads import find_loads, find_sources

_POLL_S, _LOOK_S = 0.1, 1.0
_LOOKS = 3  # that find no worker, as one may be starting again after a fault


def await_workers(job: Job, cluster: Cluster, patient: bool) -> bool:
    """Returns whether they have finished. Unless `patient`, it does not wait for one to start.

    Raises InputError for a load that the cluster refused, which then counts as never made.
    """
    database, shards = job.database, cluster.connect(create=False).shards
    streams = {s.name: s for s in find_streams(database, "closed AND turn NOT NULL AND NOT heard")}
    unfinished: dict[str, set[int | None]] = {name: set(range(shards)) for name in streams}
    refusals = []
    job.progress.phase("Waiting for the workers", None, "")
    start = min((stream.receipts for stream in streams.values()), default=None)
    for receipt in () if start is None else _receipts(job, cluster, start, patient):
        if receipt.stream in unfinished:
            refusals += _hear(job, streams[receipt.stream], receipt)
            unfinished[receipt.stream].discard(receipt.shard)
            if not (receipt.taken and unfinished[receipt.stream]):
                del unfinished[receipt.stream]
                database.rows("UPDATE streams SET heard = 1 WHERE name = ?", receipt.stream)
        if not unfinished:
            break
    if refusals:
        raise InputError(refusals[0])
    return not unfinished


def _receipts(job: Job, cluster: Cluster, offset: int, patient: bool) -> Iterator[Receipt]:
    looks, look_at, has_caught_up = 0, 0.0, False
    with closing(cluster.consumer([TopicPartition(cluster.receipts, 0, offset)])) as consumer:
        while not job.stop.is_set():
            message = consumer.poll(_POLL_S)
            if message is not None and not message.error():
                yield from filter(None, [unsealed(message.value(), Receipt)])
                continue
            has_caught_up |= message is not None
            if time.monotonic() >= look_at:
                looks, look_at = (
                    0 if _has_workers(cluster) else looks + 1,
                    time.monotonic() + _LOOK_S,
                )
                if looks == _LOOKS and patient:
                    job.progress.say(f"Waiting for `wakeline worker --cluster {cluster}`.")
                elif looks >= _LOOKS and has_caught_up and not patient:
                    return


def _has_workers(cluster: Cluster) -> bool:
    try:
        return cluster.workers() > 0
    except Unreachable:  # the input is with the brokers, so this is no reason to fail
        return False


def _hear(job: Job, stream: Stream, receipt: Receipt) -> list[str]:
    """Amends the report, and returns the refusal, if it is one."""
    report, sources = job.report, find_sources(job.database, "load = ?", stream.load)
    known = {source.id: source.name for source in sources if source.sha256 in receipt.known}
    report.already_loaded += [name for name in known.values() if name not in report.already_loaded]
    report.sources = [source for source in report.sources if source.id not in known]
    if receipt.apart:
        report.note(
            "This input does not follow on from what the cluster has, so it has a timeline of its "
            "own, and nothing carries over into it."
        )
    if not receipt.taken:
        report.loads = [load for load in report.loads if load.id != stream.load]
    if receipt.refusal is None:
        return []
    database = job.database
    with database.transaction():  # what it was to replace stands again
        replaced = "id IN (SELECT load FROM streams WHERE replaced_by = ?1 OR load = ?1)"
        for load in find_loads(database, replaced, stream.load):
            load.superseded = load.id == stream.load
            load.save(database)
        database.rows("UPDATE streams SET replaced_by = NULL WHERE replaced_by = ?", stream.load)
        database.rows("UPDATE streams SET replaced_by = -1 WHERE load = ?", stream.load)
    return [f"{sources[0].name} {receipt.refusal}."]
