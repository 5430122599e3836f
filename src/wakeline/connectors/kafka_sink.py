"""Delivers rows to a Kafka topic, exactly once for readers of committed messages."""

import hashlib
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import pyarrow as pa
from confluent_kafka import Consumer, KafkaError, KafkaException, Producer, TopicPartition
from confluent_kafka.admin import NewTopic

from wakeline.connectors.kafka_address import KafkaAddress
from wakeline.connectors.kafka_link import KafkaLink, or_abandon
from wakeline.connectors.sinks import FIRST_CONTACT_S, State, undelivered
from wakeline.core.outlet import Document
from wakeline.tables.render import as_text

_ATTEMPT_S, _RETRY_S = 1.0, 0.2
_SLOW_S = 5.0
_DEFAULTS = {
    "partitioner": "murmur2_random",  # as in Java, so that the topic can be joined with others
    "transaction.timeout.ms": 30_000,  # the longest that a crash holds readers up
    "compression.type": "lz4",
}


class KafkaSink:
    """Each batch is one transaction, which also leaves the batch's key with a consumer group.
    A batch whose key is found there was committed, whatever the store had time to save."""

    batch_rows = 10_000

    def __init__(
        self, address: KafkaAddress, key_columns: Sequence[str], say: Callable[[str], None],
        giving_up: threading.Event,
    ) -> None:  # fmt: skip
        """Messages are keyed by the first of `key_columns` that the rows have."""
        self.name, self._topic = str(address), address.name
        self.identity = f"kafka://{','.join(sorted(address.brokers.split(',')))}/{address.name}"
        self._link, self._key_columns = KafkaLink(address, say), key_columns
        self._giving_up = giving_up
        self._producer: Any = None
        self._group: Any = None
        self._last_key: str | None = None
        self._busy_since: float | None = None
        # So that a wrong password is told before anything is loaded.
        link, deadline = self._link, time.monotonic() + FIRST_CONTACT_S
        link.wait(link.describe(), lambda: bool(link.since) or time.monotonic() > deadline)

    @property
    def failing_since(self) -> float | None:
        since, busy_since = self._link.since, self._busy_since
        return since and busy_since and max(since, busy_since)

    def check(self, state: State) -> None:
        pass

    def deliver(self, rows: pa.RecordBatch, document: Document, key: str, state: State) -> None:
        values = document.body(rows).split(b"\n")[:-1]
        column = next((name for name in self._key_columns if name in rows.schema.names), None)
        keys = as_text(rows[column]).to_pylist() if column else [None] * len(rows)
        self._busy_since = time.monotonic()
        while True:
            try:
                if self._producer is None:
                    self._connect(state)
                if key != self._last_key:
                    self._send(keys, values, key)
                break
            except KafkaException as error:
                self._disconnect()  # the next connection settles the transaction, and looks
                self._fail(error, _RETRY_S)
        self._last_key, self._busy_since = key, None
        self._link.end()

    def close(self) -> None:
        self._disconnect()

    def _connect(self, state: State) -> None:
        link = self._link
        self._create_topic()
        id = "wakeline-sink-" + hashlib.sha256(state["secret"].encode()).hexdigest()[:24]
        self._producer = link.client(Producer, {"transactional.id": id}, _DEFAULTS)
        self._patiently(self._producer.init_transactions)
        needed = {"group.id": id, "enable.auto.commit": False, "isolation.level": "read_committed"}
        self._group = link.client(Consumer, needed)
        (last,) = self._patiently(partial(self._group.committed, [TopicPartition(self._topic, 0)]))
        if last.error:
            raise KafkaException(last.error)
        self._last_key = last.metadata

    def _create_topic(self) -> None:
        """With the brokers' own defaults, if there is none."""
        try:
            self._settle(self._link.describe())
        except KafkaException as error:
            if error.args[0].code() != KafkaError.UNKNOWN_TOPIC_OR_PART:
                raise
            self._settle(self._link.admin.create_topics([NewTopic(self._topic, -1)])[self._topic])

    def _settle(self, request: Any) -> None:
        if not self._link.wait(request, self._giving_up.is_set):
            raise undelivered(self.name, self._link.fault)
        request.result()

    def _send(self, keys: Sequence[str | None], values: Sequence[bytes], key: str) -> None:
        producer, faults = self._producer, []

        def delivered(error: Any, _: Any) -> None:
            if error:
                faults.append(error)

        producer.begin_transaction()
        for its_key, value in zip(keys, values, strict=True):
            partition = 0 if its_key is None else -1  # rows with no key stay in order too
            while True:
                try:
                    producer.produce(self._topic, value, its_key, partition, delivered)
                    break
                except BufferError:
                    producer.poll(_RETRY_S)
                    self._keep_waiting()
        while producer.flush(_ATTEMPT_S):
            self._keep_waiting()
        if faults:
            for fault in faults:
                self._link.hear(fault)
            raise KafkaException(faults[0])
        mark, group = TopicPartition(self._topic, 0, 0, key), self._group.consumer_group_metadata()
        send_mark = partial(producer.send_offsets_to_transaction, [mark], group)
        self._patiently(lambda wait_s: or_abandon(partial(send_mark, wait_s), _SLOW_S))
        self._patiently(producer.commit_transaction)

    def _patiently(self, call: Callable[[float], Any]) -> Any:
        """Calls that time out go on where they were when they are repeated."""
        while True:
            try:
                return call(_ATTEMPT_S)
            except KafkaException as error:
                if not (error.args[0].retriable() or error.args[0].code() == KafkaError._TIMED_OUT):
                    raise
            self._producer.poll(0)
            self._keep_waiting()

    def _keep_waiting(self) -> None:
        self._link.check()
        if self._busy_since and time.monotonic() - self._busy_since > _SLOW_S:
            self._link.begin()
        if self._giving_up.is_set():
            raise undelivered(self.name, self._link.fault)

    def _fail(self, error: KafkaException, wait_s: float) -> None:
        self._link.hear(error.args[0])
        self._giving_up.wait(wait_s)
        self._keep_waiting()

    def _disconnect(self) -> None:
        if self._producer is not None:
            self._producer.purge(blocking=False)
            with suppress(KafkaException):
                self._producer.poll(0)
        if self._group is not None:
            self._group.close()
        self._producer = self._group = None
