"""Tables whose layout is fixed, and which therefore have no header."""

from collections.abc import Sequence
from dataclasses import replace

import pyarrow as pa

from wakeline.core.columns import Array
from wakeline.core.decoder import Decoded, Sample
from wakeline.core.lines import Lines
from wakeline.tables.cells import Cells
from wakeline.tables.dates import TimeColumn
from wakeline.tables.header import Column, Header
from wakeline.tables.reader import TableReader


class HeadlessTable(TableReader):
    """`layout` has each field's column, or None. Lines have `width` fields."""

    def __init__(
        self, sample: Sample, layout: Sequence[Column | None], separator: str, width: int
    ) -> None:
        names = [column.name if column else "" for column in layout] + [""] * width
        columns = [replace(column, required=True) for column in layout if column]
        super().__init__(sample, Header(tuple(names[:width]), separator, 0), columns)

    def decode(self, lines: Lines) -> Decoded:
        return _reworded(super().decode(lines))

    def finish(self) -> Decoded:
        return _reworded(super().finish())


def _reworded(decoded: Decoded) -> Decoded:
    rejects = [r._replace(reason=r.reason.replace("header", "format has")) for r in decoded.rejects]
    return replace(decoded, rejects=rejects)


def utc_times_us(text: pa.Array) -> Array:
    """Times that start with the year, as 20240131120000 does; NO_TIME where they are none."""
    times = TimeColumn("dmy")
    times.small_numbers = "wrong"
    return times.read(Cells.of(text))[0]
