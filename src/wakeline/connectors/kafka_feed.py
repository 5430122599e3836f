"""A Kafka topic as a feed. The store keeps the offsets, so no consumer group is joined."""

import time
from collections import deque
from concurrent.futures import Future
from contextlib import closing
from dataclasses import dataclass, field
from operator import itemgetter
from typing import Any

from confluent_kafka import (
    OFFSET_BEGINNING,
    Consumer,
    KafkaError,
    KafkaException,
    TopicPartition,
)

from wakeline.connectors.feeds import POLL_S, Say
from wakeline.connectors.inbox import Inbox, Messages
from wakeline.connectors.kafka_address import KafkaAddress
from wakeline.connectors.kafka_link import REQUEST_S, KafkaLink
from wakeline.errors import InputError

_BATCH_MESSAGES = 10_000
_HELD_BYTES = 64 << 20
_MESSAGE_BYTES = 200  # what Python spends on holding one
_PATIENCE_S = 10.0  # with a partition that is neither at its end nor heard from
_DESCRIBE_S = 2.0
_NEW_TOPIC_S = 2.0  # for every broker to have heard of one
_NEEDED = {
    "isolation.level": "read_committed",
    "enable.auto.commit": False,
    "enable.partition.eof": True,
    "auto.offset.reset": "error",
    "allow.auto.create.topics": False,
}
_DEFAULTS = {
    "group.id": "wakeline",
    "fetch.wait.max.ms": 50,  # only an empty answer tells that a partition is at its end
    "fetch.queue.backoff.ms": 10,
    "queued.max.messages.kbytes": 16 << 10,
}


class KafkaFeed:
    def __init__(self, address: KafkaAddress, say: Say) -> None:
        start = address.options.get("start", "earliest")
        if start not in ("earliest", "latest"):
            raise InputError(f"{address} can start at earliest or latest; write one of them.")
        self._skips_backlog, self._say = start == "latest", say
        self._link = KafkaLink(address, say)
        self._places: dict[str, tuple[str, dict[str, int]]] = {}

    def read(self, inbox: Inbox) -> None:
        link, missing_since = self._link, None
        while link.wait(described := link.describe(), inbox.closed.is_set):
            if inbox.closed.is_set():
                return
            try:
                topic = described.result()
                link.end()
                with closing(link.client(Consumer, _NEEDED, _DEFAULTS)) as consumer:
                    self._follow(consumer, topic, inbox)
            except KafkaException as error:
                link.hear(error.args[0])
                link.check()
                if error.args[0].code() != KafkaError.UNKNOWN_TOPIC_OR_PART or self._places:
                    link.begin()
                else:
                    missing_since = missing_since or time.monotonic()
                    if time.monotonic() - missing_since > _NEW_TOPIC_S:
                        raise link.refuse("no such topic", "create it, or check its name") from None
                inbox.closed.wait(POLL_S)

    def close(self) -> None:
        pass

    def _follow(self, consumer: Any, topic: Any, inbox: Inbox) -> None:
        """Until the inbox closes, or the topic is replaced or gains partitions."""
        link = self._link
        bookmark, offsets = self._place(consumer, topic, inbox)
        merge = _Merge(consumer, link, offsets, len(topic.partitions), self._say)
        described: Future[Any] | None = None
        described_at = time.monotonic()
        while not inbox.closed.is_set():
            before = dict(offsets)
            bodies, times_us = merge.read()
            if offsets != before:
                inbox.put(link.name, Messages(bookmark, dict(offsets), bodies, times_us))
            link.admin.poll(0)
            link.check()
            is_due = merge.strayed or time.monotonic() - described_at > _DESCRIBE_S
            if described is None and is_due:
                described, strayed = link.describe(), set(merge.strayed)
            elif described and described.done():
                now, described, described_at = described.result(), None, time.monotonic()
                link.end()
                if _shape(now) != _shape(topic):
                    return
                for number in strayed:  # only now is it sure to be the same topic
                    merge.find_again(number)

    def _place(self, consumer: Any, topic: Any, inbox: Inbox) -> tuple[str, dict[str, int]]:
        """A topic is known by its id, so other addresses for it share its offsets, and a new
        topic of the same name does not. Brokers before Kafka 2.8 give none."""
        name, id = self._link.name, topic.topic_id
        has_id = id.get_most_significant_bits() or id.get_least_significant_bits()
        identity = f"kafka {id}" if has_id else name
        if identity not in self._places:
            fresh = {}
            if self._places:
                self._say(f"{name} was deleted and made anew; reading it from its start.")
            elif self._skips_backlog:
                for number in range(len(topic.partitions)):
                    fresh[str(number)] = _bounds(consumer, topic.name, number)[1]
            self._places[identity] = inbox.bookmarks.claim(identity, name, fresh)
            self._say(f"Reading {name}.")
        return self._places[identity]


def _shape(topic: Any) -> tuple[str, int]:
    return str(topic.topic_id), len(topic.partitions)


def _bounds(consumer: Any, topic: str, number: int) -> tuple[int, int]:
    low, high = consumer.get_watermark_offsets(TopicPartition(topic, number), REQUEST_S)
    return low, high


@dataclass
class _Partition:
    held: deque[tuple[int, int, bytes | None]] = field(default_factory=deque)
    """The time, the next offset and the body of each message."""
    held_bytes: int = 0
    time_ms: int = 0
    """The latest so far, by which its messages are merged without changing their order."""
    at_end: bool = False
    paused: bool = False
    heard_s: float = 0


class _Merge:
    """Reads partitions in the order of their timestamps. Kafka hands out a backlog a partition at
    a time, which would run the pipeline's clock far ahead of the vessels in the others."""

    def __init__(
        self, consumer: Any, link: KafkaLink, offsets: dict[str, int], count: int, say: Say
    ) -> None:
        """`offsets` is kept at what `read` has returned."""
        self._consumer, self._link, self._offsets, self._say = consumer, link, offsets, say
        self._topic = link.address.name
        self._partitions = [_Partition() for _ in range(count)]
        self._listened_s = 0.0
        self.strayed: set[int] = set()
        """Partitions that no longer have the next offset, and wait for `find_again`."""
        for number in range(count):
            self._fetch(number)

    def read(self) -> tuple[list[bytes], list[int]]:
        started = time.monotonic()
        first = self._consumer.poll(POLL_S)
        self._listened_s += time.monotonic() - started
        messages = [] if first is None else [first, *self._consumer.consume(_BATCH_MESSAGES, 0)]
        now_ms = time.time_ns() // 1_000_000
        for message in messages:
            body, stamp_ms, end = message.value(), message.timestamp()[1], message.offset()
            if not (error := message.error()):
                stamp_ms, end = stamp_ms if 0 < stamp_ms < now_ms else now_ms, end + 1
            elif error.code() == KafkaError._PARTITION_EOF:
                body, stamp_ms = None, 0  # its offset is past the marks that end transactions
            elif error.code() == KafkaError._AUTO_OFFSET_RESET:
                self.strayed.add(message.partition())
                continue
            else:
                self._link.hear(error)
                continue
            partition = self._partitions[message.partition()]
            partition.time_ms = max(partition.time_ms, stamp_ms)
            partition.held.append((partition.time_ms, end, body))
            partition.held_bytes += len(body or b"") + _MESSAGE_BYTES
            partition.at_end, partition.heard_s = bool(error), self._listened_s
        return self._release()

    def _release(self) -> tuple[list[bytes], list[int]]:
        awaited = [
            partition.time_ms
            for partition in self._partitions
            if partition.paused
            or not (partition.at_end or self._listened_s - partition.heard_s > _PATIENCE_S)
        ]
        limit_ms, released = min(awaited, default=float("inf")), []
        for number, partition in enumerate(self._partitions):
            held, end = partition.held, None
            while held and held[0][0] <= limit_ms:
                time_ms, end, body = held.popleft()
                partition.held_bytes -= len(body or b"") + _MESSAGE_BYTES
                if body:
                    released.append((time_ms * 1000, body))
            if end is not None:
                self._offsets[str(number)] = end
            self._throttle(number, partition)
        released.sort(key=itemgetter(0))
        return [body for _, body in released], [time_us for time_us, _ in released]

    def _throttle(self, number: int, partition: _Partition) -> None:
        share = _HELD_BYTES // len(self._partitions)
        if partition.held_bytes > share:
            self._pause(number)
        elif partition.paused and partition.held_bytes < share // 2:
            self._fetch(number)

    def _pause(self, number: int) -> None:
        """By unassigning, so that the offset to go on from is always given by `_fetch`."""
        if not self._partitions[number].paused:
            self._consumer.incremental_unassign([TopicPartition(self._topic, number)])
            self._partitions[number].paused = True

    def _fetch(self, number: int) -> None:
        partition = self._partitions[number]
        self._consumer.incremental_assign([TopicPartition(self._topic, number, self._next(number))])
        partition.paused, partition.heard_s = False, self._listened_s

    def _next(self, number: int) -> int:
        held = self._partitions[number].held
        return held[-1][1] if held else self._offsets.get(str(number), OFFSET_BEGINNING)

    def find_again(self, number: int) -> None:
        partition, place = self._partitions[number], f"Partition {number} of {self._link.name}"
        low, high = _bounds(self._consumer, self._topic, number)
        wanted = self._next(number)
        if 0 <= wanted < low:
            self._say(
                f"{place} lost offsets {wanted} to {low - 1} to retention before they were read; "
                "going on with what is left."
            )
        elif wanted > high:
            self._say(f"{place} was cut back from offset {wanted} to {high}; going on from there.")
        offset = min(max(wanted, low), high)
        partition.held.append((partition.time_ms, offset, None))
        partition.held_bytes += _MESSAGE_BYTES
        self._pause(number)
        self._fetch(number)
        self.strayed.remove(number)
