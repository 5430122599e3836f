"""How an outside script sends a message. It needs no store."""

import json
import os
import re
import time
from pathlib import Path
from typing import Any

from wakeline.connectors.outage import without_secrets
from wakeline.errors import InputError
from wakeline.trace.header import Message

_RETRY_S = 0.5
_ROUTE = "/api/ingest/outside"


def send(message: Message, to: str, token: str | None, timeout_s: float) -> None:
    """Returns once it is safe. Sending it again does no harm."""
    body = json.dumps(message).encode()
    if re.match("https?://", to, re.IGNORECASE):
        fault = _post(body, to, token or os.environ.get("WAKELINE_TOKEN"), timeout_s)
    elif to.lower().startswith("kafka://"):
        fault = _produce(body, message["messageId"], to, timeout_s)
    elif "://" in to:
        fault = "not a file, nor an http:// or kafka:// address"
    else:
        fault = _append(body, Path(to).expanduser())
    if fault:
        raise InputError(f"Cannot publish to {without_secrets(to)} ({fault}); mend that and retry.")


def _post(body: bytes, to: str, token: str | None, timeout_s: float) -> str | None:
    import httpx

    headers = {"Content-Type": "application/json"}
    headers |= {"Authorization": f"Bearer {token}"} if token else {}
    deadline = time.monotonic() + timeout_s
    while True:
        try:
            url = httpx.URL(to)
            url = url.copy_with(path=_ROUTE) if url.path == "/" else url
            answer = httpx.post(url, content=body, headers=headers, timeout=timeout_s)
        except httpx.InvalidURL:
            return "the address is wrong"
        except httpx.HTTPError as error:
            fault = type(error).__name__
        else:
            if answer.is_success:
                return None
            fault = f"{answer.status_code} {' '.join(answer.text[:200].split())}"
            if answer.status_code not in (429, 503):
                return fault
        if time.monotonic() + _RETRY_S > deadline:
            return fault
        time.sleep(_RETRY_S)


def _produce(body: bytes, key: str, to: str, timeout_s: float) -> str | None:
    from wakeline.connectors.kafka_address import KafkaAddress

    address = KafkaAddress.parse(to)  # which also asks for the extra
    from confluent_kafka import KafkaException, Producer

    from wakeline.connectors.kafka_link import KafkaLink

    link, answers = KafkaLink(address, lambda _: None), list[Any]()
    producer = link.client(Producer, {"enable.idempotence": True})
    try:
        producer.produce(address.name, body, key, on_delivery=lambda e, _: answers.append(e))
    except KafkaException as error:
        answers.append(error.args[0])
    if producer.flush(timeout_s):
        producer.purge(blocking=False)
        link.check()
        return link.fault
    return (answers[0] and link.plain(answers[0].str())) or None


def _append(body: bytes, path: Path) -> str | None:
    try:
        with path.open("ab", buffering=0) as file:
            file.write(body + b"\n")
    except OSError as error:
        return error.strerror or str(error)
    return None
