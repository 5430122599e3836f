"""State by aircraft that forgets those that have gone, and rows from the records of kernels."""

from typing import Any

import numpy as np
import numpy.typing as npt
import pyarrow as pa

from wakeline.core.blocks import BLOCK, copy_span, item, padded_text
from wakeline.core.columns import SECOND_US, Array, text_column
from wakeline.core.keyed import KeyedState
from wakeline.jit import kernel

_STAMP = len("-20230105T093827")
_FEW = 4096


class Fleet:
    """A record whose `known` is 0 may be forgotten at any time, so a kernel must start it afresh
    from `blank`, and nothing may depend on the order of slots."""

    def __init__(self, dtype: npt.DTypeLike) -> None:
        self.blank = np.zeros(1, dtype)
        self._flat = _flattened(self.blank.dtype)
        self._state = KeyedState(self._flat)
        self._tidy_at = _FEW

    @property
    def records(self) -> Array:
        return self._state.records.view(self.blank.dtype)

    def keys(self) -> pa.Array:
        return self._state.keys()

    def tidy(self) -> None:
        """Forget, if it is worth it. Slots from before are then void."""
        if len(self._state) > self._tidy_at:
            known = np.flatnonzero(self.records["known"])
            if len(known) < len(self._state):
                self._state = self._only(known)
            self._tidy_at = len(known) * 3 // 2 + _FEW

    def slots(self, aircraft: pa.Array) -> Array:
        return self._state.slots(aircraft)

    def columns(self, rows: Array) -> dict[str, pa.Array | Array]:
        """The fields of records, with `aircraft` and `flight` from `slot` and `start_us`."""
        columns = fields_of(rows)
        aircraft = self.keys().take(columns["slot"])
        data, offsets = padded_text(aircraft)
        ends = offsets + np.arange(len(offsets), dtype=np.int32) * np.int32(_STAMP)
        names = np.empty(ends[-1] + 2 * BLOCK, np.uint8)
        _name_flights(data, offsets, columns["start_us"], names)
        return columns | {"aircraft": aircraft, "flight": text_column(names[: ends[-1]], ends)}

    def snapshot(self) -> pa.Table:
        table, known = self._state.snapshot(), self.records["known"] != 0
        return table if known.all() else table.filter(known)

    def restore(self, table: pa.Table) -> None:
        self._state.restore(table)

    def _only(self, slots: Array) -> KeyedState:
        state = KeyedState(self._flat)
        state.slots(self.keys().take(slots))
        np.take(self._state.records, slots, out=state.records, mode="clip")
        return state


def _flattened(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The same bytes, with the fields of inner records beside the others, as snapshots need."""
    found = []
    for name, (kind, offset, *_) in (dtype.fields or {}).items():
        inner = kind.fields or {"": (kind, 0)}
        found += [(f"{name}.{n}".rstrip("."), at[0], offset + at[1]) for n, at in inner.items()]
    names, formats, offsets = zip(*found, strict=True)
    layout = {"names": names, "formats": formats, "offsets": offsets, "itemsize": dtype.itemsize}
    return np.dtype(layout)  # type: ignore[call-overload, no-any-return]


def fields_of(rows: Array) -> dict[str, pa.Array | Array]:
    """Copied a few rows at a time, so that each row is fetched from memory once."""
    views = {name: rows[name] for name in rows.dtype.names or ()}
    columns = {name: np.empty(view.shape, view.dtype) for name, view in views.items()}
    for start in range(0, len(rows), _FEW):
        for name, column in columns.items():
            column[start : start + _FEW] = views[name][start : start + _FEW]
    return columns


def in_order(rows: Array) -> Array:
    """Records in turn order, with those of one turn by time and then by their last parent."""
    tied = np.flatnonzero(np.diff(rows["turn"]) == 0)
    if len(tied):
        places = np.union1d(tied, tied + 1)
        some = rows[places]
        rows[places] = some[np.lexsort((some["parent_last"], some["time"], some["turn"]))]
    return rows


@kernel
def _name_flights(data: Array, offsets: Array, starts_us: Array, names: Array) -> None:
    """Each aircraft with the UTC date and time at which its flight was first seen."""
    at = 0
    for row in range(len(starts_us)):
        start, end = item(offsets, row), item(offsets, row + 1)
        copy_span(data, start, end, names, at)
        at += end - start
        days, seconds = divmod(starts_us[row] // SECOND_US, 86_400)
        # Years that start in March end in their leap day, and repeat every 400.
        era, day = divmod(days + 719_468, 146_097)
        year = (day - day // 1460 + day // 36_524 - day // 146_096) // 365
        day -= 365 * year + year // 4 - year // 100
        month = (5 * day + 2) // 153
        day -= (153 * month + 2) // 5 - 1
        year, month = 400 * era + year + (month >= 10), (month + 2) % 12 + 1
        date = np.uint32(year % 10_000 * 10_000 + month * 100 + day)
        clock = np.uint32(seconds // 3600 * 10_000 + seconds // 60 % 60 * 100 + seconds % 60)
        names[at], names[at + 9] = 45, 84  # "-" and "T"
        for place in range(8):
            names[at + 8 - place], date = 48 + date % np.uint32(10), date // np.uint32(10)
        for place in range(6):
            names[at + 15 - place], clock = 48 + clock % np.uint32(10), clock // np.uint32(10)
        at += _STAMP
