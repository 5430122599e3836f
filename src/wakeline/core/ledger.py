"""Hashes of rows that depend on neither chopping nor storage, and the RFC 6962 tree over them."""

import hashlib
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wakeline.core.columns import Array, text_buffers

BLOCK_ROWS = 32_768
"""Leaf n of a shard covers the sequences from n * BLOCK_ROWS."""

IMPLIED_COLUMNS = ("shard", "sequence")  # by a leaf's place in the ledger


def block_hash(rows: pa.Table | pa.RecordBatch) -> bytes:
    """The RFC 6962 leaf hash of some rows in canonical form.

    The form is the row count, then each column in name order: its name, type and count of nulls, a
    bitmap of the rows that are not null (if any is), and their little-endian values. Text and
    lists give their lengths first. All-null columns are left out, so adding one changes no hash.
    """
    digest = hashlib.sha256(b"\x00%d\n" % len(rows))
    for name in sorted(rows.schema.names):
        column = rows[name]
        if name in IMPLIED_COLUMNS or column.null_count == len(column):
            continue
        if isinstance(column, pa.ChunkedArray):
            column = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
        for part in _canonical(name, column):
            digest.update(part)
    return digest.digest()


def tree_head(leaves: Sequence[bytes]) -> bytes:
    """The Merkle tree hash of RFC 6962, section 2.1, over leaves that are already hashed."""
    level = list(leaves) or [hashlib.sha256().digest()]
    while len(level) > 1:
        pairs = zip(level[::2], level[1::2], strict=False)
        odd = level[-1:] if len(level) % 2 else []
        level = [hashlib.sha256(b"\x01" + left + right).digest() for left, right in pairs] + odd
    return level[0]


def _canonical(name: str, column: pa.Array) -> Iterator[bytes | memoryview]:
    kind = column.type
    is_list = pa.types.is_list(kind)
    yield f"{name} {'list' if is_list else kind} {column.null_count}\n".encode()
    if column.null_count:
        yield _bits(column.is_valid()).data
        column = pc.drop_null(column)
    if is_list:
        yield np.diff(column.offsets.to_numpy()).data
        yield from _canonical("item", column.flatten())
    elif pa.types.is_string(kind) or pa.types.is_binary(kind):
        data, offsets = text_buffers(column)
        yield np.diff(offsets).data
        yield data[offsets[0] : offsets[-1]].data
    elif pa.types.is_boolean(kind):
        yield _bits(column).data
    else:
        width = kind.byte_width
        yield memoryview(column.buffers()[1].slice(column.offset * width, len(column) * width))


def _bits(flags: pa.BooleanArray) -> Array:
    if flags.offset % 8 == 0 and len(flags) % 8 == 0:
        return np.frombuffer(flags.buffers()[1], np.uint8, len(flags) // 8, flags.offset // 8)
    return np.packbits(flags.to_numpy(zero_copy_only=False), bitorder="little")
