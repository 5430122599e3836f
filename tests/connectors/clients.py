"""Outside programs, which know nothing of Wakeline, and the real command beside them."""

import subprocess
import time
import uuid
from contextlib import closing, contextmanager

from confluent_kafka import Consumer, KafkaError, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic
from paho.mqtt.client import CallbackAPIVersion, Client

from tests.stores import WAKELINE, eventually
from wakeline.store.database import Database


class Topic:
    def __init__(self, brokers, partitions=1, create=True):
        self.name, self.partitions = f"t{uuid.uuid4().hex[:12]}", partitions
        self.url = f"kafka://{brokers.address}/{self.name}"
        self.config = {"bootstrap.servers": brokers.address, "log_level": 0}
        self.config["max.in.flight"] = 1  # or a retry on a new topic changes the order
        self.admin = AdminClient(self.config)
        if create:
            self.create()

    def create(self, settings=None):
        new = NewTopic(self.name, self.partitions, config=settings or {})
        self.admin.create_topics([new])[self.name].result()

    def send(self, values, partition=0, **options):
        producer = Producer(self.config)
        for value in values:
            producer.produce(self.name, value, partition=partition, **options)
        assert producer.flush(60) == 0

    def read(self):
        """Every committed message."""
        config = {"group.id": "reader", "enable.partition.eof": True, "fetch.wait.max.ms": 10}
        messages, ended = [], set()
        with closing(Consumer(self.config | config | {"enable.auto.commit": False})) as consumer:
            consumer.assign([TopicPartition(self.name, n, 0) for n in range(self.partitions)])
            while len(ended) < self.partitions:
                message = consumer.poll(60)
                if not message.error():
                    messages.append(message)
                else:
                    assert message.error().code() == KafkaError._PARTITION_EOF
                    ended.add(message.partition())
        return messages


@contextmanager
def mqtt_client(server, subscribe=None):
    """`client.heard` has the payloads on the topic that it subscribes to."""
    client, subscribed = Client(CallbackAPIVersion.VERSION2), []
    client.heard = []
    client.on_message = lambda _, __, message: client.heard.append(message.payload)
    client.on_subscribe = lambda *_: subscribed.append(True)
    client.connect("127.0.0.1", server.port)
    client.loop_start()
    if subscribe:
        client.subscribe(subscribe, qos=1)
        eventually(lambda: subscribed)
    try:
        yield client
    finally:
        client.disconnect()
        client.loop_stop()


def publish(server, topic, payloads, **options):
    with mqtt_client(server) as client:
        for sent in [client.publish(topic, payload, qos=1, **options) for payload in payloads]:
            sent.wait_for_publish(60)


@contextmanager
def started(store, *arguments):
    """The command, killed at the end of the block unless it has ended."""
    command = [WAKELINE, "run", *map(str, arguments), "--store", str(store.folder)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        try:
            yield process
        finally:
            process.kill()


def lines_used(store):
    """Quicker than `status`, so that a kill can follow a commit closely."""
    if not (store.folder / "timelines").exists():
        return 0
    with closing(Database(store.folder)) as database:
        return database.value("SELECT coalesce(sum(decoded + rejected), 0) FROM sources")


def wait_for_lines(store, count, process=None):
    deadline = time.monotonic() + 90
    while lines_used(store) < count:
        assert time.monotonic() < deadline, f"only {lines_used(store)} of {count} lines"
        assert not process or process.poll() is None, process.stderr.read()
        time.sleep(0.005)


def said(run, words):
    return eventually(lambda: [sentence for sentence in run.said if words in sentence])


def holds(store, secret):
    files = (path for path in store.folder.rglob("*") if path.is_file())
    return any(secret.encode() in path.read_bytes() for path in files)
