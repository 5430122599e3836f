"""A liveness probe for processes that serve nothing else."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from wakeline.errors import InputError

SILENCE_S = 300.0  # after as long, Kafka too counts a worker as gone


@contextmanager
def health_probe(port: int | None) -> Iterator[Callable[[], None]]:
    """Yields what to call while all is well. Without a port, nothing listens."""
    beat_at = time.monotonic()

    def beat() -> None:
        nonlocal beat_at
        beat_at = time.monotonic()

    class Handler(BaseHTTPRequestHandler):
        timeout = 5

        def do_GET(self) -> None:
            is_alive = time.monotonic() - beat_at < SILENCE_S
            status = HTTPStatus.OK if is_alive else HTTPStatus.SERVICE_UNAVAILABLE
            self.send_response_only(status if self.path == "/healthz" else HTTPStatus.NOT_FOUND)
            self.end_headers()

        def log_message(self, *_: object) -> None:
            pass

    if port is None:
        yield beat
        return
    try:
        server = ThreadingHTTPServer(("", port), Handler)
    except OSError as error:
        raise InputError(
            f"Cannot listen on port {port} ({error.strerror}); change --health-port."
        ) from None
    with server:
        threading.Thread(target=server.serve_forever, name="health").start()
        try:
            yield beat
        finally:
            server.shutdown()
