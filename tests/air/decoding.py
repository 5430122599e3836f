"""Decodes bytes as a load would, with no store."""

import gzip
from collections import Counter
from dataclasses import dataclass
from datetime import UTC, datetime

import pyarrow as pa

from wakeline.air.formats.recognise import recognise
from wakeline.air.report_topic import REPORTS
from wakeline.connectors.splitter import LineSplitter
from wakeline.core.decoder import Sample


@dataclass
class Result:
    format: str
    table: pa.Table
    decoded: int
    ignored: int
    reasons: Counter
    notes: list

    @property
    def rows(self):
        """Without their nulls."""
        return [{k: v for k, v in row.items() if v is not None} for row in self.table.to_pylist()]


def content(path):
    return gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()


def decoder_for(data, **options):
    return recognise(Sample("test", lambda: LineSplitter().split_all([data]), {}, **options))


def decode(data, **options):
    data = data.encode() if isinstance(data, str) else data
    decoder, batches = decoder_for(data, **options), list(LineSplitter().split_all([data]))
    parts = [*map(decoder.decode, batches), decoder.finish()]
    table = pa.Table.from_batches([part.rows for part in parts])
    assert all(REPORTS.columns.field(field.name).type == field.type for field in table.schema)
    assert table["aircraft"].null_count == 0
    result = Result(
        decoder.format, table, sum(p.decoded for p in parts), sum(p.ignored for p in parts),
        Counter(reject.reason for part in parts for reject in part.rejects), decoder.notes(),
    )  # fmt: skip
    assert result.decoded + result.ignored + result.reasons.total() == sum(map(len, batches))
    return result


def utc(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC)


def micros(text):
    return int(utc(text).timestamp()) * 10**6


def allft_line(width=181, **fields):
    """Fields by their numbers, as in `f3="KLM1"`."""
    return ";".join(fields.get(f"f{number}", "") for number in range(1, width + 1)) + "\n"
