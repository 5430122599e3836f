"""Where Kafka is, and how a client signs in to it."""

import os
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from wakeline.errors import InputError

CONFIG_VARIABLE = "WAKELINE_KAFKA_CONFIG"
_BROKER = re.compile(r"([\w.-]+|\[[\da-fA-F:.]+\]):\d{1,5}")
_NAME = re.compile(r"[a-zA-Z\d_][\w.-]{0,199}", re.ASCII)


@dataclass(frozen=True)
class KafkaAddress:
    """kafka://HOST:PORT[,HOST:PORT...]/NAME[?OPTION=VALUE&...]"""

    brokers: str
    name: str
    options: Mapping[str, str] = field(default_factory=dict)
    """Wakeline's own, whose names have no dot."""
    client: Mapping[str, str] = field(default_factory=dict, repr=False)
    """librdkafka's, from the file in $WAKELINE_KAFKA_CONFIG and then from the address."""

    @classmethod
    def parse(cls, url: str, own_options: Collection[str] = ()) -> "KafkaAddress":
        scheme, _, rest = url.partition("://")
        brokers, _, path = rest.partition("/")
        parts = urlsplit("/" + path, allow_fragments=False)
        name = parts.path.strip("/")
        has_brokers = all(map(_BROKER.fullmatch, brokers.split(",")))
        if scheme.lower() != "kafka" or not has_brokers or not _NAME.fullmatch(name):
            # The address is not repeated, as it may hold a password.
            raise InputError("That is no Kafka address; write kafka://HOST:PORT/NAME.")
        given = dict(parse_qsl(parts.query.replace("+", "%2B"), keep_blank_values=True))
        options = {key: value for key, value in given.items() if "." not in key}
        if unknown := options.keys() - set(own_options):
            raise InputError(
                f"This Kafka address takes no {min(unknown)}; it takes "
                f"{', '.join([*own_options, 'client settings such as security.protocol'])}."
            )
        if not find_spec("confluent_kafka"):
            raise InputError("Kafka needs the cluster extra; run `pip install '.[cluster]'`.")
        client = _settings_file() | {key: given[key] for key in given.keys() - options.keys()}
        return cls(brokers, name, options, client)

    def __str__(self) -> str:
        return f"kafka://{self.brokers}/{self.name}"

    def config(self, needed: Mapping[str, Any] | None = None) -> dict[str, Any]:
        """For any client. The user's settings cannot undo those that are `needed`."""
        return {"log_level": 0, **self.client, "bootstrap.servers": self.brokers, **(needed or {})}


def _settings_file() -> dict[str, str]:
    if not (path := os.environ.get(CONFIG_VARIABLE)):
        return {}
    try:
        lines = Path(path).expanduser().read_text("utf-8-sig").splitlines()
    except (OSError, UnicodeError) as error:
        raise InputError(f"Cannot read {path} ({error}); check ${CONFIG_VARIABLE}.") from None
    settings = {}
    for number, line in enumerate(map(str.strip, lines), 1):
        if line and line[0] not in "#!":
            key, equals, value = line.partition("=")
            if not equals:
                raise InputError(f"Line {number} of {path} is not NAME=VALUE; mend it.")
            settings[key.strip()] = value.strip()
    return settings
