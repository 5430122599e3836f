"""How a topic's rows leave through a sink."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import pyarrow as pa


@dataclass(frozen=True)
class Document:
    """A format as: its opening, the bodies of its batches with a joint between, and its closing."""

    media_type: str
    opening: Callable[[pa.Schema], bytes]
    body: Callable[[pa.RecordBatch], bytes]
    joint: bytes = b""
    closing: bytes = b""

    def whole(self, rows: pa.RecordBatch) -> bytes:
        return self.opening(rows.schema) + self.body(rows) + self.closing


@dataclass(frozen=True)
class Outlet:
    """For a topic whose rows go to outsiders, in the format named by their `format` column."""

    columns: Sequence[str]
    """All that they may see."""
    origin: str
    """A column that they see too if the format needs it, or it can have several values."""
    documents: Mapping[str, Document] = field(default_factory=dict)
    """Formats beside those of tables."""
    numbered: Sequence[str] = ()
    """Columns of ids, in which gaps could show that rows were held back."""
