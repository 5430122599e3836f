"""Runs the table decoder over text, as the intake would."""

from dataclasses import dataclass

import pyarrow as pa

from wakeline.core.decoder import Sample
from wakeline.core.lines import Lines
from wakeline.sea.formats.table import TableDecoder


@dataclass
class Result:
    rows: pa.Table
    ignored: int
    rejects: list
    """The number of each line, and the reason."""
    notes: str
    format: str

    def __getitem__(self, name):
        return self.rows[name].to_pylist()

    @property
    def values(self):
        return self.rows.drop_columns("parents").to_pylist()


def decoder_for(content, timezone=None, input_format=None, **settings):
    sample = Sample("t.csv", lambda: iter([Lines.split(content)]), settings, input_format, timezone)
    return TableDecoder(sample)


def read(content, batch_lines=1 << 16, **options):
    content = content.encode() if isinstance(content, str) else content
    decoder, lines = decoder_for(content, **options), Lines.split(content)
    starts = range(0, len(lines), batch_lines)
    parts = [*(decoder.decode(lines.slice(at, batch_lines)) for at in starts), decoder.finish()]
    rows = pa.Table.from_batches([part.rows for part in parts])
    rows.validate(full=True)
    rejects = [(reject.line, reject.reason) for part in parts for reject in part.rejects]
    ignored = sum(part.ignored for part in parts)
    assert sum(part.decoded for part in parts) + ignored + len(rejects) == len(lines)
    return Result(rows, ignored, rejects, " ".join(decoder.notes()), decoder.format)


def read_column(name, cells, **options):
    """A table whose other columns are beyond reproach."""
    fixed = {"vessel": "A", "time": "2024-01-31T12:00:00Z", "lat": "60", "lon": "5"}
    fixed.pop(name, None)
    lines = [[*fixed, name], *([*fixed.values(), cell] for cell in cells)]
    return read("".join(";".join(line) + "\n" for line in lines), **options)
