"""Decodes the lines of one source and accounts for each of them."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wakeline.core.columns import NO_TIME, Array, columns_of, record_batch, to_numpy
from wakeline.core.decoder import Decoded, Decoder, Reject
from wakeline.core.lines import Lines, readable
from wakeline.core.topic import REJECTS
from wakeline.errors import InputError
from wakeline.runtime.setup import IntakeOptions
from wakeline.store.loads import Source

_REJECT_TEXT_BYTES = 4096  # the raw topic has the whole line


class Intake:
    def __init__(self, source: Source, decoder: Decoder, options: IntakeOptions) -> None:
        self.source = source
        self.decoder = decoder
        self.filtered = 0
        self._options = options
        source.format = decoder.format

    def take(self, lines: Lines) -> tuple[pa.RecordBatch, pa.RecordBatch]:
        """The rows in some lines, whose `parents` are now raw sequences, and the rejects."""
        return self._account(self.decoder.decode(lines))

    def finish(self) -> tuple[pa.RecordBatch, pa.RecordBatch]:
        return self._account(self.decoder.finish())

    def keep_wanted(self, rows: pa.RecordBatch) -> pa.RecordBatch:
        """Drop what is known to lie outside the box or the period. Rows with no position stay,
        as they name the vessels inside."""
        options, outside = self._options, np.zeros(len(rows), np.bool_)
        if options.from_us is not None or options.until_us is not None:
            times_us = to_numpy(rows["time"])
            if options.from_us is not None:
                outside |= (times_us < options.from_us) & (times_us != NO_TIME)
            if options.until_us is not None:
                outside |= times_us >= options.until_us
        if options.bbox and "lat" in rows.schema.names:
            outside |= _outside(to_numpy(rows["lat"]), to_numpy(rows["lon"]), *options.bbox)
        self.filtered += int(np.count_nonzero(outside))
        return rows.filter(~outside) if outside.any() else rows

    def _account(self, decoded: Decoded) -> tuple[pa.RecordBatch, pa.RecordBatch]:
        self.source.decoded += decoded.decoded
        self.source.ignored += decoded.ignored
        self.source.rejected += len(decoded.rejects)
        lines = decoded.rows["parents"]
        # In a log that has grown, a line from before the source's first gets a negative sequence.
        sequences = pc.subtract(lines.values, self.source.first_line)
        parents = pa.ListArray.from_arrays(lines.offsets, sequences)
        rows = pa.record_batch(columns_of(decoded.rows) | {"parents": parents})
        return rows, reject_rows(self.source.name, decoded.rejects)


def raw_rows(lines: Lines) -> pa.RecordBatch:
    numbers = np.arange(lines.first, lines.first + len(lines))
    return pa.record_batch({"line": numbers, "text": lines.text})


def reject_rows(source: str, rejects: Sequence[Reject]) -> pa.RecordBatch:
    texts = [readable(reject.text[:_REJECT_TEXT_BYTES]) for reject in rejects]
    columns = {
        "source": pa.repeat(source, len(rejects)),
        "line": pa.array([reject.line for reject in rejects], pa.int64()),
        "reason": pa.array([reject.reason for reject in rejects], pa.string()),
        "text": pa.array(texts, pa.string()),
    }
    return record_batch(REJECTS.columns, columns)


def _outside(lat: Array, lon: Array, west: float, south: float, east: float, north: float) -> Array:
    beside = (lon < west) | (lon > east) if west <= east else (lon < west) & (lon > east)
    outside: Array = beside | (lat < south) | (lat > north)
    return outside


def nothing_read(source: Source, rejects: pa.RecordBatch | None) -> InputError:
    cause = "it has no records"
    if rejects is not None:
        cause = f"line {rejects['line'][0]}: {rejects['reason'][0]}"
    return InputError(
        f"Nothing could be read from {source.name} as {source.format} ({cause}); check the file, "
        "or name its format with --input-format."
    )
