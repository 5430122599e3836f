"""Text formats that can be written a batch at a time, and added to later."""

import pyarrow as pa

from wakeline.core.outlet import Document
from wakeline.tables.writer import csv_header, csv_lines, json_lines


def _json_items(rows: pa.RecordBatch) -> bytes:
    return json_lines(rows)[:-1].replace(b"\n", b",\n")


DOCUMENTS = {
    "csv": Document("text/csv", csv_header, csv_lines),
    "jsonl": Document("application/x-ndjson", lambda _: b"", json_lines),
    "json": Document(
        "application/json",
        lambda _: b"[\n",
        _json_items,
        joint=b",\n",
        closing=b"\n]\n",
    ),
}
