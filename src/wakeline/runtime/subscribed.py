"""Takes in the messages of a broker: each once, and acknowledged only after its commit."""

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from typing import Any

import numpy as np
import pyarrow as pa

from wakeline.connectors.bookmarks import read_bookmark, save_bookmark
from wakeline.connectors.inbox import Ending, Messages, Piece
from wakeline.core.columns import Array, to_numpy
from wakeline.core.lines import Lines
from wakeline.errors import InputError
from wakeline.runtime.job import Job
from wakeline.runtime.json_messages import JsonMessages
from wakeline.runtime.live_source import LiveSource, Taken
from wakeline.runtime.posted import json_lines
from wakeline.store.loads import find_sources
from wakeline.tables.reader import TableReader

_JSON = re.compile(rb"(\xef\xbb\xbf)?\s*(?=\{|\[\s*[{\]])")
_LIST_OF_OBJECTS = re.compile(rb"\[\s*\{")
_CONTEXT_LINES = 32  # kept beside the pending ones, such as a time line or a segment's metadata
_HEADER_TRIALS = 4
_BYTES_AS_TEXT = "latin-1"


class Subscription:
    """Its JSON messages are one source, and its other messages another."""

    def __init__(self, job: Job, name: str, bookmark: str) -> None:
        self._job, self._bookmark = job, bookmark
        self._saved = read_bookmark(job.database, bookmark)
        example = self._saved.get("example", "").encode(_BYTES_AS_TEXT)
        self._decoder = JsonMessages(job, name, example or None)
        self._json, self._text = LiveSource(job, name, self._decoder), _TextSource(job, name)
        self._handed_on: int | None = None
        self._acknowledgements: list[Callable[[], None]] = []
        self.has_news = False

    def receive(self, batches: Sequence[Messages]) -> Iterator[tuple[LiveSource, Taken]]:
        messages = (
            (*_as_lines(body), time_us)
            for batch in batches
            for body, time_us in zip(batch.bodies, batch.times_us, strict=True)
            if body and not body.isspace()
        )
        for is_json, run in groupby(messages, lambda message: message[0]):
            pieces = [Piece("", text, time_us) for _, text, time_us in run]
            live = self._json if is_json else self._text
            if not is_json and not live.source.read:
                pieces = self._left_over(pieces[0]) + pieces
            read = live.source.read
            taken = live.receive(pieces)
            self._job.progress.advance(live.source.read - read)
            yield live, taken
        self._saved["place"], self.has_news = batches[-1].place, True
        self._acknowledgements += [batch.acknowledge for batch in batches]

    def end(self, now_us: int) -> Iterator[tuple[LiveSource, Taken]]:
        """Half a record stays pending, for the next run to complete."""
        for live in (self._json, self._text):
            if live.source.read:
                self.has_news = True
                waits = live.source.pending and not live.refusal
                yield live, live.pause() if waits else live.receive(_the_end(now_us))

    def record(self) -> None:
        """Within the transaction that commits their rows."""
        database, saved, text = self._job.database, self._saved, self._text
        if self._handed_on is not None:
            for earlier in find_sources(database, "id = ?", self._handed_on):
                earlier.ignored += earlier.pending
                earlier.save(database)
            self._handed_on = None
        if text.source.read:
            saved["source"], saved["header"] = text.source.id, text.header.decode(_BYTES_AS_TEXT)
            saved["open"] = [(t.decode(_BYTES_AS_TEXT), us) for t, us in text.open_lines()]
        saved["example"] = (self._decoder.example or b"").decode(_BYTES_AS_TEXT)
        save_bookmark(database, self._bookmark, saved)

    def acknowledge(self) -> None:
        for acknowledge in self._acknowledgements:
            acknowledge()
        self._acknowledgements, self.has_news = [], False

    def _left_over(self, first: Piece) -> list[Piece]:
        """What the last run read but made no row of, and this one's decoder needs."""
        lines: list[tuple[str, Any]] = list(self._saved.get("open", ()))
        header = self._saved.get("header", "")
        assert isinstance(first.content, bytes)
        if header and (lines or not first.content.startswith(header.encode(_BYTES_AS_TEXT))):
            lines.insert(0, (header, first.arrival_us))
        self._handed_on = self._saved.get("source")
        return [Piece("", text.encode(_BYTES_AS_TEXT), time_us) for text, time_us in lines]


class _TextSource(LiveSource):
    """Knows the lines that a new decoder must see again, to go on where this one is: a table's
    header, and the start of a record whose other lines are in messages yet to come."""

    def __init__(self, job: Job, name: str) -> None:
        super().__init__(job, name)
        self.header = b""
        self._open: dict[int, tuple[bytes, int]] = {}

    def open_lines(self) -> list[tuple[bytes, int]]:
        if not self.source.pending:
            return []
        unrecognised = (
            (text, int(time_us))
            for lines, times_us in self._waiting
            for text, time_us in zip(lines.text.to_pylist(), times_us, strict=True)
        )
        return [*self._open.values(), *unrecognised]

    def _decode(self, lines: Lines, arrivals_us: Array) -> tuple[pa.RecordBatch, pa.RecordBatch]:
        ignored = self.source.ignored
        rows, rejects = super()._decode(lines, arrivals_us)
        is_table = self._intake and isinstance(self._intake.decoder, TableReader)
        may_have_header = is_table and self.source.ignored > ignored
        if not self.source.pending:
            self._open = {}
        if self.source.pending or may_have_header:
            used = np.append(to_numpy(rows["parents"].flatten()) + 1, to_numpy(rejects["line"]))
            unused = np.setdiff1d(
                [*self._open, *range(lines.first, lines.first + len(lines))], used
            )
            if may_have_header:
                self._find_header([lines.line(n) for n in unused[unused >= lines.first].tolist()])
            kept = self.source.pending and self.source.pending + _CONTEXT_LINES
            self._open = {
                number: self._open.get(number)
                or (lines.line(number), int(arrivals_us[number - lines.first]))
                for number in unused[max(0, len(unused) - kept) :].tolist()
            }
        return rows, rejects

    def _find_header(self, unused: list[bytes]) -> None:
        latest_first = list(dict.fromkeys(line for line in reversed(unused) if line.strip()))
        for line in latest_first[:_HEADER_TRIALS] + latest_first[_HEADER_TRIALS:][-_HEADER_TRIALS:]:
            if line == self.header or self._is_header(line):
                self.header = line
                return

    def _is_header(self, line: bytes) -> bool:
        try:
            decoder = self._job.recognise("", lambda: iter([Lines.split(line)]))
        except InputError:
            return False
        return isinstance(decoder, TableReader)


def _the_end(now_us: int) -> list[Piece]:
    return [Piece("", Ending.SOURCE, now_us)]


def _as_lines(body: bytes) -> tuple[bool, bytes]:
    """Whether a message is JSON, and its records as whole lines."""
    if not (start := _JSON.match(body)):
        text = body if b"\n" in body else body.replace(b"\r", b"\n")
        return False, text if text.endswith(b"\n") else text + b"\n"
    text = body[start.end() :].rstrip()
    if b"\n" in text or _LIST_OF_OBJECTS.search(text):
        try:
            return True, json_lines(text) or text + b"\n"
        except InputError:  # left for the decoder to read or reject, as one record
            text = text.replace(b"\n", b" ")
    return True, text + b"\n"
