"""Input as numbered lines over one buffer."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from wakeline.core.columns import Array, text_buffers

_SHORT_LINE_BYTES = 32  # shorter lines only cost a second pass


@dataclass(frozen=True)
class Lines:
    """Consecutive lines of one source, each with its line ending, if it had one."""

    text: pa.BinaryArray
    first: int
    """The number of the first line, counted from 1."""

    @classmethod
    def split(cls, data: bytes | memoryview, first: int = 1, ending: int = ord("\n")) -> "Lines":
        from wakeline.core.blocks import places_after  # so that queries need not import numba

        content = np.frombuffer(data, np.uint8)
        content.flags.writeable = False
        room = len(data) // _SHORT_LINE_BYTES
        while True:
            offsets = np.zeros(room + 2, np.int32)
            count = places_after(content, ending, offsets[1:-1])
            if count <= room:
                break
            room = count
        offsets = offsets[: count + 1 + (len(data) > 0 and data[-1] != ending)]
        offsets[-1] = len(data)
        return cls.between(data, offsets, first)

    @classmethod
    def between(cls, data: bytes | memoryview, offsets: Array, first: int) -> "Lines":
        buffers = [None, pa.py_buffer(offsets), pa.py_buffer(data)]
        return cls(pa.Array.from_buffers(pa.binary(), len(offsets) - 1, buffers), first)

    def __len__(self) -> int:
        return len(self.text)

    @cached_property
    def buffers(self) -> tuple[Array, Array]:
        """Bytes and offsets: line `first + i` is data[offsets[i]:offsets[i + 1]]."""
        return text_buffers(self.text)

    @property
    def content(self) -> memoryview:
        data, offsets = self.buffers
        return data[offsets[0] : offsets[-1]].data

    def line(self, number: int) -> bytes:
        data, offsets = self.buffers
        return data[offsets[number - self.first] : offsets[number - self.first + 1]].tobytes()

    def slice(self, start: int, length: int | None = None) -> "Lines":
        return Lines(self.text.slice(start, length), self.first + start)


def readable(line: bytes) -> str:
    """A raw line as text to show."""
    return line.rstrip(b"\r\n").decode("utf-8-sig", "backslashreplace")
