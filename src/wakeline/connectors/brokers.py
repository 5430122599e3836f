"""Opens feeds and sinks on message brokers, whose libraries are extras and slow to import."""

import re
import threading
from collections.abc import Sequence
from importlib.util import find_spec

from wakeline.connectors.feeds import Feed, Say
from wakeline.connectors.kafka_address import KafkaAddress
from wakeline.connectors.sinks import Sink
from wakeline.errors import InputError


def is_broker(url: str) -> bool:
    return bool(re.match(r"(kafka|mqtts?)://", url, re.IGNORECASE))


def broker_feed(url: str, say: Say) -> Feed:
    if url.lower().startswith("kafka"):
        address = KafkaAddress.parse(url, ["start"])
        from wakeline.connectors.kafka_feed import KafkaFeed

        return KafkaFeed(address, say)
    _need_mqtt()
    from wakeline.connectors.mqtt import MqttFeed

    return MqttFeed(url, say)


def broker_sink(url: str, key_columns: Sequence[str], say: Say, giving_up: threading.Event) -> Sink:
    if url.lower().startswith("kafka"):
        address = KafkaAddress.parse(url)
        from wakeline.connectors.kafka_sink import KafkaSink

        return KafkaSink(address, key_columns, say, giving_up)
    _need_mqtt()
    from wakeline.connectors.mqtt import MqttSink

    return MqttSink(url, say, giving_up)


def _need_mqtt() -> None:
    if not find_spec("paho"):
        raise InputError("MQTT needs the mqtt extra; run `pip install '.[mqtt]'`.")
