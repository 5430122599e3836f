"""Text formats that can be written a batch at a time, and added to later."""

import pyarrow as pa

from wakeline.core.outlet import Document
from wakeline.tables import render
from wakeline.tables.writer import csv_header, csv_lines


def _objects(rows: pa.RecordBatch) -> pa.Array:
    return render.json_objects(rows.schema.names, rows.columns)


DOCUMENTS = {
    "csv": Document("text/csv", csv_header, csv_lines),
    "jsonl": Document(
        "application/x-ndjson",
        lambda _: b"",
        lambda rows: bytes(render.content(render.concat(_objects(rows), "\n"))),
    ),
    "json": Document(
        "application/json",
        lambda _: b"[\n",
        lambda rows: bytes(render.content(render.concat(",\n", _objects(rows))))[2:],
        joint=b",\n",
        closing=b"\n]\n",
    ),
}
