"""Reference tables in memory, and the rows in them that have a given id."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wakeline.core.columns import Array

_KEY_BYTES = 48  # of an id, that are compared


class IndexedFile:
    """The rows of one reference file. Each index is built when it is first needed."""

    def __init__(self, name: str, table: pa.Table) -> None:
        self.name, self.rows = name, len(table)
        self.sha256 = table.schema.metadata[b"sha256"].decode()
        self.left_out = table.schema.metadata[b"left_out"].decode()
        self.columns = {name: table[name] for name in table.schema.names}
        self._keys: dict[str, Array] = {}

    def value(self, column: str, row: int) -> str | None:
        return self.columns[column][row].as_py() if column in self.columns else None

    def keys(self, column: str) -> Array:
        if column not in self._keys:
            text = self.columns.get(column, pa.nulls(self.rows, pa.string())).fill_null("")
            if column == "registration":  # G-ABCD is filed as GABCD
                text = pc.replace_substring(text, "-", "")
            heads = pc.binary_slice(text.cast(pa.binary()), 0, _KEY_BYTES)
            self._keys[column] = heads.to_numpy(zero_copy_only=False).astype(np.bytes_)
        return self._keys[column]


class Index:
    """Finds rows across files, as fast in a thousand small ones as in one large one."""

    def __init__(self, files: Sequence[IndexedFile], column: str) -> None:
        self._files, self._column = files, column

    @cached_property
    def _sorted(self) -> tuple[Array, Array, Array]:
        keys = np.concatenate([file.keys(self._column) for file in self._files])
        order = np.argsort(keys, kind="stable")
        sizes = [file.rows for file in self._files]
        files = np.repeat(np.arange(len(sizes), dtype=np.int32), sizes)[order]
        return keys[order], files, order - np.cumsum([0, *sizes])[files]

    def find(self, value: str | None) -> list[tuple[int, int]]:
        """The number of the file and the row of each match, in the order of the files."""
        if not (value and self._files):
            return []
        keys, files, rows = self._sorted
        key = (value.replace("-", "") if self._column == "registration" else value).encode()
        key = key[:_KEY_BYTES]
        if not 0 < len(key) <= keys.itemsize:  # a longer one would have numpy widen every key
            return []
        wanted = np.array(key, keys.dtype)
        found = slice(keys.searchsorted(wanted), keys.searchsorted(wanted, "right"))
        return list(zip(files[found].tolist(), rows[found].tolist(), strict=True))
