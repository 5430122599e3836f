"""Standard input and other pipes, which may carry either a file or a feed."""

import threading
import time
from collections.abc import Iterator
from pathlib import Path
from queue import Empty, Queue

from wakeline.connectors.feeds import POLL_S, READ_BYTES
from wakeline.connectors.files import PACKED_STARTS, InputFile, find_files, unreadable
from wakeline.connectors.inbox import Ending, Inbox

_TRIAL_S = 1.0
_FILE_BYTES = 2 << 20  # in the trial; 25,000 sentences a second is beyond any receiver network


class Pipe:
    def __init__(self, name: str, place: int | Path, stop: threading.Event) -> None:
        self.name = name
        self._place, self._stop = place, stop
        self._fault: OSError | None = None
        self._queue: Queue[bytes] = Queue(64)
        self._held: list[bytes] = []
        self._ended = False
        threading.Thread(target=self._pump, daemon=True).start()

    def carries_a_file(self) -> bool:
        """A file ends, or comes far faster than a feed, within a second of its first byte."""
        size, deadline = 0, float("inf")
        while size < _FILE_BYTES and time.monotonic() < deadline and not self._stop.is_set():
            if block := self._next():
                self._held.append(block)
                size, deadline = size + len(block), min(deadline, time.monotonic() + _TRIAL_S)
            if self._ended:
                return True
        return size >= _FILE_BYTES or b"".join(self._held[:4]).startswith(PACKED_STARTS)

    def spool(self, path: Path) -> list[InputFile]:
        """Copy all of it to a file, which can be sorted and read twice."""
        with path.open("wb") as copy:
            copy.writelines(self._blocks(self._stop))
        return [
            InputFile(file.name.replace(str(path), self.name), path, file.member, file.found)
            for file in find_files(path)
        ]

    def read(self, inbox: Inbox) -> None:
        for block in self._blocks(inbox.closed):
            inbox.put(self.name, block)
        if self._ended:
            inbox.put(self.name, Ending.SOURCE)

    def close(self) -> None:
        pass

    def _blocks(self, stop: threading.Event) -> Iterator[bytes]:
        while self._held:
            yield self._held.pop(0)
        while not self._ended and not stop.is_set():
            if block := self._next():
                yield block

    def _next(self) -> bytes:
        try:
            block = self._queue.get(timeout=POLL_S)
        except Empty:
            return b""
        if self._fault and not block:
            raise unreadable(self.name, self._fault)
        self._ended = not block
        return block

    def _pump(self) -> None:
        try:
            # Opened here, as that waits for a writer. Unbuffered, a read returns what has come.
            with open(self._place, "rb", buffering=0) as stream:  # noqa: PTH123
                while block := stream.read(READ_BYTES):
                    self._queue.put(block)
        except OSError as error:
            self._fault = error
        finally:
            self._queue.put(b"")
