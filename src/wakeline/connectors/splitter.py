"""Cuts a stream of bytes into numbered lines, wherever its reads happen to end."""

from collections.abc import Iterable, Iterator

from wakeline.core.lines import Lines

MAX_LINE_BYTES = 1 << 20
"""Bytes that run on for longer than this with no line ending are given up as one line."""
_BATCH_LINES = 1 << 16  # at most, so that a batch stays in the processor's cache


class LineSplitter:
    def __init__(self) -> None:
        self.next_line = 1
        self.rest = b""
        """The start of a line whose end has not come."""
        self._ending: bytes | None = None

    def split(self, block: bytes) -> Lines:
        data = self.rest + block if self.rest else block
        if self._ending is None:
            if b"\n" in data:
                self._ending = b"\n"
            elif b"\r" in data.rstrip(b"\r"):  # as Excel for Mac and some serial bridges write
                self._ending = b"\r"
        ending = self._ending or b"\n"
        end = data.rfind(ending) + 1
        if len(data) - end > MAX_LINE_BYTES:
            end = len(data)
        self.rest = data[end:]
        return self._number(memoryview(data)[:end], ending)

    def flush(self) -> Lines:
        """The last line, if it had no ending."""
        rest, self.rest = self.rest, b""
        return self._number(rest, self._ending or b"\n")

    def split_all(self, blocks: Iterable[bytes]) -> Iterator[Lines]:
        for block in blocks:
            lines = self.split(block)
            step = -(-len(lines) // (len(lines) // _BATCH_LINES + 1))
            for start in range(0, len(lines), step or 1):
                yield lines.slice(start, step)
        if self.rest:
            yield self.flush()

    def _number(self, data: bytes | memoryview, ending: bytes) -> Lines:
        lines = Lines.split(data, self.next_line, ord(ending))
        self.next_line += len(lines)
        return lines
