"""Polled URLs, against a server on the loopback interface."""

import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from tests.sea.nmea_text import position
from tests.stores import eventually, lines_read, one, running
from wakeline import InputError
from wakeline.connectors import polling
from wakeline.connectors.inbox import Inbox


@pytest.fixture
def server(monkeypatch):
    """Gives its `answers` in turn, and the last one from then on."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status, body = server.answers[min(len(server.asked), len(server.answers) - 1)]
            server.asked.append((self.path, self.headers["Authorization"]))
            self.send_response(status)
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.asked = []
        server.name = f"http://127.0.0.1:{server.server_port}/feed"
        server.url = server.name.replace("//", "//me:hush@") + "?key=hush#every=0.1"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def test_new_answers_are_read_through_failures_and_secrets_stay_out(store, server):
    line = position().strip().encode()
    server.answers = [(200, line), (200, line), (503, b"later"), (200, line + b"\n" + line)]
    with running(store, server.url) as run:
        eventually(lambda: len(server.asked) > 5 and lines_read(store) >= 3)
    assert one(store, "SELECT name, read, decoded FROM sources") == (server.name, 3, 3)
    assert server.asked[0] == ("/feed?key=hush", "Basic bWU6aHVzaA==")
    assert any("503 Service Unavailable" in sentence for sentence in run.said)
    assert "hush" not in str(run.said)


@pytest.mark.parametrize(("answer", "cause"), [((404, b""), "404"), ((200, b"x" * 99), "over")])
def test_a_url_that_never_worked_is_given_up(server, monkeypatch, answer, cause):
    monkeypatch.setattr(polling, "MAX_ANSWER_BYTES", 50)
    server.answers = [answer]
    with pytest.raises(InputError, match=f"Cannot read {server.name} .*{cause}"):
        polling.PolledUrl(server.url, 5, lambda _: None).read(Inbox(bookmarks=None))


@pytest.mark.parametrize(
    "url", ["http://", "http://me:hush/x@127.0.0.1/", "http://127.0.0.1/?key=hush#every=0"]
)
def test_a_malformed_url_is_refused_without_repeating_its_secret(url):
    with pytest.raises(InputError) as refusal:
        polling.PolledUrl(url, 5, lambda _: None)
    assert "hush" not in str(refusal.value)
